"""Conversations of single protocols, packed by hand: scapy is too slow for thousands of packets."""

import base64
import random
import socket
import struct
from itertools import pairwise

from tests.household import ROUTER, Host, Household

SSH_START = [
    *((0, b"SSH-2.0-libssh_0.10.4\r\n"), (1, b"SSH-2.0-OpenSSH_9.2p1\r\n"), (0, b"k" * 900), (1, b"k" * 1080)),
    *((0, b"k" * 48), (1, b"k" * 500), (0, b"k" * 16), (0, b"k" * 44), (1, b"k" * 44)),
]


def name(text):
    return b"".join(bytes([len(label)]) + label.encode("latin-1") for label in text.split(".")) + b"\0"


def query(text, kind=1, flags=0x0100, answers=0):
    return struct.pack("!6H", 7, flags, 1, answers, 0, 0) + name(text) + struct.pack("!HH", kind, 1)


def response(text, *values, kind=1, code=0):
    """Each value is an address, or the bytes of a record of the type that was asked for."""
    packed = [socket.inet_aton(value) if isinstance(value, str) else value for value in values]
    records = (b"\xc0\x0c" + struct.pack("!HHIH", kind, 1, 300, len(value)) + value for value in packed)
    return query(text, kind, 0x8180 | code, len(values)) + b"".join(records)


def hello(host, before=0):
    """A ClientHello with `before` bytes of a key share ahead of the name."""

    def sized(content, width=2):
        return len(content).to_bytes(width) + content

    named = b"\0\0" + sized(sized(b"\0" + sized(host.encode()))) if host else b""
    body = b"\3\3" + bytes(32) + sized(bytes(32), 1) + sized(b"\x13\1") + b"\1\0"
    return b"\x16\3\1" + sized(b"\1" + sized(body + sized(b"\0\x33" + sized(b"\7" * before) + named), 3))


def in_records(message, *cuts):
    """A hello's one record as several."""
    return b"".join(message[:3] + len(part).to_bytes(2) + part for part in pieces(message[5:], cuts))


def pieces(content, cuts):
    return [content[start:stop] for start, stop in pairwise((0, *sorted(cuts), None))]


def mqtt_connect(client, password):
    fields = b"".join(len(field).to_bytes(2) + field for field in (client, b"user", password))
    return bytes([0x10, 10 + len(fields)]) + b"\0\4MQTT\4\xc2\0\x3c" + fields


def request(path, host, *headers):
    return "\r\n".join([f"GET {path} HTTP/1.1", f"Host: {host}", *headers, "", ""]).encode()


def basic(password):
    return "Authorization: Basic " + base64.b64encode(b"admin:" + password).decode()


def digest(nonce, response):
    fields = f'username="admin", nonce="{nonce}", uri="/", response="{response}"'
    return request("/", "cam", f"Authorization: Digest {fields}")


def login_turns(service, password, accepted=False):
    status = b"200 OK" if accepted else b"401 Unauthorized"
    return {
        "ftp": [
            *((1, b"220 ready\r\n"), (0, b"USER admin\r\n"), (1, b"331 Password\r\n"), (0, b"PASS %s\r\n" % password)),
            (1, b"230 Welcome\r\n" if accepted else b"530 Login incorrect\r\n"),
        ],
        "telnet": [
            *((1, b"\xff\xfd\x01"), (1, b"cam login: "), (0, b"root\r\n"), (1, b"Password: "), (0, password + b"\r\n")),
            (1, b"\r\nLast login: today\r\n# " if accepted else b"\r\nLogin incorrect\r\ncam login: "),
        ],
        "http": [(0, request("/", "cam", basic(password))), (1, b"HTTP/1.1 %s\r\n\r\n" % status)],
        "form": [
            (0, b"POST /login HTTP/1.1\r\n\r\nuser=admin&password=%s&t=%d" % (password, random.randrange(10**6))),
            (1, b"HTTP/1.1 %s\r\n\r\n" % status),
        ],
        "rtsp": [
            (0, f"DESCRIBE rtsp://cam/1 RTSP/1.0\r\n{basic(password)}\r\n\r\n".encode()),
            (1, b"RTSP/1.0 %s\r\n\r\n" % status),
        ],
        "mqtt": [
            (0, mqtt_connect(random.randbytes(4).hex().encode(), password)),
            (1, b"\x20\2\0\0" if accepted else b"\x20\2\0\5"),
        ],
    }[service]


SERVICES = "ftp", "telnet", "http", "form", "rtsp", "mqtt"


class Talks(Household):
    """A side is 0 for the client and 1 for the server. An end is a Host, or an address beyond the router."""

    def packet(self, time, sender, receiver, protocol, payload, fragment=0):
        (source, source_mac), (target, target_mac) = (
            end if isinstance(end, Host) else (end, ROUTER.mac) for end in (sender, receiver)
        )
        macs, hops = bytes.fromhex((target_mac + source_mac).replace(":", "")), 64 if isinstance(sender, Host) else 50
        number = 1 if fragment else len(self.frames) % 65536
        head = struct.pack("!HBxHHHBB2x", 0x0800, 0x45, 20 + len(payload), number, fragment, hops, protocol)
        self.add(time, macs + head + socket.inet_aton(source) + socket.inet_aton(target) + payload)

    def next_port(self):
        self._port = 40000 + (self._port + 1) % 20000
        return self._port

    def udp(self, time, sender, receiver, ports, payload):
        self.packet(time, sender, receiver, 17, struct.pack("!4H", *ports, 8 + len(payload), 0) + payload)

    def tcp(self, time, sender, receiver, ports, flags, payload=b"", numbers=(1, 0)):
        self.packet(time, sender, receiver, 6, struct.pack("!HHIIBB6x", *ports, *numbers, 5 << 4, flags) + payload)

    def talk(self, time, client, server, port, turns, close=True):
        """A connection. Each turn is a side, its payload, and perhaps the seconds that it waits. Returns its end."""
        ends, ports, sent = (client, server), (self.next_port(), port), [1000, 5000]
        steps = [(0, 2, b"", 0), (1, 18, b"", 0), (0, 16, b"", 0)]
        steps += [(side, 24, payload, sum(wait)) for side, payload, *wait in turns]
        for side, flags, payload, wait in steps + [(0, 17, b"", 0), (1, 17, b"", 0)] * close:
            way, time = -1 if side else 1, time + wait + 0.001
            self.tcp(time, *ends[::way], ports[::way], flags, payload, sent[::way])
            sent[side] += len(payload) + bool(flags & 3)
        return time

    def resolve(self, time, client, text, *values, kind=1, code=0, resolver=ROUTER):
        """With a `code` of None nobody answers."""
        port = self.next_port()
        self.udp(time, client, resolver, (port, 53), query(text, kind))
        if code is not None:
            self.udp(time + 0.004, resolver, client, (53, port), response(text, *values, kind=kind, code=code))

    def ping(self, time, client, server, number, content, reply=None, program=7):
        label = struct.pack("!HHH", 0, program, number)
        self.packet(time, client, server, 1, b"\x08\0" + label + content)
        self.packet(time + 0.004, server, client, 1, b"\0\0" + label + (content if reply is None else reply))
