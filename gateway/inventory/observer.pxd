cimport cython
from libc.stdint cimport int64_t

from gateway.inventory.profile cimport Profile, Service


cdef enum:
    WEIGH_EVERY = 256  # observations, of which none adds much over 1 kB


@cython.final
cdef class Observer:
    cdef object inventory
    cdef object changes
    cdef int unweighed  # observations since the inventory last made room
    cdef Profile see(self, object device, object at)
    cdef Profile count(self, object device, object at, int64_t sent, int64_t received)
    cdef object flow(self, object flow)
    cdef Service attempt(self, Profile profile, object key, object flow)
    cdef void record(self, Profile profile, Service service, object flow, bint news)
    cdef void dns(self, object exchange)
    cdef void stated(self, object seen, object name, str source)
    cdef void mention(self, Profile profile, object key, object at)
    cdef void dhcp(self, object message)
    cdef void claim(self, object claim)
    cdef void announcement(self, object announcement)
