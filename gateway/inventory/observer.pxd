cimport cython
from libc.stdint cimport int64_t

from gateway.core.sighting cimport Sighting
from gateway.inventory.profile cimport Profile, Service
from gateway.protocols.observations cimport (
    DhcpMessage, DnsExchange, End, FlowActivity, NeighbourClaim, OtherTraffic, TlsHello
)


@cython.final
@cython.no_gc
cdef class Contact:
    cdef readonly Profile profile
    cdef readonly Service service
    cdef readonly object host
    cdef readonly bint new


cdef enum:
    OBSERVATION_BYTES = 1280  # about the most that one adds to the inventory
    WEIGH_EVERY = 256  # observations, once it is nearly full


@cython.final
cdef class Observer:
    cdef object inventory
    cdef object changes
    cdef int unweighed  # observations that may still come before the inventory is weighed
    cpdef void observe(self, object observation)
    cdef Profile see(self, object device, Sighting at)
    cdef Profile count(self, object device, Sighting at, int64_t sent, int64_t received)
    cdef Contact flow(self, FlowActivity flow)
    cdef Service attempt(self, Profile profile, object key, FlowActivity flow)
    cdef void record(self, Profile profile, Service service, FlowActivity flow, bint news)
    cdef void dns(self, DnsExchange exchange)
    cdef void stated(self, End client, End server, Sighting at, object name, str source)
    cdef void mention(self, Profile profile, object key, Sighting at)
    cdef void dhcp(self, DhcpMessage message)
    cdef void claim(self, NeighbourClaim claim)
    cdef void announcement(self, object announcement)
