# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Learns from observations what each device does. It is compiled, as it sees every one of them."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import cython
from cython.cimports.gateway.inventory.observer import OBSERVATION_BYTES, WEIGH_EVERY
from cython.cimports.libc.stdint import int64_t

from gateway.core.device import Device
from gateway.core.domains import registered_domain
from gateway.core.durations import DAY as A_DAY
from gateway.core.durations import HOUR as AN_HOUR
from gateway.core.sighting import Sighting
from gateway.inventory import profile as profiles
from gateway.inventory.changes import LOOKUP
from gateway.inventory.names import MAX_NAME, is_address
from gateway.inventory.profile import Host
from gateway.protocols.observations import (
    Announcement,
    DhcpMessage,
    DnsExchange,
    End,
    FlowActivity,
    HttpExchange,
    NeighbourClaim,
    OtherTraffic,
    TlsHello,
)

if TYPE_CHECKING:  # observer.pxd has them for the compiler
    from gateway.inventory.profile import Profile, Service

HOUR = cython.declare(int64_t, AN_HOUR)
DAY = cython.declare(int64_t, A_DAY)
LONGEST_SILENCE = cython.declare(int64_t, profiles.LONGEST_SILENCE)
LASTING_MINUTES = cython.declare(int64_t, profiles.LASTING_MINUTES)
MAX_ARRIVALS = 64
MAX_ANSWERS = 32  # addresses that are taken from one
NO_ADDRESS = ("0.0.0.0", "::")


@cython.cclass
class Contact:
    """What the inventory made of a FlowActivity. The service's counts include it."""

    if TYPE_CHECKING:  # declared in observer.pxd
        profile: Profile  # the client's
        service: Service
        host: Host | None  # None for an address that no name led to
        new: bool  # this report is the service's first


@lru_cache(512)
def host_called(name: str, source: str) -> Host:
    return Host(name, registered_domain(name.removesuffix(".")), source)


def tidy(name: str | None) -> str | None:
    return name.strip()[:MAX_NAME] if name else None


@cython.cclass
class Observer:
    def __init__(self, inventory: Any) -> None:
        self.inventory = inventory

    @cython.ccall
    def observe(self, observation: Any) -> cython.void:
        self.unweighed -= 1
        if self.unweighed < 0:
            self.unweighed = max(self.inventory.make_room() // OBSERVATION_BYTES, WEIGH_EVERY)
        kind: object = type(observation)
        self.changes = self.inventory.changes
        if kind is FlowActivity:
            self.inventory.contact = self.flow(observation)
        elif kind is DnsExchange:
            self.dns(observation)
        elif kind is NeighbourClaim:
            self.claim(observation)
        elif kind is TlsHello:
            self.stated(observation.client, observation.server, observation.at, observation.name, "tls")
        elif kind is HttpExchange:
            self.stated(observation.client, observation.server, observation.at, observation.host, "http")
        elif kind is OtherTraffic:
            self.count(observation.end.device, observation.at, observation.sent_bytes, observation.received_bytes)
        elif kind is DhcpMessage:
            self.dhcp(observation)
        elif kind is Announcement:
            self.announcement(observation)
        self.changes = None  # so that they are freed once they are written

    @cython.cfunc
    def see(self, device: Any, at: Sighting) -> Profile:
        inventory: Any = self.inventory
        profile: Profile = inventory.profiles.get(device.mac)
        clock: int64_t = at.clock
        time: int64_t = at.time
        if profile is None:
            profile = inventory.add(device.mac)
            profile.announced = at.clock < inventory.silent_until
        if profile.clock:
            profile.watched += min(max(clock - profile.clock, 0), LONGEST_SILENCE)
        elif not profile.first_seen:
            profile.first_seen = time
            inventory.changed(profile, True)
        profile.clock = clock
        if time > profile.last_seen or time < profile.last_seen - DAY:  # reports overlap, and a wall clock may be set
            profile.last_seen = time
        if profile.watched >= profile.next_review:
            inventory.review(profile)
        address: str
        for address in device.addresses:
            if address not in profile.addresses and address not in NO_ADDRESS:
                inventory.give_address(profile, address)
        if self.changes is not None:
            self.changes.seen[profile.mac] = profile
            if not profile.announced and len(inventory.arrivals) < MAX_ARRIVALS:
                inventory.arrivals[profile.mac] = profile
        return profile

    @cython.cfunc
    def count(self, device: Any, at: Sighting, sent: int64_t, received: int64_t) -> Profile:
        """A device is seen only when it sends: a sweep's targets are none, and get None."""
        profile: Profile = None  # type: ignore[assignment]
        if device is not None and not device.router:
            profile = self.see(device, at) if sent else self.inventory.profiles.get(device.mac)
        if profile is not None:
            time: int64_t = at.time
            hour: int64_t = time // HOUR
            if hour != profile.hour and hour != profile.hour - 1:  # a late report starts none
                profile.hour, profile.hour_sent = hour, 0
            profile.hour_sent += sent
            if profile.learning and profile.hour_sent > profile.peak_sent:
                profile.peak_sent = profile.hour_sent
            if self.changes is not None and profile.recorded:
                self.changes.count(profile, hour, sent, received)
        return profile

    @cython.cfunc
    def flow(self, flow: FlowActivity) -> Contact:
        at: Sighting = flow.at
        device: Any = flow.client.device
        server: End = flow.server
        sent: int64_t = flow.sent_bytes
        received: int64_t = flow.received_bytes
        if not flow.group:
            self.count(server.device, at, received, sent)
        if device is None or device.router:
            return None  # type: ignore[return-value]
        profile: Profile = self.count(device, at, sent, received)
        if profile is None:
            profile = self.see(device, at)
        address: str = server.address
        host: Any = profile.use_host(address)
        key: Any = address if host is None else host.domain, flow.protocol, server.port
        service: Service = profile.services.get(key)  # type: ignore[assignment]
        new: cython.bint = False
        news: cython.bint = False  # for the store, beyond counts
        if service is None:
            new, news = key not in profile.attempts, flow.answered
            service = self.attempt(profile, key, flow)
        if service.address != address:
            service.address, news = address, True
        time: int64_t = at.time
        if time // DAY > service.last_seen // DAY:
            service.days, news = service.days + 1, True
            if not service.usual and not service.suspect and service.days >= profiles.USUAL_DAYS:
                self.inventory.catalogue.set_usual(profile, service, True)
        before: int64_t = service.minutes
        service.last_seen = max(time, service.last_seen)
        service.minutes += cython.cast(cython.uint, flow.minutes)
        service.flows += cython.cast(int64_t, flow.flows)
        service.sent += sent
        service.received += received
        if before < LASTING_MINUTES <= service.minutes and service.answered and host is None and not service.suspect:
            profile.growth += 1  # an address counts once it lasts: a camera's passing peers do not
        if self.changes is not None and profile.recorded:
            self.record(profile, service, flow, news)
        contact: Contact = Contact.__new__(Contact)
        contact.profile, contact.service, contact.host, contact.new = profile, service, host, new
        return contact

    @cython.cfunc
    def attempt(self, profile: Profile, key: Any, flow: FlowActivity) -> Service:
        """The service of a flow that is not among those that have answered. It joins them if the flow was answered."""
        service: Service = profile.attempts.get(key)  # type: ignore[assignment]
        if service is None:
            service = profiles.Service(key, flow.server.address, flow.began.time, profile.learning)
            service.first_frame = flow.began.frame
            if not flow.answered:
                profile.add_attempt(service)
        if flow.answered:
            profile.attempts.pop(key, None)
            service.answered = True
            if service.named and not service.suspect and not profile.knows(key[0]):
                profile.growth += 1
            self.inventory.catalogue.admit(profile, service)
        return service

    @cython.cfunc
    def record(self, profile: Profile, service: Service, flow: FlowActivity, news: cython.bint) -> cython.void:
        """A single unanswered try at an address, as each of a sweep's is, is not worth storing."""
        if not (service.stored or service.answered or service.named or flow.group or service.minutes > 1):
            return
        tally: Any = self.changes.tally(profile.mac, service.key, flow.at.time)
        if tally is None:
            self.inventory.left_out["unrecorded_services"] += 1
            return
        if service.stored:
            tally.flows += flow.flows
            tally.sent += flow.sent_bytes
            tally.received += flow.received_bytes
            tally.minutes += flow.minutes
        if news or not service.stored:
            tally.state(service)

    @cython.cfunc
    def dns(self, exchange: DnsExchange) -> cython.void:
        device: Any = exchange.client.device
        if device is None or device.router:
            return
        profile: Profile = self.see(device, exchange.at)
        if (exchange.addresses or exchange.aliases) and exchange.name:
            host: Any = host_called(exchange.name, "dns")
            for address in exchange.addresses[:MAX_ANSWERS]:
                profile.name_address(address, host)
            self.mention(profile, (host.domain, LOOKUP, 0), exchange.at)

    @cython.cfunc
    def stated(self, client: End, server: End, at: Sighting, name: Any, source: str) -> cython.void:
        """One address may serve many domains, so the name that the client asks for counts over an earlier answer."""
        device: Any = client.device
        if device is None or device.router or not name or ":" in name:
            return
        if name[len(name) - 1].isdigit() and is_address(name):
            return
        profile: Profile = self.see(device, at)
        host: Any = host_called(name, source)
        known: Any = profile.host_of(server.address)
        if known is None or known.domain != host.domain:
            profile.name_address(server.address, host)
        key: Any = host.domain, "TCP", server.port
        if key not in profile.services:
            self.mention(profile, key, at)

    @cython.cfunc
    def mention(self, profile: Profile, key: Any, at: Sighting) -> cython.void:
        """Store a domain, whether or not a flow follows."""
        if self.changes is not None and profile.recorded and self.changes.tally(profile.mac, key, at.time) is None:
            self.inventory.left_out["unrecorded_services"] += 1

    @cython.cfunc
    def dhcp(self, message: DhcpMessage) -> cython.void:
        """A request names only its sender: anyone can write another's MAC into one."""
        profile: Profile
        if message.from_server:
            profile = self.inventory.profiles.get(message.client_mac)
            if profile is not None and message.type in ("ack", "reply"):
                for address in message.addresses:
                    self.inventory.give_address(profile, address)
            return
        device: Any = message.sender.device
        mac: Any = device.mac if device else message.sender.mac
        if mac and not message.relay and (message.version == 6 or mac == message.client_mac):
            profile = self.see(device or Device(mac, None, ()), message.at)
            name: Any = tidy(message.name)
            if name and name != profile.dhcp_name:
                self.inventory.changed(profile, not profile.dhcp_name)
                profile.dhcp_name = name

    @cython.cfunc
    def claim(self, claim: NeighbourClaim) -> cython.void:
        """Only what a device says in passing gives it an address: a reply may be a proxy's, or a spoofer's."""
        sender: End = claim.sender
        if sender.device is None:
            return
        profile: Profile = self.see(tuple.__new__(Device, (sender.device.mac, None, ())), claim.at)
        if not profile.addresses and claim.form == "request" and claim.mac == profile.mac and sender.local:
            self.inventory.give_address(profile, claim.address)

    @cython.cfunc
    def announcement(self, announcement: Any) -> cython.void:
        device: Any = announcement.sender.device
        if device is not None and not device.router:
            profile: Profile = self.see(device, announcement.at)
            name: Any = tidy(announcement.name)
            if name and name != profile.mdns_name:
                self.inventory.changed(profile, not profile.mdns_name)
                profile.mdns_name = name
