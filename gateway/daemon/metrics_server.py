"""Serves /metrics and /health."""

import re
import socket
import socketserver
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, cast

from gateway.core.errors import UserError
from gateway.core.listen import host_and_port
from gateway.daemon.servers import BoundedServer

IP_FREEBIND = 15
MAX_HEAD_BYTES = 16 << 10  # of a request's first line, and of its headers
REQUEST = re.compile(rb"([A-Z]+) (/[^?\s]*)(?:\?\S*)? HTTP/1\.\d\r?\n")
TEXT = "text/plain; charset=utf-8"
EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


class _Handler(socketserver.StreamRequestHandler):
    """Not `http.server`'s: that takes 1.6 MiB to import, and keeps up to 6 MiB of headers for each client."""

    server: "MetricsServer"

    def handle(self) -> None:
        method, path = self._request()
        try:
            status, content_type, body = self._page(method, path)
        except UserError as error:
            status, content_type, body = HTTPStatus.SERVICE_UNAVAILABLE, TEXT, f"{error}\n".encode()
        head = f"HTTP/1.0 {status.value} {status.phrase}\r\nContent-Type: {content_type}\r\n"
        self.wfile.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
        if method != b"HEAD":
            self.wfile.write(body)

    def _request(self) -> tuple[bytes, bytes]:
        """The method and the path; both empty for a request that is malformed or too long. No header matters."""
        request, room = REQUEST.match(self.rfile.readline(MAX_HEAD_BYTES)), MAX_HEAD_BYTES
        while request and (line := self.rfile.readline(room)).strip():
            room -= len(line)
        return (request[1], request[2]) if request and room else (b"", b"")

    def _page(self, method: bytes, path: bytes) -> tuple[HTTPStatus, str, bytes | bytearray]:
        if method not in (b"GET", b"HEAD"):
            return HTTPStatus.NOT_IMPLEMENTED if method else HTTPStatus.BAD_REQUEST, TEXT, b"Use GET.\n"
        if path == b"/metrics":
            return HTTPStatus.OK, EXPOSITION, self.server.collect()
        if path == b"/health":
            if problems := self.server.problems():
                raise UserError("\n".join(problems))
            return HTTPStatus.OK, TEXT, b"ok\n"
        return HTTPStatus.NOT_FOUND, TEXT, b"See /metrics and /health.\n"


class MetricsServer(BoundedServer):
    def __init__(self, listen: str, collect: Callable[[], bytearray], problems: Callable[[], list[str]]) -> None:
        self.collect, self.problems = collect, problems
        try:
            self.address_family, *_, address = socket.getaddrinfo(*host_and_port(listen), type=socket.SOCK_STREAM)[0]
            super().__init__(cast(Any, address), _Handler)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", error)
            cure = "Name another address or port, or restart the daemon that holds it."
            raise UserError(f"cannot serve metrics on {listen}: {cause}. {cure}") from error
        self.start()

    def server_bind(self) -> None:
        self.socket.setsockopt(socket.IPPROTO_IP, IP_FREEBIND, 1)  # a VPN's address may come up after the daemon
        super().server_bind()
