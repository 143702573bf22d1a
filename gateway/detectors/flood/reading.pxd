cimport cython

from gateway.detectors.flood.verdict cimport Verdict
from gateway.track.context cimport Context

cdef dict COLUMNS


@cython.final
@cython.no_gc
cdef class Reading:
    cdef readonly Verdict verdict
    cdef str _family
    cdef float *_row
    cdef object _kind

    cdef void recast(self, str name)
    @cython.locals(column=int)
    cpdef double feature(self, str name)
    cdef object kind(self)
    cdef bint served(self)
    cdef bint is_reply(self)
    cdef bint is_leasing(self)
    cdef bint returns(self)
    cdef bint is_sparse(self)
    cdef double source_rate(self)
    cdef bint insists(self)
    cdef bint on_new_ports(self)
    cpdef bint scans_ports(self)
    cdef bint sweeps(self)
    cdef bint is_spread(self)
    cdef void _take_row(self, Context context)
