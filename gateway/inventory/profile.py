# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""What is known of one device. Times are ns since 1970, as captured, but for those that say `clock`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import cython
from cython.cimports.gateway.inventory.profile import FEW_HOSTS, HOST_BYTES, PLACE_BYTES, SERVICE_BYTES
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memmove

from gateway.core.durations import DAY, HOUR

Key = tuple[str, str, int]  # a service's name, protocol and port

MAX_ATTEMPTS = 32
LASTING_MINUTES = 4
USUAL_DAYS = 7  # on which a new service is used, without an alert, before it counts as usual
KEPT = 30 * DAY
LONGEST_SILENCE = 6 * HOUR  # that counts as time watched: a device that is switched off teaches nothing
STEADY_GROWTH = 5  # new services in a period, at most
STEADY_NAMES = 64  # different domains, at most


class Host(NamedTuple):
    """Where a device got an address from."""

    name: str  # the whole name. It is never stored.
    domain: str  # registered
    source: str  # dns, tls or http. The last two are the device's own word.


@cython.cclass
class Service:
    def __init__(self, key: Key, address: str, time: int, usual: bool) -> None:
        self.key = key
        self.address = address  # the latest
        self.first_seen = self.last_seen = time
        self.first_frame = 0  # where it began in a capture
        self.flows = self.sent = self.received = 0  # bytes of whole frames
        self.minutes = 0  # with a packet
        self.days = 1
        self.answered = False
        self.usual = usual  # first seen while learning, or used on USUAL_DAYS since, and never suspect
        self.suspect = False  # it has alerted. Set it with `Inventory.suspect`.
        self.stored = False

    @property
    def name(self) -> str:
        """Its registered domain, or else its address."""
        return self.key[0]

    @property
    def protocol(self) -> str:
        return self.key[1]

    @property
    def port(self) -> int:
        return self.key[2]

    @property
    def named(self) -> bool:
        return self.key[0] != self.address


@cython.cfunc
@cython.inline
def keys_of(profile: Profile) -> cython.pointer[int64_t]:
    start: cython.p_char = profile.host_keys
    return cython.cast(cython.pointer[int64_t], start)


@cython.cclass
class Profile:
    def __init__(self, mac: str) -> None:
        self.mac = mac
        self.addresses: tuple[str, ...] = ()
        self.router = False
        self.lease_name: str | None = None
        self.dhcp_name: str | None = None
        self.mdns_name: str | None = None
        self.first_seen = self.last_seen = 0  # 0 while only a lease tells of it
        self.clock = 0  # of the last sight since the start
        self.watched = 0  # ns since learning began
        self.learning = True
        self.steady = False  # as of the last review, so before today's new services
        self.growth = 0  # new services since the last review
        self.strikes = 0  # reviews in a row with too many of them
        self.next_review = 0  # in `watched`
        self.announced = False  # as a new device
        self.recorded = True  # its services and traffic go into the store
        self.stored = False
        self.services: dict[Key, Service] = {}  # that have answered
        self.attempts: dict[Key, Service] = {}  # that never have
        self.hosts: list[Host] = []  # least recently used first
        self.host_keys = bytearray()  # the hash of each one's address: a dict of strings takes eight times the room
        self.size = self.weighed = 0  # its `weight`, and the stamp that it had then
        self.hour = self.hour_sent = 0  # the present hour since 1970, and the bytes sent in it
        self.peak_sent = 0  # the most bytes sent in an hour while learning

    @property
    def given_name(self) -> str | None:
        """The best name that is not the owner's. The device may have chosen it."""
        return self.lease_name or self.dhcp_name or self.mdns_name

    def all_services(self) -> list[Service]:
        return [*self.services.values(), *self.attempts.values()]

    @cython.ccall
    def knows(self, name: str) -> cython.bint:
        service: Service
        for service in self.services.values():  # noqa: SIM110 (a C function can have no generator)
            if service.key[0] == name:
                return True
        return False

    @cython.ccall
    def uses(self, name: str) -> cython.bint:
        """Whether a domain or address is usual for it, on any port."""
        service: Service
        for service in self.services.values():  # noqa: SIM110
            if service.usual and service.key[0] == name:
                return True
        return False

    def add_attempt(self, service: Service) -> None:
        attempt: Service
        if len(self.attempts) >= MAX_ATTEMPTS:
            for attempt in sorted(self.attempts.values(), key=worth)[: MAX_ATTEMPTS // 4]:
                del self.attempts[attempt.key]
        self.attempts[service.key] = service

    @cython.ccall
    def host_of(self, address: str) -> Host | None:
        index: cython.Py_ssize_t = self.host_index(address)
        return self.hosts[index] if index >= 0 else None

    @cython.ccall
    def name_address(self, address: str, host: Host) -> cython.void:
        known: Host
        if self.use_host(address) is None:
            for known in self.hosts:  # a cloud's many addresses share one
                if known is host or known == host:
                    host = known
                    break
            if len(self.hosts) > FEW_HOSTS + 2 * (len(self.services) + len(self.attempts)) + 8:
                self.drop_old_hosts()
            self.host_keys += b"\0\0\0\0\0\0\0\0"
            keys_of(self)[len(self.hosts)] = hash(address)
            self.hosts.append(host)
        elif self.hosts[len(self.hosts) - 1] != host:
            self.hosts[len(self.hosts) - 1] = host

    @cython.cfunc
    @cython.exceptval(-2, check=False)
    def host_index(self, address: str) -> cython.Py_ssize_t:
        keys: cython.pointer[int64_t] = keys_of(self)
        key: int64_t = hash(address)
        index: cython.Py_ssize_t = len(self.hosts) - 1
        while index >= 0 and keys[index] != key:
            index -= 1
        return index

    @cython.cfunc
    def use_host(self, address: str) -> Host | None:
        """Also make it the most recently used."""
        index: cython.Py_ssize_t = self.host_index(address)
        last: cython.Py_ssize_t = len(self.hosts) - 1
        keys: cython.pointer[int64_t] = keys_of(self)
        if 0 <= index < last:
            memmove(keys + index, keys + index + 1, (last - index) * cython.sizeof(int64_t))
            keys[last] = hash(address)
            self.hosts.append(self.hosts.pop(index))
        return self.hosts[last] if index >= 0 else None

    @cython.cfunc
    def drop_old_hosts(self) -> cython.void:
        """But for those that a service is using, however many names the device looks up meanwhile."""
        service: Service
        index: cython.Py_ssize_t
        in_use: set[int] = {hash(service.address) for service in self.all_services()}
        recent: cython.Py_ssize_t = len(self.hosts) - FEW_HOSTS - len(self.services) // 2
        keys: cython.pointer[int64_t] = keys_of(self)
        kept: list[Host] = []
        for index in range(len(self.hosts)):
            if index >= recent or keys[index] in in_use:
                keys[len(kept)] = keys[index]
                kept.append(self.hosts[index])
        self.hosts, self.host_keys = kept, self.host_keys[: len(kept) * cython.sizeof(int64_t)]

    @cython.ccall
    def weight(self) -> int64_t:
        """About how many bytes its services and names take."""
        key: tuple  # type: ignore[type-arg]
        host: object
        services: int64_t = len(self.services) + len(self.attempts)
        stamp: int64_t = self.clock + (services << 16) + len(self.hosts)  # changes with nearly any change of them
        if stamp != self.weighed:
            self.weighed, self.size = stamp, SERVICE_BYTES * services + PLACE_BYTES * len(self.hosts)
            for key in self.services:
                self.size += len(key[0])
            for key in self.attempts:
                self.size += len(key[0])
            for host in {id(host): host for host in self.hosts}.values():
                self.size += HOST_BYTES + len(host[0]) + len(host[1])
        return self.size

    def shrink(self, everything: bool) -> None:
        """Free the room of evicted services, with the names that only they needed; or with all names and attempts."""
        self.services = dict(self.services.items())  # a dict keeps its largest size
        if everything:
            self.attempts, self.hosts, self.host_keys = {}, [], bytearray()
        else:
            self.drop_old_hosts()

    def unsettle(self) -> None:
        """Its habits are no longer all known, so it takes a whole calm period to be steady."""
        self.steady, self.growth = False, max(self.growth, STEADY_GROWTH + 1)

    def review(self, learning: int) -> None:
        """Judge whether it is steady. Due half way through learning, at its end, and as often from then on."""
        if self.next_review:
            names = {service.name for service in self.services.values() if service.named and not service.suspect}
            calm = self.growth <= STEADY_GROWTH and len(names) <= STEADY_NAMES
            self.strikes = 0 if calm else self.strikes + 1
            self.learning = self.learning and self.watched < learning
            # One busy day leaves it steady: a firmware update has one, and a bot must not hide behind one.
            self.steady = not self.learning and (calm or (self.steady and self.strikes < 2))
        period = learning // 2
        self.growth, self.next_review = 0, self.watched - self.watched % period + period

    def relearn(self) -> None:
        self.watched = self.growth = self.strikes = self.next_review = self.peak_sent = 0
        self.learning, self.steady = True, False


def weight_of(profiles: Iterable[Profile]) -> int:
    profile: Profile
    total: int64_t = 0
    for profile in profiles:
        total += profile.weight()
    return total


def worth(service: Service) -> int64_t:
    """Those worth least are evicted first, so that no rush of new peers pushes out what a device has always done."""
    lasting: cython.bint = service.minutes >= LASTING_MINUTES
    habit: cython.bint = service.usual and (lasting or service.key[0] != service.address)
    rank: int64_t = 4 * service.suspect + 2 * habit + lasting
    return rank << 50 | service.last_seen >> 14
