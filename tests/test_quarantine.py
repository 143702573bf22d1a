"""Which devices quarantine picks, and which it spares. These are dry runs on capture files: no packet is sent."""

import json
import time
from dataclasses import replace

import pytest
from scapy.layers.dns import DNS, DNSQR
from scapy.layers.inet import ICMP, IP, TCP, UDP, Ether

from gateway.capture.files.captures import Captures
from gateway.config import Config, load_config
from gateway.core.device import Device
from gateway.core.durations import seconds_in
from gateway.core.errors import UserError
from gateway.core.section import validated
from gateway.core.sighting import Interface
from gateway.daemon.interfaces import Survey
from gateway.daemon.netlink import Link
from gateway.detectors.bundle import load_bundle
from gateway.detectors.flood.kinds import KINDS
from gateway.detectors.registry import KINDS as REGISTERED
from gateway.incidents.incident import Event
from gateway.pipeline import Pipeline
from gateway.respond.quarantine import decisions, holds, nftables, orders
from gateway.respond.quarantine.decisions import Quarantine
from gateway.respond.quarantine.holds import Hold
from tests.responses import GATEWAY_MAC, REMOTE, ip_of, mac_of, syn_flood, write_capture
from tests.support import shared

BRIDGE = Link(2, "br-lan", 1, True, int(GATEWAY_MAC.replace(":", ""), 16), 0, "bridge", False)
MIRROR = Link(3, "eth1", 1, True, 0x020000FFFFFF, 0, "", False)
SURVEY = Survey({"br-lan": BRIDGE, "eth1": MIRROR}, (), (), frozenset({BRIDGE.mac}))


def dry_run(quarantine=None, **rest):
    return validated(Config, {"quarantine": {"mode": "dry-run", **(quarantine or {})}, **rest})


class Trial:
    def __init__(self, path, config, survey=SURVEY, interface="br-lan"):
        self.pipeline = Pipeline(config, load_bundle(None))
        self.quarantine = Quarantine(config.quarantine, self.pipeline.site, self.pipeline.tracker, survey)
        self.alerts = []
        with Captures([path], batch_frames=32) as captures:
            for self.batch in captures:
                self.batch.interfaces[0] = Interface(interface)
                events = self.quarantine.process(self.batch, self.pipeline.process(self.batch))
                self.alerts += [self.quarantine.hand_over(event).incident for event in events if event.type == "alert"]
        self.batch.frame_count = 0
        self.pipeline.process(self.batch)

    @property
    def held(self):
        return set(self.quarantine.holds)

    def reload(self, config):
        self.pipeline.configure(config, self.pipeline.bundle)
        self.quarantine.configure(config.quarantine, SURVEY)

    def blame(self, number, **changes):
        """What becomes of a device that the model blames wrongly, in an incident like the first."""
        device = Device(mac_of(number), None, (ip_of(number),))
        incident = replace(self.alerts[0], id=1, attackers=(device,), victim=None, **changes)
        self.quarantine.process(self.batch, [Event(0, "alert", incident)])
        return self.quarantine.mark(incident).quarantine[device.mac]


@pytest.fixture
def trial(tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path))
    return lambda packets, config=None, **more: Trial(
        write_capture(tmp_path / "case.pcap", packets), config or dry_run(), **more
    )


def inbound(number, source, rest):
    return Ether(src=GATEWAY_MAC, dst=mac_of(number)) / IP(src=source, dst=ip_of(number), ttl=50) / rest


def outbound(number, destination, rest, **fields):
    return Ether(src=mac_of(number), dst=GATEWAY_MAC) / IP(src=ip_of(number), dst=destination, **fields) / rest


def test_a_device_that_forges_its_neighbours_addresses_is_held_and_they_are_not(trial):
    neighbours = [outbound(number, "198.51.100.9", UDP(dport=123)) for number in (20, 21)]
    done = trial(neighbours + syn_flood(10, source=lambda index: ip_of(20 + index % 2)))
    assert done.held == {mac_of(10)}
    assert done.alerts[0].quarantine == {mac_of(10): "dry_run"} and not done.alerts[0].blocked


@pytest.mark.parametrize("reply", [TCP(sport=80, flags="SA"), TCP(sport=80, flags="RA"), ICMP(type=3, code=3), UDP()])
def test_a_flooded_device_is_spared_even_if_its_answers_are_blamed(trial, reply):
    packets = []
    for index in range(150):
        source = f"198.51.100.{index + 1}"
        packets += inbound(10, source, TCP(sport=2000 + index, dport=80)), outbound(10, source, reply)
    done = trial(packets)
    assert done.alerts[0].victim.mac == mac_of(10) and not done.held
    done.quarantine.hand_over(Event(0, "incident_end", done.alerts[0]))  # as if the flood had been missed
    assert done.blame(10, kind=KINDS["host_sweep"]) == "victim"
    assert not done.held


def test_a_bystander_of_a_flood_is_spared_even_if_it_is_blamed(trial):
    elsewhere = [outbound(11, "198.51.100.7", UDP(sport=5000, dport=5000))] * 8
    done = trial([*elsewhere, *syn_flood(10), *syn_flood(11, count=2)])
    assert done.blame(11, packets=300) == "unproven"
    assert done.held == {mac_of(10)}


def test_a_router_with_nat_is_spared(trial):
    """It has one address like any device. Only the hop limit shows that others are behind it."""
    assert trial(syn_flood(10, ttl=63)).quarantine.holds == {}
    query, answer = UDP(sport=5000, dport=443), UDP(sport=443, dport=5000)
    served = [outbound(10, "198.51.100.7", query, ttl=63), inbound(10, "198.51.100.7", answer)] * 2
    assert trial(served + syn_flood(10)).alerts[0].quarantine == {mac_of(10): "router"}


def lookups(count):
    """A burst of DNS queries to a resolver that answers each."""
    asked = [UDP(sport=2000 + index, dport=53) / DNS(qd=DNSQR(qname=f"{index}x.example.org")) for index in range(count)]
    replies = [UDP(sport=53, dport=query.sport) / DNS(qr=1, rcode=3, qd=query.qd) for query in asked]
    pairs = zip(asked, replies, strict=True)
    return [frame for query, reply in pairs for frame in (outbound(10, REMOTE, query), inbound(10, REMOTE, reply))]


@pytest.mark.parametrize(("count", "held"), [(600, set()), (3500, {mac_of(10)})])
def test_a_burst_at_a_host_that_serves_it_must_last_before_it_is_held(trial, monkeypatch, count, held):
    monkeypatch.setattr(decisions, "REVIEW_SECONDS", 0)
    done = trial(lookups(count))
    assert (done.alerts[0].quarantine, done.held) == ({mac_of(10): "unproven"}, held)


def test_nothing_benign_is_held_with_every_kind_enforced(tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path))
    monkeypatch.setattr(decisions, "REVIEW_SECONDS", 0)
    folder = shared("data/cases")
    cases = [json.loads(line) for table in folder.glob("*.jsonl") for line in table.read_text().splitlines()]
    files = [folder / case["file"] for case in cases if all(each.get("optional") for each in case["incidents"])]
    files += [path for corpus in ("captures", "more") for path in shared(f"data/{corpus}").glob("benign-*/*/*")]
    kinds = {kind.name: "dry-run" for kind in REGISTERED.values() if kind.quarantine != "never"}
    assert len(files) > 240
    assert [path.name for path in files if Trial(path, dry_run({"kinds": kinds})).held] == []


def test_a_next_hop_is_spared(trial):
    done = trial(syn_flood(10), survey=replace(SURVEY, routers=frozenset({int(mac_of(10).replace(":", ""), 16)})))
    assert done.alerts[0].quarantine == {mac_of(10): "router"} and not done.held


def test_nothing_is_held_from_a_mirror_port(trial):
    done = trial(syn_flood(10), survey=replace(SURVEY, links={"eth1": MIRROR}), interface="eth1")
    assert done.alerts[0].quarantine == {mac_of(10): "off_path"} and not done.held


@pytest.mark.parametrize("name", [mac_of(10).upper(), ip_of(10), "Porch Camera"])
def test_the_allow_list(trial, name):
    done = trial(syn_flood(10), dry_run({"allow": name}, devices={mac_of(10): "porch camera"}))
    assert done.alerts[0].quarantine == {mac_of(10): "allow_listed"} and not done.held


def test_a_misspelt_name_on_the_allow_list_is_refused(trial):
    with pytest.raises(ValueError, match="'porch camra' is no MAC"):
        trial([], dry_run({"allow": ["fd00::5", "porch camra"]}, devices={mac_of(10): "porch camera"}))


def test_a_suppressed_device_and_a_kind_that_is_off_are_left_alone(trial):
    assert not trial(syn_flood(10), dry_run(suppress=[{"device": mac_of(10)}])).held
    done = trial(syn_flood(10), dry_run({"kinds": {"flood": "off", "udp_flood": "dry-run"}}))
    assert done.alerts[0].quarantine == {} and not done.held


def test_the_cap(trial):
    floods = [frame for number in range(10, 15) for frame in syn_flood(number, f"203.0.113.{number}")]
    done = trial(floods, dry_run({"max_devices": 2}))
    assert done.held == {mac_of(10), mac_of(11)}
    assert [outcome for alert in done.alerts for outcome in alert.quarantine.values()][2:] == ["full"] * 3


def test_a_storm_of_incidents_leaves_nothing_behind(trial):
    done = trial(syn_flood(10))
    for number in range(2000):
        device = Device(f"02:00:00:01:{number >> 8:02x}:{number & 255:02x}", None, ())
        incident = replace(done.alerts[0], id=number, attackers=(device,))
        events = [Event(0, "alert", incident), Event(0, "incident_end", incident)]
        for event in done.quarantine.process(done.batch, events):
            done.quarantine.hand_over(event)
    assert done.held == {mac_of(10)} and done.quarantine.decisions["unproven"] == 2000
    assert len(done.quarantine._followed) == 1


def test_a_reload_ends_only_the_holds_that_it_no_longer_wants(trial):
    done = trial(syn_flood(10) + syn_flood(11, "203.0.113.11"))
    done.reload(dry_run(suppress=[{"device": mac_of(10), "peer": REMOTE, "kind": "scan"}]))
    assert done.held == {mac_of(10), mac_of(11)}
    done.reload(dry_run(suppress=[done.alerts[0].suppression]))
    assert done.held == {mac_of(11)}
    done.reload(Config())
    assert not done.held
    outcomes = [done.quarantine.mark(alert).quarantine for alert in done.alerts]
    assert outcomes == [{mac_of(10): "suppressed"}, {mac_of(11): "reconfigured"}]


def test_a_name_that_a_device_gave_itself_never_outranks_another_device(trial):
    quarantine = trial(syn_flood(10), dry_run(devices={mac_of(10): "camera"})).quarantine
    for number, name in (20, "camera"), (21, ip_of(30)), (22, "plug"), (23, "plug"):
        quarantine.holds[mac_of(number)] = Hold(Device(mac_of(number), name, ()), time.monotonic() + 60, None, False)
    assert orders.obey(quarantine, {"action": "release", "device": "Camera"})["mac"] == mac_of(10)
    for name, expected in (ip_of(30), "not in quarantine"), ("plug", "Give the MAC"):
        with pytest.raises(UserError, match=expected):
            orders.obey(quarantine, {"action": "release", "device": name})


@pytest.mark.parametrize(("shift", "left"), [(40, 60), (-86400, 100)])
def test_a_saved_hold_runs_on_but_never_grows(tmp_path, monkeypatch, shift, left):
    holds.save(tmp_path / "held.json", [Hold(Device(mac_of(10), None, ()), time.monotonic() + 100, None)])
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + shift)
    assert holds.load(tmp_path / "held.json")[0].seconds_left == pytest.approx(left, abs=10)


def test_every_element_has_a_timeout():
    assert nftables.script({mac_of(10): 0.0001}).count(f"{mac_of(10)} timeout 1s") == 2


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1h30m", 5400), (" 2 Days", 172800), ("1.5h", 5400), ("2w", 1209600)]
)
def test_durations(text, seconds):
    assert seconds_in(text) == seconds


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[quarantine]\nduration = 10", "with a unit"),
        ('[quarantine]\nduration = "1 month"', "with a unit"),
        ('[quarantine]\nduration = "0s"', "from 1s to 30d"),
        ('[quarantine]\nmode = "on"', "'enforce'"),
        ('[quarantine.kinds]\nmalicious_redirect = "enforce"', "no attacking device"),
        ('[quarantine.kinds]\nfloods = "enforce"', "one of flood"),
    ],
)
def test_mistakes_in_the_config(tmp_path, text, expected):
    (tmp_path / "gateway.toml").write_text(text)
    with pytest.raises(UserError, match=expected):
        load_config(tmp_path / "gateway.toml")
