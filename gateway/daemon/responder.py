"""All that the daemon does about an incident besides logging it. Every method is for the packet loop's thread."""

import logging
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from gateway.config import Config
from gateway.core import places
from gateway.core.batch import Batch
from gateway.core.errors import UserError
from gateway.daemon.control import Message
from gateway.daemon.interfaces import Survey
from gateway.incidents.incident import Event, Incident
from gateway.outputs import eve
from gateway.outputs.exposition import Metric, counter, gauge
from gateway.outputs.notify.home import Home
from gateway.outputs.notify.notifier import Notifier
from gateway.outputs.notify.receivers import Receiver, receivers_of
from gateway.pipeline import Pipeline
from gateway.respond.evidence.cutter import Cutter
from gateway.respond.evidence.settings import EvidenceSettings
from gateway.respond.evidence.store import BackgroundStore, Store, verify_directory
from gateway.respond.quarantine import orders
from gateway.respond.quarantine.decisions import Quarantine
from gateway.respond.quarantine.outcomes import AFTERMATHS, OUTCOMES

WAIT_SECONDS = 1  # the longest that an event waits for nftables, so that it can say `blocked`
GATHER_SECONDS = 1  # that the notification of a flood waits for the devices that join in to be named

log = logging.getLogger(__name__)


def evidence_directory(settings: EvidenceSettings) -> Path:
    return places.state_directory() / (settings.directory or "evidence")


class Responder:
    def __init__(self, config: Config, pipeline: Pipeline, problems: Callable[[], list[str]] = list) -> None:
        """`problems` gives those of the whole daemon."""
        self._pipeline, self._config = pipeline, config
        self._waiting: deque[tuple[float, Event]] = deque()  # each with its deadline
        self._untold: deque[tuple[float, Event]] = deque()  # to notify of, each from its time on
        self.notifier = Notifier(places.state_directory() / "notifications.json", lambda: self._home(problems()))
        self._evidence: EvidenceSettings | None = None
        self._store: BackgroundStore | None = None
        self._cutter: Cutter | None = None
        self.quarantine = Quarantine(config.quarantine, pipeline.site, pipeline.tracker, Survey.take())
        self.configure(config)

    def configure(self, config: Config) -> None:
        """All of it or, on UserError, none."""
        self.prepare(config)()

    def prepare(self, config: Config) -> Callable[[], None]:
        """Do what may raise UserError, and return the rest: a reload can still fail elsewhere."""
        receivers = receivers_of(config)
        if config.evidence.enabled and config.evidence.directory:
            verify_directory(evidence_directory(config.evidence))
        self.quarantine.prepare(config.quarantine)
        return lambda: self._configure(config, receivers)

    def resurvey(self, survey: Survey) -> None:
        self.quarantine.configure(self._config.quarantine, survey)

    @property
    def waiting(self) -> bool:
        """Whether an event is held back, so that the next call should come soon."""
        return bool(self._waiting)

    def process(self, batch: Batch, events: list[Event]) -> list[Event]:
        """Take a batch and its events from the pipeline. Return the events that are ready, in order."""
        if self._cutter:
            events = self._cutter.process(batch, events, self._pipeline.extractor.clock.now)
        if events := self.quarantine.process(batch, events):
            self._waiting.extend((time.monotonic() + WAIT_SECONDS, event) for event in events)
        ready = []
        while self._waiting and (self.quarantine.settled or self._waiting[0][0] <= time.monotonic()):
            ready.append(self._hand_over(self._waiting.popleft()[1]))
        if self._untold:
            self._notify(time.monotonic())
        return ready

    def finish(self, events: list[Event]) -> list[Event]:
        """Take the pipeline's closing events. Return them after those that still waited."""
        if self._cutter:
            events = self._cutter.process(Batch([]), events, 0)
        events = [event for _, event in self._waiting] + events
        self._waiting.clear()
        events = [self._hand_over(event) for event in events]
        self._notify(math.inf)
        return events

    def mark(self, incident: Incident) -> Incident:
        """An open incident, with its evidence and what became of its attackers."""
        return self.quarantine.mark(self._cutter.with_path(incident) if self._cutter else incident)

    def command(self, request: Message) -> Message:
        if request.get("action") != "list":  # which an open page asks for every few seconds
            self.notifier.refresh()
        return orders.obey(self.quarantine, request)

    def problems(self) -> list[str]:
        return self.quarantine.problems()

    def collect(self) -> Iterator[Metric]:
        quarantine, store = self.quarantine, self._store
        states = Counter(dict.fromkeys(("blocked", "dry_run", "failed"), 0))
        states.update(quarantine.state_of(hold) for hold in quarantine.holds.values())
        decisions = {name: quarantine.decisions[name] for name in OUTCOMES if name not in AFTERMATHS}
        repairs = quarantine.enforcer.repairs if quarantine.enforcer else 0
        yield gauge("quarantined_devices", "Devices in quarantine.", states, "state")
        yield counter("quarantine_decisions", "Attackers that were held or spared.", decisions, "outcome")
        yield counter("quarantine_repairs", "Times that the nftables rules had to be restored.", repairs)
        yield gauge("evidence_bytes", "Disk space that the evidence takes.", store.store.used if store else 0)
        yield counter("evidence_left_out", "Captures that are missing or cut short.", store.left_out if store else 0)
        yield from self.notifier.collect()

    def close(self) -> None:
        self.quarantine.close()
        if self._store:
            self._store.close()
        self.notifier.close()

    def _hand_over(self, event: Event) -> Event:
        event = self.quarantine.hand_over(event)
        incident = event.incident
        growing = event.type == "alert" and incident.kind.focus == "victim" and incident.direction != "inbound"
        self._untold.append((time.monotonic() + GATHER_SECONDS * growing, event))
        return event

    def _notify(self, now: float) -> None:
        """Most receivers get only the alert, so that names every attacker that is known when it is sent."""
        while self._untold and self._untold[0][0] <= now:
            event = self._untold.popleft()[1]
            if event.type == "alert":
                later = [other.incident for _, other in self._untold if other.incident.id == event.incident.id]
                if later and later[-1].attackers:
                    grown = replace(event.incident, attackers=later[-1].attackers, sources=later[-1].sources)
                    event = event._replace(incident=self.quarantine.mark(grown))
            self.notifier.offer(eve.record(event), event.incident.kind.severity)

    def _configure(self, config: Config, receivers: dict[str, Receiver]) -> None:
        if config.evidence != self._evidence:
            self._keep_evidence(config.evidence)
        self._config = config
        self.quarantine.configure(config.quarantine, self.quarantine.survey)
        self.notifier.configure(receivers)

    def _home(self, problems: list[str]) -> Home:
        inventory = self._pipeline.inventory
        known = (profile for profile in inventory.profiles.values() if profile.first_seen and not profile.router)
        names = {each.mac: inventory.name_of(each.mac) for each in known}
        held = [hold.device.mac for hold in self.quarantine.holds.values() if hold.enforced]
        return Home(names, list(self._pipeline.tracker.open), held, problems)

    def _keep_evidence(self, settings: EvidenceSettings) -> None:
        store = cutter = None
        directory = evidence_directory(settings)
        if settings.enabled:
            try:
                store = BackgroundStore(Store(directory, settings.max_mib << 20, evict=True))
                cutter = Cutter(directory, settings.payload, store.write)
            except (UserError, OSError) as error:
                log.warning("running without evidence: %s", error)  # started by hand, without root
        if self._store:
            self._store.close(wait=False)
        self._evidence, self._store, self._cutter = settings, store, cutter
