from libc.stdint cimport uint16_t, uint32_t, uint64_t

from gateway.core.memory cimport Memory
from gateway.protocols.observer cimport Observer
from gateway.protocols.slots cimport Slots

cdef enum:
    MESSAGES = 64
    MESSAGE_BYTES = 8192
    JOINED = MESSAGES * MESSAGE_BYTES  # where the buffer has room for one more, for a parser's own use
    STALE_SECONDS = 10

cdef struct Message:
    uint32_t origin  # the position of its first byte: TCP's sequence number, or 0 for fragments
    uint32_t filled  # bytes from its start without a gap
    uint32_t island_start  # a piece that came early
    uint32_t island_stop
    uint32_t size  # for its user
    uint16_t source_port
    uint16_t destination_port


cdef class Assembly(Memory):
    cdef Observer observer
    cdef Slots slots
    cdef Message *messages
    cdef unsigned char[::1] buffer

    cdef Message *begin(self, uint64_t key, uint64_t account, uint32_t origin) noexcept
    cdef Message *find(self, uint64_t key) noexcept
    cdef int add(self, Message *message, uint32_t position, uint32_t size) except -1
    cdef int show(self, Message *message) except -1
