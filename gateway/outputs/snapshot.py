"""The daemon's state for scrapes and `gateway status`. The packet loop formats it in small steps, between batches."""

import json
from bisect import insort
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway import __version__
from gateway.core.addresses import mac_text
from gateway.core.device import Activity, Device
from gateway.incidents.incident import Event, Incident
from gateway.inventory.inventory import Inventory
from gateway.inventory.vendors import vendor_of
from gateway.outputs import eve

RATE_SECONDS = 5
COUNTERS = Activity._fields[1:5]
PAUSE = ""  # a step that adds no text


class Row(NamedTuple):
    """A Device and its Activity."""

    mac: str
    name: str | None
    addresses: tuple[str, ...]
    router: bool
    shared: bool
    via: str | None
    sent_packets: int
    sent_bytes: int
    received_packets: int
    received_bytes: int
    last_time: int
    state: str  # normal, victim or attacker


class Watched(NamedTuple):
    name: str
    state: str  # up, down, missing or unsupported
    packets: int
    last_time: int  # ns since 1970; 0 before the first


class Rates:
    """Counters by key, turned into rates over the last RATE_SECONDS or a little more."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, dict[str, tuple[int, ...]]]] = deque(maxlen=2)

    def due(self, now: float) -> bool:
        return not self._samples or now - self._samples[-1][0] >= RATE_SECONDS

    def sample(self, now: float, counters: dict[str, tuple[int, ...]]) -> None:
        self._samples.append((now, counters))

    def baseline(self, now: float) -> tuple[float, dict[str, tuple[int, ...]]]:
        """How many seconds ago, and the counters then."""
        then, counters = self._samples[0] if self._samples else (0, {})
        return now - then, counters


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    time: int
    uptime: float
    stats: dict[str, Any]
    interfaces: list[Watched]
    networks: list[str]
    activities: Iterable[list[Activity]]  # read from the table as they are needed, a few at a time
    inventory: Inventory
    routers: frozenset[int]
    incidents: list[Incident]
    alerts: dict[tuple[str, str], int]
    latency: tuple[list[tuple[str, int]], float]
    baseline: tuple[float, dict[str, tuple[int, ...]]]
    reload_error: str | None
    problems: list[str]  # why the daemon is not healthy
    undelivered: dict[str, str]  # why, by receiver

    def devices(self) -> Generator[str, None, list[Row]]:
        """Those in an incident first, then the busiest."""
        attackers = {device.mac for incident in self.incidents for device in incident.attackers}
        victims = {incident.victim.mac for incident in self.incidents if incident.victim}
        routers, seen, rows = set(map(mac_text, self.routers)), set(), list[Row]()
        for activities in self.activities:
            for device, *traffic in activities:
                if (mac := device.mac) not in seen:  # it may have lost its slot meanwhile, and got a later one
                    seen.add(mac)
                    state = "attacker" if mac in attackers else "victim" if mac in victims else "normal"
                    device = self.inventory.named(device)._replace(router=device.router or mac in routers)
                    insort(rows, Row._make((*device, *traffic, state)), key=_merit)
                    yield PAUSE
            yield PAUSE
        return rows

    def status(self) -> Iterator[str]:
        """The JSON that `gateway status --json` prints, in pieces."""
        totals = self._rates("", (self.stats["packets"], self.stats["bytes"], self.stats["kernel_drops"]))
        head = {
            "timestamp": eve.timestamp(self.time),
            "version": __version__,
            "uptime_seconds": round(self.uptime, 1),
            "problems": self.problems,
            "undelivered": self.undelivered,
            "reload_error": self.reload_error,
            "interfaces": [
                {"name": name, "state": state, "packets": packets, "last_seen": eve.timestamp(last) if last else None}
                for name, state, packets, last in self.interfaces
            ],
            "local_networks": self.networks,
            "rates": dict(zip(("packets", "bytes", "kernel_drops"), totals, strict=True)),
            "stats": self.stats,
        }
        yield json.dumps(head).removesuffix("}")
        yield from _member("incidents", (eve.record(Event(0, "incident_update", each)) for each in self.incidents))
        rows = yield from self.devices()
        yield from _member("devices", map(self._device, rows))
        yield from emptied(rows)
        yield "}"

    def _device(self, row: Row) -> dict[str, Any]:
        counters, profile = {name: getattr(row, name) for name in COUNTERS}, self.inventory.profiles.get(row.mac)
        return {
            **dict(zip(Device._fields, row, strict=False)),
            "vendor": vendor_of(row.mac),
            "state": row.state,
            "learnt": round(self.inventory.progress(profile), 2) if profile else 0,
            "steady": bool(profile and profile.steady),
            "last_seen": eve.timestamp(row.last_time),
            **counters,
            "rates": dict(zip(COUNTERS, self._rates(row.mac, tuple(counters.values())), strict=True)),
        }

    def _rates(self, key: str, counters: tuple[int, ...]) -> list[float]:
        seconds, then = self.baseline
        before = then.get(key, (0,) * len(counters))
        return [round(max(new - old, 0) / max(seconds, 0.001), 1) for new, old in zip(counters, before, strict=True)]


def emptied(rows: list[Row]) -> Iterator[str]:
    """Freeing thousands at once would hold packets up."""
    while rows:
        del rows[-64:]
        yield PAUSE


def _merit(row: Row) -> tuple[bool, int]:
    return row.state == "normal", -row.sent_packets - row.received_packets


def _member(name: str, items: Iterable[Any]) -> Iterator[str]:
    """A further member of a JSON object, whose value is an array."""
    yield f', "{name}": ['
    for place, item in enumerate(items):
        yield ", " * bool(place) + json.dumps(item)
    yield "]"
