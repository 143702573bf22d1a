from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t

from gateway.core.memory cimport Memory
from gateway.core.records cimport Packet
from gateway.protocols.assembly cimport Assembly
from gateway.protocols.observer cimport Observer
from gateway.protocols.slots cimport Slots

cdef enum:
    REQUESTS = 256
    SHORTEST_HEAD = 16  # bytes
    REQUEST_BYTES = 1024
    RESPONSE_BYTES = 4096
    FILE_BYTES = 32
    STATUS = 9  # where it stands in a response
    WATCHES = 256
    WATCH_SECONDS = 30  # after a redirect, in which the client's requests are passed on
    WATCH_REQUESTS = 8
    SERVER_PARTS = 2  # one server's redirects get this part of a device's budget
    TFTP_PORT = 69
    TFTP_READ = 1
    TFTP_FIRST_BLOCK = 0x30001

cdef struct Request:  # a connection's latest
    int64_t sent  # clock
    uint32_t following  # TCP's sequence number behind it
    uint16_t size
    char head[REQUEST_BYTES]

cdef struct Watch:
    int64_t until
    int requests_left


cdef class Web(Memory):
    cdef Observer observer
    cdef Assembly assembly
    cdef Slots slots
    cdef Request *requests
    cdef Watch watches[WATCHES]

    cdef int segment(self, Packet *packet, int role) except -1
    cdef int datagram(self, Packet *packet) except -1
