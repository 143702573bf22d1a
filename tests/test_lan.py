"""Attacks on the link, and the harmless things that look like them."""

import json
import random
from contextlib import contextmanager, nullcontext
from functools import partial

import pytest
from scapy.layers.dhcp6 import DHCP6_Advertise, DHCP6OptDNSServers
from scapy.layers.inet import UDP
from scapy.layers.inet6 import ICMPv6ND_NA, ICMPv6NDOptDstLLAddr, ICMPv6NDOptPrefixInfo, ICMPv6NDOptRouteInfo, IPv6
from scapy.layers.l2 import ARP, Ether

from gateway.capture.files.captures import Captures
from gateway.config import Config
from gateway.detectors.bundle import load_bundle
from gateway.pipeline import Pipeline
from tests.household import INTRUDER, LAPTOP, PLUG, ROUTER, Host, Household, host
from tests.responses import check_schema

SPOOFING = [("arp_spoofing", INTRUDER.mac)]
NEW_ROUTER = Host(ROUTER.ip, "02:00:00:00:01:01")
SPARE_MACS = [host(number).mac for number in range(70, 74)]


@pytest.fixture
def home(tmp_path):
    home = Household(tmp_path)
    home.come_online(PLUG, LAPTOP, INTRUDER)
    return home


@pytest.mark.parametrize("gap", [0.1, 2, 30])
def test_poisoning_one_neighbour(home, gap):
    for number in range(5):
        home.tell(20 + number * gap, INTRUDER, ROUTER.ip, PLUG)
    assert home.blamed() == SPOOFING
    [alert] = home.alerts
    assert (alert["src_ip"], alert["dest_ip"]) == (INTRUDER.ip, ROUTER.ip)
    assert alert["gateway"]["notes"]["Usual"] == [f"{ROUTER.ip} is at {ROUTER.mac}"]


def test_poisoning_the_router_is_seen_where_a_switch_hides_the_other_half(home):
    for time in range(20, 30, 2):
        home.tell(time, INTRUDER, PLUG.ip, ROUTER)
    assert home.blamed() == SPOOFING


def test_poisoning_with_requests(home):
    for time in range(20, 200, 40):
        home.add(time, Ether(src=INTRUDER.mac, dst=PLUG.mac) / ARP(hwsrc=INTRUDER.mac, psrc=ROUTER.ip, pdst=PLUG.ip))
    assert home.blamed() == SPOOFING


def test_poisoning_everyone(home):
    for time in range(20, 60, 2):
        home.tell(time, INTRUDER, ROUTER.ip)
    assert home.blamed() == SPOOFING


def test_racing_the_router_to_answer(home):
    for time in range(20, 200, 30):
        home.ask(time, PLUG, ROUTER.ip, ROUTER, INTRUDER)
    assert home.blamed() == SPOOFING


def test_the_router_is_not_blamed_for_taking_its_address_back(home):
    for time in range(20, 60, 2):
        home.tell(time, INTRUDER, ROUTER.ip, PLUG)
        home.tell(time + 1, ROUTER, ROUTER.ip, PLUG)
    assert home.blamed() == SPOOFING


@pytest.mark.parametrize(("override", "blamed"), [(1, SPOOFING), (0, [])])
def test_ndp_spoofing_but_no_ndp_proxy(home, override, blamed):
    def advertise(time, sender, ip, mac, override):
        frame = Ether(src=sender.mac, dst=mac) / IPv6(src=ROUTER.link_local, dst=ip)
        home.add(time, frame / ICMPv6ND_NA(tgt=ROUTER.link_local, O=override) / ICMPv6NDOptDstLLAddr(lladdr=sender.mac))

    advertise(10, ROUTER, "ff02::1", "33:33:00:00:00:01", 1)
    for time in range(20, 45, 5):
        advertise(time, INTRUDER, PLUG.link_local, PLUG.mac, override)
    assert home.blamed() == blamed


def reused_lease(home):
    heir = Host(PLUG.ip, LAPTOP.mac)
    home.lease(600, heir)
    for time in range(601, 900, 30):
        home.tell(time, heir, heir.ip, ROUTER)  # as Wi-Fi chips do, to stay associated


def failover_without_a_virtual_mac(home):
    for turn, router in enumerate([host(2), host(3)] * 3):
        home.ask(20 + 25 * turn, router, PLUG.ip, PLUG)
        for delay in *[0.1] * 5, *[5] * 5:
            home.tell(20 + 25 * turn + delay, router, "192.168.1.254")
        home.ask(30 + 25 * turn, PLUG, "192.168.1.254", router)


def proxy_arp(home):
    for time in range(20, 200, 10):
        home.ask(time, LAPTOP, PLUG.ip, PLUG, ROUTER)
        home.ask(time + 1, LAPTOP, f"192.168.1.{time}", ROUTER)


def roaming_to_a_repeater(home):
    home.ask(10, host(2), ROUTER.ip, ROUTER)
    for turn, mac in enumerate([host(2).mac, PLUG.mac] * 5):
        home.ask(20 + 15 * turn, Host(PLUG.ip, mac), ROUTER.ip, ROUTER)
        home.tell(21 + 15 * turn, Host(PLUG.ip, mac), PLUG.ip, ROUTER)


def checking_on_the_router_through_a_repeater(home):
    """The plug has roamed and still knows the router's MAC, so it never asks everyone."""
    repeater = host(2)
    home.ask(10, repeater, ROUTER.ip, ROUTER)
    for time in range(20, 400, 40):
        question = ARP(hwsrc=repeater.mac, psrc=PLUG.ip, pdst=ROUTER.ip)
        home.add(time, Ether(src=repeater.mac, dst=ROUTER.mac) / question)
        home.tell(time + 0.001, ROUTER, ROUTER.ip, Host(PLUG.ip, repeater.mac))


def sleep_proxy(home):
    for time in range(20, 400, 90):
        for delay in range(4):
            home.tell(time + delay, PLUG, LAPTOP.ip)
        home.ask(time + 20, ROUTER, LAPTOP.ip, PLUG)
        home.tell(time + 60, LAPTOP, LAPTOP.ip)


def two_interfaces(home):
    wireless = host(31)
    home.ask(10, wireless, ROUTER.ip, ROUTER)
    for time in range(20, 200, 15):
        home.ask(time, ROUTER, LAPTOP.ip, LAPTOP, wireless)
        home.ask(time + 1, ROUTER, wireless.ip, wireless, LAPTOP)


def a_second_address(home):
    second = Host("192.168.1.31", LAPTOP.mac)
    for time in range(20, 4000, 35):
        home.ask(time, PLUG, second.ip, second)
        home.add(time + 1, Ether(src=second.mac, dst=PLUG.mac) / ARP(hwsrc=second.mac, psrc=second.ip, pdst=PLUG.ip))


def replaced_router(home):
    home.lease(10, PLUG)
    home.advertise(11, ROUTER)
    for time in range(60, 200, 4):
        home.tell(time, NEW_ROUTER, ROUTER.ip)
        home.ask(time + 1, PLUG, ROUTER.ip, NEW_ROUTER)
        home.advertise(time + 2, NEW_ROUTER, preference=1)
    home.lease(70, PLUG, NEW_ROUTER)
    home.lease(90, LAPTOP, NEW_ROUTER)


def dhcp_moved_to_another_box(home):
    home.lease(10, PLUG)
    home.lease(900, LAPTOP, host(2), router=ROUTER)
    home.ask(901, LAPTOP, ROUTER.ip, ROUTER)


def twin_dhcp_servers(home):
    transaction = home.lease(10, PLUG)
    home.offer(10.012, host(2), PLUG, transaction, router=ROUTER)


def twins_that_each_name_themselves_first(home):
    for one, other in (host(2), host(3)), (host(3), host(2)):
        home.dhcp(10, PLUG, "offer", 7, ("router", ROUTER.ip), ("name_server", one.ip, other.ip), server=one)


def power_cut(home):
    for number in range(100, 180):
        home.lease(20 + number / 100, host(number))
        home.ask(23 + number / 100, host(number), ROUTER.ip, ROUTER)
    home.ask(200, PLUG, ROUTER.ip, ROUTER)


def power_cut_of_known_devices(home):
    for number in range(100, 140):
        home.connect([10], host(number), "198.51.100.1", 443)
        home.lease(60 + number / 100, host(number))
    home.ask(200, host(2), ROUTER.ip, ROUTER)


def power_cut_and_a_slow_router(home):
    for number in range(100, 180):
        for time in 20, 24, 32:
            home.dhcp(time + number / 100, host(number), "discover", number)
    home.ask(200, PLUG, ROUTER.ip, ROUTER)


def thread_border_router(home):
    mesh = ICMPv6NDOptRouteInfo(prefix="fd11:22::", plen=64), ICMPv6NDOptPrefixInfo(prefix="fd33:44::")
    for time in range(10, 4000, 180):
        home.advertise(time, ROUTER)
        home.advertise(time + 50, PLUG, *mesh, lifetime=0)


def twin_routers(home):
    prefix = ICMPv6NDOptPrefixInfo(prefix="2001:db8:1::")
    for time in range(10, 100, 5):
        home.advertise(time, host(2), prefix, preference=1)
        home.advertise(time + 1, ROUTER, prefix, preference=-1)


def an_address_that_changes_hands_for_good(home):
    for time in range(20, 8000, 1900):
        home.ask(time, Host(PLUG.ip, host(21).mac), ROUTER.ip, ROUTER)


def reserve_router(home):
    for time in range(10, 600, 100):
        home.advertise(time, ROUTER)
        home.advertise(time + 50, host(2), preference=-1)


@pytest.mark.parametrize(
    "life",
    [
        *(reused_lease, failover_without_a_virtual_mac, proxy_arp, roaming_to_a_repeater, sleep_proxy, two_interfaces),
        *(replaced_router, dhcp_moved_to_another_box, twin_dhcp_servers, power_cut, power_cut_and_a_slow_router),
        *(power_cut_of_known_devices, twins_that_each_name_themselves_first, checking_on_the_router_through_a_repeater),
        *(twin_routers, an_address_that_changes_hands_for_good, a_second_address, thread_border_router, reserve_router),
    ],
)
def test_ordinary_life_is_no_attack(home, life):
    life(home)
    assert home.blamed() == []


@pytest.mark.parametrize("delay", [0.005, 0.015])
def test_a_second_dhcp_server_is_blamed_whether_it_wins_or_loses(home, delay):
    home.offer(20 + delay, INTRUDER, PLUG, home.lease(20, PLUG))
    assert home.blamed() == [("rogue_dhcp", INTRUDER.mac)]
    assert home.blamed({"rogue_dhcp": {"allow": [INTRUDER.mac.upper()]}}) == []


@pytest.mark.parametrize("odd", [host(99), ROUTER])
def test_an_odd_hop_limit_neither_makes_a_router_nor_unmakes_one(home, odd):
    home.offer(20.005, host(99), PLUG, home.lease(20, PLUG))
    for number, (time, data, length) in enumerate(home.frames):
        if (frame := Ether(data)).src == odd.mac and UDP in frame:
            frame.ttl = 16
            home.frames[number] = time, bytes(frame), length
    assert home.blamed() == [("rogue_dhcp", host(99).mac)]
    assert home.alerts[0]["alert"]["signature"] == "Rogue DHCP server on the local network"


def test_a_dhcp_server_whose_offer_a_switch_hides(home):
    home.dhcp(20, PLUG, "discover", 7)
    home.offer(20.01, ROUTER, PLUG, 7)
    home.dhcp(20.02, PLUG, "request", 7, ("server_id", INTRUDER.ip))
    assert home.blamed() == [("rogue_dhcp", INTRUDER.mac)]


def test_a_dhcp_server_that_stands_in_for_a_starved_one(home):
    home.lease(10, PLUG)
    home.lease(60, LAPTOP, INTRUDER)
    home.connect([70], PLUG, "198.51.100.9", 443)
    assert home.blamed() == [("rogue_dhcp", INTRUDER.mac)]


@pytest.mark.parametrize(("server", "blamed"), [(INTRUDER, [("rogue_dhcp", INTRUDER.mac)]), (ROUTER, []), (PLUG, [])])
def test_a_dhcpv6_server_that_names_itself_as_the_resolver(home, server, blamed):
    home.dhcp(10, LAPTOP, "ack", 7, ("router", ROUTER.ip), ("name_server", PLUG.ip), server=ROUTER)
    head = Ether(src=server.mac, dst=LAPTOP.mac) / IPv6(src=server.link_local, dst=LAPTOP.link_local)
    home.add(20, head / UDP(sport=547, dport=546) / DHCP6_Advertise() / DHCP6OptDNSServers(dnsservers=["fe80::42"]))
    assert home.blamed() == blamed


@pytest.mark.parametrize(("gap", "station"), [(0.01, None), (5, None), (0.1, INTRUDER.mac)])
def test_starvation_fast_slow_and_over_wifi(home, gap, station):
    for number in range(60):
        ghost = Host("0.0.0.0", f"de:ad:00:00:00:{number:02x}")
        home.dhcp(20 + number * gap, ghost, "discover", number, station=station)
    home.ask(400, PLUG, ROUTER.ip, ROUTER)
    assert home.blamed() == [("dhcp_starvation", station) if station else ("dhcp_starvation",)]


@pytest.mark.parametrize(("preference", "has_ipv6"), [(1, True), (0, True), (1, False)])
def test_a_device_that_offers_itself_as_the_router(home, preference, has_ipv6):
    for time in range(60, 100, 5):
        home.advertise(time, INTRUDER, preference=preference)
    for time in 10, 120:
        home.advertise(time, ROUTER) if has_ipv6 else home.ask(time, ROUTER, PLUG.ip, PLUG)
    assert home.blamed() == [("rogue_router", INTRUDER.mac)]
    assert home.blamed({"rogue_router": {"allow": [INTRUDER.mac]}}) == []


def test_forged_routers_are_one_incident_and_do_not_displace_the_true_one(home):
    home.advertise(10, ROUTER)
    for number in range(100, 200):
        home.advertise(20 + number / 10, host(number), preference=1)
    home.advertise(60, ROUTER)
    [(kind, *macs)] = home.blamed()
    assert kind == "rogue_router"
    assert ROUTER.mac not in macs


def test_any_order_of_claims_offers_and_advertisements_gives_sound_records(home):
    """Few hosts and few addresses, so that they clash in every way."""
    dice, time = random.Random(1), 10
    stations = [Host(ip, mac) for ip in (ROUTER.ip, PLUG.ip, "0.0.0.0") for mac in (ROUTER.mac, PLUG.mac, *SPARE_MACS)]
    for _ in range(1200):
        time += dice.choice([0.01, 0.5, 0.5, 5, 5, 100, 2000])
        one, other, third = dice.choices(stations, k=3)
        action, *arguments = dice.choice(
            [
                (home.ask, one, other.ip, third),
                (home.tell, one, other.ip, dice.choice([third, None])),
                (home.offer, one, other, dice.randrange(2), third, dice.choice(["offer", "ack", "nak"])),
                (home.dhcp, one, "request", dice.randrange(2), ("server_id", other.ip)),
                (partial(home.advertise, preference=dice.randint(-1, 1)), one),
            ]
        )
        action(time, *arguments)
    found = home.incidents()
    check_schema(found)
    assert {record["gateway"]["kind"] for record in found} >= {"arp_spoofing", "rogue_dhcp", "rogue_router"}


def test_the_usual_dhcp_server_and_router_are_known_after_a_restart(tmp_path):
    """Neither forwards in sight, and the true server is the quicker, so only the past tells who belongs."""
    before, after, server = Household(tmp_path), Household(tmp_path), host(2)
    before.lease(10, PLUG, server)
    for time in range(10, 2500, 600):
        before.advertise(time, server)
    before.incidents()
    after.offer(10.02, INTRUDER, PLUG, after.lease(10, PLUG, server))
    after.advertise(20, INTRUDER)
    after.advertise(30, server)
    pipeline = Pipeline(Config(), load_bundle())
    pipeline.inventory.state |= json.loads(json.dumps(before.pipeline.inventory.state))
    with Captures([after.save()]) as captures:
        events = [event for batch in captures for event in pipeline.process(batch)]
    blamed = {(event.incident.kind.name, event.incident.attackers[0].mac) for event in events}
    assert blamed == {("rogue_dhcp", INTRUDER.mac), ("rogue_router", INTRUDER.mac)}


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("hops", [63, 64])
def test_a_spoofer_is_not_listed_with_the_address_that_it_stole(tmp_path, known, hops):
    home = Household(tmp_path)
    home.come_online(PLUG, *[INTRUDER] * known)
    for time in range(20, 40, 2):
        home.tell(time, INTRUDER, ROUTER.ip, PLUG)
        home.tell(time + 0.1, INTRUDER, PLUG.ip, ROUTER)
    first = len(home.frames)
    home.connect([30, 31], Host(PLUG.ip, INTRUDER.mac), "198.51.100.9", 443)
    for number, (time, data, length) in list(enumerate(home.frames))[first:]:
        frame = Ether(data)
        frame.ttl = hops if frame.src == INTRUDER.mac else frame.ttl
        home.frames[number] = time, bytes(frame), length
    [end] = home.incidents()
    for record in *home.alerts, end:
        assert record["src_ip"] == (INTRUDER.ip if known else "0.0.0.0")
        assert [device["addresses"] for device in record["gateway"]["attackers"]] == [[INTRUDER.ip] * known]
    profiles = home.pipeline.inventory.profiles
    assert (profiles[PLUG.mac].addresses, profiles[INTRUDER.mac].addresses) == ((PLUG.ip,), (INTRUDER.ip,) * known)
    [seen] = (each.device for each in home.pipeline.extractor.devices.listing() if each.device.mac == INTRUDER.mac)
    assert home.pipeline.inventory.named(seen).addresses == (INTRUDER.ip,) * known  # as a flood's alert would show it


@contextmanager
def on_vlan(home, vlan):
    """Tags the frames that are added meanwhile."""
    first = len(home.frames)
    yield
    tag = b"\x81\0" + vlan.to_bytes(2)
    home.frames[first:] = [(time, data[:12] + tag + data[12:], size + 4) for time, data, size in home.frames[first:]]


def the_same_router_address(home, time):
    home.ask(time, host(40), ROUTER.ip, NEW_ROUTER)


def the_same_subnet_with_other_settings(home, time):
    home.lease(time, host(40), host(2))


def another_ipv6_router(home, time):
    home.advertise(time, host(2), preference=1)


@pytest.mark.parametrize(
    ("life", "kind"),
    [
        (the_same_router_address, "arp_spoofing"),
        (the_same_subnet_with_other_settings, "rogue_dhcp"),
        (another_ipv6_router, "rogue_router"),
    ],
)
@pytest.mark.parametrize(("ours", "theirs"), [(None, 20), (10, 20), (20, 20), (None, 0), (20, 0xA000 + 20)])
def test_each_vlan_is_a_link_of_its_own(home, life, kind, ours, theirs):
    """A tag's first bits are a priority, and VLAN 0 is none."""
    for time in range(20, 200, 30):
        with on_vlan(home, ours) if ours else nullcontext():
            home.ask(time, PLUG, ROUTER.ip, ROUTER)
            home.lease(time + 1, PLUG)
            home.advertise(time + 2, ROUTER)
        with on_vlan(home, theirs):
            life(home, time + 10)
    assert [found[0] for found in home.blamed()] == [kind] * ((ours or 0) == theirs % 4096)
