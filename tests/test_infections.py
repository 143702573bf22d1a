"""Controllers and exfiltration: on a device with habits, and on one without a past."""

import random

import pytest

from gateway.incidents.suppression import as_toml
from tests.household import LAPTOP, PLUG, TLS, Household, host

LEARNING = {"inventory": {"learning": "1h"}}
LATER = 2 * 3600
CLOUD, STRANGER = "198.51.100.80", "203.0.113.9"
CONTROLLED = [("command_and_control", PLUG.mac)]
DHT, HANDSHAKE = b"d1:ad2:id20:" + bytes(80), b"\x13BitTorrent protocol" + bytes(48)
BROWSER = b"POST /gate.php HTTP/1.1\r\nHost: a.example\r\nUser-Agent: Mozilla/5.0 (Windows NT 6.1)\r\n"


def minutes(count, start=LATER, gap=60):
    return [start + gap * number for number in range(count)]


def settled(folder, until=LATER + 3600, devices=(PLUG,)):
    """A home whose plug has its habits by LATER."""
    home = Household(folder)
    home.come_online(*devices)
    for device in devices:
        home.look_up(9, device, "mqtt.vendor.example", CLOUD)
        home.connect(range(10, until, 240), device, CLOUD, 8883)
    return home


@pytest.fixture
def home(tmp_path):
    return settled(tmp_path)


def test_a_heartbeat_to_a_stranger(home):
    home.connect(minutes(30), PLUG, STRANGER, 7547, b"\0\1", b"\0\1")
    [incident] = home.incidents(LEARNING)
    [alert] = home.alerts
    assert (alert["src_ip"], alert["dest_ip"], alert["dest_port"]) == (PLUG.ip, STRANGER, 7547)
    assert alert["timestamp"] < "2023-11-15T00:18:30"  # five minutes after it began
    assert incident["gateway"]["first_seen"].startswith("2023-11-15T00:13:20")
    assert "vendor[.]example (TCP port 8883)" in alert["gateway"]["notes"]["Usual"][0]
    assert alert["gateway"]["notes"]["Changed"] == [f"new: {STRANGER} (TCP port 7547)"]
    assert home.blamed(LEARNING | {"suppress": [alert["gateway"]["suppress"]]}) == []
    assert STRANGER in as_toml(alert["gateway"]["suppress"])


def test_irregular_and_unanswered_controllers_are_one_incident(home):
    home.connect([LATER + time for time in (0, 170, 200, 610, 1500)], PLUG, STRANGER, 443)
    for time in minutes(10, gap=100):
        home.connect([time], PLUG, "203.0.113.77", 666, answered=False)
    [incident] = home.incidents(LEARNING)
    assert len(incident["gateway"]["notes"]["Changed"]) == 2


def test_a_well_mannered_controller_beside_the_vendors_cloud(home):
    home.look_up(LATER - 1, PLUG, "cdn.other.example", STRANGER)
    home.connect(minutes(50), PLUG, STRANGER, 443)
    assert home.blamed(LEARNING) == CONTROLLED


def test_what_has_alerted_is_never_learnt(tmp_path):
    home = Household(tmp_path)
    home.come_online(PLUG)
    home.connect(minutes(10, 10) + minutes(9 * 6, 3600, 4 * 3600), PLUG, STRANGER, 6667, b"NICK a\r\n", b"PING :b")
    assert home.blamed(LEARNING) == CONTROLLED
    service = home.pipeline.inventory.profiles[PLUG.mac].services[STRANGER, "TCP", 6667]
    assert (service.suspect, service.usual, service.days > 7) == (True, False, True)


@pytest.mark.parametrize(("port", "says"), [(443, TLS), (8886, TLS), (8883, b"own protocol")])
def test_an_update_that_moves_to_a_new_cloud(tmp_path, port, says):
    home = settled(tmp_path, until=LATER)
    home.look_up(LATER + 59, PLUG, "iot.new-owner.example", STRANGER)
    home.connect(minutes(90, LATER + 60), PLUG, STRANGER, port, says, says)
    assert home.blamed(LEARNING) == []


def another_host_of_the_vendors(home):
    home.look_up(LATER - 1, PLUG, "logs.vendor.example", STRANGER)
    home.connect(minutes(40), PLUG, STRANGER, 5514, b"log line")


def a_rare_check_with_a_second_domain_of_the_vendors(home):
    for time in minutes(20, gap=5 * 3600):
        home.look_up(time - 1, PLUG, "updates.vendor-cloud.example", STRANGER)
        home.connect([time], PLUG, STRANGER, 443)
        home.connect([time + 5], PLUG, CLOUD, 8883)


def an_address_that_was_looked_up_long_ago(home):
    for time in 20, *minutes(10):
        home.connect([time], PLUG, CLOUD if time < LATER else STRANGER, 443, b"\x16\x03\x03\0\x51" + bytes(81))


def a_brief_visit(home):
    home.connect(minutes(2), PLUG, STRANGER, 8080, b"hello")


def a_new_hub_in_the_home(home):
    home.connect(minutes(40), PLUG, host(5), 1883, b"hello")


def other_time_servers(home):
    for time in minutes(20):
        home.datagram(time, PLUG, STRANGER, 123, b"\x23" + bytes(47), b"\x24" + bytes(47))


def a_new_wireguard_tunnel(home):
    for time in minutes(10):
        home.datagram(time, PLUG, STRANGER, 41641, b"\1\0\0\0" + b"k" * 144, b"\2\0\0\0" + b"k" * 88)


def a_service_for_remote_access(home):
    home.look_up(LATER - 1, PLUG, "controlplane.tailscale.com", STRANGER)
    home.connect(minutes(40), PLUG, STRANGER, 443)


def a_widely_used_site(home):
    home.look_up(LATER - 1, PLUG, "connectivitycheck.gstatic.com", STRANGER)
    home.connect(minutes(40), PLUG, STRANGER, 80, b"GET /generate_204 HTTP/1.1\r\n\r\n")


@pytest.mark.parametrize(
    "life",
    [
        another_host_of_the_vendors,
        a_rare_check_with_a_second_domain_of_the_vendors,
        an_address_that_was_looked_up_long_ago,
        a_brief_visit,
        a_new_hub_in_the_home,
        other_time_servers,
        a_new_wireguard_tunnel,
        a_service_for_remote_access,
        a_widely_used_site,
    ],
)
def test_new_but_harmless(home, life):
    life(home)
    assert home.blamed(LEARNING) == []


def test_a_service_that_another_device_has_always_used(home):
    home.connect(minutes(30, 20, 300), LAPTOP, STRANGER, 9000, b"hello")
    home.connect(minutes(30), PLUG, STRANGER, 9000, b"hello")
    assert home.blamed(LEARNING) == []


def test_a_fallback_during_an_outage(tmp_path):
    home = settled(tmp_path, until=LATER)
    for time in minutes(40, LATER + 60):
        home.connect([time], PLUG, CLOUD, 8883, answered=False)
        home.connect([time + 5], PLUG, STRANGER, 80, answered=False)
    assert home.blamed(LEARNING) == []


@pytest.mark.parametrize(
    ("name", "port", "says", "redials", "alerts"),
    [
        (None, 6667, b"NICK x\r\n", False, True),
        ("irc.chat.example", 6667, b"NICK x\r\n", False, False),
        (None, 23, b"\0\0\0\1", False, True),
        (None, 23, b"\xff\xfd\3\xff\xfb\x18", False, False),  # a person at a bulletin board
        (None, 4444, b"uid=0(root)", False, True),
        ("x.duckdns.org", 2889, b"\x99\x12own", False, True),
        ("x.duckdns.org", 8123, TLS, True, False),  # a phone and its owner's home
        ("x.duckdns.org", 25565, b"\x14\0\xfd\5\x0dx.duckdns.org\x63\xdd\1", True, False),  # Minecraft
        ("x.duckdns.org", 33890, b"\3\0\0\x13\x0e\xe0\0\0\0\0\0\1\0\x08", False, False),  # RDP
        (None, 443, random.Random(1).randbytes(64), True, False),  # a messenger
        ("a.example", 443, b"\0\0\0\3own", True, True),
        ("a.example", 443, b"\0\0\0\3own", False, False),
        (None, 9999, b"\x99\x12own", True, False),  # many a plug
        ("a.example", 80, BROWSER + b"\r\n", True, True),
        ("a.example", 80, BROWSER + b"Accept-Language: en\r\n\r\n", True, False),
        ("a.example", 80, b"POST /report HTTP/1.1\r\nHost: a.example\r\n\r\n", True, False),  # a weather station
    ],
)
def test_without_a_past_it_takes_several_traits(tmp_path, name, port, says, redials, alerts):
    home = Household(tmp_path)
    home.come_online(PLUG)
    if name:
        home.look_up(9, PLUG, name, STRANGER)
    for times in [[time] for time in minutes(12, 10)] if redials else [minutes(12, 10)]:
        home.connect(times, PLUG, STRANGER, port, says, b"ok")
    assert home.blamed() == CONTROLLED * alerts


@pytest.mark.parametrize(
    ("starts", "says", "alerts"),
    [
        ([100], b"\x7fbot", True),
        ([100], b"d1:ad2:id20:" + bytes(80), False),
        ([100], b"\0\0\4\x17\x27\x10\x19\x80\0\0\0\0abcd", False),  # a list of trackers
        ([LATER], b"d1:ad2:id20:" + bytes(80), True),
        ([100, LATER], b"d1:ad2:id20:" + bytes(80), False),  # it has always shared files
    ],
)
def test_a_search_for_peers(home, starts, says, alerts):
    for start in starts:
        search(home, start, says)
    assert home.blamed(LEARNING).count(CONTROLLED[0]) == alerts


def search(home, start, says):
    dice = random.Random(start)
    for time in range(start, start + 120, 2):
        home.datagram(time, PLUG, f"{dice.randint(11, 99)}.{dice.randrange(256)}.0.1", dice.randint(1024, 65535), says)


def a_udp_tracker(home):
    home.look_up(LATER - 1, PLUG, "tracker.example", STRANGER)
    for time in minutes(20):
        home.datagram(time, PLUG, STRANGER, 1337, b"\0\0\4\x17\x27\x10\x19\x80\0\0\0\0abcd", bytes(4) + b"abcd" * 3)


def a_peer(home):
    home.connect(minutes(10), PLUG, STRANGER, 6881, HANDSHAKE, HANDSHAKE)


def encrypted_peers_only(home):
    says = random.Random(1).randbytes(96)
    home.connect([LATER + number / 10 for number in range(20)], PLUG, STRANGER, 6881, says, says * 600)


@pytest.mark.parametrize("trade", [a_udp_tracker, a_peer, encrypted_peers_only])
@pytest.mark.parametrize("bot", [False, True])
def test_a_steady_device_that_starts_to_share_files(home, trade, bot):
    trade(home)
    search(home, LATER, DHT)
    says = random.Random(2).randbytes(96)
    home.connect(minutes(10, LATER + 20), PLUG, "198.18.0.1", 51413, says, says)
    home.connect([LATER + 70 + number / 10 for number in range(110)], PLUG, "198.19.0.1", 7000, says, upload=60_000)
    for time in minutes(10, LATER + 30):
        home.datagram(time, PLUG, "198.18.1.1", 6881, DHT, DHT)
        home.connect([time], PLUG, "198.18.2.1", 49000, answered=False)
    if bot:
        home.connect(minutes(10, LATER + 40), PLUG, "203.0.113.77", 7547, b"\0\1", b"\0\1")
    assert home.blamed(LEARNING) == CONTROLLED * bot
    assert [alert["dest_ip"] for alert in home.alerts] == ["203.0.113.77"] * bot


@pytest.mark.parametrize(("senders", "alerts"), [(1, True), (2, False)])
def test_a_megabyte_from_its_controller_does_not_make_a_bot_a_file_sharer(home, senders, alerts):
    says = random.Random(1).randbytes(96)
    for number in range(senders):
        home.connect([LATER + turn / 10 for turn in range(20)], PLUG, f"198.18.{number}.1", 7547, says, says * 600)
    home.connect(minutes(30, LATER + 10), PLUG, STRANGER, 7547, says, says)
    assert home.blamed(LEARNING) == CONTROLLED * alerts


def a_vpn_with_two_ends(home):
    for number in range(40):
        home.datagram(LATER + number, PLUG, f"198.18.{number % 2}.1", 51820, b"\1\0\0\0own", b"\2" + bytes(60_000))


def a_page_of_announcements(home):
    home.connect([LATER], PLUG, CLOUD, 80, b"GET /announcements HTTP/1.1\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n")


@pytest.mark.parametrize("habit", [a_vpn_with_two_ends, a_page_of_announcements])
def test_what_only_starts_like_file_sharing_excuses_no_search(home, habit):
    habit(home)
    search(home, LATER + 300, DHT)
    assert home.blamed(LEARNING) == CONTROLLED


@pytest.mark.parametrize(("name", "alerts"), [("packages.vendor.example", False), (None, True)])
def test_an_idle_torrent_client_that_was_just_installed(home, name, alerts):
    if name:
        home.look_up(LATER - 1, PLUG, name, STRANGER)
    home.connect([LATER + number / 10 for number in range(5)], PLUG, STRANGER, 443, TLS, TLS * 1500)
    search(home, LATER + 300, DHT)
    assert home.blamed(LEARNING) == CONTROLLED * alerts


def test_a_steady_device_that_starts_to_browse_game_servers(home):
    search(home, LATER, b"\xff\xff\xff\xffTSource Engine Query\0")
    assert home.blamed(LEARNING) == []


@pytest.mark.parametrize(("start", "hosts", "alerts"), [(10, 1, False), (10, 2, True), (LATER, 1, True)])
def test_one_dead_telnet_port_alerts_only_against_a_devices_habits(home, start, hosts, alerts):
    for time in minutes(30, start):
        for number in range(hosts):
            home.connect([time], PLUG, f"203.0.113.{number + 1}", 23, answered=False)
    assert home.blamed(LEARNING) == CONTROLLED * alerts


def upload(home, start, server, megabytes):
    home.connect([start + number / 10 for number in range(megabytes * 17)], PLUG, server, 443, upload=60_000)


@pytest.mark.parametrize(
    ("name", "alerts"),
    [
        ("www.googleapis.com", False),
        ("pod-000.backblaze.com", False),
        ("clips-2.s3.eu-west-1.amazonaws.com", False),
        ("files.other.example", True),
        ("second.duckdns.org", True),
    ],
)
def test_a_first_backup_or_another_bucket_of_the_vendors(home, name, alerts):
    for number, usual in enumerate(("api-1.eu-west-1.elb.amazonaws.com", "first.duckdns.org")):
        home.look_up(20, PLUG, usual, f"198.51.100.9{number}")
        home.connect([21], PLUG, f"198.51.100.9{number}", 443)
    home.look_up(LATER - 1, PLUG, name, STRANGER)
    upload(home, LATER, STRANGER, 6)
    assert home.blamed(LEARNING) == [("exfiltration", PLUG.mac)] * alerts


def test_an_upload_to_a_stranger(home):
    upload(home, LATER, STRANGER, 8)
    [incident] = home.incidents(LEARNING)
    assert (incident["gateway"]["kind"], incident["dest_ip"]) == ("exfiltration", STRANGER)
    assert "MB" in incident["gateway"]["summary"]


@pytest.mark.parametrize(
    "uploads",
    [
        [(LATER, STRANGER, 2)],
        [(LATER, CLOUD, 8)],
        [(100, STRANGER, 8)],  # while it is learning
        [(100, CLOUD, 4), (LATER, STRANGER, 8)],
        [(5000, CLOUD, 4), (LATER, STRANGER, 8)],  # its busiest hour came after learning
    ],
)
def test_uploads_that_are_small_usual_or_to_the_vendor(home, uploads):
    for arguments in uploads:
        upload(home, *arguments)
    assert home.blamed(LEARNING) == []
