cimport cython
from libc.stdint cimport uint64_t

from gateway.core.sighting cimport Sighting

cdef uint64_t MINUTE, NEVER


@cython.final
cdef class Dispatcher:
    cdef object _inventory, _tracker, _faults
    cdef list _enabled, _tickers
    cdef dict _listeners
    cdef uint64_t _next_tick

    cpdef list process(self, list observations, list found, uint64_t clock)
    @cython.locals(at=Sighting, now=uint64_t, first=uint64_t)
    cdef list _observe(self, list observations, list found)
    cdef uint64_t _first_due(self, list found)
    cdef void _tick(self, list found)
