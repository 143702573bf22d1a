# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""What N-BaIoT's statistics cannot see: how flows are opened and answered, per source, destination and pair of hosts.

A packet inside an established flow counts in none of these, so a download weighs as much as its handshake.
"""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.gateway.core import records
from cython.cimports.gateway.core.batch import Batch
from cython.cimports.gateway.core.clock import fading
from cython.cimports.gateway.core.memory import Memory, fetch
from cython.cimports.gateway.core.records import (
    AHEAD,
    BATCH,
    SECOND,
    SPARE,
    WINDOWS,
    Address,
    FlowFacts,
    Frame,
    Packet,
    Surge,
    prefetch,
)
from cython.cimports.gateway.track.context import (
    ANSWERED,
    CLOSED,
    CONFIRMED,
    COUNTS,
    FLOWS,
    INSTANT,
    MINUTES,
    NEIGHBOURS,
    PEERS,
    PORTS,
    PROBE_TRIES,
    REFUSED,
    SAME_PORT,
    SERVED,
    SPANS,
    STRANGER_SECONDS,
    TEN_SECONDS,
    UNANSWERED,
    UNANSWERED_BYTES,
    Channel,
    Counts,
    Direction,
    Host,
    Role,
    Row,
    Scopes,
    Tally,
    recalls,
)
from cython.cimports.gateway.track.tables import Tables
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memset

from gateway.track.schema import CONTEXT


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def spans_of(windows: cython.p_double, spans: cython.p_float) -> cython.void:
    spans[0], spans[1], spans[2], spans[3] = windows[0], windows[2], windows[3], windows[4]


@cython.cfunc
@cython.exceptval(check=False)
def renew(tally: cython.pointer[Tally], epoch: int64_t) -> cython.void:
    windows = cython.declare(cython.double[WINDOWS])
    factor = cython.declare(cython.float[SPANS])
    count: cython.int
    span: cython.int
    if tally.epoch == 0:
        for count in range(COUNTS):
            for span in range(SPANS):
                tally.counts.of[count][span] = 0
    else:
        fading(epoch - tally.epoch, windows)
        spans_of(windows, factor)
        for count in range(COUNTS):
            for span in range(SPANS):
                faded: cython.float = tally.counts.of[count][span] * factor[span]
                tally.counts.of[count][span] = faded if faded > cython.cast(cython.float, 1e-9) else 0
    tally.epoch = epoch


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def current(tally: cython.pointer[Tally], epoch: int64_t) -> cython.pointer[Counts]:
    if tally.epoch != epoch:
        renew(tally, epoch)
    return cython.address(tally.counts)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def add(spans: cython.p_float, amount: cython.p_float) -> cython.void:
    spans[0], spans[1], spans[2], spans[3] = (
        spans[0] + amount[0],
        spans[1] + amount[1],
        spans[2] + amount[2],
        spans[3] + amount[3],
    )


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def count_in(scopes: Scopes, count: cython.int, amount: cython.p_float) -> cython.void:
    add(scopes.destination.of[count], amount)
    if scopes.source:
        add(scopes.source.of[count], amount)
        add(scopes.pair.of[count], amount)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def adjacent(one: cython.pointer[Address], other: cython.pointer[Address]) -> cython.bint:
    """In one IPv4 /24, or one IPv6 /64."""
    return one.high == other.high and (one.high != 0 or one.low >> 8 == other.low >> 8)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def mark_rise(
    surge: cython.pointer[Surge],
    recent: cython.float,
    usual: cython.float,
    packet: cython.pointer[Packet],
    frame: cython.pointer[Frame],
) -> cython.void:
    """While the last moments are no busier than the last minutes, an attack would begin at this packet."""
    if recent < 0.25 + 0.004 * usual:
        surge.before = surge.totals
        surge.first_time = frame.time
        surge.first_clock = packet.moment.clock
        surge.first_frame = frame.number
        surge.first_interface = frame.interface


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def count_attempt(
    sender: cython.pointer[Host],
    receiver: cython.pointer[Host],
    channel: cython.pointer[Channel],
    packet: cython.pointer[Packet],
    frame: cython.pointer[Frame],
    gain: cython.p_float,
) -> cython.void:
    """Count a packet that nobody has answered, and the flow that it may open."""
    epoch: int64_t = packet.moment.epoch
    scopes: Scopes = Scopes(cython.NULL, current(cython.address(receiver.received.tally), epoch), cython.NULL)
    # A victim's totals count every attempt. A scanner's leave out those that keep coming back to one service.
    surges: cython.pointer[Surge][2] = [cython.address(receiver.received.surge), cython.address(sender.sent.surge)]
    probe: cython.bint = False
    if packet.sender.fresh != SPARE or packet.row >= 0:
        scopes.source = current(cython.address(sender.sent.tally), epoch)
        scopes.pair = current(channel.tallies + packet.channel.side, epoch)
        tries: cython.float = PROBE_TRIES * (scopes.pair.of[PORTS][TEN_SECONDS] + gain[TEN_SECONDS])
        probe = scopes.pair.of[UNANSWERED][TEN_SECONDS] < tries
    attempts: cython.p_float = scopes.destination.of[UNANSWERED]
    usual: cython.float = max(  # the first is right sooner
        10 * attempts[TEN_SECONDS] / gain[TEN_SECONDS], attempts[MINUTES] / gain[MINUTES]
    )
    mark_rise(surges[0], attempts[INSTANT] / gain[INSTANT], usual, packet, frame)
    if scopes.source:
        peers: cython.p_float = scopes.source.of[PEERS]
        ports: cython.p_float = scopes.source.of[PORTS]
        usual = (peers[MINUTES] + ports[MINUTES]) / gain[MINUTES]
        mark_rise(surges[1], (peers[INSTANT] + ports[INSTANT]) / gain[INSTANT], usual, packet, frame)
    size: cython.int = (packet.segments - 1) * 1514 + packet.size
    packets = cython.declare(cython.float[SPANS])
    volume = cython.declare(cython.float[SPANS])
    span: cython.int
    for span in range(SPANS):
        packets[span], volume[span] = gain[span] * packet.segments, gain[span] * size
    count_in(scopes, UNANSWERED, packets)
    count_in(scopes, UNANSWERED_BYTES, volume)

    opens: cython.bint = packet.events & records.OPENS != 0
    new_peer: cython.bint = False
    new_port: cython.bint = False
    if opens:
        direction: cython.pointer[Direction] = channel.directions + packet.channel.side
        new_peer = direction.last_opened == 0 or (
            packet.moment.clock - direction.last_opened > cython.cast(int64_t, STRANGER_SECONDS) * SECOND
        )
        new_port = not recalls(direction.ports, packet.destination_port) and not new_peer
        direction.last_opened = packet.moment.clock
        count_in(scopes, FLOWS, gain)
        if new_port:
            count_in(scopes, PORTS, gain)
        if new_peer:
            count_in(scopes, PEERS, gain)
            if recalls(sender.ports, packet.destination_port):
                count_in(scopes, SAME_PORT, gain)
            if adjacent(cython.address(sender.last_peer), cython.address(packet.destination)):
                count_in(scopes, NEIGHBOURS, gain)
            sender.last_peer = packet.destination

    role: cython.int
    for role in range(1 + probe):
        surges[role].totals.packets += packet.segments
        surges[role].totals.bytes += size
        surges[role].totals.flows += opens
        surges[role].totals.peers += new_peer
        surges[role].totals.ports += new_port


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def count_ignored(
    receiver: cython.pointer[Host], packet: cython.pointer[Packet], flow: cython.pointer[FlowFacts]
) -> cython.void:
    """A flood that drew a reply once is no attempt. Its size grows at each check of its flow instead."""
    if flow.streak >= flow.unchecked:
        packets: int64_t = cython.cast(int64_t, flow.unchecked)
        receiver.received.surge.totals.packets += packets
        receiver.received.surge.totals.bytes += packets * packet.size


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def count_outcome(
    sender: cython.pointer[Host],
    receiver: cython.pointer[Host],
    channel: cython.pointer[Channel],
    packet: cython.pointer[Packet],
    gain: cython.p_float,
) -> cython.void:
    """Count what became of a flow, for the host that opened it and the one that it was opened to."""
    forward: cython.bint = packet.events & records.FROM_OPENER != 0
    epoch: int64_t = packet.moment.epoch
    scopes: Scopes = Scopes(
        current(cython.address((sender if forward else receiver).sent.tally), epoch),
        current(cython.address((receiver if forward else sender).received.tally), epoch),
        current(channel.tallies + (packet.channel.side if forward else 1 - packet.channel.side), epoch),
    )
    if packet.events & records.ANSWERS:
        count_in(scopes, ANSWERED, gain)
    if packet.events & records.REFUSES:
        count_in(scopes, REFUSED, gain)
    if packet.events & records.SERVES:
        count_in(scopes, SERVED, gain)
    if packet.events & records.CLOSES:
        count_in(scopes, CLOSED, gain)
    if packet.events & records.CONFIRMS:
        count_in(scopes, CONFIRMED, gain)
    if packet.protocol == records.TCP:
        change: cython.int = (packet.events & records.CONFIRMS != 0) - (packet.events & records.CLOSES != 0)
        channel.connections = max(channel.connections + change, 0)


@cython.cfunc
@cython.exceptval(check=False)
def write_packet(
    row: cython.pointer[Row], packet: cython.pointer[Packet], flow: cython.pointer[FlowFacts]
) -> cython.void:
    row.tcp = packet.protocol == records.TCP
    row.udp = packet.protocol == records.UDP
    row.icmp = packet.protocol in (records.ICMP, records.ICMP6)
    row.arp = packet.protocol == records.ARP
    row.syn = packet.flags & records.SYN != 0
    row.ack = packet.flags & records.ACK != 0
    row.rst = packet.flags & records.RST != 0
    row.fin = packet.flags & records.FIN != 0
    row.fragment = packet.traits & records.FRAGMENT != 0
    row.icmp_error = packet.traits & records.ERROR != 0
    row.to_group = packet.traits & records.GROUP != 0
    row.payload = packet.payload // packet.segments
    row.from_service_port = 0 < packet.source_port < 1024
    row.to_service_port = 0 < packet.destination_port < 1024
    row.to_login_port = packet.destination_port in (21, 22, 23, 2222, 2323, 3389, 5900)
    row.to_dns_port = packet.destination_port == 53
    row.flow_packets = flow.packets
    row.flow_replies = flow.replies
    row.flow_streak = flow.streak
    row.flow_age = flow.age
    row.flow_answered = flow.answered


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def write_counts(out: cython.pointer[Counts], counts: cython.pointer[Counts], loss: cython.p_float) -> cython.void:
    count: cython.int
    span: cython.int
    for count in range(COUNTS):
        for span in range(SPANS):
            out.of[count][span] = counts.of[count][span] * loss[span]


@cython.cfunc
@cython.exceptval(check=False)
def write_hosts(
    row: cython.pointer[Row],
    sender: cython.pointer[Host],
    receiver: cython.pointer[Host],
    channel: cython.pointer[Channel],
    packet: cython.pointer[Packet],
    gain: cython.p_float,
) -> cython.void:
    epoch: int64_t = packet.moment.epoch
    targeted: cython.pointer[Counts] = current(cython.address(sender.received.tally), epoch)
    active: cython.pointer[Counts] = current(cython.address(receiver.sent.tally), epoch)
    loss = cython.declare(cython.float[SPANS])
    span: cython.int
    for span in range(SPANS):
        loss[span] = 1 / gain[span]
        row.source_targeted[span] = targeted.of[UNANSWERED][span] * loss[span]
        row.destination_active[span] = active.of[UNANSWERED][span] * loss[span]
    write_counts(cython.address(row.source), current(cython.address(sender.sent.tally), epoch), loss)
    write_counts(cython.address(row.destination), current(cython.address(receiver.received.tally), epoch), loss)
    write_counts(cython.address(row.pair), current(channel.tallies + packet.channel.side, epoch), loss)
    heard: int64_t = channel.directions[1 - packet.channel.side].last
    row.pair_silence = min(1e-9 * (packet.moment.clock - heard), STRANGER_SECONDS) if heard else STRANGER_SECONDS
    row.pair_connected = channel.connections > 0
    row.past.pair_connections = channel.connections


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def forget(host: cython.pointer[Host]) -> cython.void:
    host.last_peer.high = host.last_peer.low = host.sent.tally.epoch = host.received.tally.epoch = 0
    memset(host.ports, 0, cython.sizeof(host.ports))
    memset(cython.address(host.sent.surge.totals), 0, cython.sizeof(host.sent.surge.totals))
    memset(cython.address(host.received.surge.totals), 0, cython.sizeof(host.sent.surge.totals))
    host.sent.surge.first_clock = host.received.surge.first_clock = 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def fetch_records(context: Context, packet: cython.pointer[Packet]) -> cython.void:
    channel: cython.pointer[Channel] = context.channels + packet.channel.index
    prefetch(channel)
    if packet.events & records.OPENS and packet.sender.fresh != SPARE:
        fetch(channel.tallies + packet.channel.side, cython.sizeof(Tally))
        fetch(cython.address(context.hosts[packet.receiver.index].received), cython.sizeof(Role))
        if packet.sender.fresh:
            fetch(context.hosts + packet.sender.index, cython.sizeof(Host))


@cython.cclass
class Context(Memory):
    def __init__(self, tables: Tables) -> None:
        self.hosts = cython.cast(cython.pointer[Host], self.zeroed(tables.hosts_size, cython.sizeof(Host)))
        self.channels = cython.cast(cython.pointer[Channel], self.zeroed(tables.channels_size, cython.sizeof(Channel)))
        self.rows = np.zeros((BATCH, len(CONTEXT)), np.float32)
        assert self.rows.strides[0] == cython.sizeof(Row), "schema.CONTEXT does not match struct Row"
        view: cython.float[:, ::1] = self.rows
        self.values = cython.cast(cython.pointer[Row], cython.address(view[0, 0]))

    @cython.cfunc
    @cython.exceptval(check=False)
    def row(self, index: cython.int) -> cython.p_float:
        return cython.cast(cython.p_float, self.values + index)

    @cython.ccall
    def process(self, batch: Batch) -> cython.void:
        """Count every packet's events, and write a row for each packet that is due."""
        index: cython.int
        gain = cython.declare(cython.float[SPANS])
        for index in range(batch.packet_count):
            packet: cython.pointer[Packet] = batch.packets + index
            if index + AHEAD < batch.packet_count:
                fetch_records(self, packet + AHEAD)
            sender: cython.pointer[Host] = self.hosts + packet.sender.index
            receiver: cython.pointer[Host] = self.hosts + packet.receiver.index
            channel: cython.pointer[Channel] = self.channels + packet.channel.index
            if packet.sender.fresh:
                forget(sender)
            if packet.receiver.fresh:
                forget(receiver)
            if packet.channel.fresh:
                memset(channel.directions, 0, cython.sizeof(channel.directions))
                channel.connections = channel.tallies[0].epoch = channel.tallies[1].epoch = 0
            if not (packet.flags & records.RST or packet.traits & records.ERROR or packet.protocol == records.ARP):
                channel.directions[packet.channel.side].last = packet.moment.clock
            if not packet.events & ~records.FROM_OPENER and packet.row < 0:
                continue
            spans_of(packet.moment.gain, gain)
            if packet.events & records.UNANSWERED:
                count_attempt(sender, receiver, channel, packet, batch.frames + packet.frame, gain)
            elif packet.events & records.CANDIDATE and packet.protocol != records.TCP:
                count_ignored(receiver, packet, batch.flow_facts + index)
            if packet.events & (records.ANSWERS | records.REFUSES | records.SERVES | records.CLOSES | records.CONFIRMS):
                count_outcome(sender, receiver, channel, packet, gain)
            if packet.row >= 0:
                write_packet(self.values + packet.row, packet, batch.flow_facts + index)
                write_hosts(self.values + packet.row, sender, receiver, channel, packet, gain)
                batch.dues[packet.row].sent = sender.sent.surge
                batch.dues[packet.row].received = receiver.received.surge
