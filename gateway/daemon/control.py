"""The control socket: one JSON line each way. A request has a `command`; a refusal is `{"error": ...}`."""

import json
import socket
import socketserver
import struct
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gateway.core import places
from gateway.core.errors import UserError
from gateway.daemon.servers import BoundedServer

MAX_REQUEST_BYTES = 1 << 16
ANSWER_SECONDS = 30
SETTLE_SECONDS = 12
PEER = struct.Struct("iII")  # its process, user and group

Message = dict[str, Any]

socket_option = click.option("--socket", "socket_path", type=Path, metavar="PATH", help="The daemon's control socket.")


def ask(request: Message, path: Path | None = None, seconds: float = ANSWER_SECONDS) -> Message:
    """The running daemon's answer. Raises UserError if there is none, or if it refuses."""
    path = path or places.control_socket()
    try:
        with socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(seconds)
            sock.connect(str(path))
            sock.sendall(json.dumps(request).encode() + b"\n")
            with sock.makefile("rb") as file:
                answer: Message = json.loads(file.readline())
    except (FileNotFoundError, ConnectionRefusedError) as error:
        raise UserError(f"no daemon is listening on {path}. Start it with `systemctl start gateway`.") from error
    except PermissionError as error:
        raise UserError(f"cannot open {path}: permission denied. Use sudo, or join the group {places.NAME}.") from error
    except (OSError, ValueError) as error:
        raise UserError(f"no answer from the daemon on {path}: {error}. See `journalctl -u gateway`.") from error
    if "error" in answer:
        raise UserError(answer["error"])
    return answer


def ask_quarantine(order: Message, socket_path: Path | None) -> tuple[str, list[Message]]:
    """The device's MAC and the list, once the kernel has the change."""
    answer = ask({"command": "quarantine"} | order, socket_path)
    mac, deadline = answer["mac"], time.monotonic() + SETTLE_SECONDS
    while not answer["settled"] and time.monotonic() < deadline:
        time.sleep(0.02)
        answer = ask({"command": "quarantine", "action": "list"}, socket_path)
    if answer["problem"] or not answer["settled"]:
        raise UserError(f"{answer['problem'] or 'nft does not answer.'} The daemon keeps trying.")
    return mac, answer["devices"]


class _Handler(socketserver.StreamRequestHandler):
    server: "ControlServer"

    def handle(self) -> None:
        try:
            answer = self.server.answer(self._request())
        except UserError as error:
            answer = {"error": str(error)}
        self.wfile.write(answer if isinstance(answer, bytearray) else json.dumps(answer).encode())
        self.wfile.write(b"\n")

    def _request(self) -> Message:
        try:
            request = json.loads(self.rfile.readline(MAX_REQUEST_BYTES))
        except (ValueError, RecursionError):
            request = None
        if not isinstance(request, dict):
            raise UserError(f"a request is one JSON object on a line of at most {MAX_REQUEST_BYTES} bytes.")
        peer = self.connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, PEER.size)
        return request | {"by_root": PEER.unpack(peer)[1] == 0}


class ControlServer(BoundedServer):
    address_family = socket.AF_UNIX

    def __init__(self, path: Path, answer: Callable[[Message], Message | bytearray]) -> None:
        """`answer` may give a long message as JSON."""
        self.path, self.answer = path, answer
        try:
            path.parent.mkdir(0o750, parents=True, exist_ok=True)
            if path.is_socket():
                with socket.socket(socket.AF_UNIX) as probe:
                    if probe.connect_ex(str(path)) == 0:
                        raise UserError(f"another daemon is listening on {path}. Stop it, or give this one --socket.")
                path.unlink()
            super().__init__(str(path), _Handler)  # type: ignore[arg-type]
        except OSError as error:
            raise UserError(f"cannot listen on {path}: {error.strerror or error}. Name another --socket.") from error
        self.start()

    def server_activate(self) -> None:
        self.path.chmod(0o660)  # before anyone can connect
        super().server_activate()

    def close(self) -> None:
        super().close()
        self.path.unlink(missing_ok=True)
