from gateway.core.memory cimport Memory
from gateway.core.records cimport Address

cdef enum:
    TEXTS = 512  # of recent addresses

cdef struct Prefix:
    Address base
    Address mask


cdef class Networks(Memory):
    cdef Prefix *prefixes
    cdef int count
    cdef bint holds(self, Address *address) noexcept

cdef str address_text(Address *address)


cdef inline bint same(Address *one, Address *other) noexcept:
    return one.low == other.low and one.high == other.high
