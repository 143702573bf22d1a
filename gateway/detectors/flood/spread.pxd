from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t

from gateway.core.records cimport Address, Packet
from gateway.track.tables cimport mix

cdef extern from *:
    int lowest_bit "__builtin_ctzll"(uint64_t value) noexcept nogil
    int bits_set "__builtin_popcountll"(uint64_t value) noexcept nogil

cdef enum:
    REGISTERS = 512  # of a sketch, which is then within about 5%
    LAST_RANK = 51  # that a register can hold
    PORTS = 65536
    FIRST_CHECK = 1024  # packets, at which the repeats among the ports are compared with chance
    SECOND_CHECK = 3072
    LEAST_RANGE = 2048  # of ports, for that. Fewer soon repeat often enough to tell.

cdef struct Sketch:  # HyperLogLog
    uint8_t registers[REGISTERS]

cdef struct Spread:
    int64_t packets
    Address first_target
    uint64_t differing  # the bits in which IPv4 targets differ from the first; all, beyond one /64
    uint8_t chance_checks  # that the ports have passed
    uint16_t first_port
    uint16_t lowest_port
    uint16_t highest_port
    int first_repeats  # at the first check
    int port_count  # 0 until there is a second port
    uint64_t *port_bits
    uint64_t last_bytes[4]  # of the targets, as bits
    Sketch sources
    Sketch targets
    Sketch services  # target and port together

cdef uint64_t subnet_key(Address *address) noexcept
cdef uint64_t difference(Address *one, Address *other) noexcept
cdef void widen(Spread *spread, Packet *packet) noexcept
cdef int64_t estimate(Sketch *sketch) noexcept
cdef int64_t count_targets(Spread *spread) noexcept


cdef inline uint64_t address_key(Address *address) noexcept:
    return mix(address.low ^ address.high * 0x9E3779B97F4A7C15ULL)
