from libc.stdint cimport int64_t

from gateway.core.memory cimport Memory
from gateway.core.records cimport Due, FlowFacts, Frame, Packet


cdef class Batch(Memory):
    cdef public const unsigned char[::1] data
    cdef public list interfaces
    cdef public int64_t idle_time
    cdef readonly int capacity
    cdef Frame *frames
    cdef public int frame_count
    cdef Packet *packets
    cdef FlowFacts *flow_facts
    cdef readonly int packet_count
    cdef int *eventful  # the indexes of the packets that do more than continue a flow
    cdef int eventful_count
    cdef Due *dues
    cdef readonly int due_count
