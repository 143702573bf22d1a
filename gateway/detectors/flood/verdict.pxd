cimport cython
from libc.stdint cimport int64_t

from gateway.core.batch cimport Batch
from gateway.core.records cimport Due, Frame, Packet

cdef int protocol_group(Packet *packet) noexcept
cdef Verdict verdict_on(Batch batch, int row)


@cython.final
@cython.no_gc
cdef class Verdict:
    cdef Packet packet
    cdef Frame frame
    cdef Due due
    cdef readonly int row, index, label, codebook, size, source_port, destination_port, protocol_class
    cdef readonly int64_t time, clock, number
    cdef readonly float score, suspicion, stands_for
    cdef readonly bint news, from_device, source_local, destination_local
    cdef public bint scan
    cdef readonly str source, destination, protocol
    cdef readonly object origin
