"""Real sockets in the test network: the ring gives the parsers all that a full capture does."""

import json
import random
import socket
import time

import pytest

from gateway.capture.settings import CaptureSettings
from gateway.daemon.capture import Capture
from gateway.daemon.interfaces import Survey
from gateway.protocols.observations import DnsExchange, HttpExchange, TlsHello
from gateway.protocols.tap import Tap
from gateway.track.extractor import Extractor
from gateway.track.schema import CONTEXT
from tests.captures import alerts_of
from tests.dialogues import SSH_START, hello, in_records, login_turns, query, request, response
from tests.live import Daemon, inside
from tests.support import need_programs, need_root
from tests.test_signs import ELF, MINE, OK, hexadecimal, letters
from tests.testnet import Network, wait_until


@pytest.fixture(scope="module")
def net():
    need_root()
    need_programs("ip", "tcpdump", "ping")
    with Network(devices=2) as net:
        for host in *net.devices, net.wan:  # segments of 1,500 bytes, as on a wire
            host.configure("link set eth0 gso_max_segs 1")
        yield net


def talk(client, server, port, turns):
    with inside(server, socket.create_server, (server.ip, port)) as listener:
        ends = inside(client, socket.create_connection, (server.ip, port), 10), listener.accept()[0]
        with ends[0], ends[1]:
            ends[1].settimeout(10)
            for side, payload, *wait in turns:
                time.sleep(sum(wait))
                ends[side].sendall(payload)
                left = len(payload)
                while left:
                    left -= len(ends[1 - side].recv(left))


def resolve(client, server, name, *values, kind=1, code=0, six=False):
    family, address = (socket.AF_INET6, server.ip6) if six else (socket.AF_INET, server.ip)
    asker, resolver = (inside(host, socket.socket, family, socket.SOCK_DGRAM) for host in (client, server))
    with asker, resolver:
        asker.settimeout(10)
        resolver.settimeout(10)
        resolver.bind((address, 53))
        asker.sendto(query(name, kind), (address, 53))
        resolver.sendto(response(name, *values, kind=kind, code=code), resolver.recvfrom(999)[1])
        asker.recv(9999)


def test_long_answers_and_hellos_come_whole_from_the_ring(net):
    settings, device = CaptureSettings(interfaces=("br-lan",)), net.devices[0]
    capture = inside(net.gateway, Capture, settings)
    capture.arrange(settings, inside(net.gateway, Survey.take))
    addresses = [f"203.0.113.{number}" for number in range(1, 151)]
    resolve(device, net.wan, "four.example", *addresses)
    resolve(device, net.wan, "six.example", *addresses, six=True)
    message = response("tcp.example", *addresses)
    talk(device, net.wan, 53, [(1, len(message).to_bytes(2) + message)])
    for size in 1500, 2000, 2700, 4000:
        talk(device, net.wan, 8883, [(0, hello(f"h{size}.example", size))])
    extractor, found, lengths = Extractor(CONTEXT), {}, set()
    tap = Tap(extractor.tables)

    def read():
        extractor.process(batch := capture.ring.read(time.time_ns()))
        lengths.update(batch.frame(index)[2] for index in range(batch.frame_count))
        for each in tap.process(batch, extractor.clock.now):
            if isinstance(each, DnsExchange | TlsHello):
                found[each.name] = list(getattr(each, "addresses", ()))
        return "h4000.example" in found

    wait_until(read, "the last hello")
    assert max(lengths) == 1514
    answers = dict.fromkeys(("four.example", "six.example", "tcp.example"), addresses)
    assert found == answers | {f"h{size}.example": [] for size in (1500, 2000, 2700, 4000)}


def test_records_and_heads_in_pieces_come_whole_from_the_ring(net):
    settings, device = CaptureSettings(interfaces=("br-lan",)), net.devices[0]
    capture = inside(net.gateway, Capture, settings)
    capture.arrange(settings, inside(net.gateway, Survey.take))
    talk(device, net.wan, 8883, [(0, in_records(hello("split.example", 1800), 40, 1700))])
    asked, answer = request("/" + "a" * 300, "web.example"), b"HTTP/1.1 302 Found\r\nA: %s\r\n\r\n" % (b"b" * 300)
    talk(device, net.wan, 80, [(0, asked[:9]), (0, asked[9:]), (1, answer[:20]), (1, answer[20:])])
    extractor, found = Extractor(CONTEXT), []
    tap = Tap(extractor.tables)

    def read():
        extractor.process(batch := capture.ring.read(time.time_ns()))
        found.extend(one for one in tap.process(batch, extractor.clock.now) if isinstance(one, TlsHello | HttpExchange))
        return len(found) == 3

    wait_until(read, "the redirect")
    assert (found[0].name, found[1].host, found[2].request, found[2].response) == (
        *("split.example", "web.example", asked, answer),
    )


def test_each_kind_alerts_live_as_in_replay(net, tmp_path):
    random.seed(1)
    bot, other = net.devices
    daemon = Daemon(net.gateway, tmp_path, "-i", "br-lan")
    capture, log = tmp_path / "live.pcap", tmp_path / "tcpdump.log"
    with log.open("w") as errors:
        command = "tcpdump", "-Z", "root", "-U", "--immediate-mode", "-s", 2000, "-i", "br-lan", "-w", capture
        recorder = net.gateway.start(*command, stderr=errors)
    wait_until(lambda: "listening" in log.read_text(), "tcpdump", 30)
    talk(
        bot,
        net.wan,
        80,
        [(0, request("/" + "a" * 200, net.wan.ip)), (1, OK[:-2] + b"A: " + b"b" * 300 + b"\r\n\r\n" + ELF)],
    )
    login = {"params": {"pass": "x" * 200, "login": "4" * 95}, "method": "login"}
    talk(bot, net.wan, 443, [(0, json.dumps(login).encode() + b"\n")])
    with inside(bot, socket.socket, socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as pinger:
        for number in range(20):
            resolve(bot, net.wan, f"{letters(14)}.com", code=3)
            resolve(bot, net.wan, f"{hexadecimal(60)}.{hexadecimal(60)}.{hexadecimal(60)}.example.com", b"\1a", kind=16)
            pinger.sendto(b"\x08\0\0\0\0\1\0\1" + random.randbytes(600), (net.wan.ip, 0))
            talk(bot, net.wan, 1883, login_turns("mqtt", b"p" * 90 + b"%d" % number))
            time.sleep(0.02)
    for _ in range(2):
        talk(other, net.gateway, 8022, SSH_START + [(0, b"c" * 84), (1, b"s" * 52, 0.4)] * 7)

    def kinds(alerts):
        return sorted(
            (alert["gateway"]["kind"], alert["src_ip"]) for alert in alerts if alert["gateway"]["kind"] in MINE
        )

    expected = sorted([*((kind, bot.ip) for kind in MINE), ("password_guessing", other.ip)])
    daemon.wait(lambda: len(kinds(daemon.records("alert"))) >= len(expected), "the alerts", 20)
    wait_until(lambda: kinds(alerts_of(capture)) == expected, "the same in replay", 20)
    recorder.terminate()
    assert kinds(daemon.records("alert")) == expected
    metrics = daemon.metrics()
    assert metrics["gateway_observations_total"] > 60
    assert (
        metrics["gateway_malformed_messages_total", "dns"] == metrics["gateway_observations_left_out_total", "dns"] == 0
    )
