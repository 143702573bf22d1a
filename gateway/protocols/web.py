# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Picks out of plain HTTP, RTSP and TFTP the little that reaches Python.

That is a client's first request of each method to a host, redirects and the requests that follow them, refused logins,
and files that start like programs. A head is read from one packet.
"""

from __future__ import annotations

import cython
from cython.cimports.gateway.core.memory import Memory
from cython.cimports.gateway.core.records import SECOND, Packet
from cython.cimports.gateway.protocols.assembly import Assembly
from cython.cimports.gateway.protocols.budgets import DOWNLOAD, HTTP_REQUEST, LOGIN, REDIRECT
from cython.cimports.gateway.protocols.observer import (
    FOLD_SECONDS,
    LEFT_OUT,
    WEB,
    WEB_BODY,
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

WHOLE = tuple(Whole(start=start) for start in (b"HTTP", b"GET ", b"POST", b"HEAD", b"PUT ", b"DESC", b"OPTI"))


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
def keep_request(web: Web, key: uint64_t, account: uint64_t) -> cython.int:
    observer: Observer = web.observer
    record: cython.int = web.slots.find(key, observer.clock)
    if record < 0:
        observer.budgets.account(account, observer.clock)
        record = web.slots.claim(key, observer.budgets.holder, observer.clock)
    request: cython.pointer[Request] = web.requests + record
    request.size = min(observer.stop - observer.start, REQUEST_BYTES)
    last: cython.p_const_uchar = cython.address(observer.data[observer.start + request.size - 1])  # checks the bounds
    memcpy(request.head, last + 1 - request.size, request.size)
    return 0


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
    keep_request(web, observer.connection(client, server), account)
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
    tried: object = http.credentials(kept_request(web, observer.connection(client, server)))
    if tried is None:
        return 0
    at: object = observer.sighting(observer.mark(packet))
    service: str = "rtsp" if observer.starts(observer.start, b"RTSP") else "http"
    return observer.emit(Login, (at, at, observer.end(client), observer.end(server), service, tried))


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
        at: cython.Py_ssize_t = observer.start
        if observer.stop - at >= SHORTEST_HEAD:
            if starts_request(observer):
                on_request(self, packet)
                return WEB
            if observer.starts(at, b"HTTP/1.") or observer.starts(at, b"RTSP/1."):
                if observer.starts(at + STATUS, b"200") or observer.starts(at + STATUS, b"206"):
                    stop: cython.Py_ssize_t = at + RESPONSE_BYTES
                    body: cython.Py_ssize_t = observer.after(at, stop, b"\n\r\n") or observer.after(at, stop, b"\n\n")
                    return on_body(self, packet, body) if body else WEB_BODY
                if observer.starts(at + STATUS, b"30") and observer.data[at + STATUS + 2] in b"012378":
                    on_redirect(self, packet)
                elif observer.starts(at + STATUS, b"401") or observer.starts(at + STATUS, b"403"):
                    on_refusal(self, packet)
                return WEB
        return on_body(self, packet, at) if role == WEB_BODY else role

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def datagram(self, packet: cython.pointer[Packet]) -> cython.int:
        """TFTP's server answers from a port of its own choice."""
        observer: Observer = self.observer
        sender: cython.pointer[Place] = cython.address(observer.sender)
        receiver: cython.pointer[Place] = cython.address(observer.receiver)
        if receiver.port == TFTP_PORT and observer.number(observer.start, 2) == TFTP_READ:
            return keep_request(
                self, blend(observer.pair(sender, receiver), sender.port), observer.account(sender, receiver)
            )
        if observer.number(observer.start, 4) == TFTP_FIRST_BLOCK:
            return on_file(
                self, packet, observer.start + 4, blend(observer.pair(receiver, sender), receiver.port), True
            )
        return 0
