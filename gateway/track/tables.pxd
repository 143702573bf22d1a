from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t

from gateway.core.batch cimport Batch
from gateway.core.memory cimport Memory
from gateway.core.records cimport Address

cdef extern from *:
    int lowest_bit "__builtin_ctzll"(uint64_t value) noexcept nogil

cdef enum:
    WAYS = 8
    GHOSTS = 262144
    STANDING_MASK = 15
    TOP_STANDING = 11  # kept for 9 minutes
    RETURNING = 6  # the standing of a source that was evicted and came back: 17 s
    VOUCHED = 3  # of a new record whose source has standing: 2 s
    SHORTCUT_BITS = 33  # a shortcut lasts 2**33 ns, 8.6 s
    STORM_BITS = 24  # in 2**24 ns, 17 ms,
    STORM = 256  # so many new sources would turn the tables over four times a second

cdef struct Entry:
    uint64_t key
    int64_t kept_until  # a clock reading, with the standing in its lowest bits; 0 when empty

cdef struct Table:
    Entry *entries  # WAYS to a set
    uint64_t *tags  # for each set, one byte of each of its keys
    uint64_t set_count
    int64_t used
    int64_t evictions
    uint32_t upheavals  # evictions of records at the top standing

cdef struct Keys:
    uint64_t sender
    uint64_t receiver
    uint64_t flow

cdef struct Shortcut:  # the other slots of an established flow; those of its two ends are by side
    int64_t until  # clock
    uint64_t macs
    uint32_t upheavals
    uint32_t channel
    uint32_t hosts[2]
    uint32_t devices[2]


cdef uint64_t address_key(Tables tables, Address *address) noexcept


cdef class Tables(Memory):
    cdef readonly int devices_size
    cdef readonly int hosts_size
    cdef readonly int links_size
    cdef readonly int channels_size
    cdef readonly int flows_size
    cdef Table devices
    cdef Table hosts
    cdef Table links
    cdef Table channels
    cdef Table flows
    cdef uint64_t secret[4]
    cdef Keys *keys
    cdef Shortcut *shortcuts
    cdef bint keeps_links
    cdef int64_t storm_span  # the clock's latest span, by STORM_BITS,
    cdef int strangers  # and the new sources in it
    cdef int64_t storm_until
    cdef uint16_t *ghosts

    cdef int allot(self, Table *table, int size) except -1
    cpdef void process(self, Batch batch)


cdef inline uint64_t mix(uint64_t value) noexcept:
    """The finalizer of SplitMix64."""
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9ULL
    value = (value ^ value >> 27) * 0x94D049BB133111EBULL
    return value ^ value >> 31
