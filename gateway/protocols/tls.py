# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""The server's name in a TLS ClientHello, also where the hello spans segments or records."""

from __future__ import annotations

import cython
from cython.cimports.gateway.core.records import TCP, Packet
from cython.cimports.gateway.protocols.assembly import JOINED, MESSAGE_BYTES, Assembly, Message
from cython.cimports.gateway.protocols.budgets import TLS_HELLO
from cython.cimports.gateway.protocols.observer import FOLD_SECONDS, LEFT_OUT, OPAQUE, SPLIT_HELLO, Observer, Place
from cython.cimports.gateway.protocols.slots import blend
from cython.cimports.gateway.protocols.tls import (
    CLIENT_HELLO,
    HANDSHAKE,
    INCOMPLETE,
    LONGEST_HOST,
    MALFORMED,
    NAMELESS,
    RECORD_HEADER,
    RESOLVED_SECONDS,
    SERVER_NAME,
    SESSION_ID,
)
from cython.cimports.libc.stdint import uint64_t

from gateway.core.whole import Whole
from gateway.protocols.observations import TlsHello

WHOLE = (
    Whole(start=b"\x16\x03"),
    # A filter has no memory, so the rest of a split hello is known by its look: a client's last, short segment that
    # starts no record of data. Downloads and the full segments of uploads stay cut.
    Whole(TCP, destination_ports=range(32768), pushed=True, lengths=range(1500), other_start=b"\x17\x03"),
)


@cython.cfunc
@cython.exceptval(-1, check=False)
def starts_hello(observer: Observer) -> cython.int:
    at: cython.Py_ssize_t = observer.start
    if observer.stop - at < 3 or observer.data[at] != HANDSHAKE or observer.data[at + 1] != 3:
        return False
    return observer.stop - at <= RECORD_HEADER or observer.data[at + RECORD_HEADER] == CLIENT_HELLO


@cython.cfunc
@cython.exceptval(0, check=False)
def find_name(observer: Observer) -> cython.Py_ssize_t:
    """Where the name starts, behind its length; or NAMELESS, INCOMPLETE or MALFORMED."""
    at: cython.Py_ssize_t = observer.start + SESSION_ID
    width: cython.int
    if at > observer.stop:
        return INCOMPLETE
    end: cython.Py_ssize_t = observer.start + RECORD_HEADER + 4 + observer.number(observer.start + RECORD_HEADER + 1, 3)
    for width in (1, 2, 1):  # the lengths of the session id, the ciphers and the compressions
        if at + width > min(end, observer.stop):
            return MALFORMED if at + width > end else INCOMPLETE
        at += width + observer.number(at, width)
    if at == end:
        return NAMELESS
    at += 2
    while at + 4 <= end:
        if at + 4 > observer.stop:
            return INCOMPLETE
        following: cython.Py_ssize_t = at + 4 + observer.number(at + 2, 2)
        if observer.number(at, 2) == SERVER_NAME and following <= end:
            if following > observer.stop:
                return INCOMPLETE
            name: cython.Py_ssize_t = at + 9  # behind the list's length, and the first name's type and length
            fits: cython.bint = name < following <= name + LONGEST_HOST
            return name if fits and name + observer.number(name - 2, 2) == following else MALFORMED
        at = following
    return NAMELESS if at == end else MALFORMED


@cython.cfunc
@cython.exceptval(-1, check=False)
def spans_records(observer: Observer) -> cython.int:
    at: cython.Py_ssize_t = observer.start + RECORD_HEADER
    return observer.stop - at < 4 or observer.number(at - 2, 2) < 4 + observer.number(at + 1, 3)


@cython.cfunc
@cython.exceptval(-1, check=False)
def join_records(observer: Observer, assembly: Assembly) -> cython.int:
    """Make the payload's handshake records one. It lies in the assembly's buffer. Return whether no other follows."""
    at: cython.Py_ssize_t = observer.start
    filled: cython.Py_ssize_t = JOINED + RECORD_HEADER
    index: cython.Py_ssize_t
    while at + RECORD_HEADER <= observer.stop and observer.data[at] == HANDSHAKE:
        following: cython.Py_ssize_t = at + RECORD_HEADER + observer.number(at + 3, 2)
        for index in range(at + RECORD_HEADER, min(following, observer.stop)):
            assembly.buffer[filled] = observer.data[index]
            filled += 1
        at = following
    sound: cython.bint = at >= observer.stop or observer.data[at] in (HANDSHAKE, 0)  # 0 where it was not captured
    observer.start, observer.stop = JOINED, filled
    return sound


@cython.cfunc
def host_text(observer: Observer, at: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> object:
    return observer.copy(at, stop).decode("ascii", "backslashreplace").lower().rstrip(".") or None


@cython.cfunc
@cython.exceptval(-1, check=False)
def report(observer: Observer, packet: cython.pointer[Packet], name: cython.Py_ssize_t) -> cython.int:
    client: cython.pointer[Place] = cython.address(observer.sender)
    server: cython.pointer[Place] = cython.address(observer.receiver)
    if name == MALFORMED:
        observer.faults[TLS_HELLO] += 1
        return 0
    key: uint64_t = blend(observer.pair(client, server) + client.owner, TLS_HELLO << 16 | server.port)
    stop: cython.Py_ssize_t = name + observer.number(name - 2, 2) if name > 0 else 0
    key = observer.digest(key, name, stop) if name > 0 else key
    lookup: uint64_t = observer.lookup(cython.address(client.address), cython.address(server.address))
    span: cython.int = RESOLVED_SECONDS if observer.recent(lookup, FOLD_SECONDS) else FOLD_SECONDS
    repeats: cython.int = observer.news(TLS_HELLO, observer.account(client, server), key, span, 0)
    if repeats == LEFT_OUT:
        return 0
    at: object = observer.sighting(observer.mark(packet))
    text: object = host_text(observer, name, stop) if name > 0 else None
    return observer.emit(TlsHello, (at, observer.end(client), observer.end(server), text, repeats))


@cython.cfunc
@cython.exceptval(-1, check=False)
def read_hello(
    observer: Observer, assembly: Assembly, packet: cython.pointer[Packet], first: cython.bint
) -> cython.int:
    """Read a hello's first segment, or a further one. Return what the flow is from now on."""
    sender: cython.pointer[Place] = cython.address(observer.sender)
    receiver: cython.pointer[Place] = cython.address(observer.receiver)
    message: cython.pointer[Message]
    name: cython.Py_ssize_t
    cut: cython.bint = first and packet.payload != packet.payload_captured
    if first:
        name = INCOMPLETE if spans_records(observer) else find_name(observer)
        if name != INCOMPLETE:
            report(observer, packet, name)
            return OPAQUE
        account: uint64_t = observer.account(sender, receiver)
        message = assembly.begin(observer.connection(sender, receiver), account, packet.sequence)
    else:
        message = assembly.find(observer.connection(sender, receiver))
    if message == cython.NULL:  # the server speaks, so no more of the hello will come
        if assembly.find(observer.connection(receiver, sender)) != cython.NULL:
            assembly.slots.release()
        return OPAQUE
    assembly.add(message, packet.sequence, packet.payload_captured if cut else packet.payload)
    assembly.show(message)
    sound: cython.bint = not spans_records(observer) or join_records(observer, assembly)
    name = find_name(observer)
    name = MALFORMED if name == INCOMPLETE and not sound else name
    waits: cython.bint = name == INCOMPLETE and message.filled < MESSAGE_BYTES and not cut
    if not waits:
        assembly.slots.release()
        if name != INCOMPLETE or not cut:
            report(observer, packet, name)
    observer.data = observer.batch.data
    return SPLIT_HELLO if waits else OPAQUE
