"""Serves /metrics and /health."""

import socket
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, cast

from gateway.core.errors import UserError
from gateway.core.listen import host_and_port
from gateway.daemon.servers import BoundedServer

IP_FREEBIND = 15
TEXT = "text/plain; charset=utf-8"
EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


class _Handler(BaseHTTPRequestHandler):
    server: "MetricsServer"

    def do_GET(self) -> None:
        try:
            status, content_type, body = self._page(self.path.partition("?")[0])
        except UserError as error:
            status, content_type, body = HTTPStatus.SERVICE_UNAVAILABLE, TEXT, f"{error}\n".encode()
        self.send_response_only(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _page(self, path: str) -> tuple[HTTPStatus, str, bytes | bytearray]:
        if path == "/metrics":
            return HTTPStatus.OK, EXPOSITION, self.server.collect()
        if path == "/health":
            if problems := self.server.problems():
                raise UserError("\n".join(problems))
            return HTTPStatus.OK, TEXT, b"ok\n"
        return HTTPStatus.NOT_FOUND, TEXT, b"See /metrics and /health.\n"

    def log_message(self, format: str, *args: Any) -> None:
        """Clients do not get to write in the journal."""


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
