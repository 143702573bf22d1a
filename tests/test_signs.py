"""Generated domains, tunnels, miners, downloads and password guessing, and what is none of these."""

import json
import random
import string

import pytest

from gateway.detectors.bundle import load_bundle
from gateway.detectors.name_model import GENERATED, NAME_MODEL, NameModel
from tests.captures import replayed
from tests.dialogues import SERVICES, SSH_START, Talks, digest, hello, login_turns, request
from tests.household import INTRUDER, LAPTOP, PLUG, ROUTER, host
from tests.support import refusal, run

STRANGER = "203.0.113.7"
MINE = "generated_domains", "dns_tunnel", "icmp_tunnel", "mining", "malware_download", "password_guessing"
ELF, OK = b"\x7fELF\1\1\1" + bytes(100), b"HTTP/1.1 200 OK\r\nServer: x\r\n\r\n"
WORDS = "track media click banner metric market smart audience pixel target".split()  # noqa: SIM905
PHRASES = [first + second for first in WORDS for second in WORDS]


@pytest.fixture
def home(tmp_path):
    random.seed(1)
    talks = Talks(tmp_path)
    talks.come_online(PLUG, LAPTOP)
    return talks


def blamed(home):
    return [found for found in home.blamed() if found[0] in MINE]


def letters(count, alphabet=string.ascii_lowercase):
    return "".join(random.choices(alphabet, k=count))


def hexadecimal(count):
    return letters(count, "0123456789abcdef")


LOOKUPS = {  # a name and how it is answered, by its number; and the kind that it is
    "random domains": (lambda n: (f"{letters(12)}.com", (), 1, 3), "generated_domains"),
    "with www": (lambda n: (f"www.{letters(14)}.co.uk", (), 1, 3), "generated_domains"),
    "text records": (lambda n: (f"{hexadecimal(30)}.t.example.com", (b"\x1e" + bytes(30),), 16, 0), "dns_tunnel"),
    "short names, long answers": (lambda n: (f"p{n}.example.com", (bytes(200),), 10, 0), "dns_tunnel"),
    "long names that fail": (lambda n: (f"{hexadecimal(60)}.{n}.example.com", (), 1, 3), "dns_tunnel"),
    "nobody answers": (lambda n: (f"{hexadecimal(60)}.example.com", (), 16, None), "dns_tunnel"),
    "no domain": (lambda n: (f"cat.{hexadecimal(40)}", (bytes(20),), 15, 0), "dns_tunnel"),
    "blocked domains": (lambda n: (f"{PHRASES[n]}.com", (), 1, 3), None),
    "blocked hosts": (lambda n: (f"{hexadecimal(32)}.ads.{PHRASES[n % 3]}.net", (), 1, 3), None),
    "sunk hosts": (lambda n: (f"{hexadecimal(62)}.ads.example.net", ("0.0.0.0",), 1, 0), None),
    "a browser's probes": (lambda n: (letters(10) + ("", ".lan", ".fritz.box")[n % 3], (), 1, 3), None),
    "reverse look-ups": (lambda n: (f"{n}.1.168.192.in-addr.arpa", (bytes(40),), 12, 0), None),
    "networks' numbers": (lambda n: (f"{n}.2.0.192.origin.asn.example.com", (bytes(60),), 16, 0), None),
    "mail keys": (lambda n: (f"s{n}._domainkey.example.com", (bytes(250),), 16, 0), None),
    "one text again and again": (lambda n: ("current.version.example.com", (bytes(60),), 16, 0), None),
    "blocked hosts of a CDN": (lambda n: (f"d{letters(13)}.cloudfront.net", (), 1, 3), None),
    "blocked hosts of a cloud": (lambda n: (f"{letters(13)}.s3.amazonaws.com", (), 1, 3), None),
    "random dynamic names": (lambda n: (f"{letters(12)}.ddns.net", (), 1, 3), "generated_domains"),
    "a virus scanner": (lambda n: (f"{hexadecimal(60)}.s.sophosxl.net", (bytes(30),), 16, 0), None),
    "files' reputations": (lambda n: (f"a-0.{hexadecimal(60)}.avts.mcafee.com", (), 1, 3), None),
    "networks' owners": (lambda n: (f"as{n}.asn.cymru.com", (bytes(60),), 16, 0), None),
    "a well-known site's texts": (lambda n: (f"{hexadecimal(40)}.microsoft.com", (bytes(30),), 16, 0), None),
    "a validating resolver": (lambda n: (f"{hexadecimal(12)}.edge.example.net", (bytes(60),), 43, 0), None),
    "a search domain": (lambda n: (f"{hexadecimal(50)}.ads.example.net.fritz.box", (), 1, 3), None),
    "a failing resolver": (lambda n: (f"{letters(12)}.com", (), 1, 2), None),
}


@pytest.mark.parametrize("case", LOOKUPS)
def test_look_ups(home, case):
    make, kind = LOOKUPS[case]
    for number in range(100):
        name, values, record, code = make(number)
        home.resolve(10 + 2 * number, PLUG, name, *values, kind=record, code=code)
    assert blamed(home) == ([(kind, PLUG.mac)] if kind else [])


def test_a_tunnel_in_short_names_that_are_answered(home):
    for number in range(400):
        home.resolve(10 + number, PLUG, f"{hexadecimal(20)}.example.com", f"198.18.0.{number % 250}")
    assert blamed(home) == [("dns_tunnel", PLUG.mac)]


def test_a_resolver_that_follows_aliases_into_a_cdn(home):
    resolver = host(53)
    home.resolve(5, PLUG, "example.org", STRANGER, resolver=resolver)
    for number in range(400):
        home.resolve(10 + number, resolver, f"{hexadecimal(20)}.example.com", "198.18.0.1", resolver=STRANGER)
    assert not blamed(home)


def test_a_tunnel_straight_to_its_server_under_a_well_known_domain(home):
    for number in range(20):
        home.resolve(10 + number, PLUG, f"{hexadecimal(40)}.microsoft.com", bytes(30), kind=16, resolver=STRANGER)
    assert blamed(home) == [("dns_tunnel", PLUG.mac)]
    assert home.alerts[0]["alert"]["signature"] == "DNS tunnel by a local device"


@pytest.mark.parametrize("connects", [False, True])
def test_a_cdn_is_no_tunnel_because_connections_follow(home, connects):
    for number in range(60):
        name = f"{hexadecimal(62)}.edge.example.net"
        home.resolve(10 + number, LAPTOP, name, STRANGER)
        if connects:
            home.talk(10.1 + number, LAPTOP, STRANGER, 443, [(0, hello(name)), (1, b"\x16\3\3\0\1\2")])
    assert blamed(home) == ([] if connects else [("dns_tunnel", LAPTOP.mac)])


@pytest.mark.parametrize("case", ["random domains", "text records"])
@pytest.mark.parametrize("own", [False, True])
def test_the_client_is_blamed_and_not_its_resolver(home, case, own):
    make, kind = LOOKUPS[case]
    resolver = host(53)
    for number in range(40):
        name, values, record, code = make(number)
        home.resolve(10 + number, resolver, name, *values, kind=record, code=code, resolver=STRANGER)
        if own:
            home.resolve(10.5 + number, PLUG, "example.org", STRANGER, resolver=resolver)
        else:
            home.resolve(10.002 + number, PLUG, name, *values, kind=record, code=code, resolver=resolver)
    assert blamed(home) == [(kind, (resolver if own else PLUG).mac)]


def stamped(size):
    return random.randbytes(16) + bytes(at % 256 for at in range(16, size))


PINGS = {  # the sequence number, the content and the reply's
    "other replies": (lambda n: (n, stamped(56), random.randbytes(56)), True),
    "one number": (lambda n: (1, random.randbytes(700), None), True),
    "any sizes": (lambda n: (n, random.randbytes(40 + 7 * n), None), True),
    "a file": (lambda n: (n, random.randbytes(1400), None), True),
    "ping": (lambda n: (n, stamped(56), None), False),
    "path MTU": (lambda n: (1, stamped(1472 - 8 * n), None), False),
    "a monitor's random letters": (lambda n: (n, letters(56).encode(), None), False),
    "counted text": (lambda n: (1, f"probe {n:04}".encode().ljust(200, b"."), None), False),
    "replies cut short": (lambda n: (n, content := stamped(1000), content[:68]), False),
    "replies all alike": (lambda n: (n, stamped(56), bytes(56)), False),
}


@pytest.mark.parametrize("case", PINGS)
def test_pings(home, case):
    make, alerts = PINGS[case]
    for number in range(100):
        home.ping(10 + number, PLUG, STRANGER, *make(number))
    assert blamed(home) == [("icmp_tunnel", PLUG.mac)] * alerts


@pytest.mark.parametrize("size", [56, 1400])
def test_ping_and_mtr_at_once(home, size):
    for number in range(100):
        home.ping(10 + number, LAPTOP, STRANGER, number, stamped(size))
        home.ping(10.5 + number, LAPTOP, STRANGER, number, bytes(36), program=8)
    assert not blamed(home)


@pytest.mark.parametrize(("case", "alerts"), [("other replies", True), ("a file", False)])
def test_a_device_that_is_pinged_is_blamed_only_for_its_replies(home, case, alerts):
    for number in range(100):
        home.ping(10 + number, STRANGER, PLUG, *PINGS[case][0](number))
    assert blamed(home) == [("icmp_tunnel", PLUG.mac)] * alerts


@pytest.mark.parametrize(
    ("side", "method", "parameters", "alerts"),
    [
        (0, "mining.subscribe", [], True),
        (0, "login", {"login": "4" + "A" * 94, "pass": "x"}, True),
        (1, "job", {"blob": "00", "job_id": "1", "target": "ff"}, True),
        (0, "login", {"login": "admin", "pass": "secret"}, False),
        (1, "job", {"job_id": "print-7"}, False),
        (0, "set_power", ["on"], False),
    ],
)
def test_mining(home, side, method, parameters, alerts):
    line = json.dumps({"id": 1, "method": method, "params": parameters}).encode() + b"\n"
    home.talk(10, PLUG, STRANGER, 443, [(side, line)])
    assert blamed(home) == [("mining", PLUG.mac)] * alerts


def test_a_scanner_that_tries_a_miners_login_is_no_miner(home):
    home.talk(10, STRANGER, PLUG, 8080, [(0, b'{"id":1,"method":"mining.subscribe","params":[]}\n')])
    assert not blamed(home)


@pytest.mark.parametrize(
    ("server", "port", "asked", "replies", "alerts"),
    [
        (STRANGER, 80, request("/a", STRANGER), [OK + ELF], True),
        (STRANGER, 80, b"GET /a HTTP/1.0\r\n\r\n", [OK, ELF], True),
        (STRANGER, 80, request("/a", STRANGER), [OK + b"1f\r\n#!/bin/sh\necho"], True),
        (STRANGER, 80, request("/bins/a.arm7", "files.example.com"), [OK + ELF], True),
        (STRANGER, 80, request("/a", "files.example.com"), [OK + b"cd /tmp || cd /var/run"], True),
        (STRANGER, 8081, request("/a", "files.example.com"), [OK + ELF], True),
        (INTRUDER, 4000, request("/a.mips", INTRUDER.ip), [OK + ELF], True),
        (STRANGER, 80, request("/install.sh", "get.example.com"), [OK + b"#!/bin/sh\nset -e"], False),
        (STRANGER, 80, request("/debian/dists/stable/linux", STRANGER), [OK + ELF], False),
        (STRANGER, 80, request("/firmware.bin", STRANGER), [OK, bytes(range(99)), ELF], False),
        (STRANGER, 80, request("/a", STRANGER), [b"HTTP/1.1 404 Not Found\r\n\r\n", b"#!/bin/sh"], False),
        ("192.168.7.5", 8000, request("/agent", "192.168.7.5"), [OK + ELF], False),  # on another VLAN
        (LAPTOP, 8000, request("/agent", LAPTOP.ip), [OK + ELF], False),
    ],
)
def test_downloads(home, server, port, asked, replies, alerts):
    home.talk(10, PLUG, server, port, [(0, asked), *((1, reply) for reply in replies)])
    assert blamed(home) == [("malware_download", PLUG.mac)] * alerts


def test_a_usual_update_server_is_no_stranger(home):
    for second in range(10, 8000, 1000):
        home.talk(second, PLUG, STRANGER, 80, [(0, request("/version", STRANGER)), (1, OK + b"1.0")])
    home.talk(8100, PLUG, STRANGER, 80, [(0, request("/update", STRANGER)), (1, OK + ELF)])
    assert not blamed(home)


@pytest.mark.parametrize(("server", "alerts"), [(STRANGER, True), (ROUTER, False)])
def test_tftp_from_a_stranger_and_a_boot_from_the_router(home, server, alerts):
    home.udp(10, PLUG, server, (40000, 69), b"\0\1boot\0octet\0")
    home.udp(10.1, server, PLUG, (50000, 40000), b"\0\3\0\1" + ELF)
    assert blamed(home) == [("malware_download", PLUG.mac)] * alerts
    assert all("/boot" in alert["gateway"]["summary"] for alert in home.alerts)


@pytest.mark.parametrize("service", SERVICES)
@pytest.mark.parametrize("case", ["guesses", "stale", "accepted"])
def test_guessing_is_different_passwords_that_are_refused(home, service, case):
    for number in range(20):
        password = b"stale" if case == "stale" else b"secret%02d" % number
        home.talk(10 + 4 * number, LAPTOP, PLUG, 7000, login_turns(service, password, case == "accepted"))
    assert blamed(home) == [("password_guessing", LAPTOP.mac)] * (case == "guesses")


@pytest.mark.parametrize(("flag", "guesses"), [(b"true", False), (b'"TRUE"', False), (b'"FALSE"', True)])
def test_a_digest_with_an_old_nonce_is_no_guess(home, flag, guesses):
    refusal = b'HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: Digest nonce="2", stale=%s\r\n\r\n' % flag
    for number in range(200):
        home.talk(10 + number / 4, LAPTOP, PLUG, 80, [(0, digest(1, number)), (1, refusal)])
    assert blamed(home) == [("password_guessing", LAPTOP.mac)] * guesses


@pytest.mark.parametrize(
    ("nonces", "responses", "gap", "wait", "alerts"),
    [
        (1, 1, 0.02, 0, False),  # the same digest, so the same password
        (1, 200, 3, 0, True),
        (200, 200, 0.2, 0, False),  # as a recorder with a stale password does
        (200, 200, 0.2, 1, True),  # several at a time
        (200, 200, 0.02, 0, True),
    ],
)
def test_digests_are_guesses_if_they_differ_or_come_as_no_retries_do(home, nonces, responses, gap, wait, alerts):
    for number in range(200):
        turns = [(0, digest(number % nonces, number % responses)), (1, b"HTTP/1.1 401 Unauthorized\r\n\r\n", wait)]
        home.talk(10 + number * gap, LAPTOP, PLUG, 80, turns)
    assert blamed(home) == [("password_guessing", LAPTOP.mac)] * alerts


def test_a_new_token_at_each_try_is_no_guessing(home):
    for number in range(20):
        home.talk(10 + 4 * number, PLUG, STRANGER, 1883, login_turns("mqtt", hexadecimal(64).encode()))
    assert not blamed(home)


def test_guessing_over_one_connection(home):
    turns = [turn for number in range(15) for turn in login_turns("ftp", b"secret%d" % number)[1:]]
    home.talk(10, LAPTOP, PLUG, 21, turns)
    assert blamed(home) == [("password_guessing", LAPTOP.mac)]


NONE, KEY, WRONG = ([(0, b"c" * size), (1, b"s" * 52, wait)] for size, wait in ((68, 0), (140, 0), (84, 2)))
OPENSSH = [(0, b"SSH-2.0-OpenSSH_9.2p1\r\n"), *SSH_START[1:]]
SUCCESS = [(0, b"c" * 84), (1, b"s" * 28), *[(0, b"c" * 52), (1, b"s" * 52, 1)] * 3]


@pytest.mark.parametrize(
    ("turns", "connections", "gap", "alerts"),
    [
        (SSH_START + NONE + WRONG, 60, 2.2, False),  # a stale password, which libssh repeats at once
        (SSH_START + NONE + WRONG * 6, 4, 30, True),
        (SSH_START + NONE + [(0, b"c" * 84), (1, b"s" * 52)] * 6, 4, 30, True),  # a server that refuses at once
        (SSH_START + NONE + WRONG, 60, 10, False),  # a stale password
        (OPENSSH + NONE + WRONG, 60, 2.2, False),  # and a service that starts it again at once
        (OPENSSH + NONE + WRONG, 20, 0.5, True),  # several at a time
        (SSH_START + NONE + KEY * 5, 60, 1, False),  # stale keys
        (SSH_START + NONE + KEY * 3 + WRONG + SUCCESS, 40, 1, False),
        (SSH_START + NONE + WRONG * 3, 2, 10, False),  # a forgetful person
        ([(side, bytes(len(text))) for side, text in SSH_START] + NONE * 7, 20, 30, False),  # blanked: any protocol
        (SSH_START[1:2], 60, 1, False),  # a port check
        (SSH_START[:7], 60, 1, False),  # ssh-keyscan
    ],
)
def test_ssh_is_judged_by_its_shape(home, turns, connections, gap, alerts):
    for number in range(connections):
        home.talk(10 + gap * number, LAPTOP, PLUG, 8022, turns)
    assert blamed(home) == [("password_guessing", LAPTOP.mac)] * alerts


def test_a_hurried_ssh_client_is_a_guesser_once_one_password_is_longer(home):
    longer = [(0, b"c" * 100), WRONG[1]]
    for number in range(20):
        home.talk(10 + 4 * number, LAPTOP, PLUG, 8022, SSH_START + NONE + (longer if number == 15 else WRONG))
    assert blamed(home) == [("password_guessing", LAPTOP.mac)]


@pytest.mark.parametrize(("sizes", "alerts"), [((84, 84, 84), False), ((84, 100), False), ((84, 92, 100), True)])
def test_a_few_pollers_with_stale_passwords_are_no_guesser(home, sizes, alerts):
    for second in range(10, 600, 30):
        for size in random.sample(sizes, len(sizes)):
            home.talk(second + random.random(), LAPTOP, PLUG, 22, [*OPENSSH, *NONE, (0, b"c" * size), WRONG[1]])
    assert blamed(home) == [("password_guessing", LAPTOP.mac)] * alerts


def test_no_password_is_in_a_record(home):
    for number in range(20):
        home.talk(10 + number, LAPTOP, PLUG, 21, login_turns("ftp", b"hunter%d" % number))
    home.talk(40, PLUG, STRANGER, 80, [(0, request("/a?token=hunter", STRANGER)), (1, OK + ELF)])
    home.talk(41, PLUG, STRANGER, 3333, [(0, b'{"method":"mining.authorize","params":["me","hunter"]}\n')])
    records = replayed(home.save())[0]
    assert sum(record["event_type"] == "alert" for record in records) == 3
    assert "hunter" not in json.dumps(records)


def test_the_trainer_adds_a_name_model_to_a_bundle(tmp_path):
    random.seed(1)
    rows = [f"{phrase}{word}.com;Benign" for phrase in PHRASES for word in WORDS]
    rows += [f"{letters(12, '0123456789')}.net;generated" for _ in range(300)]
    (tmp_path / "names.csv").write_text("\n".join(["Domain;Label", *rows]))
    measured = json.loads(run("trainer", "names", tmp_path / "names.csv", "--out", tmp_path / "b", "--json").stdout)
    assert measured["names.csv (generated)"]["flagged"] > 0.9 > 0.1 > measured["names.csv (benign)"]["flagged"]
    bundle = load_bundle(tmp_path / "b")
    assert NAME_MODEL in bundle.files
    assert NameModel(bundle).score("583920174658.org") > GENERATED > NameModel(bundle).score("smartmedia.org")
    (tmp_path / "names.csv").write_text("\n".join(["domain;label", *rows[:200]]))
    assert "at least 100" in refusal("trainer", "names", tmp_path / "names.csv", "--out", tmp_path / "b")
