from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t

from gateway.core.batch cimport Batch
from gateway.core.records cimport Address
from gateway.detectors.flood.spread cimport Spread
from gateway.detectors.flood.verdict cimport Verdict

cdef enum:
    BUCKETS = 1024
    MOST_PARTIES = 512
    FIRST_ROOM = 16  # for parties. It is kept sparse, as most of a flood's look-ups find nothing.
    MOST_ANSWERS = 16  # that a scan's meter keeps

cdef enum:  # what a meter is found by
    VICTIM = 0
    SUBNET = 1
    SCANNER = 2
    ANCHORS = 3

cpdef enum Facet:  # what its parties are
    SENDERS = 0
    TARGETS = 1
    SERVICES = 2

cpdef enum Shape:  # which TCP packets a victim's meter counts
    ANY = 0
    SYNS = 1
    STRAYS = 2  # those that are no SYN, and belong to no connection

cdef struct Tally:
    int64_t packets
    int64_t bytes
    int64_t flows
    int64_t clock  # this and the next two are of the last packet
    int64_t time
    int64_t frame

cdef struct Party:
    uint64_t key  # 0 while the place is free
    int64_t packets
    uint16_t port  # that it attacks; 0 for any

cdef struct Answer:
    Address address
    uint16_t port

cdef struct Gauge:
    Gauge *next  # in its bucket
    uint64_t key
    uint8_t anchor
    uint8_t facet
    uint8_t shape
    uint8_t claims  # its case is open, and the packets that it counts are no other's
    uint8_t watches  # it counts what another has claimed, too
    uint8_t crowd  # there are too many parties to enter each
    uint16_t protocol
    uint16_t port
    Party *parties
    int room
    int party_count
    Tally ours  # of the parties,
    Tally others  # and of the rest, since the last `take`
    int64_t packets  # of both, in all
    int64_t last_clock
    int64_t resets
    int64_t syns
    int64_t telnet_hosts
    uint64_t last_telnet_host
    int answer_count
    Answer answers[MOST_ANSWERS]
    Spread spread


cdef class Meters:
    cdef Gauge *buckets[BUCKETS]
    cdef int linked[ANCHORS]
    cdef int cursor  # the batch's next packet to count

    cpdef void rewind(self)
    cpdef void advance(self, Batch batch, int end, int64_t until)


cdef class Meter:
    cdef Gauge gauge
    cdef Meters meters  # None once it is closed
    cdef uint64_t subnet

    cpdef void aim(self, int shape, int port, bint crowd)
    cpdef uint64_t party(self, Verdict verdict)
    cpdef void enter(self, uint64_t key, int port)
    cpdef int64_t packets_of(self, uint64_t key)
    cpdef bint same_protocol(self, Verdict verdict)
