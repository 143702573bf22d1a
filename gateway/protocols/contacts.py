# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Adds up each contact's packets, and reports them on a timer. A contact is one client's flows to one address and port.

So a device that reconnects every second costs no more than one that stays connected, and a flood at one port is one
contact. Packets whose contact is past the budget go to one record of their device.
"""

from __future__ import annotations

import cython
from cython.cimports.gateway.core import records
from cython.cimports.gateway.core.batch import Batch
from cython.cimports.gateway.core.memory import Memory
from cython.cimports.gateway.core.records import ACK, SECOND, SYN, TCP, UDP, Frame, Packet
from cython.cimports.gateway.core.sighting import Sighting
from cython.cimports.gateway.protocols.budgets import ANSWERED_FLOW, OTHER_TRAFFIC, UNANSWERED_FLOW
from cython.cimports.gateway.protocols.contacts import (
    AGE_PER_GAP,
    CONTACTS,
    EARLY_REPORTS,
    FIRST_EPHEMERAL,
    FIRST_UNPRIVILEGED,
    HOST_PARTS,
    LONGEST_GAP,
    PORT_PARTS,
    REST,
    SETTLE_SECONDS,
    SHORTEST_GAP,
    START_BYTES,
    URGENT_BYTES,
    Contact,
    Counts,
    Lane,
    Way,
)
from cython.cimports.gateway.protocols.observations import End, FlowActivity, OtherTraffic
from cython.cimports.gateway.protocols.observer import DIALOGUE, OPAQUE, Mark, Observer, Place, with_address
from cython.cimports.gateway.protocols.slots import Slots, blend
from cython.cimports.gateway.protocols.timers import Timers
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memset

from gateway.core.durations import HOUR

NAMES = cython.declare(dict, {1: "ICMP", 6: "TCP", 17: "UDP", 58: "IPv6-ICMP"})


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def key_of(
    observer: Observer, client: cython.pointer[Place], server: cython.pointer[Place], protocol: uint64_t
) -> uint64_t:
    key: uint64_t = with_address(observer.secret, cython.address(client.address))
    return blend(with_address(key, cython.address(server.address)), protocol << 16 | server.port)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def port_rank(port: cython.int) -> cython.int:
    return (port >= FIRST_UNPRIVILEGED) + (port >= FIRST_EPHEMERAL)


@cython.cfunc
@cython.exceptval(check=False)
def from_server(packet: cython.pointer[Packet]) -> cython.bint:
    """Of a packet of no known contact. Where the start was not seen, the lower kind of port is the server's."""
    if packet.flags & SYN:
        return packet.flags & ACK != 0
    if packet.traits & records.GROUP:
        return False
    source: cython.int = port_rank(packet.source_port)
    destination: cython.int = port_rank(packet.destination_port)
    if source != destination and (packet.protocol == TCP or source == 0 or destination == 0):
        return source < destination
    if packet.protocol == TCP and (packet.source_owner == 0) != (packet.destination_owner == 0):
        return packet.source_owner == 0
    return not packet.events & records.FROM_OPENER


@cython.cfunc
@cython.exceptval(-1, check=False)
def begin(contacts: Contacts, key: uint64_t, holder: cython.uint, protocol: cython.int) -> cython.int:
    """The record of a new contact. What the last one there had not reported is reported now."""
    record: cython.int = contacts.slots.claim(key, holder, contacts.observer.clock)
    contact: cython.pointer[Contact] = contacts.contacts + record
    if contact.due:
        contacts.timers.cancel(record)
        contacts.report(record)
    memset(contact, 0, cython.sizeof(Contact))
    contact.tag = cython.cast(uint32_t, key) | 1
    contact.opened, contact.protocol, contact.holder = contacts.observer.clock, protocol, holder & ~1
    return record


@cython.cfunc
@cython.exceptval(-2, check=False)
def admit(contacts: Contacts, packet: cython.pointer[Packet], back: cython.bint) -> cython.int:
    """The record of the packet's new contact, or -1 past a budget. `back` says that its server sent it."""
    observer: Observer = contacts.observer
    client: cython.pointer[Place] = cython.address(observer.receiver) if back else cython.address(observer.sender)
    server: cython.pointer[Place] = cython.address(observer.sender) if back else cython.address(observer.receiver)
    account: uint64_t = observer.account(client, server)
    answered: cython.bint = not packet.events & (records.UNANSWERED | records.REFUSES) and not packet.flags & SYN
    if not answered and not (
        observer.budgets.share(UNANSWERED_FLOW, blend(account, server.port), PORT_PARTS, observer.clock)
        and observer.budgets.share(
            UNANSWERED_FLOW, with_address(account, cython.address(server.address)), HOST_PARTS, observer.clock
        )
    ):
        return -1
    if not observer.budgets.afford(ANSWERED_FLOW if answered else UNANSWERED_FLOW, account, observer.clock):
        return -1
    # Until it is answered or lasts, it has a holder of its own, so that a sweep spares the device's real contacts.
    key: uint64_t = key_of(observer, client, server, packet.protocol)
    record: cython.int = begin(contacts, key, observer.budgets.holder | 1, packet.protocol)
    contact: cython.pointer[Contact] = contacts.contacts + record
    contact.client, contact.server, contact.group = client[0], server[0], packet.traits & records.GROUP != 0
    contact.midstream = not packet.flags & SYN and not (packet.events & records.CONFIRMS and not packet.payload)
    contact.midstream = contact.midstream if packet.protocol == TCP else back and packet.events & records.OPENS != 0
    contact.counts.flows = not packet.events & records.OPENS
    contact.counts.answered = contact.answered = answered and not packet.events & records.ANSWERS
    return record


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def add_up(
    contact: cython.pointer[Contact],
    way: cython.pointer[Way],
    packet: cython.pointer[Packet],
    frame: cython.pointer[Frame],
) -> cython.void:
    contact.last = Mark(packet.moment.clock, frame.time, frame.number, frame.interface)
    way.packets += packet.segments
    way.bytes += frame.length
    way.payload += packet.payload


@cython.cfunc
@cython.exceptval(-1, check=False)
def add(contacts: Contacts, record: cython.int, packet: cython.pointer[Packet], back: cython.bint) -> cython.int:
    observer: Observer = contacts.observer
    contact: cython.pointer[Contact] = contacts.contacts + record
    way: cython.pointer[Way] = contact.counts.ways + back
    second: int64_t = SECOND
    add_up(contact, way, packet, observer.batch.frames + packet.frame)
    if observer.clock >= contact.minute_end:
        contact.minute_end = observer.clock - observer.clock % (60 * second) + 60 * second
        contact.counts.minutes += 1
    soonest: int64_t = contact.reported + SHORTEST_GAP * second if contact.reported else 0
    if not contact.due:
        gap: int64_t = min((contact.reported - contact.opened) // AGE_PER_GAP, LONGEST_GAP * second)
        gap *= contact.early_reports == EARLY_REPORTS
        contact.due = max(soonest, observer.clock + max(gap, SETTLE_SECONDS * second))
        contact.began = contact.last
        contacts.timers.set(record, contact.due)
    elif way.bytes >= URGENT_BYTES and not contact.urgent:
        contact.due = min(contact.due, max(soonest, observer.clock + SETTLE_SECONDS * second))
        contact.urgent = True
        contacts.timers.set(record, contact.due)
    contact.calm_until = contact.minute_end
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def add_to_rest(contacts: Contacts, packet: cython.pointer[Packet], back: cython.bint) -> cython.int:
    """`back` says that the device received it."""
    observer: Observer = contacts.observer
    place: cython.pointer[Place] = cython.address(observer.receiver) if back else cython.address(observer.sender)
    key: uint64_t = blend(observer.secret, place.owner)
    record: cython.int = contacts.rests[back]
    contact: cython.pointer[Contact] = contacts.contacts + record
    if contact.tag == cython.cast(uint32_t, key) | 1 and observer.clock < contact.calm_until:  # as in a flood
        contact.counts.flows += not back and packet.events & records.OPENS != 0
        add_up(contact, contact.counts.ways + back, packet, observer.batch.frames + packet.frame)
        return 0
    record = contacts.slots.find(key, observer.clock)
    if record < 0:
        if not observer.budgets.afford(OTHER_TRAFFIC, key, observer.clock):
            return 0
        record = begin(contacts, key, observer.budgets.holder, REST)
        contacts.contacts[record].client = place[0]
    contacts.rests[back] = record
    contacts.contacts[record].counts.flows += not back and packet.events & records.OPENS != 0
    return add(contacts, record, packet, back)


@cython.cclass
class Contacts(Memory):
    def __init__(self, observer: Observer, flows: cython.int, scale: cython.int) -> None:
        self.lanes = cython.cast(cython.pointer[Lane], self.zeroed(flows, cython.sizeof(Lane)))
        self.observer, self.slots, self.timers = observer, Slots(CONTACTS * scale, HOUR), Timers(CONTACTS * scale)
        self.contacts = cython.cast(cython.pointer[Contact], self.zeroed(CONTACTS * scale, cython.sizeof(Contact)))

    @cython.cfunc
    @cython.exceptval(check=False)
    def skim(self, batch: Batch, index: cython.int, until: int64_t) -> cython.int:
        """Add up the packets from `index` on that need no more than that, as most do. Return the first that does."""
        eventful: cython.int = records.OPENS | records.ANSWERS | records.REFUSES | records.CLOSES
        while index < batch.packet_count:
            packet: cython.pointer[Packet] = batch.packets + index
            lane: cython.pointer[Lane] = self.lanes + packet.flow.index
            if packet.events & eventful or packet.moment.clock >= until or packet.traits & records.FRAGMENT:
                break
            if lane.role != OPAQUE and (packet.payload or packet.protocol != TCP or lane.role == DIALOGUE):
                break
            contact: cython.pointer[Contact] = self.contacts + lane.record
            back: cython.int = packet.flow.side != lane.client_side
            way: cython.pointer[Way] = contact.counts.ways + back
            if contact.tag != lane.tag or packet.moment.clock >= contact.calm_until:
                break
            if (packet.payload and not contact.start_sizes[back]) or (way.bytes >= URGENT_BYTES and not contact.urgent):
                break
            add_up(contact, way, packet, batch.frames + packet.frame)
            index += 1
        return index

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def count(self, packet: cython.pointer[Packet]) -> cython.int:
        observer: Observer = self.observer
        sender: cython.pointer[Place] = cython.address(observer.sender)
        receiver: cython.pointer[Place] = cython.address(observer.receiver)
        if packet.sender.fresh == records.SPARE and packet.events & records.OPENS and not sender.owner:
            observer.budgets.refusals[UNANSWERED_FLOW] += 1  # one of a storm's outside sources
            return add_to_rest(self, packet, True) if receiver.owner else 0
        back: cython.bint = from_server(packet)
        record: cython.int = -1
        for _ in range(1 if packet.flags & SYN else 2):  # the likelier way first; twice turned is as it was
            key: uint64_t = key_of(
                observer, receiver if back else sender, sender if back else receiver, packet.protocol
            )
            record = self.slots.find(key, observer.clock)
            if record >= 0 or packet.flags & SYN:
                break
            back = not back
        if record >= 0 and not back and sender.owner and self.contacts[record].client.owner not in (0, sender.owner):
            self.slots.release()  # another device has the address now
            record = -1
        if record < 0:
            record = admit(self, packet, back)
        if record < 0:
            if sender.owner:
                add_to_rest(self, packet, False)
            return add_to_rest(self, packet, True) if receiver.owner else 0

        contact: cython.pointer[Contact] = self.contacts + record
        lane: cython.pointer[Lane] = self.lanes + packet.flow.index
        lane.tag, lane.record, lane.client_side = contact.tag, record, packet.flow.side ^ back
        if packet.events & records.OPENS:
            contact.counts.flows += 1
        if packet.events & records.ANSWERS:
            contact.counts.answered += 1
            contact.answered, contact.closed = True, False
            contact.open_flows += 1
            if back:  # the first packet may have come before its device was known
                contact.server = sender[0]
        if not back and (packet.events & records.OPENS or not contact.client.owner):
            contact.client = sender[0]
        contact.counts.refused += packet.events & records.REFUSES != 0
        if packet.events & records.CLOSES:
            contact.open_flows = max(contact.open_flows - 1, 0)
            contact.closed = contact.open_flows == 0
        if contact.answered or contact.reported:
            self.slots.latest.holder = contact.holder
        if not contact.start_sizes[back] and packet.payload_captured > (packet.protocol != UDP):  # no keep-alive
            size: cython.int = min(packet.payload_captured, cython.cast(cython.uint, START_BYTES))
            index: cython.int
            for index in range(size):
                contact.starts[back][index] = observer.data[observer.start + index]
            contact.start_sizes[back] = size
        return add(self, record, packet, back)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def report(self, record: cython.int) -> cython.int:
        observer: Observer = self.observer
        contact: cython.pointer[Contact] = self.contacts + record
        counts: Counts = contact.counts
        sent: Way = counts.ways[0]
        received: Way = counts.ways[1]
        at: Sighting = observer.sighting(
            Mark(observer.clock, contact.last.time, contact.last.frame, contact.last.interface)
        )
        client: End = observer.end(cython.address(contact.client))
        if contact.protocol == REST:
            observer.emit(
                OtherTraffic, (at, client, counts.flows, sent.packets, sent.bytes, received.packets, received.bytes)
            )
        else:
            flow: FlowActivity = FlowActivity.__new__(FlowActivity)
            flow.at, flow.began = at, observer.sighting(contact.began)
            flow.client, flow.server = client, observer.end(cython.address(contact.server))
            flow.protocol = NAMES.get(contact.protocol) or str(contact.protocol)
            flow.stage = "start" if not contact.reported else "end" if contact.closed else "ongoing"
            flow.flows, flow.answered_flows, flow.refused_flows = counts.flows, counts.answered, counts.refused
            flow.sent_packets, flow.sent_bytes, flow.sent_payload = sent.packets, sent.bytes, sent.payload
            flow.received_packets, flow.received_bytes = received.packets, received.bytes
            flow.received_payload, flow.minutes = received.payload, counts.minutes
            flow.answered, flow.midstream, flow.group = (
                contact.answered != 0,
                contact.midstream != 0,
                contact.group != 0,
            )
            flow.sent_start = contact.starts[0][: contact.start_sizes[0]]
            flow.received_start = contact.starts[1][: contact.start_sizes[1]]
            observer.found.append(flow)
        memset(cython.address(contact.counts), 0, cython.sizeof(Counts))
        contact.due, contact.calm_until, contact.urgent, contact.reported = 0, 0, False, observer.clock
        contact.early_reports += contact.early_reports < EARLY_REPORTS
        return 0
