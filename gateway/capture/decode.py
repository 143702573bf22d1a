# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Frames to packets: reads each frame's headers, opens mirrors and tunnels, and passes each packet on once."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

import cython
from cython.cimports.gateway.capture.copies import Copies, may_be_copy
from cython.cimports.gateway.capture.decode import ALL_HEARD, MOST_WRAPPERS, OVERHEARD
from cython.cimports.gateway.capture.headers import cursor as results
from cython.cimports.gateway.capture.headers.cursor import DECODED, Cursor, clear
from cython.cimports.gateway.capture.headers.links import link
from cython.cimports.gateway.capture.headers.network import ethernet
from cython.cimports.gateway.capture.headers.wrappers import (
    PORT_TZSP,
    PORT_VXLAN,
    PORT_VXLAN_LINUX,
    PROTOCOL_GRE,
    PROTOCOL_IPV4,
    PROTOCOL_IPV6,
)
from cython.cimports.gateway.capture.tunnels import KEPT, MIRRORED, PIECE, Tunnels
from cython.cimports.gateway.core.batch import Batch
from cython.cimports.gateway.core.records import FRAGMENT, LINK_ETHERNET, UDP, Frame, Packet
from cython.cimports.libc.stdint import int64_t

REASONS = {
    "unknown_link": results.UNKNOWN_LINK,
    "not_ip": results.NOT_IP,
    "truncated": results.TRUNCATED,
    "malformed": results.MALFORMED,
    "too_deep": results.TOO_DEEP,
    "unknown_type": results.UNKNOWN_TYPE,
    "encrypted": results.ENCRYPTED,
}


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def read_headers(cursor: Cursor, frame: cython.pointer[Frame], packet: cython.pointer[Packet]) -> cython.int:
    clear(packet)
    cursor.end = cython.cast(cython.Py_ssize_t, frame.offset) + frame.captured
    cursor.wire_end = cython.cast(cython.Py_ssize_t, frame.offset) + frame.length
    cursor.place = frame.place ^ cython.cast(cython.uint, frame.direction) << 30
    cursor.direction = frame.direction
    cursor.resent = False
    if frame.link == LINK_ETHERNET:
        return ethernet(cursor, packet, frame.offset, 0)
    result: cython.int = link(cursor, packet, frame.link, frame.offset)
    frame.direction = cursor.direction
    return result


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def may_wrap(packet: cython.pointer[Packet]) -> cython.bint:
    if packet.protocol == UDP:
        return packet.destination_port in (PORT_TZSP, PORT_VXLAN, PORT_VXLAN_LINUX) or packet.traits & FRAGMENT
    return packet.protocol in (PROTOCOL_GRE, PROTOCOL_IPV4, PROTOCOL_IPV6)


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def is_copy(copies: Copies, cursor: Cursor, packet: cython.pointer[Packet], time: int64_t) -> cython.bint:
    if not (may_be_copy(copies, cursor, packet, time) and copies.seen(cursor, packet, time)):
        return False
    copies.in_vain = copies.rest = 0
    return True


@cython.cfunc
@cython.exceptval(-1, check=False)
def unwrap(decoder: Decoder, frame: cython.pointer[Frame], packet: cython.pointer[Packet]) -> cython.int:
    """Open mirrors, and then at most one tunnel. Return DECODED, PIECE, or why a mirror's frame cannot be decoded."""
    depth: cython.int
    for depth in range(MOST_WRAPPERS):
        outcome: cython.int = decoder.tunnels.open(decoder.cursor, frame, packet, depth > 0)
        if outcome < KEPT or outcome == PIECE:
            return outcome
        if outcome != MIRRORED or not may_wrap(packet):
            break
    return DECODED


@cython.cclass
class Decoder:
    """`frames` and `bytes` count everything that was read, `duplicates` included."""

    if TYPE_CHECKING:  # declared in decode.pxd
        frames: int
        bytes: int
        duplicates: int
        duplicate_bytes: int

    def __init__(self, key: object = b"") -> None:
        """`key` is the bytes that key the hash by which a packet is known again."""
        self.cursor = Cursor()
        secret = int.from_bytes(hashlib.blake2b(key, digest_size=8).digest())  # type: ignore[arg-type]
        self.copies = Copies(secret)
        self.tunnels = Tunnels(secret)
        self.links: set[int] = set()
        self.last_link = -1

    @property
    def undecoded(self) -> dict[str, int]:
        """Frames, by reason."""
        return {reason: self.results[result] for reason, result in REASONS.items()}

    @property
    def clipped(self) -> int:
        """TCP packets that are judged without their flags, since the capture has cut those off."""
        return self.cursor.clipped

    @cython.ccall
    def process(self, batch: Batch) -> cython.void:
        index: cython.int
        cursor: Cursor = self.cursor
        cursor.data = batch.data
        count: cython.int = 0
        total: int64_t = 0
        for index in range(batch.frame_count):
            frame: cython.pointer[Frame] = batch.frames + index
            packet: cython.pointer[Packet] = batch.packets + count
            packet.frame = index
            result: cython.int = read_headers(cursor, frame, packet)
            length: cython.uint = frame.length  # a mirror's frame becomes the one inside it
            total += length
            if frame.link != self.last_link:
                self.last_link = frame.link
                self.links.add(frame.link)
            if result == DECODED:
                if may_wrap(packet):
                    result = unwrap(self, frame, packet)
                elif self.frames + index >= self.next_overheard:
                    self.tunnels.overhear(packet, cursor.place)
                    self.next_overheard = self.frames + index + (1 if self.frames + index < ALL_HEARD else OVERHEARD)
            if result == PIECE or (result == DECODED and is_copy(self.copies, cursor, packet, frame.time)):
                self.duplicates += 1
                self.duplicate_bytes += length
            elif result == DECODED:
                count += 1
            else:
                self.results[result] += 1
        batch.packet_count = count
        self.frames += batch.frame_count
        self.bytes += total
        cursor.data = b""  # let go of the source's memory, which it may want to unmap
