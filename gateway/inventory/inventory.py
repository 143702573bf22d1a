"""The known devices: what detectors ask about them, and what the owner and the store do to them."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from itertools import islice
from operator import attrgetter
from typing import Any

from gateway.core.device import Activity, Device
from gateway.core.durations import HOUR, SECOND
from gateway.core.recent import Recent
from gateway.inventory import allowance
from gateway.inventory.catalogue import Catalogue
from gateway.inventory.changes import Changes
from gateway.inventory.names import folded
from gateway.inventory.observer import Contact, Observer
from gateway.inventory.profile import KEPT, MAX_ATTEMPTS, Host, Profile, Service
from gateway.inventory.settings import InventorySettings
from gateway.protocols.observations import End

__all__ = ["MAX_DEVICES", "Contact", "Inventory"]

MAX_DEVICES = 1024
MANY_DEVICES = 128
MAX_ADDRESSES = 4
OF_THE_STORE = ("eve_taken", "latest_incident")  # in its table of state


class Inventory:
    def __init__(self, scale: int = 1) -> None:
        """`scale` multiplies the memory for services and names."""
        self._most_bytes = scale * allowance.MOST_BYTES
        self.observe = Observer(self).observe  # the pipeline calls it before any detector's
        self.contact: Contact | None = None  # of the FlowActivity being observed; None unless a device is its client
        self.names: dict[str, str] = {}  # the owner's, by MAC: the only ones that a suppression matches
        self.changes: Changes | None = None  # None where there is no store
        self.silent_until = 2**63  # the clock from which a device counts as new
        self.announcing = False  # whether that has come
        self.arrivals: dict[str, Profile] = {}  # seen, and not announced yet
        self.on_relearn: list[Callable[[str], None]] = []  # called with the MAC, also when a device is forgotten
        self.left_out: Counter[str] = Counter(unrecorded_services=0, evicted_devices=0, unannounced_devices=0)
        self.settings = InventorySettings()
        self.configured: Mapping[str, str] = {}  # the config's names
        self._leased: dict[str, str | None] = {}  # the names of those with a lease, by MAC
        self._exempt: set[str] = set()
        self._stolen: Recent[tuple[str, str], bool] = Recent(MAX_DEVICES, HOUR)  # by MAC and address
        self.clear()

    def clear(self) -> None:
        self.profiles: dict[str, Profile] = {}  # by MAC
        self.chosen: dict[str, str] = {}  # names that were given by command
        self.state: dict[str, Any] = {}  # by `keep`
        self.catalogue = Catalogue()

    def configure(self, settings: InventorySettings, names: Mapping[str, str]) -> None:
        renamed = {mac for mac, _ in names.items() ^ self.configured.items()}
        self.settings, self.configured, self._exempt = settings, names, settings.exempt
        self.names = {**self.chosen, **names}
        for mac, profile in self.profiles.items():
            if mac in renamed or profile.recorded != self._is_recorded(mac):
                self._set_recorded(profile)
                self.changed(profile, urgent=True)
        if self.changes and self.state.get("learning") != settings.learning:
            self.keep("learning", settings.learning)

    def stats(self) -> dict[str, int]:
        sizes = {"devices": len(self.profiles), "services": self.catalogue.size}
        return {**sizes, "evicted_services": self.catalogue.evicted, **self.left_out}

    # What detectors ask

    def profile_of(self, end: End) -> Profile | None:
        return self.profiles.get(end.device.mac) if end.device else None

    def name_of(self, mac: str) -> str | None:
        profile = self.profiles.get(mac)
        return self.names.get(mac) or (profile.given_name if profile else self._leased.get(mac))

    def named(self, device: Device) -> Device:
        """As an incident shows it."""
        profile = self.profiles.get(device.mac)
        addresses = device.addresses
        if profile:
            own = (each for each in addresses if not self._stolen.get((device.mac, each), profile.clock))
            addresses = (tuple(own) if self._stolen else addresses) or profile.addresses
        return device._replace(name=self.name_of(device.mac) or device.name, addresses=addresses)

    def devices(self) -> list[Device]:
        return [Device(mac, self.name_of(mac), each.addresses, each.router) for mac, each in self.profiles.items()]

    def host_of(self, mac: str, address: str) -> Host | None:
        """The name by which this device came to an address."""
        profile = self.profiles.get(mac)
        return profile.host_of(address) if profile else None

    def peer_of(self, devices: Iterable[Device], address: str) -> str | None:
        """The registered domain by which one of these devices came to an address."""
        return next((host.domain for device in devices if (host := self.host_of(device.mac, address))), None)

    def progress(self, profile: Profile) -> float:
        """Of learning, from 0 to 1."""
        return min(profile.watched / 1e9 / self.settings.learning, 0.99) if profile.learning else 1

    def others(self, profile: Profile, name: str) -> int:
        """For how many other devices a domain or address is usual, on any port."""
        return self.catalogue.others(profile, name)

    def suspect(self, profile: Profile, service: Service, suspect: bool = True) -> None:
        """Keep a service that has alerted from ever counting as usual; or, with False, accept it as usual."""
        if suspect != service.suspect or suspect == service.usual:
            if suspect and service.answered and profile.growth:
                profile.growth -= 1
            service.suspect = suspect
            self.catalogue.set_usual(profile, service, not suspect)
            self._restate(profile, service)

    def disown(self, mac: str, address: str, clock: int) -> None:
        """The device poses as another's address. That is not its own, whatever it sends from it for an hour."""
        self._stolen.put((mac, address), True, clock)
        if (profile := self.profiles.get(mac)) and address in profile.addresses:
            profile.addresses = tuple(each for each in profile.addresses if each != address)
            self.changed(profile, urgent=True)

    def keep(self, name: str, value: Any) -> None:
        """Have a small JSON value outlast a restart. It is in `state` by the first observation.

        Hand over a new value each time, as another thread writes it. None deletes it, as relearning, forgetting or
        evicting a device does to the names that end in `/MAC`.
        """
        if self.changes:
            self.changes.keep(name, value, new=name not in self.state)
        self.state[name] = value
        if value is None:
            del self.state[name]

    # What the owner does

    def rename(self, profile: Profile, name: str) -> None:
        self.chosen = {mac: chosen for mac, chosen in (self.chosen | {profile.mac: name}).items() if chosen}
        self.configure(self.settings, self.configured)
        self.changed(profile)

    def relearn(self, profile: Profile) -> None:
        """Start learning again. What it has done so far counts as usual, even what has alerted."""
        profile.relearn()
        for service in profile.all_services():
            self.suspect(profile, service, False)
        self.changed(profile)
        self._start_over(profile.mac)

    def forget(self, profile: Profile) -> None:
        self._remove(profile)
        self.chosen = {mac: name for mac, name in self.chosen.items() if mac != profile.mac}
        self.names = {**self.chosen, **self.configured}
        self._start_over(profile.mac)

    def _start_over(self, mac: str) -> None:
        self._drop_state({mac})
        for tell in self.on_relearn:
            tell(mac)

    def _drop_state(self, macs: Container[str]) -> None:
        for name in [name for name in self.state if name.rpartition("/")[2] in macs]:
            self.keep(name, None)

    # What is known from elsewhere than observations

    def lease(self, mac: str | None, address: str, name: str | None) -> None:
        """A DHCPv6 lease only adds to a device that is known: the MAC in a DUID may be another interface's."""
        if ":" in address:
            owner = next((each for each in self.profiles.values() if address in each.addresses), None)
            profile = owner or self.profiles.get(mac or "")
            name = (profile and profile.lease_name) or name
        else:
            profile = (self.profiles.get(mac) or self.add(mac)) if mac else None
        if profile is None:
            return
        if not any((":" in known) == (":" in address) for known in profile.addresses):
            self.give_address(profile, address)
        self._leased[profile.mac] = name
        if name and name != profile.lease_name:
            profile.lease_name = name
            self.changed(profile, urgent=True)

    def end_leases(self, held: Container[str | None]) -> None:
        """Of the MACs that hold none any more. A device keeps the name that it had."""
        self._leased = {mac: name for mac, name in self._leased.items() if mac in held}

    def note_routers(self, activities: Iterable[Activity]) -> None:
        """No observation has a router as its device, so they come from the table of MACs."""
        for device, *_, last_time in activities:
            profile = self.profiles.get(device.mac)
            if device.router:
                profile = profile or self.add(device.mac)
                profile.first_seen, profile.announced = profile.first_seen or last_time, True
                profile.last_seen = last_time
                if self.changes:
                    self.changes.seen[profile.mac] = profile
            if profile and profile.router != device.router:
                profile.router = device.router
                self.changed(profile, urgent=True)

    # What the store does

    def record(self) -> None:
        """Gather changes from now on."""
        self.changes = Changes()
        self.configure(self.settings, self.configured)
        for profile in self.profiles.values():  # the config may have changed while the daemon was down
            self.changed(profile)

    def take_changes(self, devices_only: bool = False) -> Changes:
        assert self.changes
        taken = self.changes.take_devices() if devices_only else self.changes
        if not devices_only:
            self.changes = Changes()
        taken.configured, taken.chosen = self.configured, self.chosen
        for profile in filter(None, taken.devices.values()):
            profile.stored = True
        return taken

    def restore(self, profile: Profile, service: Service) -> None:
        """If there is room for it."""
        crowded = len(self.profiles) > MANY_DEVICES  # the first to be restored must not take the room of the last
        if service.answered and len(profile.services) < self.catalogue.room(profile, crowded):
            self.catalogue.admit(profile, service)
        elif not service.answered and len(profile.attempts) < MAX_ATTEMPTS:
            profile.attempts[service.key] = service
        else:
            return
        if service.named:  # a connection may go on for weeks without another look-up
            profile.name_address(service.address, Host(service.name, service.name, "dns"))

    def restate(self) -> None:
        """The store is a new one, and may lack anything."""
        assert self.changes
        self.changes.state |= {name: value for name, value in self.state.items() if name not in OF_THE_STORE}
        for profile in self.profiles.values():
            self.changed(profile)
            for service in profile.all_services():
                if service.stored:
                    self._restate(profile, service)

    def now(self, clock: int) -> int:
        """The time that a packet would have. It is not the wall clock's if the packets come from a capture."""
        latest = max(self.profiles.values(), key=lambda each: (each.clock, each.last_seen), default=None)
        return latest.last_seen + (clock - latest.clock if latest.clock else 0) if latest else 0

    def expire(self, now: int) -> None:
        """Forget the devices that have long been away, but for those that the owner named or that hold a lease."""
        for profile in [each for each in self.profiles.values() if each.last_seen < now - KEPT]:
            if profile.mac not in self.names and profile.mac not in self._leased:
                self.forget(profile)

    # Bookkeeping

    def add(self, mac: str) -> Profile:
        if len(self.profiles) >= MAX_DEVICES:
            self._evict_devices()
        profile = self.profiles[mac] = Profile(mac)
        profile.lease_name, profile.announced = self._leased.get(mac), not self.announcing
        profile.recorded = self._is_recorded(mac)
        self.changed(profile, urgent=True)
        return profile

    def make_room(self) -> int:
        """Call it between observations, before they can have filled the free bytes that it returned last."""
        return allowance.make_room(self.profiles.values(), self.catalogue, self._most_bytes)

    def changed(self, profile: Profile, urgent: bool = False) -> None:
        if self.changes:
            self.changes.devices[profile.mac] = profile
            self.changes.urgent |= urgent

    def review(self, profile: Profile) -> None:
        old = profile.last_seen - KEPT
        self.catalogue.discard(profile, [service for service in profile.services.values() if service.last_seen < old])
        profile.review(self.settings.learning * SECOND)
        self.changed(profile)

    def give_address(self, profile: Profile, address: str) -> None:
        """It keeps its latest IPv4 address, and a few of IPv6."""
        if address not in profile.addresses and not self._stolen.get((profile.mac, address), profile.clock):
            known = address, *profile.addresses
            four = [each for each in known if ":" not in each][:1]
            profile.addresses = *four, *islice((each for each in known if ":" in each), MAX_ADDRESSES - 1)
            self.changed(profile, urgent=len(known) == 1)

    def _restate(self, profile: Profile, service: Service) -> None:
        if self.changes and profile.recorded:
            tally = self.changes.tally(profile.mac, service.key, service.last_seen, must=True)
            assert tally
            tally.state(service)

    def _is_recorded(self, mac: str) -> bool:
        return not self._exempt or not {mac, folded(self.names.get(mac, mac))} & self._exempt

    def _set_recorded(self, profile: Profile) -> None:
        profile.recorded = self._is_recorded(profile.mac)
        if self.changes and not profile.recorded:
            self.changes.exempt(profile.mac)
            for service in profile.all_services():
                service.stored = False

    def _evict_devices(self) -> None:
        """Those that were watched least go, so forged MACs replace each other."""
        ranked = sorted(self.profiles.values(), key=attrgetter("watched"))
        evicted = list(islice((each for each in ranked if each.mac not in self.names), MAX_DEVICES // 16))
        for profile in evicted:
            self._remove(profile)
        self._drop_state({profile.mac for profile in evicted})
        self.left_out["evicted_devices"] += len(evicted)

    def _remove(self, profile: Profile) -> None:
        if profile.services:
            self.catalogue.discard(profile, list(profile.services.values()))
        del self.profiles[profile.mac]
        self.arrivals.pop(profile.mac, None)
        if self.changes:
            self.changes.drop(profile)
