"""Frames of one device that poses as many, and floods with DHCP, DNS and TLS hellos, to fill the daemon's memory.

It forges the answers too, from a router of its own making. Names are as long as DNS allows, and each is new. Servers
are in the range that is set aside for benchmarks.
"""

import struct
from collections.abc import Iterator
from itertools import count

from tests import dialogues, layouts

ROUTER_MAC, ROUTER, EVERYONE = b"\2\xff\0\0\0\1", bytes([192, 168, 50, 254]), b"\xff" * 6
LASTING = 1000  # MACs that keep coming back, and so earn budgets and profiles of their own
ANSWERS = 8  # addresses for each name


def visit(number: int) -> Iterator[bytes]:
    """A MAC asks for a lease, claims an address, looks a name up, says hello to its server, and calls another in vain.

    Every fourth is one that was never seen before.
    """
    who = LASTING + number if number % 4 == 3 else number // 4 * 3 % LASTING + number % 4
    mac, own = b"\2\xfe" + who.to_bytes(4), bytes([192, 168, 50, 2 + who % 250])
    label, port = f"{number * 2654435761 % 2**64:016x}" * 4, 1024 + number % 60_000
    name = ".".join([label[:60]] * 4) + ".example"
    servers = [((198 << 24 | 18 << 16) + (number * ANSWERS + n) * 7 % 2**17).to_bytes(4) for n in range(ANSWERS)]

    def frame(out: bool, peer: bytes, protocol: int, ports: tuple[int, int], rest: bytes) -> bytes:
        way = 1 if out else -1
        packet = layouts.ipv4(protocol, struct.pack("!HH", *ports[::way]) + rest, *(own, peer)[::way], number=number)
        hops = b"\x40" if out or peer == ROUTER else b"\x32"
        return b"".join((ROUTER_MAC, mac)[::way]) + b"\x08\0" + packet[:8] + hops + packet[9:]

    def udp(payload: bytes) -> bytes:
        return struct.pack("!HH", 8 + len(payload), 0) + payload

    def tcp(flags: int, sent: int, heard: int, payload: bytes = b"") -> bytes:
        return struct.pack("!IIBBHI", sent, heard, 0x50, flags, 1000, 0) + payload

    options = b"\x63\x82\x53\x63\x35\1\1\x0c\x3c" + label[:60].encode() + b"\xff"
    discover = struct.pack("!4BI20x6s202x", 1, 1, 6, 0, number, mac) + options
    yield EVERYONE + mac + b"\x08\0" + layouts.ipv4(17, b"\0\x44\0\x43" + udp(discover), bytes(4), EVERYONE[:4])
    claimed = own[:3] + bytes([2 + (who + number // LASTING) % 250])
    yield EVERYONE + mac + struct.pack("!3H2BH6s4s6x4s", 0x0806, 1, 0x0800, 6, 4, 1, mac, claimed, ROUTER)
    yield frame(True, ROUTER, 17, (port, 53), udp(dialogues.query(name)))
    yield frame(False, ROUTER, 17, (port, 53), udp(dialogues.response(name, *servers)))
    yield frame(True, servers[0], 6, (port, 443), tcp(0x02, 0, 0))
    yield frame(False, servers[0], 6, (port, 443), tcp(0x12, 0, 1))
    yield frame(True, servers[0], 6, (port, 443), tcp(0x18, 1, 1, dialogues.hello("x" + name[1:])))
    yield frame(False, servers[0], 6, (port, 443), tcp(0x18, 1, 300, b"\x16\3\3\0\0"))
    yield frame(True, ROUTER, 17, (port, 53), udp(dialogues.query(f"{label[:20]}.example")))
    yield frame(True, servers[1], 6, (port, 1 + number % 1000), tcp(0x02, 0, 0))
    if number % 16 == 0:  # these bring the models of names and of URLs into memory
        missing, request = f"{label[:20]}.com", dialogues.request(f"/{label}", name)
        redirect = f"HTTP/1.1 302 Found\r\nLocation: http://{label[:20]}.example/{label}\r\n\r\n".encode()
        yield frame(False, ROUTER, 17, (port, 53), udp(dialogues.response(missing, code=3)))
        yield frame(True, servers[2], 6, (port, 80), tcp(0x18, 1, 1, request))
        yield frame(False, servers[2], 6, (port, 80), tcp(0x18, 1, 1 + len(request), redirect))


def frames() -> Iterator[bytes]:
    """Without end."""
    for number in count():
        yield from visit(number)
