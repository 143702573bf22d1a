cimport cython
from libc.stdint cimport int64_t


@cython.final
@cython.no_gc
cdef class Sighting:
    cdef readonly int64_t clock, time, frame
    cdef readonly object interface


cdef inline Sighting sighting_at(int64_t clock, int64_t time, int64_t frame, object interface):
    """Ten times as fast as the constructor."""
    cdef Sighting sighting = Sighting.__new__(Sighting)
    sighting.clock, sighting.time, sighting.frame, sighting.interface = clock, time, frame, interface
    return sighting
