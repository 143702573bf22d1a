"""Each attack is one incident, of its true kind and size, and names the right devices."""

import numpy as np
import pytest
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.inet import IP, TCP, UDP, Ether
from scapy.layers.l2 import ARP

from gateway.outputs import words
from tests.captures import alerts_of, replayed
from tests.responses import GATEWAY_MAC, REMOTE, check_schema, ip_of, mac_of, syn_flood, write_capture
from tests.test_detection import CAMERA, LAPTOP, OUTSIDE, PRINTER, SERVER, house, written
from trainer.data.scenarios import Home, address, flood, household, port_scan, reflection, shift, sweep, text
from trainer.data.scenarios import packets as p
from trainer.data.scenarios.talk import connections, dial


def ends_of(path, config=None):
    records, _ = replayed(path, config)
    check_schema(records)
    ends = [record for record in records if record["event_type"] == "incident_end"]
    return sorted(ends, key=lambda record: record["flow_id"])


def told(ends):
    return [(end["gateway"]["kind"], end["src_ip"]) for end in ends]


def syns(home, source, victim, rate, seconds, start=0.0, port=80, vector="syn"):
    count = int(rate * seconds)
    sent = flood(home, vector, source=source, victim=victim, rate=rate, count=count, start=start, port=port, answered=0)
    return p.change(sent, ttl=64)


def guesses(home, source, victim, start, count=120):
    calls = dial(home, start + np.arange(count) / 3, address(source), address(victim), 22)
    return p.change(connections(home, calls, 80, 80, turns=6), attack=True)


@pytest.mark.parametrize(("start", "vector", "kind"), [(20, "udp", "udp_flood"), (1, "icmp", "icmp_flood")])
def test_a_second_attack_on_a_victim_is_an_incident_of_its_own(tmp_path, start, vector, kind):
    home = house(21)
    first, second = syns(home, SERVER, CAMERA, 2000, 5), syns(home, LAPTOP, CAMERA, 3000, 3, start, vector=vector)
    ends = ends_of(written(tmp_path, home, first, second))
    assert told(ends) == [("syn_flood", SERVER), (kind, LAPTOP)]
    assert [len(end["gateway"]["attackers"]) for end in ends] == [1, 1]
    assert [end["gateway"]["packets"] for end in ends] == pytest.approx([10_000, 9000], rel=0.02)
    assert ends[0]["gateway"]["wireshark_filter"] != ends[1]["gateway"]["wireshark_filter"]


@pytest.mark.parametrize("pause", [3, 20])
def test_a_sweep_a_port_scan_and_guessing_are_three_incidents(tmp_path, pause):
    home = house(22)
    home.hosts = np.append(home.hosts, address("192.168.1.200"))
    swept = sweep(home, "arp", scanner=LAPTOP, network="192.168.1.1", rate=200)
    scan = port_scan(home, "syn", scanner=LAPTOP, target=CAMERA, ports=range(1, 800), rate=400, start=3 + pause)
    ends = ends_of(written(tmp_path, home, swept, scan, guesses(home, LAPTOP, CAMERA, 6 + 2 * pause)))
    assert told(ends) == [("host_sweep", LAPTOP), ("port_scan", LAPTOP), ("password_guessing", LAPTOP)]
    assert "192.168.1.200" in ends[0]["gateway"]["notes"]["Answered"][0]
    assert ends[1]["gateway"]["seconds"] < 10


def test_an_arp_sweep_that_goes_on_to_port_23_is_a_telnet_sweep(tmp_path):
    home = house(23)
    swept = sweep(home, "arp", scanner=LAPTOP, network="192.168.1.1", rate=200)
    tried = dial(
        home, 4 + np.arange(3) / 10, address(LAPTOP), [address(host) for host in (SERVER, CAMERA, PRINTER)], 23
    )
    [end] = ends_of(written(tmp_path, home, swept, tried))
    assert (end["gateway"]["kind"], end["gateway"]["corrected_from"]) == ("telnet_sweep", "host_sweep")


@pytest.mark.parametrize(("flags", "kind"), [(p.SYN, "syn_flood"), (p.RST, "tcp_flood")])
@pytest.mark.parametrize("rate", [2000, 30_000])
def test_thousands_of_packets_a_second_at_random_ports_are_a_flood(tmp_path, flags, kind, rate):
    home = house(24)
    ports = np.random.default_rng(rate).integers(1, 65536, 3 * rate)
    attack = dial(home, np.arange(3 * rate) / rate, address(LAPTOP), address(OUTSIDE), ports, flags=flags)
    [end] = ends_of(written(tmp_path, home, attack))
    assert (end["gateway"]["kind"], end["gateway"]["packets"]) == (kind, pytest.approx(3 * rate, rel=0.02))


@pytest.mark.parametrize("tries", [1, 2])
def test_a_fast_scan_of_every_port_stays_a_scan(tmp_path, tries):
    home = house(25)
    ports = np.random.default_rng(1).permutation(np.arange(1, 65501)).reshape(-1, 100).repeat(tries, axis=0).ravel()
    scan = dial(home, np.arange(len(ports)) / 5000, address(LAPTOP), address(CAMERA), ports)
    [end] = ends_of(written(tmp_path, home, scan))
    assert (end["gateway"]["kind"], end["gateway"]["ports"]) == ("port_scan", pytest.approx(65500, rel=0.01))


@pytest.mark.parametrize(("rate", "proto", "kind"), [(300, p.TCP, "syn_flood"), (4000, p.UDP, "udp_flood")])
def test_a_flood_over_a_subnet_is_corrected_in_an_update(tmp_path, rate, proto, kind):
    home = house(26)
    victims = address("203.0.113.0") + np.random.default_rng(2).integers(1, 255, 20_000)
    attack = dial(home, np.arange(20_000) / rate, address(LAPTOP), victims, 443, proto)
    records, _ = replayed(written(tmp_path, home, attack))
    assert [record["event_type"] for record in records].count("alert") == 1
    last = records[-1]["gateway"]
    assert (last["kind"], last["targets"], last["packets"]) == (kind, 254, pytest.approx(20_000, rel=0.02))
    assert kind in [record["gateway"]["kind"] for record in records[:-1]]


@pytest.mark.parametrize(("bots", "rate"), [(50, 100), (120, 300), (12, 2000)])
def test_all_devices_that_flood_together_are_named(tmp_path, bots, rate):
    home = Home(seed=27)
    home.hosts = address("192.168.1.50") + np.arange(bots + 1)
    parts = [syns(home, text(bot), OUTSIDE, rate, 4, start=number / 97) for number, bot in enumerate(home.hosts[1:])]
    visits = dial(home, np.arange(8) / 2, home.hosts[0], address(OUTSIDE), 80)
    records, _ = replayed(written(tmp_path, home, visits, *parts))
    last = records[-1]["gateway"]
    assert {device["addresses"][0] for device in last["attackers"]} == {text(bot) for bot in home.hosts[1:]}
    assert (last["sources"], last["packets"]) == (bots, pytest.approx(4 * bots * rate, rel=0.02))
    assert len(records) < 10 + bots / 2


@pytest.mark.parametrize("vector", ["syn", "udp", "icmp"])
def test_a_flood_of_three_minutes_has_its_true_size_among_ordinary_traffic(tmp_path, vector):
    home = house(28)
    attack = syns(home, LAPTOP, OUTSIDE, 2500, 180, start=10, vector=vector)
    path = written(tmp_path, home, household(home, 300, 3000), attack)
    [end] = ends_of(path)
    times = attack["time"][attack["attack"]]
    assert end["gateway"]["packets"] == pytest.approx(len(times), rel=0.001)
    assert end["gateway"]["seconds"] == pytest.approx(times.max() - times.min(), abs=0.6)


def test_a_sweep_every_five_minutes_is_one_incident(tmp_path):
    home = house(29)
    once = sweep(home, "arp", scanner=SERVER, network="192.168.1.1", rate=100)
    [end] = ends_of(written(tmp_path, home, *(shift(once.copy(), 300 * turn) for turn in range(4))))
    assert end["gateway"]["packets"] == pytest.approx(4 * once["attack"].sum(), rel=0.05)


def test_the_suppression_offered_for_a_sweep_leaves_port_scans_alone(tmp_path):
    home = house(30)
    swept = sweep(home, "arp", scanner=SERVER, network="192.168.1.1", rate=100)
    [alert] = alerts_of(written(tmp_path, home, swept))
    scan = port_scan(home, "syn", scanner=SERVER, target=CAMERA, ports=range(1, 500), rate=200, start=10)
    ends = ends_of(written(tmp_path, home, swept, scan), {"suppress": [alert["gateway"]["suppress"]]})
    assert told(ends) == [("port_scan", SERVER)]


def test_a_reflection_names_its_service(tmp_path):
    home = house(31)
    attack = reflection(home, victim=CAMERA, reflectors=300, rate=3000, count=3000)
    attack = attack[attack["attack"]]
    attack["sport"] = 123
    [end] = ends_of(written(tmp_path, home, attack))
    assert "through NTP (UDP port 123)" in words.sentence(end)


def handed(number, destination, source=REMOTE):
    return Ether(src=GATEWAY_MAC, dst=mac_of(number)) / IP(src=source, dst=destination, ttl=50) / UDP(dport=9)


@pytest.mark.parametrize(
    "strays", [["198.51.100.3"], ["169.254.7.7"], [ip_of(n) for n in range(50, 60)], [REMOTE] * 20]
)
def test_stray_packets_make_a_device_neither_a_router_nor_a_forger(tmp_path, strays):
    hello = Ether(src=mac_of(10), dst=GATEWAY_MAC) / IP(src=ip_of(10), dst="198.51.100.9") / UDP(dport=123)
    frames = [hello, *(handed(10, stray, "198.51.100.77") for stray in strays), *syn_flood(10)]
    [end] = ends_of(write_capture(tmp_path / "case.pcap", frames))
    assert [device["addresses"] for device in end["gateway"]["attackers"]] == [[ip_of(10)]]
    assert not end["gateway"]["spoofed"]


def carried(router, number):
    """A flow of device 11 to a remote host, and its answer, through the MAC of device `router`."""
    remote, port = f"198.51.100.{number}", 3000 + number
    return [
        Ether(src=mac_of(11), dst=mac_of(router)) / IP(src=ip_of(11), dst=remote) / TCP(sport=port),
        Ether(src=mac_of(router), dst=mac_of(11))
        / IP(src=remote, dst=ip_of(11))
        / TCP(sport=80, dport=port, flags="SA"),
    ]


@pytest.mark.parametrize(("own_router", "gap", "blamed"), [(False, 0, False), (False, 7200, True), (True, 0, True)])
def test_a_router_is_one_that_forwards_lately_and_has_no_router_of_its_own(tmp_path, own_router, gap, blamed):
    own = syn_flood(10, "198.51.100.200", count=2) if own_router else []
    before = [*own, *(frame for number in range(1, 6) for frame in carried(10, number))]
    path = write_capture(tmp_path / "case.pcap", before + syn_flood(10), pause=(len(before), gap))
    [end] = ends_of(path)
    assert [device["mac"] for device in end["gateway"]["attackers"]] == [mac_of(10)] * blamed


@pytest.mark.parametrize("shown_by", [None, "another router", "its own traffic", "its own connection"])
def test_an_inbound_flood_with_an_untouched_hop_limit_blames_only_what_is_no_router(tmp_path, shown_by):
    before = {
        None: [Ether(src=mac_of(10), dst="ff:ff:ff:ff:ff:ff") / ARP(psrc=ip_of(10), pdst=ip_of(11))],
        "another router": [frame for number in range(1, 6) for frame in carried(1, number)],
        "its own traffic": syn_flood(10, "198.51.100.200", count=2),
        "its own connection": [
            Ether(src=mac_of(one), dst=mac_of(other))
            / IP(src=ip_of(one), dst=ip_of(other))
            / TCP(sport=3000 + one, dport=3000 + other, flags=flags)
            for one, other, flags in ((10, 11, "S"), (11, 10, "SA"), (10, 11, "A"))
        ],
    }[shown_by]
    head = Ether(src=mac_of(10), dst=mac_of(11)) / IP(src=REMOTE, dst=ip_of(11), ttl=64)
    flood = [head / TCP(sport=2000 + number, seq=number) for number in range(600)]
    [end] = ends_of(write_capture(tmp_path / "case.pcap", before + flood))
    assert [device["mac"] for device in end["gateway"]["attackers"]] == [mac_of(10)] * bool(shown_by)


@pytest.mark.parametrize(("asked", "addresses"), [("ff:ff:ff:ff:ff:ff", (ip_of(10),)), (mac_of(11), ())])
def test_an_arp_request_gives_its_sender_an_address_only_if_all_hear_it(tmp_path, asked, addresses):
    request = Ether(src=mac_of(10), dst=asked) / ARP(hwsrc=mac_of(10), psrc=ip_of(10), pdst=ip_of(11))
    _, pipeline = replayed(write_capture(tmp_path / "case.pcap", [request]))
    assert [activity.device.addresses for activity in pipeline.extractor.devices.listing()] == [addresses]


def test_a_forged_arp_reply_earns_a_device_nothing(tmp_path):
    poison = Ether(src=mac_of(10), dst=mac_of(11)) / ARP(op=2, hwsrc=mac_of(10), psrc=ip_of(1), pdst=ip_of(11))
    before, after = ([frame for n in range(1, 6) for frame in carried(mac, 10 * mac + n)] for mac in (1, 10))
    records, _ = replayed(write_capture(tmp_path / "case.pcap", [*before, poison, *after, *syn_flood(10)]))
    [flooded] = [record for record in records if "alert" in record and record["gateway"]["kind"] == "syn_flood"]
    assert [device["mac"] for device in flooded["gateway"]["attackers"]] == [mac_of(10)]


def lease_request(via, client, wanted, name):
    options = [("message-type", "request"), ("requested_addr", wanted), ("hostname", name), "end"]
    link = Ether(src=mac_of(via), dst="ff:ff:ff:ff:ff:ff") / IP(src="0.0.0.0", dst="255.255.255.255")
    chaddr = bytes.fromhex(mac_of(client).replace(":", ""))
    return link / UDP(sport=68, dport=67) / BOOTP(chaddr=chaddr) / DHCP(options=options)


def test_the_device_behind_a_repeater_is_named(tmp_path):
    leases = [lease_request(10, 10, ip_of(10), "repeater"), lease_request(10, 20, ip_of(20), "camera")]
    [end] = ends_of(write_capture(tmp_path / "case.pcap", leases + syn_flood(10, source=lambda _: ip_of(20))))
    [device] = end["gateway"]["attackers"]
    assert (device["mac"], device["name"], device["via"]) == (mac_of(20), "camera", mac_of(10))
    assert not end["gateway"]["spoofed"]


def test_a_device_cannot_pass_for_a_repeater_to_frame_its_neighbour(tmp_path):
    frames = [*syn_flood(20, "198.51.100.9", count=1), lease_request(10, 20, ip_of(20), "camera")]
    [end] = ends_of(write_capture(tmp_path / "case.pcap", frames + syn_flood(10, source=lambda _: ip_of(20))))
    assert [device["mac"] for device in end["gateway"]["attackers"]] == [mac_of(10)]
