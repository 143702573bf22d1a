from libc.stdint cimport int64_t

from gateway.core.records cimport ARP, Packet

cdef enum:
    PROOFS = 3  # flows that a MAC must have carried both ways to be a router
    LAPSE_SECONDS = 3600  # without a proof, after which it is none

cdef struct Forwarding:  # each but the first is the clock until which it holds
    int proofs
    int64_t proven_until
    int64_t hosts_until  # hosts behind it use its address or its MAC
    int64_t client_until  # it has a router of its own on this link
    int64_t caller_until  # it has made a connection from its own address

cdef bint passed_on(Packet *packet) noexcept
cdef int64_t lapse(Packet *packet) noexcept
cdef void count_proof(Forwarding *forwarding, Packet *packet) noexcept
cdef bint is_router(Forwarding *forwarding, int64_t clock) noexcept


cdef inline bint first_hop(Packet *packet) noexcept:
    """Whether no router has passed the packet on: its hop limit is still one that systems start with."""
    return packet.hop_limit in (64, 128, 255) or packet.protocol == ARP
