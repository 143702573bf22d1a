cimport cython
from libc.stdint cimport int64_t, uint32_t

cdef enum:
    FEW_HOSTS = 32  # addresses with a name that any device keeps; it gets more for each service
    SERVICE_BYTES = 400  # of memory, with its key, its address and its places in dicts, but without its name's letters
    HOST_BYTES = 180  # the same for a Host
    PLACE_BYTES = 18  # in `hosts` and `host_keys`


@cython.final
@cython.no_gc
cdef class Service:
    cdef readonly tuple key
    cdef public str address
    cdef public int64_t first_seen, last_seen, first_frame, flows, sent, received
    cdef public uint32_t minutes, days
    cdef public bint answered, usual, suspect, stored


@cython.final
@cython.no_gc
cdef class Profile:
    cdef readonly str mac
    cdef public tuple addresses
    cdef public str lease_name, dhcp_name, mdns_name
    cdef public int64_t first_seen, last_seen, clock, watched, next_review, hour, hour_sent, peak_sent
    cdef public int growth, strikes
    cdef public bint router, learning, steady, announced, recorded, stored
    cdef public dict services, attempts
    cdef int64_t size, weighed
    cdef list hosts
    cdef bytearray host_keys
    cdef Py_ssize_t host_index(self, str address) except -2
    cdef object use_host(self, str address)
    cdef void drop_old_hosts(self)
    cpdef object host_of(self, str address)
    cpdef void name_address(self, str address, object host)
    cpdef int64_t weight(self)
    cpdef bint knows(self, str name)
    cpdef bint uses(self, str name)
