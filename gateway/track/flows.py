# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Follows each flow: who opened it, whether anyone answered, and when it should be scored.

Only the opener's packets are ever candidates for a verdict, so a victim's replies are not taken for a second attack.
"""

import cython
from cython.cimports.gateway.core import records
from cython.cimports.gateway.core.batch import Batch
from cython.cimports.gateway.core.memory import Memory, fetch
from cython.cimports.gateway.core.records import ACK, AHEAD, FIN, RST, SECOND, SYN, FlowFacts, Packet
from cython.cimports.gateway.track.flows import (
    AMPLIFIED,
    CHECK_LEAST,
    CHECK_PACKETS,
    CHECK_SECONDS,
    CHECK_TURNS,
    DNS,
    ESP,
    FIRST_CHECK,
    HEAD,
    IDLE_SECONDS,
    IGNORED,
    MOST_DISORDER,
    MOST_STEP,
    PATIENCE,
    RECENT,
    SEQUENCE_WINDOW,
    TS_PACKET,
    TS_SYNC,
    Flow,
)
from cython.cimports.gateway.track.tables import Tables
from cython.cimports.libc.stdint import int64_t, uint8_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy, memset

UNUSED = cython.declare(Flow)  # all zeros. To copy it is quicker than memset.


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def once(flow: cython.pointer[Flow], event: cython.int) -> cython.int:
    """The event, unless it has happened to this flow before."""
    event &= ~flow.happened
    flow.happened |= event
    return event


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def opens(flow: cython.pointer[Flow], packet: cython.pointer[Packet]) -> cython.bint:
    if packet.flow.fresh or packet.moment.clock - flow.last > cython.cast(int64_t, IDLE_SECONDS) * SECOND:
        return True
    if packet.flags & (SYN | ACK) == SYN:  # unless it is sent again for want of an answer
        return packet.sequence != flow.sequence or flow.happened != 0 or packet.flow.side != flow.opener
    query: cython.bint = packet.protocol == records.UDP and packet.source_port != packet.destination_port == DNS
    return query or packet.traits & records.REQUEST != 0  # each question wants an answer of its own


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def continues(flow: cython.pointer[Flow], packet: cython.pointer[Packet]) -> cython.bint:
    """Whether TCP's numbers move on as only a real connection's do. Some captures hold one direction only."""
    if packet.flags & (SYN | RST | ACK) != ACK:
        return False
    sent: uint32_t = packet.sequence - flow.sequence
    received: uint32_t = packet.acknowledgement - flow.acknowledgement
    return sent < SEQUENCE_WINDOW and (received < SEQUENCE_WINDOW or flow.acknowledgement == 0) and sent + received > 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def follows(flow: cython.pointer[Flow], packet: cython.pointer[Packet]) -> cython.bint:
    """Whether TCP data starts where the last ended. Mirai completes a handshake, then floods without regard to that."""
    gap: uint32_t = packet.sequence - flow.sequence - flow.payload
    near: cython.bint = cython.cast(uint32_t, gap + SEQUENCE_WINDOW) < 2 * SEQUENCE_WINDOW
    received: uint32_t = packet.acknowledgement - flow.acknowledgement + SEQUENCE_WINDOW
    return packet.flags == 0 or (received < 2 * SEQUENCE_WINDOW and (gap == 0 or (near and packet.payload <= 1)))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def counts_up(before: cython.pointer[uint8_t], head: cython.pointer[uint8_t], size: uint32_t) -> cython.bint:
    """Whether a datagram is the next of a stream: MPEG-TS, or numbered as in RTP, TFTP, ESP, iperf3 or WireGuard."""
    found: cython.bint = head[0] == TS_SYNC and size % TS_PACKET == 0
    at: cython.int
    for at in range(2, HEAD, 4):
        step: uint16_t = (head[at] << 8 | head[at + 1]) - (before[at] << 8 | before[at + 1]) - 1
        found |= step < MOST_STEP
    step = (head[9] << 8 | head[8]) - (before[9] << 8 | before[8]) - 1
    return found or step < MOST_STEP


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def note_payload(
    flow: cython.pointer[Flow], packet: cython.pointer[Packet], data: cython.pointer[uint8_t]
) -> cython.int:
    """Measure the opener's payload against the one before. Return TURNS if it is a further request."""
    weight: cython.float = 1 / cython.cast(cython.float, min(flow.packets, RECENT))
    flow.bytes += packet.payload
    if packet.protocol == records.TCP:
        turn: cython.bint = flow.replied and flow.bytes > packet.payload
        flow.replied = False
        flow.turns += turn
        return records.TURNS if turn else 0
    counted: cython.bint = False
    if packet.payload_captured >= HEAD and (packet.protocol == records.UDP or packet.protocol == ESP):
        counted = counts_up(flow.head, data + packet.payload_offset, packet.payload)
        memcpy(flow.head, data + packet.payload_offset, HEAD)
    if flow.packets > packet.segments:
        # Rounded towards 0 at last, or the shares would sink into subnormal numbers, which are slow.
        flow.counting = max(flow.counting + (counted - flow.counting) * weight - 1e-6, 0)
        flow.same_size = max(flow.same_size + ((packet.payload == flow.payload) - flow.same_size) * weight - 1e-6, 0)
    return 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def wants_check(flow: cython.pointer[Flow], packet: cython.pointer[Packet], events: cython.int) -> cython.bint:
    """Whether a flow that was answered is due: ever more rarely, unless it behaves as a flood inside one flow does."""
    second: int64_t = SECOND
    if flow.unchecked < FIRST_CHECK:
        return False
    if 4 * flow.unchecked >= 3 * flow.packets or flow.unchecked >= CHECK_PACKETS:
        return True
    hasty: cython.bint = flow.turns * second > packet.moment.clock - flow.opened
    if events & records.TURNS and flow.turns % CHECK_TURNS == 0 and hasty:
        return True
    if flow.unchecked < CHECK_LEAST:
        return False
    amplified: cython.bint = flow.same_size > 0.9 and flow.reply_bytes > AMPLIFIED * flow.bytes
    if packet.protocol != records.TCP and flow.counting < 0.25 and (flow.streak >= IGNORED or amplified):
        return True
    return packet.moment.clock - flow.checked > CHECK_SECONDS * second


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def from_opener(
    flow: cython.pointer[Flow], packet: cython.pointer[Packet], events: cython.int, data: cython.pointer[uint8_t]
) -> cython.int:
    flow.packets += packet.segments
    flow.streak += packet.segments
    flow.unchecked += packet.segments
    if packet.payload:
        events |= note_payload(flow, packet, data)
    if not flow.happened & records.CONFIRMS:
        if flow.happened & records.ANSWERS:
            events |= 0 if packet.flags & RST else once(flow, records.CONFIRMS)
        elif flow.packets > packet.segments and continues(flow, packet):
            events |= once(flow, records.ANSWERS | records.CONFIRMS)
    flow.disorder = 0 if follows(flow, packet) else flow.disorder + 1
    if not flow.happened & records.ANSWERS or flow.disorder > MOST_DISORDER:
        events |= records.UNANSWERED | records.CANDIDATE
        if not events & records.OPENS and packet.moment.clock - flow.last >= PATIENCE:
            events |= records.RESENDS
    elif wants_check(flow, packet, events):
        events |= records.CANDIDATE
    flow.sequence = packet.sequence
    flow.acknowledgement = packet.acknowledgement
    flow.payload = packet.payload
    return events | records.FROM_OPENER


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def from_responder(flow: cython.pointer[Flow], packet: cython.pointer[Packet]) -> cython.int:
    if packet.flags & RST and not flow.happened & records.ANSWERS:
        return once(flow, records.REFUSES)
    flow.replies += packet.segments
    flow.streak = 0
    flow.reply_bytes += packet.payload
    flow.replied |= packet.payload != 0
    return once(flow, records.ANSWERS | (records.SERVES if packet.payload else 0))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def follow(flow: cython.pointer[Flow], packet: cython.pointer[Packet], data: cython.pointer[uint8_t]) -> cython.int:
    """The packet's events."""
    events: cython.int = 0
    if opens(flow, packet):
        flow[0] = UNUSED
        flow.opened = packet.moment.clock
        flow.opener = packet.flow.side
        events = records.OPENS
    opener: cython.bint = packet.flow.side == flow.opener
    events = from_opener(flow, packet, events, data) if opener else from_responder(flow, packet)
    flow.last = packet.moment.clock
    if packet.flags & (FIN | RST) and flow.happened & records.ANSWERS:
        events |= once(flow, records.CLOSES)
    return events


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def check(flow: cython.pointer[Flow], clock: int64_t, facts: cython.pointer[FlowFacts]) -> cython.void:
    facts.packets = flow.packets
    facts.replies = flow.replies
    facts.streak = flow.streak
    facts.age = 1e-9 * (clock - flow.opened)
    facts.answered = flow.happened & records.ANSWERS != 0
    facts.unchecked, facts.turns = flow.unchecked, flow.turns
    facts.counting, facts.same_size = flow.counting, flow.same_size
    facts.gain = flow.reply_bytes / max(flow.bytes, 1)
    flow.unchecked, flow.checked = 0, clock


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_eventful(packet: cython.pointer[Packet]) -> cython.bint:
    """It has an event, starts a record over, or may hold a DNS answer."""
    fresh: cython.int = packet.sender.fresh | packet.receiver.fresh | packet.channel.fresh
    fresh |= packet.source_device.fresh | packet.destination_device.fresh
    return packet.events & ~records.FROM_OPENER | fresh | (packet.source_port == DNS) != 0


@cython.cclass
class Flows(Memory):
    def __init__(self, tables: Tables) -> None:
        self.flows = cython.cast(cython.pointer[Flow], self.zeroed(tables.flows_size, cython.sizeof(Flow)))

    @cython.ccall
    def process(self, batch: Batch) -> cython.void:
        index: cython.int
        batch.eventful_count = 0
        if batch.packet_count == 0:
            return
        # The decoder has checked that each packet's captured payload lies inside the data.
        data: cython.pointer[uint8_t] = cython.cast(cython.pointer[uint8_t], cython.address(batch.data[0]))
        for index in range(batch.packet_count):
            packet: cython.pointer[Packet] = batch.packets + index
            if index + AHEAD < batch.packet_count:
                fetch(self.flows + packet[AHEAD].flow.index, cython.sizeof(Flow))
            flow: cython.pointer[Flow] = self.flows + packet.flow.index
            facts: cython.pointer[FlowFacts] = batch.flow_facts + index
            packet.row = -1
            if packet.traits & records.ERROR:
                # It refuses some other flow, and is never answered itself. It leaves the pings between its hosts alone.
                if packet.flow.fresh:
                    flow[0] = UNUSED
                packet.events = records.REFUSES | records.UNANSWERED | records.CANDIDATE
                memset(facts, 0, cython.sizeof(FlowFacts))
            else:
                packet.events = follow(flow, packet, data)
                if packet.events & records.CANDIDATE:
                    check(flow, packet.moment.clock, facts)
            batch.eventful[batch.eventful_count] = index
            batch.eventful_count += is_eventful(packet)
