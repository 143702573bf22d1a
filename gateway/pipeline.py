"""The one pipeline behind replay, the daemon and the trainer's evaluation.

frames -> decode -> track -> observations -> inventory -> detectors -> findings -> tracker -> events
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

from gateway.config import Config
from gateway.core.batch import Batch
from gateway.core.durations import MINUTE
from gateway.core.networks import PRIVATE, Networks
from gateway.detectors.bundle import Bundle
from gateway.detectors.detector import Detector, Site
from gateway.detectors.faults import Faults
from gateway.detectors.registry import DETECTORS
from gateway.incidents.finding import Finding
from gateway.incidents.incident import Event
from gateway.incidents.suppression import Suppressions
from gateway.incidents.tracker import NEVER, Tracker
from gateway.inventory.inventory import Inventory
from gateway.protocols.tap import Tap
from gateway.track.extractor import Extractor

Found = list[tuple[Detector, Finding]]
Wanted = TypeVar("Wanted", bound=Detector)


class Pipeline:
    def __init__(self, config: Config, bundle: Bundle, key: bytes = b"", live: bool = False) -> None:
        """`key` keys the tables' hash: random on a live link, fixed in replay so that it repeats exactly."""
        self.extractor = Extractor(bundle.manifest.flow.features, key, config.table_scale)
        self.extractor.decoder.tunnels.guesses = not live
        self.tap = Tap(self.extractor.tables, key, config.table_scale)
        self.inventory = Inventory(config.table_scale)
        self.suppressions = Suppressions(self.inventory)
        self.tracker = Tracker(self.suppressions, self.inventory)
        self.site = Site(
            self.extractor, self.inventory, self.suppressions, bundle, Networks(), config.sensitivity, live
        )
        self.detectors = [detector(self.site) for detector in DETECTORS]
        self._faults = Faults(tolerated=live)
        self._next_tick = NEVER
        self._apply(config, bundle, PRIVATE)

    def detector(self, wanted: type[Wanted]) -> Wanted:
        return next(detector for detector in self.detectors if isinstance(detector, wanted))

    def configure(self, config: Config, bundle: Bundle, default_networks: Sequence[object] = PRIVATE) -> None:
        """Change config and bundle between two batches. Statistics and incidents stay; on an error, all does."""
        before = self.config, self.bundle, self._default_networks
        try:
            self._apply(config, bundle, default_networks)
        except Exception:
            self._apply(*before)
            raise

    def process(self, batch: Batch) -> list[Event]:
        self.extractor.process(batch)
        clock = self.extractor.clock.now
        found = [(detector, finding) for detector in self._batch_readers for finding in detector.process(batch)]
        events = self._observe(self.tap.process(batch, clock), found)
        if clock >= self._next_tick:
            self._tick(found)
        return events + self._track(found, clock) if found or clock >= self.tracker.next_end else events

    def finish(self) -> list[Event]:
        """Close the open incidents."""
        found: Found = []
        events = self._observe(self.tap.finish(), found)
        found += [(detector, finding) for detector in self.detectors for finding in detector.finish()]
        return events + self._track(found, NEVER)

    def stats(self) -> dict[str, Any]:
        """Counters since the start, as EVE's `stats`."""
        decoder = self.extractor.decoder
        return {
            "packets": decoder.frames,
            "bytes": decoder.bytes,
            "duplicates": decoder.duplicates,
            "undecoded": sum(decoder.undecoded.values()),
            "undecoded_by_reason": decoder.undecoded,
            **{name: value for detector in self.detectors for name, value in detector.stats().items()},
            "alerts": self.tracker.alerts.total(),
            "suppressed": self.tracker.suppressed.total(),
            "alerts_left_out": self.tracker.left_out + sum(detector.left_out for detector in self.detectors),
            **self.tap.stats(),
            "time_jumps": self.extractor.clock.jumps,
            "tables": self.extractor.tables.use,
            "inventory": self.inventory.stats(),
            "model": self.bundle.identity,
        }

    def problems(self) -> list[str]:
        return self._faults.problems() + [problem for detector in self.detectors for problem in detector.problems()]

    def _observe(self, observations: list[Any], found: Found) -> list[Event]:
        events: list[Event] = []
        first = _first_clock(found)
        for observation in observations:
            if (now := observation.at.clock) >= self._next_tick:
                self._tick(found)
                first = _first_clock(found)
            if self._next_tick == NEVER:
                self._next_tick = now - now % MINUTE + MINUTE
            if now > first or now > self.tracker.next_end:  # an event must not know what the rest of its batch teaches
                events += self._track_before(found, now)
                first = _first_clock(found)
            self.inventory.observe(observation)
            for detector in self._listeners[type(observation)]:
                try:
                    for finding in detector.observe(observation, self.inventory):
                        found.append((detector, finding))
                        first = min(first, finding.clock)
                except Exception as error:
                    self._faults.note(detector.name, error)
        return events

    def _tick(self, found: Found) -> None:
        clock, self._next_tick = self._next_tick, NEVER
        for detector in self._tickers:
            try:
                for finding in detector.tick(clock):
                    found.append((detector, finding))
            except Exception as error:
                self._faults.note(detector.name, error)

    def _track_before(self, found: Found, clock: int) -> list[Event]:
        """Take the findings that are earlier than `clock` out of `found`."""
        earlier = [pair for pair in found if pair[1].clock < clock]
        found[:] = [pair for pair in found if pair[1].clock >= clock]
        return self._track(earlier, clock - 1)

    def _track(self, found: Found, clock: int) -> list[Event]:
        events: list[Event] = []
        for detector, finding in sorted(found, key=lambda pair: (pair[1].clock, pair[0].name)):
            self.tracker.add(detector.name, detector.most_open, finding, events)
        self.tracker.expire(clock, events)
        return events

    def _apply(self, config: Config, bundle: Bundle, default_networks: Sequence[object]) -> None:
        self.config, self.bundle, self._default_networks = config, bundle, default_networks
        networks = self.extractor.devices.networks = Networks(config.local_networks or default_networks)
        self.extractor.decoder.tunnels.configure(config.capture.mirrors, networks)
        self.tap.observer.use(networks)
        self.site.bundle, self.site.networks, self.site.sensitivity = bundle, networks, config.sensitivity
        self.inventory.configure(config.inventory, config.devices)
        self.suppressions.configured = config.suppress
        for detector in self.detectors:
            detector.configure(getattr(config, detector.name))
        enabled = [detector for detector in self.detectors if getattr(config, detector.name).enabled]
        self._batch_readers = [detector for detector in enabled if type(detector).process is not Detector.process]
        self._tickers = [detector for detector in enabled if type(detector).tick is not Detector.tick]
        self._enabled, self.site.on_wants = enabled, self._subscribe
        self._subscribe()

    def _subscribe(self) -> None:
        self._listeners: defaultdict[type, list[Detector]] = defaultdict(list)
        for detector in self._enabled:
            for wanted in detector.wants:
                self._listeners[wanted].append(detector)


def _first_clock(found: Found) -> int:
    return min(finding.clock for _, finding in found) if found else NEVER
