# The fields are in the order of observations.py, which describes them.

cimport cython
from libc.stdint cimport int64_t

from gateway.core.sighting cimport Sighting


@cython.final
@cython.no_gc
cdef class End:
    cdef readonly str address
    cdef readonly int port
    cdef readonly str mac
    cdef readonly bint local
    cdef readonly object device


@cython.final
@cython.no_gc
cdef class FlowActivity:
    cdef readonly Sighting at, began
    cdef readonly End client, server
    cdef readonly str protocol, stage
    cdef readonly int64_t flows, answered_flows, refused_flows, sent_packets, sent_bytes, received_packets
    cdef readonly int64_t received_bytes, sent_payload, received_payload, minutes
    cdef readonly bint answered, midstream, group
    cdef readonly bytes sent_start, received_start


@cython.final
@cython.no_gc
cdef class OtherTraffic:
    cdef readonly Sighting at
    cdef readonly End end
    cdef readonly int64_t flows, sent_packets, sent_bytes, received_packets, received_bytes


@cython.final
@cython.no_gc
cdef class DnsExchange:
    cdef readonly Sighting at
    cdef readonly End client, server
    cdef readonly str protocol, name
    cdef readonly int type
    cdef readonly object code
    cdef readonly tuple aliases, addresses
    cdef readonly int64_t ttl, answer_bytes, repeats


@cython.final
@cython.no_gc
cdef class TlsHello:
    cdef readonly Sighting at
    cdef readonly End client, server
    cdef readonly str name
    cdef readonly int64_t repeats


@cython.final
@cython.no_gc
cdef class DhcpMessage:
    cdef readonly Sighting at
    cdef readonly End sender, receiver
    cdef readonly int version
    cdef readonly str type
    cdef readonly bint from_server
    cdef readonly object transaction
    cdef readonly str client_mac
    cdef readonly tuple addresses
    cdef readonly str name, vendor_class, server_id, relay
    cdef readonly tuple routers, resolvers
    cdef readonly object lease


@cython.final
@cython.no_gc
cdef class NeighbourClaim:
    cdef readonly Sighting at
    cdef readonly End sender, receiver
    cdef readonly str protocol, address, mac, form
    cdef readonly bint router, override
    cdef readonly int64_t repeats
