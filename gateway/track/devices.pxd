from libc.stdint cimport int64_t, uint8_t, uint64_t

from gateway.core.batch cimport Batch
from gateway.core.memory cimport Memory
from gateway.core.networks cimport Networks
from gateway.core.records cimport DEVICE_ADDRESSES, DeviceFacts
from gateway.track.forwarding cimport Forwarding

cdef enum:
    EACH_FAMILY = 3  # addresses that are kept; a MAC that uses so many of IPv4 at once has hosts behind it
    STALE_SECONDS = 600  # after which an unused address gives way to a new one; a lease changes more rarely
    GUESTS = 512
    GUEST_GAP = 10  # ms between two new guests, with a burst of
    GUEST_BURST = 64

cdef struct Traffic:
    int64_t packets
    int64_t bytes

cdef struct Device:
    Traffic sent
    Traffic received
    int64_t last_time  # of the last frame that it sent
    uint64_t last_source  # the low half of the source of the last flow that it opened
    uint8_t known_router  # to the kernel
    uint8_t has_guests
    Forwarding forwarding
    DeviceFacts facts
    int64_t used[DEVICE_ADDRESSES]  # the clock of each address's last answered flow


cdef class Devices(Memory):
    cdef Device *devices
    cdef DeviceFacts *guests  # devices behind repeaters, by their IPv4 address
    cdef uint64_t *owners  # by host slot, for links that give no destination MAC
    cdef int64_t guests_spent  # the clock that the budget for new guests is spent up to
    cdef int64_t routed_until  # the clock until which the link is known to have a router
    cdef bint knows_routers
    cdef int size
    cdef public Networks networks
    cdef readonly frozenset routers

    cpdef void process(self, Batch batch)

cdef object device_of(DeviceFacts *facts)
