# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""The local networks, and addresses as text."""

import ipaddress
import socket
import struct
from collections.abc import Sequence

import cython
from cython.cimports.gateway.core.memory import Memory
from cython.cimports.gateway.core.networks import TEXTS, Prefix, same
from cython.cimports.gateway.core.records import Address
from cython.cimports.libc.stdint import uint64_t

PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")
LINK_LOCAL = ("169.254.0.0/16", "fe80::/10")  # local on any link


spelt = cython.declare(Address[TEXTS])
texts = cython.declare(list, ["::"] * TEXTS)


@cython.cfunc
def address_text(address: cython.pointer[Address]) -> str:
    """A recent one is the same object again, which is quick to look up and to compare."""
    index: cython.int = ((address.low + address.high) * cython.cast(uint64_t, 0x9E3779B97F4A7C15) >> 32) % TEXTS
    if not same(spelt + index, address):
        texts[index] = spell(address)
        spelt[index] = address[0]
    return texts[index]


@cython.cfunc
def spell(address: cython.pointer[Address]) -> str:
    if address.high == 0 and address.low >> 32 == 0xFFFF:
        low: cython.uint = cython.cast(cython.uint, address.low)
        return f"{low >> 24}.{low >> 16 & 255}.{low >> 8 & 255}.{low & 255}"
    return socket.inet_ntop(socket.AF_INET6, struct.pack("!QQ", address.high, address.low))


@cython.cclass
class Networks(Memory):
    def __init__(self, networks: Sequence[object] = PRIVATE) -> None:
        parsed = [ipaddress.ip_network(str(network), strict=False) for network in (*networks, *LINK_LOCAL)]
        self.prefixes = cython.cast(cython.pointer[Prefix], self.zeroed(len(parsed), cython.sizeof(Prefix)))
        for network in parsed:
            base, mask = int(network.network_address), int(network.netmask)
            if network.version == 4:
                base, mask = base | 0xFFFF00000000, mask | 0xFFFFFFFFFFFFFFFFFFFFFFFF00000000
            prefix: cython.pointer[Prefix] = self.prefixes + self.count
            prefix.base.high, prefix.base.low = struct.unpack("!QQ", base.to_bytes(16))
            prefix.mask.high, prefix.mask.low = struct.unpack("!QQ", mask.to_bytes(16))
            self.count += 1

    def __contains__(self, text: str) -> bool:
        address = cython.declare(Address)
        six: str = text if ":" in text else f"::ffff:{text}"
        address.high, address.low = struct.unpack("!QQ", socket.inet_pton(socket.AF_INET6, six))
        return self.holds(cython.address(address))

    @cython.cfunc
    @cython.exceptval(check=False)
    def holds(self, address: cython.pointer[Address]) -> cython.bint:
        index: cython.int
        for index in range(self.count):
            prefix: cython.pointer[Prefix] = self.prefixes + index
            if address.low & prefix.mask.low == prefix.base.low and address.high & prefix.mask.high == prefix.base.high:
                return True
        return False
