from libc.stdint cimport int64_t, uint16_t

from gateway.core.batch cimport Batch
from gateway.core.memory cimport Memory
from gateway.track.context cimport RECENT_PORTS

cdef enum:
    HOST_SHARE = 8  # verdicts for each host's recent candidates: about 28 a second, however many there are
    LASTING_SHARE = 96  # the same over 15 s: about 7 a second once a host has been as busy for that long
    STEADY_SHARE = 16  # and about 1 a second once it has kept that pace for over a minute
    TOTAL_SHARE = 4096  # for the recent candidates of all hosts together: about 14,000 a second
    AWAKE = 10  # candidates in about 15 s, from which on a calm host gets a verdict for each
    CHATTY = 48  # the same for ARP, multicast, and packets that open no flow

cdef struct Budget:
    int64_t epoch
    double recent  # candidates, damped with λ = 5 and multiplied by the gain
    double lately  # the same with λ = 0.1
    double usually  # and with λ = 0.01
    float credit  # a verdict is drawn at 1
    float passed  # candidates since the last one was
    uint16_t ports[RECENT_PORTS]  # that its latest candidates went to, while its pace was steady

cdef struct Host:
    Budget sending
    Budget receiving


cdef class Schedule(Memory):
    cdef Host *hosts
    cdef Budget total
    cdef bint every_packet
    cdef public bint thins_steady
    cdef readonly int64_t skipped

    cpdef void process(self, Batch batch)
