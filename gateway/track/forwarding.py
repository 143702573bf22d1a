# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Whether a MAC forwards for others. A router is never blamed, so that status is hard to earn, and it lapses."""

import cython
from cython.cimports.gateway.core.records import SECOND, Packet
from cython.cimports.gateway.track.forwarding import LAPSE_SECONDS, PROOFS, Forwarding
from cython.cimports.libc.stdint import int64_t


@cython.cfunc
@cython.exceptval(check=False)
def passed_on(packet: cython.pointer[Packet]) -> cython.bint:
    """Whether it started a hop or two away, as behind a second router with NAT."""
    return packet.hop_limit in (62, 63, 126, 127, 254)


@cython.cfunc
@cython.exceptval(check=False)
def lapse(packet: cython.pointer[Packet]) -> int64_t:
    """The clock until which what this packet shows holds."""
    return packet.moment.clock + cython.cast(int64_t, LAPSE_SECONDS) * SECOND


@cython.cfunc
@cython.exceptval(check=False)
def count_proof(forwarding: cython.pointer[Forwarding], packet: cython.pointer[Packet]) -> cython.void:
    """The MAC has carried a flow of another host, and its answer.

    That earns nothing while it sends its own traffic through a router, as a device that spoofs ARP does.
    """
    if packet.moment.clock < forwarding.client_until:
        return
    forwarding.proofs = min(forwarding.proofs + 1, PROOFS) if packet.moment.clock < forwarding.proven_until else 1
    forwarding.proven_until = lapse(packet)


@cython.cfunc
@cython.exceptval(check=False)
def is_router(forwarding: cython.pointer[Forwarding], clock: int64_t) -> cython.bint:
    return forwarding.proofs == PROOFS and clock < forwarding.proven_until
