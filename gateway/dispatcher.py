# cython: annotation_typing=False, infer_types=True, cdivision=False, wraparound=True, nonecheck=True
"""Hands observations to the inventory and the detectors, and findings to the tracker, in the order of time."""

from typing import Any

from gateway.core.durations import MINUTE
from gateway.detectors.detector import Detector
from gateway.detectors.faults import Faults
from gateway.incidents.finding import Finding
from gateway.incidents.incident import Event
from gateway.incidents.tracker import NEVER, Tracker
from gateway.inventory.inventory import Inventory

Found = list[tuple[Detector, Finding]]


class Dispatcher:
    def __init__(self, inventory: Inventory, tracker: Tracker, faults: Faults) -> None:
        self._inventory, self._tracker, self._faults = inventory, tracker, faults
        self._next_tick = NEVER

    def enable(self, detectors: list[Detector]) -> None:
        self._enabled = detectors
        self._tickers = [detector for detector in detectors if type(detector).tick is not Detector.tick]
        self.subscribe()

    def subscribe(self) -> None:
        """What a detector wants has changed."""
        self._listeners: dict[type, list[Detector]] = {}
        for detector in self._enabled:
            for wanted in detector.wants:
                self._listeners.setdefault(wanted, []).append(detector)

    def process(self, observations: list[Any], found: Found, clock: int) -> list[Event]:
        """A batch's observations, and what was found in its packets. It ends at `clock`."""
        events = self._observe(observations, found)
        if clock >= self._next_tick:
            self._tick(found)
        return events + self._track(found, clock) if found or clock >= self._tracker.next_end else events

    def finish(self, observations: list[Any], detectors: list[Detector]) -> list[Event]:
        found: Found = []
        events = self._observe(observations, found)
        found += [(detector, finding) for detector in detectors for finding in detector.finish()]
        return events + self._track(found, NEVER)

    def _observe(self, observations: list[Any], found: Found) -> list[Event]:
        events: list[Event] = []
        inventory, learn = self._inventory, self._inventory.observe
        first = self._first_due(found)
        for observation in observations:
            at = observation.at
            now = at.clock
            if now >= self._next_tick:
                count = len(found)
                self._tick(found)
                first = self._first_due(found) if len(found) > count else first
            if self._next_tick == NEVER:
                self._next_tick = now - now % MINUTE + MINUTE
            if now > first:  # an event must not know what the rest of its batch teaches
                events += self._track_before(found, now)
                first = self._first_due(found)
            learn(observation)
            for detector in self._listeners.get(type(observation), ()):
                try:
                    for finding in detector.observe(observation, inventory):
                        found.append((detector, finding))
                        first = min(first, finding.clock)
                except Exception as error:
                    self._faults.note(detector.name, error)
        return events

    def _first_due(self, found: Found) -> int:
        """The clock of the tracker's next work: a finding, or an incident's end."""
        first: int = self._tracker.next_end
        for _, finding in found:
            first = min(first, finding.clock)
        return first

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
        for detector, finding in sorted(found, key=_order):
            self._tracker.add(detector.name, detector.most_open, finding, events)
        self._tracker.expire(clock, events)
        return events


def _order(pair: tuple[Detector, Finding]) -> tuple[int, str]:
    return pair[1].clock, pair[0].name
