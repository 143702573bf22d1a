# cython: annotation_typing=False, infer_types=True, cdivision=False, wraparound=True, nonecheck=True
"""DHCP and DHCPv6. A bad one raises ValueError."""

import socket
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from gateway.core.addresses import addresses_in
from gateway.core.sighting import Sighting
from gateway.core.whole import Whole
from gateway.protocols.observations import DhcpMessage, End

WHOLE = (
    Whole(socket.IPPROTO_UDP, destination_ports=range(67, 69)),
    Whole(socket.IPPROTO_UDP, destination_ports=range(546, 548)),
)

# Operation, hardware type and length, transaction, the client's, the given and the relay's address, the hardware
# address, the server's name, the boot file, and the cookie.
HEADER = struct.Struct("!BBBxI4x4s4s4x4s6s10x64s128s4s")
COOKIE, NO_ADDRESS, NO_MAC, BOOT_REPLY = b"c\x82Sc", bytes(4), bytes(6), 2
PAD, ROUTERS, RESOLVERS, HOST_NAME, REQUESTED, LEASE, OVERLOAD, TYPE, SERVER_ID = 0, 3, 6, 12, 50, 51, 52, 53, 54
VENDOR_CLASS, FULL_NAME, END = 60, 81, 255
IN_LABELS = 4  # a flag of FULL_NAME
TYPES = dict(enumerate(("bootp", "discover", "offer", "request", "decline", "ack", "nak", "release", "inform")))

CLIENT_DUID, SERVER_DUID, ASSOCIATION, ADDRESS, RELAYED, VENDOR_CLASS6, RESOLVERS6, FULL_NAME6 = (
    1,
    2,
    3,
    5,
    9,
    16,
    23,
    39,
)
TYPES6 = dict(
    enumerate(
        (
            *("solicit", "advertise", "request", "confirm", "renew", "rebind", "reply", "release", "decline"),
            *("reconfigure", "information-request"),
        ),
        start=1,
    )
)
RELAY_TYPES, RELAY_HEADER, MOST_RELAYS = (b"\x0c", b"\x0d"), 34, 8
DUID_MACS = {b"\0\1\0\1": 8, b"\0\3\0\1": 4}  # where the MAC stands in a DUID of Ethernet, with and without a time
LONGEST_TEXT = 255


class Options(NamedTuple):
    type: str
    requested: bytes | None
    name: str | None
    vendor_class: str | None
    server_id: str | None
    routers: tuple[str, ...]
    resolvers: tuple[str, ...]
    lease: int | None


def read_dhcp(message: bytes, at: Sighting, sender: End, receiver: End) -> DhcpMessage:
    if len(message) < HEADER.size:
        raise ValueError("too short")
    operation, _, size, transaction, own, given, relay, mac, server_name, file, cookie = HEADER.unpack_from(message)
    if operation not in (1, BOOT_REPLY):
        raise ValueError("neither a request nor a reply")
    reply = operation == BOOT_REPLY
    kind, requested, name, vendor_class, server_id, routers, resolvers, lease = _read_options(
        message[HEADER.size :] if cookie == COOKIE else b"", file, server_name
    )
    address = given if reply else own if requested is None else requested[:4]
    client = mac.hex(":") if size == len(mac) and mac != NO_MAC else None
    addresses = (socket.inet_ntoa(address),) if address != NO_ADDRESS and len(address) == 4 else ()
    agent = socket.inet_ntoa(relay) if relay != NO_ADDRESS else None
    return DhcpMessage(
        at,
        sender,
        receiver,
        4,
        kind,
        reply,
        transaction,
        client,
        addresses,
        name,
        vendor_class,
        server_id,
        agent,
        routers,
        resolvers,
        lease,
    )


def read_dhcp6(message: bytes, at: Sighting, sender: End, receiver: End) -> DhcpMessage:
    relay = None
    for _ in range(MOST_RELAYS):
        if message[:1] in RELAY_TYPES:
            relay = sender.address if message[:1] == RELAY_TYPES[0] else receiver.address
            message = dict(_options6(message[RELAY_HEADER:])).get(RELAYED, b"")
    if len(message) < 4 or message[0] not in TYPES6:
        raise ValueError("of no known type")
    listed = list(_options6(message[4:]))
    options, kind = dict(listed), TYPES6[message[0]]
    leases = [
        lease
        for code, association in listed
        if code == ASSOCIATION
        for inner, lease in _options6(association[12:])
        if inner == ADDRESS and len(lease) >= 24
    ]
    duid = options.get(CLIENT_DUID, b"")
    mac = duid[DUID_MACS.get(duid[:4], len(duid)) :]
    return DhcpMessage(
        *(at, sender, receiver, 6, kind, kind in ("advertise", "reply", "reconfigure"), int.from_bytes(message[1:4])),
        client_mac=mac.hex(":") if len(mac) == 6 else None,
        addresses=addresses_in(b"".join(lease[:16] for lease in leases), 16),
        name=_text(_first_label(options.get(FULL_NAME6, b"")[1:])),
        vendor_class=_text(options.get(VENDOR_CLASS6, b"")[6:]),
        server_id=options.get(SERVER_DUID, b"")[:LONGEST_TEXT].hex() or None,
        relay=relay,
        routers=(),
        resolvers=addresses_in(options.get(RESOLVERS6, b""), 16),
        lease=int.from_bytes(leases[0][20:24]) if leases else None,
    )


@lru_cache(32)  # a client that keeps asking, and its server, repeat theirs
def _read_options(field: bytes, file: bytes, server_name: bytes) -> Options:
    options: dict[int, bytes] = {}
    _add_options(field, options)
    overload = int.from_bytes(options.get(OVERLOAD, b""))
    for flag, more in (1, file), (2, server_name):
        if overload & flag:
            _add_options(more, options)
    full_name = options.get(FULL_NAME, b"\0")
    name = _first_label(full_name[3:]) if full_name[:1] and full_name[0] & IN_LABELS else full_name[3:].split(b".")[0]
    kind = int.from_bytes(options.get(TYPE, b"")[:1])
    return Options(
        type=TYPES.get(kind, str(kind)),
        requested=options.get(REQUESTED),
        name=_text(options.get(HOST_NAME, b"")) or _text(name),
        vendor_class=_text(options.get(VENDOR_CLASS, b"")),
        server_id=next(iter(addresses_in(options.get(SERVER_ID, b""), 4)), None),
        routers=addresses_in(options.get(ROUTERS, b""), 4),
        resolvers=addresses_in(options.get(RESOLVERS, b""), 4),
        lease=int.from_bytes(options[LEASE][:4]) if LEASE in options else None,
    )


def _add_options(field: bytes, options: dict[int, bytes]) -> None:
    """An option that comes again goes on where it stopped (RFC 3396)."""
    at = 0
    while at < len(field) and (code := field[at]) != END:
        if code == PAD:
            at += 1
            continue
        if at + 1 == len(field) or (end := at + 2 + field[at + 1]) > len(field):
            raise ValueError("an option passes the end")
        options[code] = options.get(code, b"") + field[at + 2 : end]
        at = end


def _options6(field: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(field):
        end = at + 4 + int.from_bytes(field[at + 2 : at + 4])
        if end > len(field):
            raise ValueError("an option passes the end")
        yield int.from_bytes(field[at : at + 2]), field[at + 4 : end]
        at = end


def _first_label(labels: bytes) -> bytes:
    return labels[1 : 1 + labels[0]] if labels else b""


def _text(value: bytes) -> str | None:
    return value.partition(b"\0")[0][:LONGEST_TEXT].decode(errors="replace") or None
