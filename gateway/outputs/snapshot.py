"""The daemon's state at one moment. The packet loop takes it quickly; other threads format it at leisure."""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway import __version__
from gateway.core.addresses import mac_number
from gateway.core.device import Activity
from gateway.incidents.incident import Event, Incident
from gateway.inventory.inventory import Inventory
from gateway.inventory.vendors import vendor_of
from gateway.outputs import eve

RATE_SECONDS = 5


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
        then, counters = self._samples[0]
        return now - then, counters


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    time: int
    uptime: float
    stats: dict[str, Any]
    interfaces: list[Watched]
    networks: list[str]
    activities: list[Activity]
    inventory: Inventory  # the packet loop's own, so other threads only look single devices up in it
    routers: frozenset[int]
    incidents: list[Incident]
    alerts: dict[tuple[str, str], int]
    latency: tuple[list[tuple[str, int]], float]
    baseline: tuple[float, dict[str, tuple[int, ...]]]
    reload_error: str | None
    problems: list[str]  # why the daemon is not healthy
    undelivered: dict[str, str]  # why, by receiver

    def devices(self) -> list[tuple[Activity, str]]:
        """Each with its state: those in an incident first, then the busiest."""
        attackers = {device.mac for incident in self.incidents for device in incident.attackers}
        victims = {incident.victim.mac for incident in self.incidents if incident.victim}
        found = []
        for activity in self.activities:
            device = activity.device
            router = device.router or mac_number(device.mac) in self.routers
            state = "attacker" if device.mac in attackers else "victim" if device.mac in victims else "normal"
            device = self.inventory.named(device)._replace(router=router)
            found.append((activity._replace(device=device), state))
        return sorted(found, key=lambda pair: (pair[1] == "normal", -pair[0].sent_packets - pair[0].received_packets))

    def status(self) -> dict[str, Any]:
        """As `gateway status --json` prints it."""
        totals = self._rates("", (self.stats["packets"], self.stats["bytes"], self.stats["kernel_drops"]))
        return {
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
            "incidents": [eve.record(Event(0, "incident_update", incident)) for incident in self.incidents],
            "devices": [self._device(activity, state) for activity, state in self.devices()],
        }

    def _device(self, activity: Activity, state: str) -> dict[str, Any]:
        counters, profile = activity[1:5], self.inventory.profiles.get(activity.device.mac)
        return {
            **activity.device._asdict(),
            "vendor": vendor_of(activity.device.mac),
            "state": state,
            "learnt": round(self.inventory.progress(profile), 2) if profile else 0,
            "steady": bool(profile and profile.steady),
            "last_seen": eve.timestamp(activity.last_time),
            **dict(zip(Activity._fields[1:5], counters, strict=True)),
            "rates": dict(zip(Activity._fields[1:5], self._rates(activity.device.mac, counters), strict=True)),
        }

    def _rates(self, key: str, counters: tuple[int, ...]) -> list[float]:
        seconds, then = self.baseline
        before = then.get(key, (0,) * len(counters))
        return [round(max(new - old, 0) / max(seconds, 0.001), 1) for new, old in zip(counters, before, strict=True)]
