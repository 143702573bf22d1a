# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""The past and the surroundings of a flow: what tells an outage, a monitor or a traceroute from an attack of its shape.

It completes the rows that `Context` began. Its tables change in packet order, so the batch size changes nothing.
"""

from __future__ import annotations

import ipaddress
import struct

import cython
from cython.cimports.gateway.core import records
from cython.cimports.gateway.core.batch import Batch
from cython.cimports.gateway.core.clock import fading
from cython.cimports.gateway.core.memory import Memory, fetch
from cython.cimports.gateway.core.records import AHEAD, SECOND, SPARE, WINDOWS, Address, FlowFacts, Moment, Packet
from cython.cimports.gateway.track.acquaintances import Acquaintances
from cython.cimports.gateway.track.context import Context, Past
from cython.cimports.gateway.track.dns import AAAA, PTR, RESPONSE, A, DnsWalker
from cython.cimports.gateway.track.flows import DNS
from cython.cimports.gateway.track.history import (
    CLIMBS,
    EXPIRED,
    HABITS,
    INVITED_SECONDS,
    LONGEST,
    LOOKUPS,
    MOST_HOPS,
    NEARBY_BITS,
    RELAY_SECONDS,
    RESENT,
    REVERSE,
    STRANGERS,
    SUBDOMAINS,
    TURNS,
    USUAL_AFTER,
    WINDOW,
    Channel,
    Direction,
    Habits,
    Host,
)
from cython.cimports.gateway.track.tables import Keys, Tables, address_key
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def current(habits: cython.pointer[Habits], moment: cython.pointer[Moment]) -> cython.p_float:
    factor = cython.declare(cython.double[WINDOWS])
    habit: cython.int
    if habits.epoch == 0:
        for habit in range(HABITS):
            habits.of[habit] = 0
    elif habits.epoch != moment.epoch:
        fading(moment.epoch - habits.epoch, factor)
        for habit in range(HABITS):
            faded: cython.float = habits.of[habit] * factor[WINDOW]
            habits.of[habit] = faded if faded > cython.cast(cython.float, 1e-9) else 0
    habits.epoch = moment.epoch
    return habits.of


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def direction_of(history: History, packet: cython.pointer[Packet]) -> cython.pointer[Direction]:
    return history.channels[packet.channel.index].directions + packet.channel.side


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def count(history: History, packet: cython.pointer[Packet], habit: cython.int) -> cython.void:
    """For the source, the destination and the pair."""
    moment: cython.pointer[Moment] = cython.address(packet.moment)
    current(cython.address(history.hosts[packet.receiver.index].received), moment)[habit] += moment.gain[WINDOW]
    if packet.sender.fresh != SPARE or packet.row >= 0:
        current(cython.address(history.hosts[packet.sender.index].sent), moment)[habit] += moment.gain[WINDOW]
        current(cython.address(direction_of(history, packet).habits), moment)[habit] += moment.gain[WINDOW]


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def service_key(
    history: History, client: uint64_t, server: uint64_t, protocol: cython.int, port: cython.int
) -> uint64_t:
    return client * history.tables.secret[2] + server + (protocol << 16 | port) * history.tables.secret[3]


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def lookup_key(history: History, client: uint64_t, server: uint64_t, six: cython.bint) -> uint64_t:
    """An IPv6 answer counts for every client: a device has many IPv6 addresses, and often asks from its IPv4 one."""
    return server + (0 if six else client * history.tables.secret[0])


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_resolved(history: History, packet: cython.pointer[Packet], keys: cython.pointer[Keys]) -> cython.bint:
    key: uint64_t = lookup_key(history, keys.sender, keys.receiver, packet.traits & records.IPV6 != 0)
    return history.known.known_for(key, packet.moment.clock) >= 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_usual(history: History, packet: cython.pointer[Packet], keys: cython.pointer[Keys]) -> cython.bint:
    key: uint64_t = service_key(history, keys.sender, keys.receiver, packet.protocol, packet.destination_port)
    return history.known.known_for(key, packet.moment.clock) >= USUAL_AFTER


@cython.cfunc
@cython.exceptval(-1, check=False)
def name_hash(dns: DnsWalker, start: cython.Py_ssize_t) -> int64_t:
    """FNV-1a of the question's name from `start` on, in any letter case."""
    value: uint32_t = 0x11C9DC5
    at: cython.Py_ssize_t
    for at in range(start, dns.name_end):
        value = (value ^ (dns.data[at] | 0x20)) * 0x1000193
    return value


@cython.cfunc
@cython.exceptval(-1, check=False)
def note_question(history: History, packet: cython.pointer[Packet]) -> cython.int:
    dns: DnsWalker = history.dns
    if not dns.question(packet.payload_offset, packet.payload_offset + packet.payload_captured) or dns.flags & RESPONSE:
        return 0
    if dns.kind == PTR:
        count(history, packet, REVERSE)
        return 0
    direction: cython.pointer[Direction] = direction_of(history, packet)
    name: uint32_t = name_hash(dns, dns.name_at)
    domain: uint32_t = name_hash(dns, dns.domain_at)
    count(history, packet, SUBDOMAINS if domain == direction.domain and name != direction.name else LOOKUPS)
    direction.name, direction.domain = name, domain
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def note_answers(history: History, packet: cython.pointer[Packet], client: uint64_t) -> cython.int:
    dns: DnsWalker = history.dns
    address = cython.declare(Address)
    if not dns.question(packet.payload_offset, packet.payload_offset + packet.payload_captured):
        return 0
    while dns.next_answer():
        at: cython.Py_ssize_t = dns.value_at
        if dns.kind == A and dns.value_size == 4:
            address.high, address.low = 0, cython.cast(uint64_t, 0xFFFF) << 32 | dns.number(at, 4)
        elif dns.kind == AAAA and dns.value_size == 16:
            address.high = cython.cast(uint64_t, dns.number(at, 4)) << 32 | dns.number(at + 4, 4)
            address.low = cython.cast(uint64_t, dns.number(at + 8, 4)) << 32 | dns.number(at + 12, 4)
        else:
            continue
        server: uint64_t = address_key(history.tables, cython.address(address))
        history.known.meet(lookup_key(history, client, server, dns.kind == AAAA), packet.moment.clock)
    return 0


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def note_opener(history: History, packet: cython.pointer[Packet], keys: cython.pointer[Keys]) -> cython.int:
    clock: int64_t = packet.moment.clock
    if packet.events & records.OPENS:
        # A forged source is new to the tables, and is spared the look-ups.
        if packet.sender.fresh or not (is_usual(history, packet, keys) or is_resolved(history, packet, keys)):
            count(history, packet, STRANGERS)
        served: int64_t = history.channels[packet.channel.index].served
        history.setups[packet.flow.index] = min(1e-9 * (clock - served), LONGEST) if served else LONGEST
        if packet.protocol == records.UDP and packet.destination_port == DNS:
            note_question(history, packet)
    if packet.events & records.UNANSWERED:
        direction: cython.pointer[Direction] = direction_of(history, packet)
        if packet.hop_limit == direction.hop_limit + 1 and packet.hop_limit <= MOST_HOPS:
            count(history, packet, CLIMBS)
        direction.hop_limit = packet.hop_limit
        if packet.traits & records.GROUP and packet.protocol == records.UDP:
            history.hosts[packet.sender.index].called = clock
            history.hosts[packet.sender.index].calling_port = packet.source_port
    if packet.events & records.RESENDS:
        count(history, packet, RESENT)
        current(cython.address(history.site), cython.address(packet.moment))[RESENT] += packet.moment.gain[WINDOW]
    if packet.events & records.TURNS:
        count(history, packet, TURNS)
    if packet.events & records.CONFIRMS and packet.protocol == records.TCP:
        history.known.meet(
            service_key(history, keys.sender, keys.receiver, records.TCP, packet.destination_port), clock
        )
    return 0


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def note_responder(history: History, packet: cython.pointer[Packet], keys: cython.pointer[Keys]) -> cython.int:
    clock: int64_t = packet.moment.clock
    if packet.events & records.ANSWERS and packet.hop_limit not in (0, 1, 32, 64, 128, 255):
        history.relayed[packet.source_device.index] = clock
    if packet.protocol == records.TCP:
        if packet.events & records.SERVES:
            history.channels[packet.channel.index].served = clock
    elif packet.events & records.ANSWERS:
        history.known.meet(service_key(history, keys.receiver, keys.sender, packet.protocol, packet.source_port), clock)
    if packet.protocol == records.UDP and packet.source_port == DNS:
        note_answers(history, packet, keys.receiver)
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def note_error(history: History, packet: cython.pointer[Packet]) -> cython.int:
    """An error of the type "time exceeded" counts for the host whose packet expired."""
    expired: cython.int = 11 if packet.protocol == records.ICMP else 3
    if packet.payload_captured and history.dns.data[packet.payload_offset - 8] == expired:
        habits: cython.pointer[Habits] = cython.address(history.hosts[packet.receiver.index].sent)
        current(habits, cython.address(packet.moment))[EXPIRED] += packet.moment.gain[WINDOW]
    return 0


@cython.cfunc
@cython.exceptval(check=False)
def write_past(
    history: History,
    row: cython.pointer[Past],
    packet: cython.pointer[Packet],
    flow: cython.pointer[FlowFacts],
    keys: cython.pointer[Keys],
) -> cython.void:
    moment: cython.pointer[Moment] = cython.address(packet.moment)
    relayed: int64_t = history.relayed[packet.source_device.index]
    row.to_web_port = packet.destination_port in (80, 443, 8000, 8080, 8443)
    row.short_hop_limit = 0 < packet.hop_limit <= MOST_HOPS and not packet.traits & records.GROUP
    row.arp_from_router = (
        packet.protocol == records.ARP
        and relayed != 0
        and moment.clock - relayed < cython.cast(int64_t, RELAY_SECONDS) * SECOND
    )
    row.flow_counting = flow.counting
    row.flow_same_size = flow.same_size
    row.flow_gain = flow.gain
    row.flow_turns = flow.turns
    datagram: cython.bint = packet.protocol != records.TCP and not packet.traits & records.ERROR
    row.flow_setup = history.setups[packet.flow.index] if datagram else LONGEST
    row.pair_nearby = packet.source.high == packet.destination.high and (
        packet.source.high != 0 or (packet.source.low ^ packet.destination.low) >> NEARBY_BITS == 0
    )
    row.pair_resolved = is_resolved(history, packet, keys)
    row.pair_usual = is_usual(history, packet, keys)
    receiver: cython.pointer[Host] = history.hosts + packet.receiver.index
    row.pair_invited = (
        packet.protocol == records.UDP
        and receiver.called != 0
        and receiver.calling_port == packet.destination_port
        and moment.clock - receiver.called < cython.cast(int64_t, INVITED_SECONDS) * SECOND
    )
    scopes: cython.p_float[3] = [
        current(cython.address(history.hosts[packet.sender.index].sent), moment),
        current(cython.address(history.hosts[packet.receiver.index].received), moment),
        current(cython.address(direction_of(history, packet).habits), moment),
    ]
    loss: cython.float = 1 / moment.gain[WINDOW]
    scope: cython.int
    habit: cython.int
    for scope in range(3):
        for habit in range(HABITS):
            row.habits[scope][habit] = scopes[scope][habit] * loss
    row.others_resent = max(current(cython.address(history.site), moment)[RESENT] - scopes[0][RESENT], 0) * loss


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def forget_host(host: cython.pointer[Host]) -> cython.void:
    host.sent.epoch = host.received.epoch = host.called = 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def forget_direction(direction: cython.pointer[Direction]) -> cython.void:
    direction.habits.epoch = direction.name = direction.domain = direction.hop_limit = 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def forget(history: History, packet: cython.pointer[Packet]) -> cython.void:
    """Start over the records that were another key's."""
    if packet.sender.fresh:
        forget_host(history.hosts + packet.sender.index)
    if packet.receiver.fresh:
        forget_host(history.hosts + packet.receiver.index)
    if packet.source_device.fresh:
        history.relayed[packet.source_device.index] = 0
    if packet.destination_device.fresh:
        history.relayed[packet.destination_device.index] = 0
    if packet.channel.fresh:
        channel: cython.pointer[Channel] = history.channels + packet.channel.index
        channel.served = 0
        forget_direction(channel.directions)
        forget_direction(channel.directions + 1)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def fetch_records(history: History, packet: cython.pointer[Packet]) -> cython.void:
    fetch(history.hosts + packet.sender.index, cython.sizeof(Host))
    fetch(history.hosts + packet.receiver.index, cython.sizeof(Host))
    fetch(history.channels + packet.channel.index, cython.sizeof(Channel))


@cython.cfunc
def key_of(tables: Tables, text: str) -> uint64_t:
    address = cython.declare(Address)
    packed: bytes = ipaddress.ip_address(text).packed
    address.high, address.low = struct.unpack("!QQ", packed if len(packed) == 16 else bytes(10) + b"\xff\xff" + packed)
    return address_key(tables, cython.address(address))


@cython.cclass
class History(Memory):
    def __init__(self, tables: Tables, context: Context, scale: cython.int = 1) -> None:
        self.tables, self.context, self.known, self.dns = tables, context, Acquaintances(scale), DnsWalker()
        self.hosts = cython.cast(cython.pointer[Host], self.zeroed(tables.hosts_size, cython.sizeof(Host)))
        self.channels = cython.cast(cython.pointer[Channel], self.zeroed(tables.channels_size, cython.sizeof(Channel)))
        self.setups = cython.cast(cython.p_float, self.zeroed(tables.flows_size, cython.sizeof(cython.float)))
        self.relayed = cython.cast(cython.pointer[int64_t], self.zeroed(tables.devices_size, cython.sizeof(int64_t)))

    def remember(self, client: str, server: str, protocol: int, port: int) -> None:
        """Before the first packet: this service, by its IP protocol's number and its port, is usual for the client."""
        key: uint64_t = service_key(self, key_of(self.tables, client), key_of(self.tables, server), protocol, port)
        self.known.meet(key, -cython.cast(int64_t, USUAL_AFTER) * SECOND)

    @cython.ccall
    def process(self, batch: Batch) -> cython.void:
        turn: cython.int
        self.dns.data = batch.data
        for turn in range(batch.eventful_count):
            if turn + AHEAD < batch.eventful_count:
                fetch_records(self, batch.packets + batch.eventful[turn + AHEAD])
            index: cython.int = batch.eventful[turn]
            packet: cython.pointer[Packet] = batch.packets + index
            keys: cython.pointer[Keys] = self.tables.keys + index
            forget(self, packet)
            if packet.traits & records.ERROR:
                note_error(self, packet)
            elif packet.events & records.FROM_OPENER:
                note_opener(self, packet, keys)
            else:
                note_responder(self, packet, keys)
            if packet.row >= 0:
                row: cython.pointer[Past] = cython.address(self.context.values[packet.row].past)
                write_past(self, row, packet, batch.flow_facts + index, keys)
        self.dns.data = b""  # let go of the source's memory, which it may want to unmap
