"""What the store has not been told yet. The packet loop fills one, hands it over whole, and starts another."""

from collections.abc import Mapping
from typing import Any

from gateway.inventory.profile import Key, Profile, Service

MAX_TALLIES = 512  # of one device between two saves
FEW_TALLIES, MANY_TALLIES = 16, 3072  # the same, once there are so many in all, as after hours of a full disk
FEWEST_TALLIES, ALL_TALLIES = 2, 4096  # and in a flood of forged MACs
MAX_HOURS = 8192  # of all devices' traffic
LOOKUP = "DNS"  # in place of a protocol, for a domain that a device has only looked up


class Tally:
    """What was added to a service."""

    __slots__ = ("first_seen", "flows", "last_seen", "minutes", "received", "sent", "service")

    def __init__(self, time: int) -> None:
        self.first_seen = self.last_seen = time
        self.flows = self.sent = self.received = self.minutes = 0
        self.service: Service | None = None  # if more than its counts have changed

    def state(self, service: Service) -> None:
        """Have its standing written, and all that it has done if it was never stored."""
        self.service = service
        if not service.stored:
            self.first_seen, service.stored = min(self.first_seen, service.first_seen), True
            self.flows += service.flows
            self.sent += service.sent
            self.received += service.received
            self.minutes += service.minutes


class Changes:
    def __init__(self) -> None:
        self.devices: dict[str, Profile | None] = {}  # whose facts have changed; None for one that is gone
        self.urgent = False  # one of those should be written within seconds
        self.configured: Mapping[str, str] = {}  # the owner's names
        self.chosen: Mapping[str, str] = {}
        self.exempted: set[str] = set()  # whose history must go
        self.seen: dict[str, Profile] = {}
        self.traffic: dict[str, dict[int, list[int]]] = {}  # bytes sent and received, by MAC and hour
        self.services: dict[str, dict[Key, Tally]] = {}
        self.state: dict[str, Any] = {}
        self._unstored: set[str] = set()  # the names in `state` that the store does not have
        self._tallies = self._hours = 0

    def keep(self, name: str, value: Any, new: bool) -> None:
        """What comes and goes between two saves leaves nothing behind."""
        if new and name not in self.state:
            self._unstored.add(name)
        self.state[name] = value
        if value is None and name in self._unstored:
            self._unstored.remove(name)
            del self.state[name]

    def tally(self, mac: str, key: Key, time: int, must: bool = False) -> Tally | None:
        """None if the device has used up its share. Look-ups get half of it."""
        tallies = self.services.get(mac) or self.services.setdefault(mac, {})
        if tally := tallies.get(key):
            if time > tally.last_seen:
                tally.last_seen = time
        elif must or len(tallies) << (key[1] == LOOKUP) < self._share():
            tally = tallies[key] = Tally(time)
            self._tallies += 1
        return tally

    def count(self, profile: Profile, hour: int, sent: int, received: int) -> None:
        hours = self.traffic.get(profile.mac) or self.traffic.setdefault(profile.mac, {})
        if counts := hours.get(hour):
            counts[0] += sent
            counts[1] += received
        elif self._hours < MAX_HOURS:
            hours[hour], self.seen[profile.mac] = [sent, received], profile
            self._hours += 1

    def take_devices(self) -> "Changes":
        taken = Changes()
        taken.devices, taken.exempted = self.devices, self.exempted
        self.devices, self.exempted, self.urgent = {}, set(), False
        return taken

    def exempt(self, mac: str) -> None:
        self._drop_history(mac)
        self.exempted.add(mac)

    def drop(self, profile: Profile) -> None:
        self._drop_history(profile.mac)
        self.seen.pop(profile.mac, None)
        if profile.stored or profile.mac not in self.devices:
            self.devices[profile.mac] = None
        else:
            del self.devices[profile.mac]

    def _share(self) -> int:
        if self._tallies < MANY_TALLIES:
            return MAX_TALLIES
        return FEW_TALLIES if self._tallies < ALL_TALLIES else FEWEST_TALLIES

    def _drop_history(self, mac: str) -> None:
        self._tallies -= len(self.services.pop(mac, ()))
        self._hours -= len(self.traffic.pop(mac, ()))
