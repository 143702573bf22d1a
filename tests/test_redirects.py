"""Redirect detection, from packets to alerts."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.inet import IP, TCP, Ether
from scapy.layers.inet6 import IPv6
from scapy.utils import wrpcap

from gateway.capture.files.captures import Captures
from gateway.config import Config
from gateway.core.section import validated
from gateway.detectors.bundle import load_bundle
from gateway.detectors.redirect import chains as redirects_chains
from gateway.detectors.redirect.detector import Redirects
from gateway.outputs import eve
from gateway.pipeline import Pipeline
from gateway.protocols.http import masked
from tests.live import Daemon
from tests.support import events, need_programs, need_root, refusal, run, shared
from tests.testnet import Network

PHISH = "http://paypal.com.secure-login.example.net/wp-admin/webscr/login.php"
CLIENT, CLIENT_MAC, SERVER, ROUTER_MAC = "192.168.1.40", "02:00:00:00:00:40", "203.0.113.7", "02:00:00:00:00:01"
BUNDLE = load_bundle()


class Browsing:
    """Writes a device's plain-HTTP connections to a capture file."""

    def __init__(self, folder):
        self.path, self.packets, self.time, self.port = folder / "web.pcap", [], 1_700_000_000, 40000

    def get(self, url, location=None, status=302, client=CLIENT, server=SERVER, mac=CLIENT_MAC, answer=None, gap=0.05):
        host, _, path = url.removeprefix("http://").partition("/")
        request = f"GET /{path} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: cam/1.0\r\n\r\n".encode()
        location = location.encode() if isinstance(location, str) else location
        head = (
            b"HTTP/1.1 %d Found\r\nlocation: %s\r\n\r\n" % (status, location)
            if location
            else b"HTTP/1.1 200 OK\r\n\r\n"
        )
        ip, self.port = IPv6 if ":" in client else IP, self.port + 1
        out = Ether(src=mac, dst=ROUTER_MAC) / ip(src=client, dst=server) / TCP(sport=self.port, dport=80)
        back = Ether(src=ROUTER_MAC, dst=mac) / ip(src=server, dst=client) / TCP(sport=80, dport=self.port)
        for way, flags, payload in (
            (out, "S", b""),
            (back, "SA", b""),
            (out, "PA", request),
            (back, "PA", answer or head),
            *[(back, "FA", b"")] * bool(answer),  # which ends a head that has no end of its own
        ):
            packet = way / payload
            packet[TCP].flags, self.time = flags, self.time + gap / 4
            packet.time = self.time
            self.packets.append(packet)

    def written(self):
        wrpcap(str(self.path), self.packets)
        return self.path

    def records(self, **options):
        self.pipeline, found = replay(self.written(), **options)
        return found

    def alerts(self, **options):
        return [record for record in self.records(**options) if record["event_type"] == "alert"]


def replay(path, batch_frames=1024, **config):
    pipeline = Pipeline(validated(Config, config), BUNDLE)
    with Captures([path], batch_frames) as captures:
        found = [event for batch in captures for event in pipeline.process(batch)] + pipeline.finish()
    return pipeline, [eve.record(event) for event in found if "redirect" in event.incident.details]


@pytest.fixture
def web(tmp_path):
    return Browsing(tmp_path)


def test_a_chain_to_a_malicious_target_is_one_incident_without_secrets(web):
    web.get("http://news.example.org/story?session=s3cret", "/out/1?k=s3cret")
    web.get("http://news.example.org/out/1?k=s3cret", "http://bit.ly/3xYz9Ab")
    target = PHISH.replace("//", "//admin:s3cret@") + "?email=s3cret#s3cret"
    web.get("http://bit.ly/3xYz9Ab", target, status=301)
    web.get(PHISH + "?email=s3cret")
    web.get("http://bit.ly/3xYz9Ab", target)
    output = run("gateway", "replay", web.written(), "--json").stdout
    alert, update, end, stats = events(output)
    shown = PHISH.replace("//", "//***@") + "?email=***"
    assert "s3cret" not in output
    assert (alert["src_ip"], alert["dest_ip"], alert["pcap_cnt"]) == (SERVER, CLIENT, 12)
    assert (alert["alert"]["signature_id"], alert["gateway"]["victim"]["mac"]) == (1000201, CLIENT_MAC)
    assert alert["http"] == {
        **{"hostname": "bit.ly", "url": "/3xYz9Ab", "http_method": "GET", "http_user_agent": "cam/1.0"},
        **{"protocol": "HTTP/1.1", "status": 301, "redirect": shown},
    }
    chain = [
        "http://news.example.org/story?session=***",
        "http://news.example.org/out/1?k=***",
        "http://bit.ly/3xYz9Ab",
    ]
    assert alert["gateway"]["redirect"] == {"chain": [*chain, shown], "target": shown, "followed": False}
    assert (update["event_type"], update["gateway"]["redirect"]["followed"]) == ("incident_update", True)
    assert (end["event_type"], end["gateway"]["packets"], stats["stats"]["redirects"]) == ("incident_end", 2, 4)


@pytest.mark.parametrize(
    ("location", "status", "alerts"),
    [
        (PHISH, 307, True),
        (PHISH.replace("http://", "HTTPS://www."), 308, True),
        (PHISH.removeprefix("http:"), 303, True),
        (PHISH.replace("http://", "/\\"), 302, True),
        ("https://www.google.com/url?q=" + PHISH.replace("/", "%2F"), 302, True),
        ("https://example.org/out?to=" + PHISH, 302, True),
        (PHISH, 304, False),
        (PHISH, 201, False),
        ("https://en.wikipedia.org/wiki/Gateway", 302, False),
        (PHISH.replace("example.net", "example.org"), 302, False),  # its own site
        ("/wp-admin/webscr/paypal/login.php", 302, False),
        ("http://203.0.113.9/wp-admin/webscr/paypal/login.php", 302, True),
        ("http://203.0.113.9:45123/bins/x.arm7", 302, True),
        ("http://203.0.113.9:45123/", 302, False),  # no more than an address
        ("http://[2001:db8::9]:8000/jazz", 302, False),
        ("http://198.51.100.4:9000/;", 302, False),
        ("http://x7k2q9zj4w1p.top/", 302, False),  # no more than a machine-made name
        ("http://ec2-203-0-113-9.compute-1.amazonaws.com/update/fw.bin", 302, False),
        ("http://192.168.1.1/wp-admin/webscr/paypal/login.php", 302, False),
    ],
)
def test_which_redirects_alert(web, location, status, alerts):
    web.get("http://example.org/", location, status)
    assert len(web.alerts()) == alerts


def test_a_chain_has_left_its_site_even_if_the_last_hop_stays(web):
    web.get("http://example.org/", "http://example.net/")
    web.get("http://example.net/", PHISH, client="192.168.1.41", mac="02:00:00:00:00:41")  # not this device's chain
    web.get("http://example.net/", PHISH, client="fd00::40", server="2001:db8::7")
    [alert] = web.alerts()
    assert alert["dest_ip"] == "fd00::40"
    assert alert["gateway"]["redirect"]["chain"] == ["http://example.org/", "http://example.net/", PHISH]


def test_a_response_alone_is_enough(web):
    web.get("http://example.org/", PHISH)
    web.packets = web.packets[-1:]
    assert web.alerts()[0]["gateway"]["redirect"]["chain"] == [f"http://{SERVER}/", PHISH]


def test_a_location_in_the_body_is_no_header(web):
    web.get("http://example.org/", answer=f"HTTP/1.1 302 Found\r\n\r\nLocation: {PHISH}\r\n\r\n".encode())
    assert not web.alerts()


def test_the_config_silences_it(web, tmp_path):
    web.get("http://example.org/", PHISH)
    [alert] = web.alerts()
    for silence in {"allow": ["*.Example.NET"]}, {"enabled": False}, {"threshold": 1}:
        assert not web.records(redirects=silence)
    assert web.records(redirects={"allow": ["ample.net"]})
    assert not web.records(suppress=[alert["gateway"]["suppress"]])
    assert web.pipeline.stats()["suppressed"] == 1
    (tmp_path / "c.toml").write_text('[redirects]\nallow = ["example.net/page"]')
    assert "should be a host name" in refusal("gateway", "replay", web.path, "--config", tmp_path / "c.toml")


def test_a_flood_of_redirects_is_bounded_hides_no_other_and_ignores_batch_edges(web):
    for n in range(150):
        web.get(f"http://example.org/{n}", PHISH.replace("example", f"example{n}"), gap=0.001)
    web.get("http://example.com/", PHISH, server="203.0.113.8")
    for n in range(150):
        web.get(f"http://example.org/{n}", PHISH.replace("example", f"other{n}"), gap=0.25)
    path = web.written()
    pipeline, records = replay(path)
    alerts, stats = [record for record in records if "alert" in record], pipeline.stats()
    assert stats["redirects_skipped"] > 120
    assert stats["redirects"] + stats["redirects_skipped"] == 301
    assert len(alerts) == Redirects.most_open
    assert "203.0.113.8" in [alert["src_ip"] for alert in alerts]
    assert len(pipeline.detector(Redirects)._chains._waiting) == redirects_chains.MAX_CHAINS
    assert replay(path, 1)[1] == replay(path, 7)[1] == records


def test_hostile_bytes_stay_text(web, tmp_path):
    web.get("http://example.org/", PHISH.encode() + b'/\x1b[2J\xe2\x80\xae\xff<script>"')
    assert web.alerts()[0]["http"]["redirect"] == PHISH + '/\x1b[2J\u202e\\xff<script>"'
    text = run("gateway", "replay", web.path, "--report", tmp_path / "r.html").stdout
    page = (tmp_path / "r.html").read_text()
    assert "login[.]php/\\x1b[2J\\u202e\\xff<script>" in text
    assert "&lt;script&gt;" in page
    assert not any(hostile in text + page for hostile in ("\x1b", "\u202e", PHISH))


PIECES = [b"\r\n", b"\n", b"Location:", b"http://", b"//", b"[", b"]", b":", b"@", b"?u=", b" ", b"%", b"\xff", b"a.b"]


@settings(max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=14).map(b"".join))
def test_no_response_breaks_the_pipeline(tmp_path_factory, junk):
    web = Browsing(tmp_path_factory.mktemp("junk"))
    web.get("http://" + junk.decode("latin-1"), answer=b"HTTP/1.1 302 Found\r\nLocation: " + junk)
    web.records(redirects={"threshold": 1e-9})
    assert web.pipeline.stats()["redirects"] == 1


def test_a_head_whose_start_is_overwritten_by_a_later_segment_is_no_redirect(tmp_path):
    web = Browsing(tmp_path)
    web.get("http://a.example/", answer=b"HTTP/1.1 302 Found\r\nServer: x")
    again = web.packets[-2].copy()
    again.load, again.time = b"\nHTTP/1.1302 Found\r\nLocation: " + PHISH.encode() + b"\r\n\r\n", web.packets[-2].time
    web.packets.insert(-1, again)
    web.records()
    assert web.pipeline.stats()["redirects"] == 0


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("http://u:p@ss@a.example/x", "http://***@a.example/x"),
        ("http://token@a.example/@me", "http://***@a.example/@me"),
        ("/go/http://u:p@a.example/", "/go/http://***@a.example/"),
        ("/x;jsessionid=1A/y?a=1&token&c2VjcmV0==&b=", "/x;jsessionid=***/y?a=***&***&***&***"),
        ("/" + "a" * 600, "/" + "a" * 511 + "..."),
    ],
)
def test_masking(url, shown):
    assert masked(url) == shown


def test_the_model_waits_for_a_redirect_that_needs_it_and_stays_until_the_bundle_changes(web):
    def model():
        return vars(web.pipeline.detector(Redirects)).get("_model")

    web.get("http://example.org/", "https://www.example.org/")
    web.records()
    assert (web.pipeline.stats()["redirects"], model()) == (1, None)
    web.get("http://example.org/", PHISH)
    web.records()
    web.pipeline.configure(Config(), BUNDLE)
    assert model()
    web.pipeline.configure(Config(), load_bundle())
    assert not model()


def test_no_alert_on_real_benign_traffic():
    files = [*shared("data/captures").glob("benign-*/*/*"), *shared("data/http").iterdir()]
    seen = 0
    for path in files:
        pipeline, records = replay(path)
        assert not records, path
        seen += pipeline.stats()["redirects"]
    assert seen > 90


SERVER_SCRIPT = f"""
from http.server import *
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(302)
        self.send_header("Set-Cookie", "a=" + "b" * 600)
        self.send_header("Location", "/next" if self.path == "/" else "{PHISH}?email=s3cret")
        self.end_headers()
HTTPServer(("", 80), Handler).serve_forever()
"""


def test_the_daemon_catches_a_real_servers_redirect(tmp_path):
    need_root()
    need_programs("curl", "nft")
    with Network(devices=1, nat=True) as net:
        daemon = Daemon(net.gateway, tmp_path, "-i", "br-lan")
        net.wan.start(sys.executable, "-c", SERVER_SCRIPT, stderr=subprocess.DEVNULL)
        net.wan.wait_for_port(80)
        # Every name leads to the test server, so nothing is resolved. curl gives up at the third redirect.
        options = "--noproxy", "*", "--connect-to", f"::{net.wan.ip}:80", "-L", "--max-redirs", 2
        net.devices[0].run("curl", "-s", *options, "http://shop.example.org/", check=False)
        [update] = daemon.wait(lambda: daemon.records("incident_update"), "the followed redirect")
        [alert] = daemon.records("alert")
        assert alert["gateway"]["redirect"]["chain"][1:] == ["http://shop.example.org/next", PHISH + "?email=***"]
        assert alert["gateway"]["victim"]["mac"] == net.devices[0].mac
        assert update["gateway"]["redirect"]["followed"]
        assert daemon.metrics()["gateway_redirects_total"] == 3
        assert "Malicious redirect" in daemon.command("status").stdout
        assert daemon.memory() < 96
        daemon.stop()
        assert "s3cret" not in daemon.eve.read_text() + daemon.output()
