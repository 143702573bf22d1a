"""The inventory, from packets to `gateway devices`."""

import json
import tracemalloc
from contextlib import ExitStack
from subprocess import PIPE, Popen
from types import SimpleNamespace

import pytest
from publicsuffixlist import PublicSuffixList
from scapy.layers.dns import DNS, DNSRR
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from benchmarks.devices import compare
from gateway.core.domains import registered_domain
from gateway.core.durations import DAY, HOUR, MINUTE
from gateway.inventory.inventory import MAX_DEVICES, Inventory
from gateway.inventory.leases import LeaseFiles, parse
from gateway.inventory.vendors import is_randomised, vendor_of
from tests.captures import replayed
from tests.household import LAPTOP, PLUG, ROUTER, Host, Household
from tests.live import Daemon
from tests.observed import contact, end, look_up, mac_of
from tests.support import events, need_programs, refusal, run, shared

BULB = Host("192.168.1.21", "00:17:88:01:02:03")


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    home = Household(tmp_path_factory.mktemp("home"))
    home.come_online(LAPTOP)
    for device, name in (PLUG, "plug"), (LAPTOP, "twin"), (BULB, "twin"):
        home.dhcp(6, device, "request", 7, ("hostname", name))
    home.look_up(7, PLUG, "eu.broker.example.co.uk", "203.0.113.5")
    home.connect([8, 70], PLUG, "203.0.113.5", 8883)
    home.look_up(9, BULB, "never.contacted.example", "203.0.113.6")
    home.connect([10], BULB, "203.0.113.5", 8883)
    record = DNSRR(rrname="announced.local", rdata=PLUG.ip)
    head = Ether(src=PLUG.mac, dst="01:00:5e:00:00:fb") / IP(src=PLUG.ip, dst="224.0.0.251", ttl=255)
    home.add(11, head / UDP(sport=5353, dport=5353) / DNS(qr=1, aa=1, qd=[], an=[record]))
    return home.save()


def test_devices_lists_a_captures_devices_with_their_services(capture):
    devices = {
        device["mac"]: device
        for device in map(json.loads, run("gateway", "devices", "--json", capture).stdout.splitlines())
    }
    plug, bulb = devices[PLUG.mac], devices[BULB.mac]
    assert (plug["name"], plug["name_source"], plug["addresses"]) == ("plug", "dhcp", [PLUG.ip])
    assert (plug["vendor"], plug["randomised"], bulb["vendor"]) == (None, True, "Philips Lighting BV")
    assert devices[ROUTER.mac]["router"]
    [broker] = [service for service in plug["services"] if service["port"] == 8883]
    assert (broker["name"], broker["proto"], broker["flows"], broker["bytes"]) == (
        "example.co.uk",
        "TCP",
        1,
        3 * 54 + 4 * 91,
    )
    assert "eu.broker" not in json.dumps(devices)
    # Another device's look-up names nothing for this one.
    assert {"203.0.113.5", "contacted.example"} <= {service["name"] for service in bulb["services"]}


def test_a_device_is_found_by_its_shown_name_unless_that_is_ambiguous(capture):
    assert "example.co.uk" in run("gateway", "device", "show", "PLUG", capture).stdout
    assert f"could be {BULB.mac} or {LAPTOP.mac}" in refusal("gateway", "device", "show", "twin", capture)
    assert "randomised MAC" in run("gateway", "devices", capture).stdout


def flooding_home(folder):
    home = Household(folder)
    home.come_online(LAPTOP)
    home.dhcp(5, BULB, "request", 7, ("hostname", "printer"))
    home.look_up(6, BULB, "www.shop.example", "203.0.113.9")
    for number in range(400):
        home.connect([7 + number / 2000], BULB, "203.0.113.9", 80, answered=False)
    home.dhcp(9, BULB, "request", 8, ("hostname", "renamed"))
    return home


def test_an_alert_has_the_name_vendor_and_domain_of_its_time_and_a_chosen_name_suppresses_nothing(tmp_path):
    config = {"devices": {PLUG.mac: "printer"}, "suppress": [{"device": "printer"}]}
    path = flooding_home(tmp_path).save()
    records, _ = replayed(path, config)
    [attacker] = records[0]["gateway"]["attackers"]
    assert (attacker["name"], attacker["vendor"]) == ("printer", "Philips Lighting BV")
    assert records[0]["gateway"]["domain"] == "shop.example"
    assert replayed(path, config, batch_frames=3)[0] == records


def test_plain_replay_leaves_sqlite_alone():
    assert "sqlite" not in run("gateway", "demo", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr


@pytest.mark.parametrize("name", ["nankai/xiaodu_plug", "ciciot2022/sonos-power", "pinchoboo/app-and-device"])
def test_real_captures_agree_with_tshark(name):
    need_programs("tshark")
    counts, wrong = compare(shared(f"data/more/benign-iot/{name}.pcap.gz"))
    assert (wrong, counts["DNS answers"] > 0) == ([], True)


def test_registered_domains_are_those_of_the_public_suffix_list():
    names = [
        "a.b.example.co.uk",
        "0.pool.ntp.org",
        "x.y.duckdns.org",
        "a.b.c.ck",
        "a.www.ck",
        "co.uk",
        "nas",
        "a.b.lan",
    ]
    names += ["a.b.xn--55qx5d.cn", "x.ec2-1.eu-west-1.compute.amazonaws.com", "a.xn--.com", "a.city.kobe.jp"]
    oracle = PublicSuffixList()
    assert list(map(registered_domain, names)) == [oracle.privatesuffix(name) or name for name in names]


def test_vendors_come_from_the_longest_prefix():
    assert vendor_of("b8:27:eb:00:00:01") == "Raspberry Pi Foundation"
    assert vendor_of("20:85:93:b0:00:01") == "IOG Products LLC"
    assert vendor_of("70:b3:d5:71:90:01") == "2M Technology"
    assert (vendor_of("ba:27:eb:00:00:01"), is_randomised("ba:27:eb:00:00:01")) == (None, True)


KEA = "address,hwaddr,client_id,valid_lifetime,expire,subnet_id,fqdn_fwd,fqdn_rev,hostname,state,user_context\n"


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("4000000000 00:17:88:01:02:03 10.0.0.2 lamp 01:00:17:88:01:02:03\nduid 00:01\n40000", "10.0.0.2"),
        ("0 00:17:88:01:02:03 10.0.0.2 lamp *\r\n", "10.0.0.2"),
        ("4000000000 77 fd00::2 lamp 00:01:00:01:2a:2b:2c:2d:00:17:88:01:02:03\n", "fd00::2"),
        (KEA + "10.0.0.2,00:17:88:01:02:03,,60,4000000000,1,0,0,lamp.home.,0,\n10.0.0.3,00:17", "10.0.0.2"),
        ("# br-lan 001788010203 ipv4 lamp 4000000000 2 32 10.0.0.2/32\n10.0.0.2\tlamp\n", "10.0.0.2"),
        ("# br-lan 00030001001788010203 1 lamp -1 2 128 fd00::2/128 \n", "fd00::2"),
    ],
)
def test_each_servers_leases_are_read(text, address):
    assert [lease[:3] for lease in parse(text.splitlines(True))] == [(BULB.mac, address, "lamp")]


def test_keas_last_line_counts_over_its_rotated_files(tmp_path):
    def line(number, name, lifetime=60, expires=4000000000):
        return f"10.0.0.{number},{mac_of(number)},,{lifetime},{expires},1,0,0,{name},0,\n"

    (tmp_path / "4.csv.2").write_text(KEA + line(1, "old") + line(2, "kept") + line(3, "released"))
    (tmp_path / "4.csv").write_text(KEA + line(1, "new") + line(3, "released", 0) + line(4, "expired", expires=9))
    files = LeaseFiles()
    assert [lease.name for lease in files.changed([tmp_path / "4.csv"])] == ["kept", "new"]
    assert files.changed([tmp_path / "4.csv"]) is None


def live(inventory, days, start=0, novelty=0):
    """A plug's day, beside which device 1 may meet some new domains each hour."""
    for time in range(start * DAY, (start + days) * DAY + 1, HOUR):
        for name in "broker.vendor.example", *(f"site{time}-{each}.example" for each in range(novelty)):
            look_up(inventory, time, 1, name, "203.0.113.5")
            contact(inventory, time, 1, "203.0.113.5")
    return inventory.profiles[mac_of(1)]


def test_a_plug_is_steady_after_two_days_and_stays_so_through_one_busy_day():
    inventory = Inventory()
    assert (live(inventory, 1).steady, inventory.progress(inventory.profiles[mac_of(1)])) == (False, 0.5)
    assert live(inventory, 1, start=1).steady
    assert live(inventory, 1, start=2, novelty=1).steady
    assert not live(inventory, 1, start=3, novelty=1).steady
    assert not live(Inventory(), 3, novelty=1).steady


def test_time_switched_off_is_no_learning():
    inventory = Inventory()
    contact(inventory, 0, 1, "203.0.113.5")
    assert contact(inventory, 5 * DAY, 1, "203.0.113.5").profile.learning


def test_a_new_service_becomes_usual_in_a_week_unless_it_has_alerted():
    inventory = Inventory()
    profile, other = live(inventory, 2), contact(inventory, 0, 2, "203.0.113.99").profile
    for day in range(3, 11):
        calm, bad = (contact(inventory, day * DAY, 1, f"198.51.100.{each}").service for each in (1, 2))
        inventory.suspect(profile, bad)
        assert (calm.usual, bad.usual) == (day >= 9, False)
    assert [inventory.others(each, calm.name) for each in (profile, other)] == [0, 1]
    inventory.relearn(profile)
    assert (bad.usual, profile.learning, inventory.others(other, bad.name)) == (True, True, 1)


@pytest.mark.parametrize("what", ["names", "peers", "unanswered", "macs"])
def test_one_devices_flood_evicts_only_its_own(what, count=12_000):
    """benchmarks/store.py --hostile does it with a million."""
    inventory = Inventory()
    inventory.record()
    plug = live(inventory, 2)
    for minute in range(5):
        look_up(inventory, 2 * DAY + minute * MINUTE, 2, "cloud.example", "203.0.113.7")
        own = contact(inventory, 2 * DAY + minute * MINUTE, 2, "203.0.113.7")
    tracemalloc.start()
    for number in range(count):
        time, address = 2 * DAY + HOUR + number, f"52.1.{number >> 8}.{number & 255}"
        if what == "names":
            look_up(inventory, time, 2, f"{number}.example", address)
        else:
            contact(inventory, time, 3 + number if what == "macs" else 2, address, answered=what == "peers")
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used < (2.5e6 if what == "macs" else 0.5e6)
    assert len(inventory.profiles) <= MAX_DEVICES
    assert inventory.profile_of(end(1)) is plug
    assert not contact(inventory, 3 * DAY, 1, "203.0.113.5").new
    assert contact(inventory, 3 * DAY, 2, "203.0.113.7").service is own.service


def test_a_thousand_forged_macs_that_last_share_one_allowance_and_cost_an_older_device_nothing():
    inventory = Inventory()
    inventory.record()
    plug = live(inventory, 2)
    quiet = contact(inventory, 2 * DAY + HOUR, 2, "198.51.100.1")
    tracemalloc.start()
    for number in range(20_000):
        time, device, address = 2 * DAY + HOUR + number * 10**7, 3 + number % 1000, f"52.1.{number >> 8}.{number & 255}"
        look_up(inventory, time, device, f"{'a' * 60}.{'b' * 60}.{number:060}.example", address)
        contact(inventory, time, device, address, answered=number % 7 > 0)
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used < 8e6  # with the profiles, and the changes that wait for the store
    assert inventory.stats()["evicted_services"] > 10_000
    assert plug.steady
    assert not contact(inventory, 3 * DAY, 1, "203.0.113.5").new
    assert contact(inventory, 3 * DAY, 2, "198.51.100.1").service is quiet.service


def test_a_device_that_has_lost_its_habits_for_room_is_no_longer_steady(monkeypatch):
    monkeypatch.setattr("gateway.inventory.allowance.MOST_BYTES", 1000)
    inventory = Inventory()
    for port in range(8):
        contact(inventory, 0, 1, f"198.51.100.{port}")
    assert (plug := live(inventory, 2)).steady
    inventory.make_room()
    assert (plug.steady, plug.services, inventory.catalogue.size) == (False, {}, 0)


@pytest.mark.parametrize("services", [24, 40])
def test_in_a_home_just_past_the_allowance_only_the_newest_devices_pay(monkeypatch, services):
    monkeypatch.setattr("gateway.inventory.allowance.MOST_BYTES", 19 * services * 640)  # for 19 of the 20
    inventory = Inventory()
    for time in range(0, 3 * DAY, 5 * HOUR):
        for device in range(1, 21):
            for number in range(services):
                look_up(inventory, time + device, device, f"api.vendor{number}.example", f"52.1.{device}.{number}")
                contact(inventory, time + device, device, f"52.1.{device}.{number}")
    assert inventory.stats()["evicted_services"] > 0
    assert all(inventory.profiles[mac_of(device)].steady for device in range(1, 16))


def test_what_is_kept_for_a_device_goes_when_it_is_evicted():
    inventory = Inventory()
    inventory.record()
    for number in range(1, 3 * MAX_DEVICES):
        contact(inventory, number, number, "203.0.113.5")
        inventory.keep(f"hellos/{mac_of(number)}", ["443"])
        if number == 1:
            inventory.take_changes()
    kept = {f"hellos/{mac}" for mac in inventory.profiles}
    assert inventory.state.keys() - {"learning"} == kept
    assert inventory.take_changes().state == dict.fromkeys(kept, ["443"]) | {f"hellos/{mac_of(1)}": None}  # noqa: RUF024


def test_the_silent_hour_is_of_packet_time_and_goes_on_after_a_restart(tmp_path):
    def announced(*arrivals):
        home = Household(tmp_path)
        for time, device in (0, LAPTOP), *arrivals:
            home.dhcp(time, device, "request", 7, ("hostname", "lamp"))
        with ExitStack() as stack:
            here = SimpleNamespace(
                start=lambda *argv, limit, **more: stack.enter_context(Popen(argv, stdin=PIPE, **more))
            )
            daemon = Daemon(here, tmp_path, "--read", "-", "--json", config='metrics.listen = "off"')
            stack.callback(daemon.process.kill)
            daemon.process.stdin.write(home.save().read_bytes())
            daemon.process.stdin.flush()
            daemon.wait(lambda: daemon.stats()["packets"] == len(home.frames), "the packets")
            daemon.stop()
        return [(each["device"]["mac"], each["device"]["name"]) for each in events(daemon.output(), "new_device")]

    assert announced((3000, ROUTER)) == []
    assert announced((400, PLUG), (800, BULB)) == [(BULB.mac, "lamp")]
