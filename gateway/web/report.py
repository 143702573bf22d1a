"""`gateway replay --report`: one page that needs no other file, and runs no script."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any, NamedTuple

from gateway.capture import notices
from gateway.capture.files.captures import Captures
from gateway.core.batch import Batch
from gateway.core.errors import UserError
from gateway.incidents.incident import Event, Incident
from gateway.incidents.suppression import as_toml
from gateway.inventory.vendors import vendor_of
from gateway.outputs import eve, words
from gateway.outputs.timeline import Timeline
from gateway.pipeline import Pipeline
from gateway.web import report_chart
from gateway.web.entry import Entry
from gateway.web.render import render
from gateway.web.states import State
from gateway.web.times import Times

MOST_INCIDENTS = 500  # the page says how many more there were
MOST_DEVICES = 500
MOST_LATER = 3  # of an attacker's later incidents, beside each


class Placed(NamedTuple):
    start: int  # clock
    incident: Incident  # as last known


class Report:
    def __init__(self) -> None:
        self._timeline = Timeline()
        self._entries: dict[int, Placed] = {}  # by id, in order of their alerts

    @property
    def has_packets(self) -> bool:
        return bool(self._timeline.first_clock)

    def add(self, batch: Batch, events: list[Event]) -> list[Event]:
        self._timeline.process(batch)
        for clock, event_type, incident in events:
            if entry := self._entries.get(incident.id):
                self._entries[incident.id] = entry._replace(incident=incident)
            elif event_type == "alert" and len(self._entries) < MOST_INCIDENTS:
                self._entries[incident.id] = Placed(clock - round(incident.seconds * 1e9), incident)
        return events

    def page(self, pipeline: Pipeline, names: list[str], warnings: list[str]) -> str:
        values, devices = self.overview(pipeline, names, warnings, UTC), self._devices(pipeline)
        anchors = {id: f"#incident-{number}" for number, id in enumerate(self._entries, 1)}
        if pipeline.stats()["alerts"] > len(anchors):
            shown = f"This page shows the first {len(anchors)} incidents"
            values["warnings"].append(State("warn", "alert", shown, "`gateway web FILE` and `--json` give all."))
        return render(
            "report",
            **values,
            times=Times(UTC),
            link_to=lambda entry: anchors[entry.id],
            later=_later(values["entries"]),
            several_files=len(names) > 1,
            devices=devices[:MOST_DEVICES],
            device_count=len(devices),
            model=pipeline.bundle.identity,
            as_toml=as_toml,
        )

    def overview(
        self, pipeline: Pipeline, names: list[str], warnings: list[str], zone: tzinfo | None
    ) -> dict[str, Any]:
        """The top of the report, which is also the home page of `gateway web FILE`."""
        stats, timeline, times = pipeline.stats(), self._timeline, Times(zone)
        found = words.count(stats["alerts"], "incident") if stats["alerts"] else "No incidents"
        subject = names[0].rpartition("/")[2] if len(names) == 1 else words.count(len(names), "file")
        size = (
            f"{words.count(stats['packets'], 'packet')} ({words.volume(stats['bytes'])}) "
            f"in {words.duration(timeline.span / 1e9)}, from {times.exact(timeline.first_time)}"
        )
        look = ("bad", "alert") if stats["alerts"] else ("warn", "alert") if warnings else ("good", "safe")
        marks = [(start, incident.seconds) for start, incident in self._entries.values()]
        return {
            "overview": State(*look, f"{found} in {subject}", size),
            "warnings": [State("warn", "alert", text) for text in (*warnings, *_left_out(stats))],
            "chart": report_chart.chart(timeline, marks, None if stats["time_jumps"] else times),
            "clock": "since the start: the capture's time jumps" if stats["time_jumps"] else f"in {times.zone_name}",
            "entries": [
                Entry(eve.record(Event(0, "incident_end", incident)), incident.kind.severity)
                for _, incident in self._entries.values()
            ],
        }

    def _devices(self, pipeline: Pipeline) -> list[dict[str, Any]]:
        """Attackers first, then victims, then the busiest."""
        attacks, suffers = defaultdict(list), defaultdict(list)
        for number, (_, incident) in enumerate(self._entries.values(), 1):
            for device in incident.attackers:
                attacks[device.mac].append(number)
            if incident.victim:
                suffers[incident.victim.mac].append(number)
        rows: list[dict[str, Any]] = [
            activity._asdict()
            | {
                "device": (device := pipeline.inventory.named(activity.device)),
                "name": device.name,
                "vendor": vendor_of(activity.device.mac),
                "attacks": attacks[activity.device.mac],
                "suffers": suffers[activity.device.mac],
            }
            for activity in pipeline.extractor.devices.listing()
        ]
        return sorted(rows, key=lambda row: (not row["attacks"], not row["suffers"], -row["sent_packets"]))


@contextmanager
def report_file(path: Path, pipeline: Pipeline, captures: Captures) -> Iterator[Callable[..., list[Event]]]:
    """Gives the function that takes each batch. A replay that fails part-way still gets a page, which says so."""
    existed = path.exists()
    path.open("a").close()  # a wrong path is refused before the work, and an earlier page lasts until it is done
    report, warnings = Report(), []
    try:
        yield report.add
    except BaseException as error:
        warnings.append(cut_short(error))
        raise
    finally:
        if report.has_packets:
            path.write_text(
                report.page(
                    pipeline,
                    captures.names,
                    warnings + captures.warnings + notices.warnings(pipeline.extractor.decoder),
                ),
                "utf-8",
            )
        elif not existed:
            path.unlink()


def cut_short(error: BaseException) -> str:
    cause = error if isinstance(error, UserError) else "the replay was stopped."
    return f"This covers only part of the capture: {cause}"


def _left_out(stats: dict[str, Any]) -> Iterator[str]:
    if stats["undecoded"]:
        yield f"{words.count(stats['undecoded'], 'packet')} could not be decoded as IP or ARP."
    if stats["suppressed"]:
        yield f"{words.count(stats['suppressed'], 'more incident')} suppressed by the config."
    if stats["alerts_left_out"]:
        yield "More incidents were open at once than can be tracked; the rest are not counted."


def _later(entries: list[Entry]) -> dict[int, list[Entry]]:
    """By incident: the next few that have one of its attackers."""
    found: dict[int, list[Entry]] = {}
    coming: defaultdict[str, list[Entry]] = defaultdict(list)  # by attacker
    for entry in reversed(entries):
        others = {other.id: other for attacker in entry.attackers for other in coming[attacker][-MOST_LATER:]}
        found[entry.id] = [others[id] for id in sorted(others)[:MOST_LATER]]
        for attacker in entry.attackers:
            coming[attacker].append(entry)
    return found
