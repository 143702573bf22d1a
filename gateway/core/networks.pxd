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
cdef bint same(Address *one, Address *other) noexcept
