"""Incidents and replay's summary, for people at a terminal."""

import itertools
import sys
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import click

from gateway.capture.notices import CAUSES
from gateway.core.text import printable
from gateway.incidents.suppression import as_toml
from gateway.outputs import words
from gateway.outputs.words import Record
from gateway.respond.quarantine.outcomes import OUTCOMES

UNDECODED = {"not_ip": "neither IP nor ARP"} | {reason: cause for reason, (cause, _) in CAUSES.items()}
VERBATIM = "Wireshark", "Evidence", "If expected"  # rows that are copied, and so never wrapped
MARGIN, NARROWEST = 16, 30  # columns: before a row's text, and of it


def rows_of(record: Record, several_files: bool = False) -> dict[str, list[str]]:
    """An incident's explanation, as lines by label."""
    details = record["gateway"]
    when = details["first_seen"][:23].replace("T", " ") + " UTC"
    if "first_frame" in details:
        when += f", frame {details['first_frame']}" + (f" of {details['file']}" if several_files else "")
    attacker, victim = words.roles(record)
    return {
        attacker: [
            words.attacker(record),
            *map(words.device, details["attackers"][words.MOST_LISTED :]),
        ],
        victim: [words.victim(record)],
        "Began": [when],
        "What" if "summary" in details else "Size": [words.strength(record)],
        **details.get("notes", {}),
        "Why": details["reasons"],
        "What to do": [details["advice"]] if "advice" in details else [],
        "Wireshark": [details["wireshark_filter"]],
        "Evidence": [details["evidence"]] if "evidence" in details else [],
        "Quarantine": [
            f"{device['mac']}: {OUTCOMES[device['quarantine']]}"
            for device in details["attackers"]
            if "quarantine" in device
        ],
        "If expected": as_toml(details["suppress"]).splitlines(),
    }


def show_explained(heading: str, rows: Mapping[str, list[str]]) -> None:
    """A terminal gets sentences wrapped to its width, and a pipe gets each on one line."""
    import shutil  # with three compression libraries, which most commands have no use for

    width = max(shutil.get_terminal_size().columns - MARGIN, NARROWEST) if sys.stdout.isatty() else None
    click.secho(printable(heading), fg="red", bold=True)
    for label, texts in rows.items():
        lines = [*map(printable, texts)]
        if width and label not in VERBATIM:
            lines = [part for line in lines for part in textwrap.wrap(line, width, break_on_hyphens=False)]
        for index, line in enumerate(lines):
            click.echo(f"   {click.style(f'{label if index == 0 else str():<12}', dim=True)} {line}")
    click.echo()


def show_stored(logged: Record, still_open: Mapping[int, Record], expected: bool = False) -> None:
    """An incident of the store or the log, on one line. The daemon's word on an open one is newer."""
    record = still_open.get(logged["flow_id"], logged)
    sentence = printable(words.sentence(record)) + ("; marked as expected" if expected else "")
    click.echo(f"{words.began(record)}  {state_of(logged, still_open):<7}  {record['flow_id']}  {sentence}")


def state_of(logged: Record, still_open: Mapping[int, Record]) -> str:
    if logged["flow_id"] in still_open:
        return "open"
    return "ended" if logged["event_type"] == "incident_end" else "cut off"


def show_incidents(records: Iterable[Record], several_files: bool = False) -> None:
    """In order, but with each device's own together: they are the steps of one infection."""
    stories: dict[object, list[Record]] = {}
    for record in sorted(records, key=lambda record: (record["gateway"]["first_seen"], record["flow_id"])):
        attackers = record["gateway"]["attackers"]
        stories.setdefault(attackers[0]["mac"] if len(attackers) == 1 else record["flow_id"], []).append(record)
    told = [story for story in stories.values() if len(story) > 1]
    rest = [story[0] for story in stories.values() if len(story) == 1]
    numbers = itertools.count(1)
    for story in *told, rest:
        if story and told:
            click.secho(printable("Other incidents" if story is rest else _heading(story)) + "\n", bold=True)
        for record in story:
            show_explained(f"{next(numbers)}. {record['gateway']['signature']}", rows_of(record, several_files))


def _heading(story: list[Record]) -> str:
    steps = dict.fromkeys(words.kind(record["gateway"]["kind"]) for record in story)
    device = words.device(story[-1]["gateway"]["attackers"][0])
    return f"{device}, {words.count(len(story), 'incident')}: {', then '.join(steps)}"


def show_totals(stats: dict[str, Any]) -> None:
    found = words.count(stats["alerts"], "incident") if stats["alerts"] else "No incidents"
    scored = words.count(sum(stats["verdicts"].values()), "verdict")
    click.secho(
        f"{found} in {words.count(stats['packets'], 'packet')} ({words.volume(stats['bytes'])}, {scored}).", bold=True
    )
    if stats["suppressed"]:
        click.echo(f"{words.count(stats['suppressed'], 'more incident')} suppressed by the config.")
    if stats["alerts_left_out"]:
        click.echo("More incidents were open at once than can be tracked; the rest are not listed.")
    if stats["duplicates"]:
        click.echo(f"Counted once: {stats['duplicates'] / stats['packets']:.1%} of the packets were copies of others.")
    if stats["undecoded"]:
        reasons = (f"{count:,} {UNDECODED[reason]}" for reason, count in stats["undecoded_by_reason"].items() if count)
        click.echo(f"Not decoded: {stats['undecoded'] / stats['packets']:.1%} ({', '.join(reasons)}).")
    else:
        click.echo("Every packet was decoded.")
