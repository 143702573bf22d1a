# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Picks out of plain HTTP, RTSP and TFTP the little that reaches Python.

That is a client's first request of each method to a host, redirects and the requests that follow them, refused logins,
and files that start like programs. A head that spans segments is put together first.
"""

from __future__ import annotations

import cython
from cython.cimports.gateway.core.memory import Memory
from cython.cimports.gateway.core.records import FIN, RST, SECOND, TCP, Packet
from cython.cimports.gateway.protocols.assembly import Assembly, Message
from cython.cimports.gateway.protocols.budgets import DOWNLOAD, HTTP_REQUEST, LOGIN, REDIRECT
from cython.cimports.gateway.protocols.observer import (
    FOLD_SECONDS,
    LEFT_OUT,
    WEB,
    WEB_BODY,
    WEB_HEAD,
    Mark,
    Observer,
    Place,
    with_address,
)
from cython.cimports.gateway.protocols.slots import Slots, blend
from cython.cimports.gateway.protocols.tls import LONGEST_HOST, host_text
from cython.cimports.gateway.protocols.web import (
    FILE_BYTES,
    REQUEST_BYTES,
    REQUESTS,
    RESPONSE_BYTES,
    SERVER_PARTS,
    SHORTEST_HEAD,
    STATUS,
    TFTP_FIRST_BLOCK,
    TFTP_PORT,
    TFTP_READ,
    WATCH_REQUESTS,
    WATCH_SECONDS,
    WATCHES,
    Request,
    Watch,
)
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memcpy

from gateway.core.durations import MINUTE
from gateway.core.whole import Whole
from gateway.protocols import http
from gateway.protocols.observations import Download, HttpExchange, Login

WHOLE = (
    *(Whole(start=start) for start in (b"HTTP", b"GET ", b"POST", b"HEAD", b"PUT ", b"DESC", b"OPTI", b"Loca")),
    # The rest of a response's head. That of a request has the look of a hello's, which is kept too.
    Whole(TCP, source_ports=range(80, 81), pushed=True, lengths=range(1024)),
)


@cython.cfunc
@cython.exceptval(-1, check=False)
def starts_request(observer: Observer) -> cython.int:
    at: cython.Py_ssize_t = observer.start
    return (
        observer.starts(at, b"GET ")
        or observer.starts(at, b"POST ")
        or observer.starts(at, b"HEAD ")
        or observer.starts(at, b"PUT ")
        or observer.starts(at, b"DESCRIBE ")
        or observer.starts(at, b"OPTIONS ")
    )


@cython.cfunc
@cython.exceptval(-1, check=False)
def starts_program(observer: Observer, at: cython.Py_ssize_t) -> cython.int:
    """A loader's script often has no `#!` line: it is piped into a shell."""
    return (
        observer.starts(at, b"\x7fELF")
        or observer.starts(at, b"#!/")
        or observer.starts(at, b"#! /")
        or observer.starts(at, b"cd /")
        or observer.starts(at, b"rm -")
        or observer.starts(at, b"wget ")
        or observer.starts(at, b"curl ")
        or observer.starts(at, b"busybox ")
    )


@cython.cfunc
@cython.exceptval(-1, check=False)
def add_payload(observer: Observer, request: cython.pointer[Request]) -> cython.int:
    size: cython.Py_ssize_t = min(observer.stop - observer.start, REQUEST_BYTES - request.size)
    if size > 0:
        last: cython.p_const_uchar = cython.address(observer.data[observer.start + size - 1])  # checks the bounds
        memcpy(request.head + request.size, last + 1 - size, size)
        request.size += size
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def keep_request(web: Web, packet: cython.pointer[Packet], key: uint64_t, account: uint64_t) -> cython.int:
    observer: Observer = web.observer
    record: cython.int = web.slots.find(key, observer.clock)
    if record < 0:
        observer.budgets.account(account, observer.clock)
        record = web.slots.claim(key, observer.budgets.holder, observer.clock)
    request: cython.pointer[Request] = web.requests + record
    request.size, request.sent, request.following = 0, observer.clock, packet.sequence + packet.payload_captured
    return add_payload(observer, request)


@cython.cfunc
def kept_request(web: Web, key: uint64_t) -> bytes:
    record: cython.int = web.slots.find(key, web.observer.clock)
    return web.requests[record].head[: web.requests[record].size] if record >= 0 else b""


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def watch_of(web: Web, client: cython.pointer[Place]) -> cython.pointer[Watch]:
    key: uint64_t = blend(0, client.owner) if client.owner else with_address(0, cython.address(client.address))
    return web.watches + (key >> 32) % WATCHES


@cython.cfunc
@cython.exceptval(-1, check=False)
def on_request(web: Web, packet: cython.pointer[Packet]) -> cython.int:
    observer: Observer = web.observer
    client: cython.pointer[Place] = cython.address(observer.sender)
    server: cython.pointer[Place] = cython.address(observer.receiver)
    account: uint64_t = observer.account(client, server)
    keep_request(web, packet, observer.connection(client, server), account)
    host: cython.Py_ssize_t = observer.after(observer.start, observer.start + RESPONSE_BYTES, b"\nhost:")
    while 0 < host < observer.stop and observer.data[host] in b" \t":
        host += 1
    stop: cython.Py_ssize_t = host
    bracketed: cython.bint = observer.starts(host, b"[")
    while 0 < stop < min(observer.stop, host + LONGEST_HOST) and observer.data[stop] > 32:
        if observer.data[stop] == (ord("]") if bracketed else ord(":")):
            break
        stop += 1
    key: uint64_t = blend(observer.pair(client, server) + client.owner, HTTP_REQUEST << 16 | server.port)
    key = blend(key, observer.number(observer.start, 4))  # the method
    watch: cython.pointer[Watch] = watch_of(web, client)
    if watch.requests_left and observer.clock < watch.until:  # paid for by the redirect
        watch.requests_left -= 1
    elif observer.news(HTTP_REQUEST, account, observer.digest(key, host, stop), FOLD_SECONDS, 0) == LEFT_OUT:
        return 0
    return observer.emit(
        HttpExchange,
        (
            observer.sighting(observer.mark(packet)),
            observer.batch.frames[packet.frame].length,
            observer.end(client),
            observer.end(server),
            observer.copy(observer.start, observer.start + REQUEST_BYTES),
            b"",
            host_text(observer, host + bracketed, stop) if host and stop < observer.stop else None,
        ),
    )


@cython.cfunc
@cython.exceptval(-1, check=False)
def on_redirect(web: Web, packet: cython.pointer[Packet]) -> cython.int:
    observer: Observer = web.observer
    client: cython.pointer[Place] = cython.address(observer.receiver)
    server: cython.pointer[Place] = cython.address(observer.sender)
    if not observer.budgets.share(REDIRECT, observer.pair(client, server), SERVER_PARTS, observer.clock):
        return 0
    if not observer.budgets.afford(REDIRECT, observer.account(client, server), observer.clock):
        return 0
    watch_of(web, client)[0] = Watch(observer.clock + cython.cast(int64_t, WATCH_SECONDS) * SECOND, WATCH_REQUESTS)
    return observer.emit(
        HttpExchange,
        (
            observer.sighting(observer.mark(packet)),
            observer.batch.frames[packet.frame].length,
            observer.end(client),
            observer.end(server),
            kept_request(web, observer.connection(client, server)),
            observer.copy(observer.start, observer.start + RESPONSE_BYTES),
            None,  # its request has told it
        ),
    )


@cython.cfunc
@cython.exceptval(-1, check=False)
def on_refusal(web: Web, packet: cython.pointer[Packet]) -> cython.int:
    observer: Observer = web.observer
    client: cython.pointer[Place] = cython.address(observer.receiver)
    server: cython.pointer[Place] = cython.address(observer.sender)
    at_flag: cython.Py_ssize_t = observer.after(observer.start, observer.start + RESPONSE_BYTES, b"stale=")
    if at_flag and observer.data[min(at_flag + (observer.starts(at_flag, b'"') != 0), observer.stop - 1)] in b"tT":
        return 0  # the digest was right, and only its nonce too old
    if not observer.budgets.afford(LOGIN, observer.account(client, server), observer.clock):
        return 0
    key: uint64_t = observer.connection(client, server)
    tried: object = http.credentials(kept_request(web, key))
    if tried is None:
        return 0
    mark: Mark = observer.mark(packet)
    at: object = observer.sighting(mark)
    waited: int64_t = mark.clock - web.requests[web.slots.find(key, observer.clock)].sent
    began: object = observer.sighting(Mark(mark.clock - waited, mark.time - waited, mark.frame, mark.interface))
    service: str = "rtsp" if observer.starts(observer.start, b"RTSP") else "http"
    return observer.emit(Login, (at, began, observer.end(client), observer.end(server), service, tried))


@cython.cfunc
@cython.exceptval(-1, check=False)
def on_file(
    web: Web, packet: cython.pointer[Packet], at: cython.Py_ssize_t, key: uint64_t, tftp: cython.bint
) -> cython.int:
    observer: Observer = web.observer
    client: cython.pointer[Place] = cython.address(observer.receiver)
    server: cython.pointer[Place] = cython.address(observer.sender)
    if not starts_program(observer, at):
        return 0
    if not observer.budgets.afford(DOWNLOAD, observer.account(client, server), observer.clock):
        return 0
    request: bytes = kept_request(web, key)
    host: object = None
    path: object = None
    agent: object = None
    if tftp:
        path = request[2:].partition(b"\0")[0].decode(errors="backslashreplace") or None
    else:
        host, path, agent = http.asked_for(request)
    sighting: object = observer.sighting(observer.mark(packet))
    start: bytes = observer.copy(at, at + FILE_BYTES)
    return observer.emit(
        Download,
        (sighting, observer.end(client), observer.end(server), "tftp" if tftp else "http", host, path, agent, start),
    )


@cython.cfunc
@cython.exceptval(-1, check=False)
def on_body(web: Web, packet: cython.pointer[Packet], at: cython.Py_ssize_t) -> cython.int:
    observer: Observer = web.observer
    key: uint64_t = observer.connection(cython.address(observer.receiver), cython.address(observer.sender))
    chunk: cython.Py_ssize_t = 0 if starts_program(observer, at) else observer.after(at, at + 10, b"\r\n")
    if max(at, chunk) >= observer.stop:
        return WEB_BODY if packet.payload == packet.payload_captured else WEB
    on_file(web, packet, chunk or at, key, False)
    return WEB


@cython.cfunc
@cython.exceptval(-1, check=False)
def starts_head(observer: Observer) -> cython.int:
    at: cython.Py_ssize_t = observer.start
    return starts_request(observer) or observer.starts(at, b"HTTP/1.") or observer.starts(at, b"RTSP/1.")


@cython.cfunc
@cython.exceptval(-1, check=False)
def end_of_head(observer: Observer, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Where the body starts, or 0 if no empty line comes from `at` on."""
    stop: cython.Py_ssize_t = min(observer.stop, observer.start + RESPONSE_BYTES)
    if observer.data[observer.start] == ord("G") and stop - at > 3 and observer.starts(stop - 3, b"\n\r\n"):
        return stop  # a GET has no body, which saves the search
    while at := observer.after(at, stop, b"\n"):
        if observer.starts(at, b"\n") or observer.starts(at, b"\r\n"):
            return at + 1 + (observer.data[at] == ord("\r"))
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def on_head(web: Web, packet: cython.pointer[Packet], body: cython.Py_ssize_t) -> cython.int:
    """The payload is a head, or all that is known of one. Return what the flow is from now on."""
    observer: Observer = web.observer
    status: cython.Py_ssize_t = observer.start + STATUS
    if observer.stop - observer.start < SHORTEST_HEAD or not starts_head(observer):  # a later piece may overwrite it
        return WEB
    if starts_request(observer):
        on_request(web, packet)
        return WEB_HEAD if body == observer.stop and observer.starts(observer.start, b"POST") else WEB
    if observer.starts(status, b"200") or observer.starts(status, b"206"):
        return on_body(web, packet, body) if body else WEB_BODY
    if observer.starts(status, b"30") and observer.data[status + 2] in b"012378":
        on_redirect(web, packet)
    elif observer.starts(status, b"401") or observer.starts(status, b"403"):
        on_refusal(web, packet)
    return WEB


@cython.cfunc
@cython.exceptval(-1, check=False)
def on_piece(web: Web, packet: cython.pointer[Packet], message: cython.pointer[Message]) -> cython.int:
    """Add a segment to the head that the assembly has just found, and read that if no more of it is to come."""
    observer: Observer = web.observer
    searched: cython.Py_ssize_t = max(cython.cast(cython.Py_ssize_t, message.filled) - 2, 0)
    web.assembly.add(message, packet.sequence, packet.payload_captured)
    web.assembly.show(message)
    body: cython.Py_ssize_t = end_of_head(observer, observer.start + searched)
    role: cython.int = WEB_HEAD
    last: cython.bint = packet.payload != packet.payload_captured or packet.flags & (FIN | RST) != 0
    if body or last or message.filled >= RESPONSE_BYTES:
        web.assembly.slots.release()
        role = on_head(web, packet, body)
    observer.data = observer.batch.data
    return role


@cython.cfunc
@cython.exceptval(-1, check=False)
def give_up_head(web: Web, packet: cython.pointer[Packet]) -> cython.int:
    """If the receiver of this packet has left a head unfinished, read what there is of it."""
    observer: Observer = web.observer
    key: uint64_t = observer.connection(cython.address(observer.receiver), cython.address(observer.sender))
    message: cython.pointer[Message] = web.assembly.find(key)
    if message != cython.NULL:
        web.assembly.slots.release()
        web.assembly.show(message)
        observer.sender, observer.receiver = observer.receiver, observer.sender
        on_head(web, packet, 0)
        observer.data = observer.batch.data
        observer.enter(packet)
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def add_form(web: Web, packet: cython.pointer[Packet]) -> cython.int:
    """Many clients send a POST's body, and so its password, in a segment of its own."""
    observer: Observer = web.observer
    key: uint64_t = observer.connection(cython.address(observer.sender), cython.address(observer.receiver))
    record: cython.int = web.slots.find(key, observer.clock)
    follows: cython.bint = record >= 0 and web.requests[record].following == packet.sequence
    return add_payload(observer, web.requests + record) if follows else 0


@cython.cclass
class Web(Memory):
    def __init__(self, observer: Observer, assembly: Assembly) -> None:
        self.observer, self.assembly, self.slots = observer, assembly, Slots(REQUESTS, MINUTE)
        self.requests = cython.cast(cython.pointer[Request], self.zeroed(REQUESTS, cython.sizeof(Request)))

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def segment(self, packet: cython.pointer[Packet], role: cython.int) -> cython.int:
        """Return what the flow is from now on."""
        observer: Observer = self.observer
        sender: cython.pointer[Place] = cython.address(observer.sender)
        receiver: cython.pointer[Place] = cython.address(observer.receiver)
        message: cython.pointer[Message]
        if role == WEB_HEAD:
            message = self.assembly.find(observer.connection(sender, receiver))
            if message != cython.NULL:
                return on_piece(self, packet, message)
            give_up_head(self, packet)
            role = WEB
            if not starts_head(observer):
                add_form(self, packet)
        if starts_head(observer):
            body: cython.Py_ssize_t = end_of_head(observer, observer.start)
            if body or packet.payload != packet.payload_captured or packet.payload >= RESPONSE_BYTES:
                return on_head(self, packet, body)
            account: uint64_t = observer.account(sender, receiver)
            if observer.starts(observer.start + 4, b"/1."):  # a response, so the receiver is the client
                account = observer.account(receiver, sender)
            message = self.assembly.begin(observer.connection(sender, receiver), account, packet.sequence)
            return on_piece(self, packet, message)
        return on_body(self, packet, observer.start) if role == WEB_BODY else role

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def datagram(self, packet: cython.pointer[Packet]) -> cython.int:
        """TFTP's server answers from a port of its own choice."""
        observer: Observer = self.observer
        sender: cython.pointer[Place] = cython.address(observer.sender)
        receiver: cython.pointer[Place] = cython.address(observer.receiver)
        if receiver.port == TFTP_PORT and observer.number(observer.start, 2) == TFTP_READ:
            return keep_request(
                self, packet, blend(observer.pair(sender, receiver), sender.port), observer.account(sender, receiver)
            )
        if observer.number(observer.start, 4) == TFTP_FIRST_BLOCK:
            return on_file(
                self, packet, observer.start + 4, blend(observer.pair(receiver, sender), receiver.port), True
            )
        return 0
