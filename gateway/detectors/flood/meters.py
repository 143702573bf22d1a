# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Counts an attack's packets exactly. Verdicts are a sample, so they say who attacks, but not how much or how long.

A meter is found by its victim or its scanner. Its *parties* are what the verdicts have shown at the other end: a
victim's attackers, a port scan's targets, or a sweep's services.
"""

from __future__ import annotations

import cython
from cython.cimports.gateway.core import records
from cython.cimports.gateway.core.batch import Batch
from cython.cimports.gateway.core.networks import address_text
from cython.cimports.gateway.core.records import ACK, RST, SYN, Address, Frame, Packet
from cython.cimports.gateway.detectors.flood.meters import (
    BUCKETS,
    FIRST_ROOM,
    MOST_ANSWERS,
    MOST_PARTIES,
    SCANNER,
    SUBNET,
    VICTIM,
    Facet,
    Gauge,
    Party,
    Shape,
    Tally,
)
from cython.cimports.gateway.detectors.flood.spread import (
    address_key,
    count_targets,
    difference,
    estimate,
    subnet_key,
    widen,
)
from cython.cimports.gateway.detectors.flood.verdict import Verdict, protocol_group
from cython.cimports.gateway.track.tables import mix
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.stdlib import calloc, free
from cython.cimports.libc.string import memset

__all__ = ["Facet", "Meter", "Meters", "Shape"]


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def mac_key(mac: uint64_t) -> uint64_t:
    return mix(mac + 1 << 15)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def service_key(packet: cython.pointer[Packet], port: cython.int) -> uint64_t:
    return mix(cython.cast(uint64_t, packet.protocol) + 1 << 16 | port)


@cython.cfunc
@cython.exceptval(check=False)
def sender_key(verdict: Verdict) -> uint64_t:
    """A device is one sender, whatever addresses it uses."""
    own_mac: cython.bint = verdict.due.from_device and not verdict.due.sender.via
    return mac_key(verdict.packet.source_mac) if own_mac else address_key(cython.address(verdict.packet.source))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def place_of(gauge: cython.pointer[Gauge], key: uint64_t) -> cython.pointer[Party]:
    """The party's, or else the free one that it would get."""
    at: uint64_t = key & (gauge.room - 1)
    while gauge.parties[at].key and gauge.parties[at].key != key:
        at = at + 1 & (gauge.room - 1)
    return gauge.parties + at


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def party_of(gauge: cython.pointer[Gauge], packet: cython.pointer[Packet]) -> cython.pointer[Party]:
    party: cython.pointer[Party]
    if gauge.facet == Facet.SERVICES:
        party = place_of(gauge, service_key(packet, packet.destination_port))
    elif gauge.facet == Facet.TARGETS:
        party = place_of(gauge, address_key(cython.address(packet.destination)))
    else:
        party = place_of(gauge, address_key(cython.address(packet.source)))
        if not party.key:
            party = place_of(gauge, mac_key(packet.source_mac))
    return party if party.key and is_at(packet, party.port) else cython.NULL


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_at(packet: cython.pointer[Packet], port: cython.int) -> cython.bint:
    return port == 0 or packet.destination_port in (port, 0)  # a later fragment has none


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def fits(gauge: cython.pointer[Gauge], packet: cython.pointer[Packet]) -> cython.bint:
    if gauge.anchor == SCANNER:
        return packet.events & records.UNANSWERED != 0
    if gauge.protocol != protocol_group(packet):
        return False
    syn: cython.bint = packet.flags & (SYN | ACK) == SYN
    if gauge.shape == Shape.STRAYS:
        return not syn and packet.events & records.UNANSWERED != 0
    return syn or gauge.shape == Shape.ANY


@cython.cfunc
@cython.exceptval(check=False)
def count(
    gauge: cython.pointer[Gauge],
    party: cython.pointer[Party],
    packet: cython.pointer[Packet],
    frame: cython.pointer[Frame],
) -> cython.void:
    tally: cython.pointer[Tally] = cython.address(gauge.ours) if party else cython.address(gauge.others)
    tally.packets += packet.segments
    tally.bytes += (packet.segments - 1) * 1514 + packet.size
    tally.flows += packet.events & records.OPENS != 0
    tally.clock, tally.time, tally.frame = packet.moment.clock, frame.time, frame.number
    if party:
        party.packets += packet.segments
    gauge.packets += packet.segments
    gauge.last_clock = packet.moment.clock
    gauge.resets += packet.flags & RST != 0
    gauge.syns += packet.flags & (SYN | ACK) == SYN
    widen(cython.address(gauge.spread), packet)


@cython.cfunc
@cython.exceptval(check=False)
def offer(meters: Meters, key: uint64_t, packet: cython.pointer[Packet], frame: cython.pointer[Frame]) -> cython.bint:
    """Count the packet in the meters that are found by the key. True if an open case has claimed it."""
    first: cython.pointer[Gauge] = meters.buckets[key % BUCKETS]
    gauge: cython.pointer[Gauge] = first
    taker: cython.pointer[Gauge] = cython.NULL
    party: cython.pointer[Party] = cython.NULL
    attempt: cython.bint = packet.events & records.UNANSWERED != 0
    telnet: cython.bint = packet.destination_port in (23, 2323) and packet.flags == SYN
    suspects: cython.bint = False
    while gauge:
        if gauge.key == key and fits(gauge, packet):
            if telnet and gauge.facet == Facet.SERVICES:
                gauge.telnet_hosts += packet.destination.low != gauge.last_telnet_host and packet.events & records.OPENS
                gauge.last_telnet_host = packet.destination.low
                taker = gauge if gauge.claims and not taker else taker
            if not gauge.claims:
                suspects = True
            elif not party:
                party = party_of(gauge, packet)
                if party != cython.NULL or (not taker and gauge.crowd and attempt and is_at(packet, gauge.port)):
                    taker = gauge
        gauge = gauge.next
    if taker:
        count(taker, party, packet, frame)
    gauge = first if suspects else cython.NULL
    while gauge:
        if gauge.key == key and not gauge.claims and fits(gauge, packet):
            party = party_of(gauge, packet)
            if party != cython.NULL or (attempt and not taker) or gauge.watches:
                count(gauge, party, packet, frame)
        gauge = gauge.next
    return taker != cython.NULL


@cython.cfunc
@cython.exceptval(check=False)
def note_answer(meters: Meters, key: uint64_t, packet: cython.pointer[Packet]) -> cython.void:
    """Keep what a scan has found."""
    gauge: cython.pointer[Gauge] = meters.buckets[key % BUCKETS]
    source: cython.pointer[Address] = cython.address(packet.source)
    while gauge:
        if gauge.key == key and gauge.anchor == SCANNER:
            found: uint64_t = (
                address_key(source) if gauge.facet == Facet.TARGETS else service_key(packet, packet.source_port)
            )
            if gauge.crowd or not gauge.claims or place_of(gauge, found).key:
                if gauge.answer_count < MOST_ANSWERS:
                    gauge.answers[gauge.answer_count].address = source[0]
                    gauge.answers[gauge.answer_count].port = packet.source_port
                gauge.answer_count += 1
        gauge = gauge.next


@cython.cclass
class Meters:
    @cython.ccall
    def rewind(self) -> cython.void:
        """For a new batch."""
        self.cursor = 0

    @cython.ccall
    def advance(self, batch: Batch, end: cython.int, until: int64_t) -> cython.void:
        """Count the batch's packets that come before both the index `end` and the clock `until`."""
        while self.cursor < end and batch.packets[self.cursor].moment.clock < until:
            packet: cython.pointer[Packet] = batch.packets + self.cursor
            frame: cython.pointer[Frame] = batch.frames + packet.frame
            destination: cython.pointer[Address] = cython.address(packet.destination)
            self.cursor += 1
            if packet.events & (records.FROM_OPENER | records.UNANSWERED):
                if self.linked[VICTIM] and offer(self, address_key(destination), packet, frame):
                    continue
                if self.linked[SUBNET] and offer(self, subnet_key(destination), packet, frame):
                    continue
                if self.linked[SCANNER] and packet.events & records.UNANSWERED:
                    offer(self, ~address_key(cython.address(packet.source)), packet, frame)
                    offer(self, ~mac_key(packet.source_mac), packet, frame)
            elif packet.events & records.ANSWERS and self.linked[SCANNER]:
                note_answer(self, ~address_key(destination), packet)
                note_answer(self, ~mac_key(packet.destination_mac or packet.destination_owner), packet)


@cython.cfunc
@cython.exceptval(check=False)
def link(meters: Meters, gauge: cython.pointer[Gauge]) -> cython.void:
    gauge.next = meters.buckets[gauge.key % BUCKETS]
    meters.buckets[gauge.key % BUCKETS] = gauge
    meters.linked[gauge.anchor] += 1


@cython.cfunc
@cython.exceptval(check=False)
def unlink(meters: Meters, gauge: cython.pointer[Gauge]) -> cython.void:
    place: cython.pointer[cython.pointer[Gauge]] = meters.buckets + gauge.key % BUCKETS
    while place[0] != gauge:
        place = cython.address(place[0].next)
    place[0] = gauge.next
    meters.linked[gauge.anchor] -= 1


@cython.cfunc
@cython.exceptval(-1, check=False)
def make_room(gauge: cython.pointer[Gauge], room: cython.int, keep: cython.bint) -> cython.int:
    old: cython.pointer[Party] = gauge.parties
    new: cython.pointer[Party] = cython.cast(cython.pointer[Party], calloc(room, cython.sizeof(Party)))
    before: cython.int = gauge.room if keep else 0
    index: cython.int
    if not new:
        raise MemoryError
    gauge.parties, gauge.room, gauge.party_count = new, room, gauge.party_count if keep else 0
    for index in range(before):
        if old[index].key:
            place_of(gauge, old[index].key)[0] = old[index]
    free(old)
    return 0


@cython.cfunc
def taken(tally: cython.pointer[Tally]) -> tuple[int, ...]:
    values: tuple[int, ...] = tally.packets, tally.bytes, tally.flows, tally.clock, tally.time, tally.frame
    memset(tally, 0, cython.sizeof(Tally))
    return values


@cython.cclass
class Meter:
    """Counts from the packet after its verdict's, until it is closed."""

    def __init__(self, meters: Meters, verdict: Verdict, facet: cython.int) -> None:
        gauge: cython.pointer[Gauge] = cython.address(self.gauge)
        destination: cython.pointer[Address] = cython.address(verdict.packet.destination)
        make_room(gauge, FIRST_ROOM, False)
        gauge.facet, gauge.protocol = facet, protocol_group(cython.address(verdict.packet))
        gauge.anchor = SCANNER if verdict.scan else VICTIM
        gauge.key = ~sender_key(verdict) if verdict.scan else address_key(destination)
        gauge.last_clock = verdict.packet.moment.clock
        self.subnet, self.meters = subnet_key(destination), meters
        link(meters, gauge)

    def __del__(self) -> None:
        self.close()
        free(self.gauge.parties)
        free(self.gauge.spread.port_bits)

    def close(self) -> None:
        if self.meters is not None:
            unlink(self.meters, cython.address(self.gauge))
            self.meters = None  # type: ignore[assignment]

    def claim(self, facet: cython.int, wide: cython.bint = False) -> None:
        """Its case is open, and goes before the older ones. A `wide` one is at its victim's whole subnet."""
        gauge: cython.pointer[Gauge] = cython.address(self.gauge)
        unlink(self.meters, gauge)
        if wide:
            gauge.anchor, gauge.key = SUBNET, self.subnet
        link(self.meters, gauge)
        gauge.claims = True
        if facet != gauge.facet:
            gauge.facet = facet
            make_room(gauge, FIRST_ROOM, False)

    def watch(self) -> None:
        """Count the packets that an open case has claimed, too."""
        self.gauge.watches = True

    @cython.ccall
    def aim(self, shape: cython.int, port: cython.int, crowd: cython.bint) -> cython.void:
        self.gauge.shape, self.gauge.port, self.gauge.crowd = shape, port, crowd

    @cython.ccall
    def party(self, verdict: Verdict) -> uint64_t:
        """The key of the verdict's party."""
        packet: cython.pointer[Packet] = cython.address(verdict.packet)
        if self.gauge.facet == Facet.SERVICES:
            return service_key(packet, packet.destination_port)
        if self.gauge.facet == Facet.TARGETS:
            return address_key(cython.address(packet.destination))
        return sender_key(verdict)

    @cython.ccall
    def enter(self, key: uint64_t, port: cython.int) -> cython.void:
        """Count a party's packets to this port from now on, or to any once it has shown two."""
        gauge: cython.pointer[Gauge] = cython.address(self.gauge)
        party: cython.pointer[Party] = place_of(gauge, key)
        if party.key:
            party.port = party.port if port in (party.port, 0) else 0
        elif gauge.party_count < MOST_PARTIES:
            party.key, party.port = key, port
            gauge.party_count += 1
            if gauge.party_count > gauge.room // (8 if gauge.room < MOST_PARTIES else 2):
                make_room(gauge, 2 * gauge.room, True)

    @cython.ccall
    def packets_of(self, key: uint64_t) -> int64_t:
        return place_of(cython.address(self.gauge), key).packets

    @cython.ccall
    def same_protocol(self, verdict: Verdict) -> cython.bint:
        return self.gauge.protocol == protocol_group(cython.address(verdict.packet))

    def is_near(self, verdict: Verdict) -> bool:
        """Whether its destination is in the subnet of the targets."""
        first: cython.pointer[Address] = cython.address(self.gauge.spread.first_target)
        apart: int = difference(cython.address(verdict.packet.destination), first)
        return apart >> min(self.host_bits, 16) == 0

    def take(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """For the parties and for the rest, since the last call: packets, bytes, flows; the last clock, time, frame."""
        return taken(cython.address(self.gauge.ours)), taken(cython.address(self.gauge.others))

    @property
    def packets(self) -> int:
        return self.gauge.packets

    @property
    def last_clock(self) -> int:
        return self.gauge.last_clock

    @property
    def resets(self) -> int:
        return self.gauge.resets

    @property
    def syns(self) -> int:
        return self.gauge.syns

    @property
    def telnet_hosts(self) -> int:
        return self.gauge.telnet_hosts

    @property
    def host_bits(self) -> int:
        """Of the smallest subnet that holds its targets, but at least a /24's. One /64 counts as that."""
        differing: object = self.gauge.spread.differing
        return max(differing.bit_length(), 8)

    @property
    def one_subnet(self) -> bool:
        return self.gauge.spread.differing >> 8 == 0

    @property
    def random_ports(self) -> bool:
        return self.gauge.spread.chance_checks == 2

    @property
    def sources(self) -> int:
        return estimate(cython.address(self.gauge.spread.sources))

    @property
    def targets(self) -> int:
        return count_targets(cython.address(self.gauge.spread))

    @property
    def services(self) -> int:
        """Pairs of a target and a port."""
        return estimate(cython.address(self.gauge.spread.services))

    @property
    def ports(self) -> int:
        return max(self.gauge.spread.port_count, 1)

    @property
    def answers(self) -> tuple[int, list[tuple[str, int]]]:
        """How many of a scan's probes were answered, and the address and port of the first few."""
        index: cython.int
        return self.gauge.answer_count, [
            (address_text(cython.address(self.gauge.answers[index].address)), self.gauge.answers[index].port)
            for index in range(min(self.gauge.answer_count, MOST_ANSWERS))
        ]
