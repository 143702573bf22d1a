from libc.stdint cimport int64_t, uint32_t, uint64_t

from gateway.core.memory cimport Memory
from gateway.core.records cimport Packet
from gateway.protocols.observer cimport Observer

cdef enum:
    ADDRESSES = 2048  # whose last claimant is known
    QUESTIONS = 1024
    ANSWER_SECONDS = 5
    SETTLED_CLAIMS = 32  # after so many reports of the same, it is a habit
    UNASKED_SECONDS = 30  # between the reports of a habit
    HABIT_SECONDS = 3600
    VLAN_BITS = 12
    FREE_CLAIMS = 3  # that are never folded

cdef enum:  # ICMPv6's types
    ROUTER_ADVERTISEMENT = 134
    SOLICITATION = 135
    NEIGHBOUR_ADVERTISEMENT = 136

cdef enum:  # NDP's options and flags
    SOURCE_MAC = 1
    TARGET_MAC = 2
    IS_ROUTER = 0x80
    OVERRIDE = 0x20

cdef enum:  # in the order of `FORMS`
    ASKING, REPLY, UNASKED, ANNOUNCING

cdef struct Claimant:
    uint64_t key  # of the address in its upper half, and of the MAC in its lower
    int64_t contested_until  # clock

cdef struct Question:
    uint32_t tag
    uint32_t second  # of the clock


cdef class Neighbours(Memory):
    cdef Observer observer
    cdef Claimant claimants[ADDRESSES]
    cdef Question questions[QUESTIONS]

    cdef int arp(self, Packet *packet) except -1
    cdef int ndp(self, Packet *packet, int kind) except -1


cdef int vlan_of(Observer observer, Packet *packet) except -1
cdef object link_sighting(Observer observer, Packet *packet)
