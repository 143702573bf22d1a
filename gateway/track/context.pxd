from libc.stdint cimport int64_t, uint16_t

from gateway.core.batch cimport Batch
from gateway.core.memory cimport Memory
from gateway.core.records cimport Address, Surge

cdef enum:
    RECENT_PORTS = 4
    PROBE_TRIES = 12  # packets to one port of one host, that a scan may still send
    STRANGER_SECONDS = 120  # of silence, after which a peer is new again

cdef enum:  # the windows λ = 5, 1, 0.1 and 0.01
    INSTANT, ONE_SECOND, TEN_SECONDS, MINUTES
    SPANS

cdef enum:  # in the order of schema.COUNTS
    FLOWS = 0
    PEERS = 1
    PORTS = 2
    SAME_PORT = 3
    NEIGHBOURS = 4
    UNANSWERED = 5
    UNANSWERED_BYTES = 6
    ANSWERED = 7
    REFUSED = 8
    SERVED = 9
    CLOSED = 10
    CONFIRMED = 11
    COUNTS = 12

cdef struct Counts:
    float of[COUNTS][SPANS]

cdef struct Scopes:  # the counts that a packet adds to. Source and pair are NULL where nobody would read them.
    Counts *source
    Counts *destination
    Counts *pair

cdef struct Tally:  # of the flows that one host, or one host of a pair, opens or receives
    int64_t epoch  # 0 until the first count
    Counts counts  # multiplied by the gain

cdef struct Role:  # a host as the opener of flows, or as their target
    Tally tally
    Surge surge

cdef struct Host:
    Address last_peer
    uint16_t ports[RECENT_PORTS]  # on which it tried its latest new peers
    Role sent
    Role received

cdef struct Direction:
    int64_t last  # clock of its last packet that was no refusal; 0 for never
    int64_t last_opened
    uint16_t ports[RECENT_PORTS]  # the latest that it opened flows to

cdef struct Channel:
    Direction directions[2]
    int64_t connections  # by TCP, confirmed and not yet closed
    Tally tallies[2]

cdef struct Past:  # in the order of schema.PAST; history.py fills it in
    float to_web_port
    float short_hop_limit
    float arp_from_router
    float flow_counting
    float flow_same_size
    float flow_gain
    float flow_turns
    float flow_setup
    float pair_nearby
    float pair_connections
    float pair_resolved
    float pair_usual
    float pair_invited
    float others_resent
    float habits[3][8]  # schema.HABITS for each of schema.SCOPES

cdef struct Row:  # in the order of schema.CONTEXT
    float tcp
    float udp
    float icmp
    float arp
    float syn
    float ack
    float rst
    float fin
    float fragment
    float icmp_error
    float to_group
    float payload
    float from_service_port
    float to_service_port
    float to_login_port
    float to_dns_port
    float flow_packets
    float flow_replies
    float flow_streak
    float flow_age
    float flow_answered
    float pair_silence
    float pair_connected
    float source_targeted[SPANS]
    float destination_active[SPANS]
    Counts source
    Counts destination
    Counts pair
    Past past


cdef inline bint recalls(uint16_t *ports, uint16_t port) noexcept:
    """Whether the port is among the RECENT_PORTS, as it is from now on."""
    if (ports[0] == port) | (ports[1] == port) | (ports[2] == port) | (ports[3] == port):
        return True
    ports[0], ports[1], ports[2], ports[3] = port, ports[0], ports[1], ports[2]
    return False


cdef class Context(Memory):
    cdef Host *hosts
    cdef Channel *channels
    cdef Row *values
    cdef readonly object rows

    cdef float *row(self, int index) noexcept
    cpdef void process(self, Batch batch)
