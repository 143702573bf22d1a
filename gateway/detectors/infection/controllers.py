# cython: infer_types=True, cdivision=False, wraparound=True, nonecheck=True
"""Command and control: a device keeps in touch with whoever gives it orders. All its controllers are one incident."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

from gateway.core.durations import DAY, HOUR, MINUTE, SECOND
from gateway.core.recent import Recent
from gateway.core.sighting import Sighting
from gateway.core.words import count, duration
from gateway.detectors.blame import INFECTED
from gateway.detectors.detector import Detector, Site
from gateway.detectors.infection import habits, peers, traits
from gateway.detectors.infection.peers import Search
from gateway.detectors.infection.traits import Trait
from gateway.incidents.finding import Finding, between
from gateway.incidents.kind import Kind
from gateway.inventory.inventory import MAX_DEVICES, Inventory
from gateway.inventory.observer import Contact
from gateway.inventory.profile import LASTING_MINUTES, Key, Profile, Service
from gateway.protocols.observations import FlowActivity, HttpExchange

KIND = Kind(
    "command_and_control",
    "infection",
    1000301,
    "Contact with a controller",
    "Malware Command and Control Activity Detected",
    severity=1,
    quiet=6 * HOUR,
    update_every=HOUR,
    advice=f"{INFECTED} Close any port that the router forwards to it.",
)
LASTING = (LASTING_MINUTES - 2) * MINUTE  # the least that so many different minutes can span
PATIENT_MINUTES = 15  # for a service that could be the vendor's
OCCASIONAL = 2 * HOUR  # between its active minutes: a check for updates, or a fallback
JUDGED_MINUTES = 60  # by which a usual service has shown its traits
STREAM = 200_000  # bytes a minute. Music and video have more, and orders far less.
FIRMWARE = 200_000  # bytes
UPDATING = 2 * HOUR  # from the download to the first contact of the new firmware
MOST_NOTED = 16  # of one device's controllers, and of its disguised requests

Item = TypeVar("Item")


class Controllers(Detector):
    name = "command_and_control"
    kinds = (KIND,)
    wants = (FlowActivity, HttpExchange)

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._online = 0  # the time of the latest answer from the internet, to anyone
        # All by MAC.
        self._downloads: Recent[str, tuple[int, ...]] = Recent(MAX_DEVICES, DAY)  # times
        self._disguised: Recent[str, tuple[str, ...]] = Recent(MAX_DEVICES, DAY)  # addresses
        self._searches: Recent[str, Search] = Recent(128, peers.WINDOW)

    def observe(self, seen: FlowActivity | HttpExchange, inventory: Inventory) -> Iterable[Finding]:
        if isinstance(seen, FlowActivity):
            return self._on_flow(seen, inventory.contact, inventory)
        if seen.client.device and traits.poses_as_browser(seen.request):
            _add(self._disguised, seen.client.device.mac, seen.server.address, seen.at.clock)
        return ()

    def _on_flow(self, seen: FlowActivity, contact: Contact | None, inventory: Inventory) -> Iterable[Finding]:
        if contact is None or seen.group:
            return ()
        service = contact.service
        if (received := seen.received_payload) and not seen.server.local:
            self._online = seen.at.time
            if received >= FIRMWARE and contact.profile.steady and service.named:
                _add(self._downloads, contact.profile.mac, seen.at.time, seen.at.clock)
        if seen.stage == "start" and service.usual and seen.sent_start[:1] == traits.HELLO:
            habits.note_hello(seen, contact.profile, inventory)
        if not service.usual and received and contact.profile.steady:
            peers.note_trade(seen, contact, inventory)
        if service.minutes < LASTING_MINUTES:
            calls = contact.new and seen.protocol == "UDP" and contact.host is None and not seen.server.local
            return self._on_call(seen, contact.profile, inventory) if calls and seen.server.port > 1023 else ()
        if service.minutes > JUDGED_MINUTES and service.usual:
            return ()
        address, mac = seen.server.address, contact.profile.mac
        disguised = bool(self._disguised) and address in (self._disguised.get(mac, seen.at.clock) or ())
        marks = traits.marks_of(seen, contact, disguised)
        if marks or not service.usual:
            return self._judge(seen, contact, marks, inventory)
        return ()

    def _judge(
        self, flow: FlowActivity, contact: Contact, marks: list[Trait], inventory: Inventory
    ) -> Iterable[Finding]:
        service = contact.service
        if flow.server.local and traits.SHELL not in marks:  # the owner's own hubs and recorders come and go
            return ()
        known = service.suspect and service.key in self._known(contact.profile)
        if not known and (service.last_seen - service.first_seen < LASTING or _is_stream(service)):
            return ()
        telling = bool(marks) and sum(trait.weight for trait in traits.traits_of(flow, contact, marks)) >= traits.ENOUGH
        # What another detector has named, such as a miner's pool, needs no second alert for being new.
        new = not (flow.server.local or service.suspect) and self._is_new(flow, contact, bool(marks))
        if not known and (not (telling or new) or habits.is_well_known(contact)):
            return ()
        reasons = [trait.words for trait in traits.traits_of(flow, contact, marks)]
        if known and not telling:
            reasons.insert(0, "it has alerted before")
        elif new:
            reasons.insert(0, "the service is new to this device, and no other device uses it")
        does = "keeps in touch with" if service.answered else "keeps calling"
        span = service.last_seen - service.first_seen
        finding = self._finding(
            *(flow, contact.profile, habits.shown(service), reasons),
            summary=f"{does} {habits.shown(service)}, for {duration(span / SECOND)} so far",
            domain=contact.host and contact.host.name,
            suppression=habits.narrowest(contact, KIND.name),
            packets=flow.sent_packets,
            bytes=flow.sent_bytes if known else service.sent,
            flows=flow.flows if known else service.flows,
            began=Sighting(flow.at.clock - span, service.first_seen, service.first_frame, flow.at.interface),
            news=not known,
        )
        if not finding.expected and not known:
            inventory.keep(f"controllers/{contact.profile.mac}", [*self._known(contact.profile), service.key])
            inventory.suspect(contact.profile, service)
        return (finding,)

    def _known(self, profile: Profile) -> dict[Key, Service]:
        """The device's latest controllers that the owner has not accepted."""
        keys = map(tuple, self.site.inventory.state.get(f"controllers/{profile.mac}", ())[-MOST_NOTED:])
        services = (profile.services.get(key) or profile.attempts.get(key) for key in keys)
        return {service.key: service for service in services if service and service.suspect}

    def _is_new(self, flow: FlowActivity, contact: Contact, marked: bool) -> bool:
        """Whether the device's habits speak against this service."""
        profile, service = contact.profile, contact.service
        if flow.midstream or not habits.is_stranger(flow, contact, self.site):
            return False
        if not service.answered and self._online < service.first_seen + MINUTE:  # a fallback, during an outage
            return False
        if marked or not self._could_be_vendors(flow, profile, service):
            return True
        constant = service.last_seen - service.first_seen < service.minutes * OCCASIONAL
        return (
            constant and service.minutes >= PATIENT_MINUTES and not habits.replaces_another(profile, service, self.site)
        )

    def _could_be_vendors(self, flow: FlowActivity, profile: Profile, service: Service) -> bool:
        if self._follows_download(profile, service.first_seen, flow.at.clock):
            return True
        same_port = any(old.key[1:] == service.key[1:] for old in habits.usual_services(profile, self.site))
        if service.named:
            return (
                same_port or traits.is_tls(flow) or (service.port in traits.COMMON_PORTS and not any(flow.sent_start))
            )
        return same_port and (service.port not in habits.WEB_PORTS or not service.answered)  # or a stale address

    def _follows_download(self, profile: Profile, time: int, clock: int) -> bool:
        """Whether new firmware, or a new program, had just come from a named host."""
        return any(-MINUTE < time - download < UPDATING for download in self._downloads.get(profile.mac, clock) or ())

    def _on_call(self, flow: FlowActivity, profile: Profile, inventory: Inventory) -> Iterable[Finding]:
        clock, search = flow.at.clock, self._searches.get(profile.mac, flow.at.clock)
        search = search or self._searches.put(profile.mac, Search(flow.began), clock)
        if not search.add(flow) or search.calls - search.reported < peers.NETWORKS:
            return ()
        calls, search.reported = search.calls - search.reported, search.calls
        habit = peers.SEARCHES + profile.mac
        installed = self._follows_download(profile, search.began.time, clock)
        if search.is_cryptic:
            why = "each got a few bytes of no known protocol"
        elif profile.steady and not (
            inventory.state.get(habit) or installed or search.is_harmless(profile.mac, inventory)
        ):
            why = "it has never done so before, and shares no files"
        else:
            if not inventory.state.get(habit):
                inventory.keep(habit, True)
            return ()
        address = flow.client.address
        finding = self._finding(
            *(flow, profile, "a search for peers", ["no lookup gave the addresses, and few of them answer", why]),
            summary=f"searches for peers: it called {count(search.calls, 'host')} on many different ports",
            destination_port=None,
            targets=search.calls,
            ports=len(search.ports),
            packets=calls,
            flows=calls,
            began=search.began,
            wireshark_filter=f"{'ipv6' if ':' in address else 'ip'}.src == {address} && udp.dstport > 1023",
            suppression={"device": profile.mac, "kind": KIND.name},
        )
        return (finding,)

    def _finding(self, flow: FlowActivity, profile: Profile, what: str, reasons: list[str], **fields: Any) -> Finding:
        finding = between(
            KIND, flow.at, flow.client, flow.server, flow.protocol, key=(KIND.name, profile.mac), **fields
        )
        found = dict.fromkeys((*map(habits.shown, self._known(profile).values()), what))
        notes = {"Usual": (habits.in_words(profile, self.site),), "Changed": tuple(f"new: {one}" for one in found)}
        return replace(finding, reasons=tuple(reasons), notes=notes, expected=self.site.suppressions.silence(finding))


def _add(table: Recent[str, tuple[Item, ...]], mac: str, item: Item, clock: int) -> None:
    items = table.get(mac, clock) or ()
    table.put(mac, items if item in items else (*items, item)[-MOST_NOTED:], clock)


def _is_stream(service: Service) -> bool:
    return service.sent + service.received > STREAM * service.minutes
