from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t

from gateway.core.batch cimport Batch
from gateway.core.memory cimport Memory
from gateway.core.networks cimport Networks
from gateway.core.records cimport Address, Packet
from gateway.core.sighting cimport Sighting
from gateway.protocols.budgets cimport TOPICS, Budgets
from gateway.protocols.observations cimport End
from gateway.protocols.slots cimport blend

cdef enum:
    FOLDS = 16384
    FOLD_SECONDS = 600
    FOLD_WAYS = 4  # which fill a cache line
    MOST_COUNTED = 0xFFFF
    ENDS = 2048  # whose text is kept
    MACS = 512
    LEFT_OUT = -1

cdef enum:  # what a TCP flow has shown itself to be
    SILENT, UNKNOWN, OPAQUE, SPLIT_HELLO, WEB, WEB_BODY, DIALOGUE, WEB_HEAD

cdef struct Place:  # what an End is made from
    Address address
    uint64_t mac
    uint64_t owner
    uint16_t port

cdef struct Mark:  # what a Sighting is made from
    int64_t clock
    int64_t time
    int64_t frame
    int64_t interface

cdef struct Fold:
    int64_t reported  # clock
    uint32_t tag
    uint16_t repeats  # both stop at MOST_COUNTED
    uint16_t reports


cdef inline uint64_t with_address(uint64_t key, Address *address) noexcept:
    return blend(blend(key, address.high) if address.high else key, address.low)


cdef class Observer(Memory):
    cdef Networks networks
    cdef readonly Budgets budgets
    cdef uint64_t secret
    cdef list found
    cdef Batch batch
    cdef const unsigned char[::1] data  # the batch's, or a message that was put together
    cdef int64_t clock
    cdef Place sender
    cdef Place receiver
    cdef Py_ssize_t start  # of the payload
    cdef Py_ssize_t stop  # of what was captured
    cdef int64_t faults[TOPICS]
    cdef Fold *folds
    cdef Place *places
    cdef list ends
    cdef uint64_t macs[MACS]
    cdef list mac_texts

    cdef void enter(self, Packet *packet) noexcept
    cdef uint64_t account(self, Place *client, Place *server) noexcept
    cdef uint64_t pair(self, Place *client, Place *server) noexcept
    cdef uint64_t connection(self, Place *client, Place *server) noexcept
    cdef uint64_t lookup(self, Address *client, Address *answer) noexcept
    cdef bint recent(self, uint64_t key, int seconds) noexcept
    cdef uint32_t reports(self, uint64_t key) noexcept
    cdef int note(self, uint64_t key) noexcept
    cdef int news(self, int topic, uint64_t account, uint64_t key, int seconds, int free) noexcept
    cdef Mark mark(self, Packet *packet) noexcept
    cdef Sighting sighting(self, Mark mark)
    cdef object mac(self, uint64_t mac)
    cdef End end(self, Place *place)
    cdef int emit(self, object kind, tuple fields) except -1
    cdef int64_t number(self, Py_ssize_t at, int size) except -1
    cdef int address(self, Py_ssize_t at, int size, Address *address) except -1
    cdef bytes copy(self, Py_ssize_t at, Py_ssize_t stop)
    cdef int starts(self, Py_ssize_t at, const char *text) except -1
    cdef Py_ssize_t after(self, Py_ssize_t at, Py_ssize_t stop, const char *text) except -1
    cdef uint64_t digest(self, uint64_t key, Py_ssize_t at, Py_ssize_t stop) except? 0
