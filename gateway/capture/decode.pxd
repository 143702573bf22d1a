from libc.stdint cimport int64_t

from gateway.capture.copies cimport Copies
from gateway.capture.headers.cursor cimport RESULTS, Cursor
from gateway.capture.tunnels cimport Tunnels
from gateway.core.batch cimport Batch

cdef enum:
    MOST_WRAPPERS = 3
    OVERHEARD = 127  # one packet in so many shows whose traffic the capture sees,
    ALL_HEARD = 1024  # after so many that all do


cdef class Decoder:
    cdef Cursor cursor
    cdef Copies copies
    cdef readonly Tunnels tunnels
    cdef int64_t results[RESULTS]
    cdef readonly int64_t frames
    cdef readonly int64_t bytes
    cdef readonly int64_t duplicates
    cdef readonly int64_t duplicate_bytes
    cdef int64_t next_overheard
    cdef int last_link
    cdef readonly set links

    cpdef void process(self, Batch batch)
