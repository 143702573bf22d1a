import random
import struct
import subprocess
from collections import defaultdict
from dataclasses import astuple, fields
from itertools import pairwise

import pytest
from scapy.layers import dhcp6, inet6
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.dns import DNS, DNSQR, DNSRR, DNSRRSRV, dns_compress
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from gateway.protocols import observations as seen
from gateway.protocols.budgets import LIMITS
from tests.captures import observed
from tests.dialogues import Talks, hello, in_records, pieces, query, request, response
from tests.household import INTRUDER, LAPTOP, PLUG, ROUTER, Host
from tests.support import need_programs, shared

CLOUD = "203.0.113.7"
MANY_ADDRESSES = [f"203.0.113.{number}" for number in range(1, 151)]


@pytest.fixture
def home(tmp_path):
    talks = Talks(tmp_path)
    talks.come_online(PLUG, LAPTOP)
    return talks


def of(home, kind):
    """The observations of a type, which are the same, and in order, in batches of any size."""
    found, home.stats = observed(home.save())
    assert observed(home.save(), 7)[0] == found
    clocks = [each.at.clock for each in found]
    assert clocks == sorted(clocks)
    return [each for each in found if isinstance(each, kind)]


def contacts(home, address=CLOUD):
    return [flow for flow in of(home, seen.FlowActivity) if flow.server.address == address]


def test_a_contact_counts_every_byte_and_reports_less_often_as_it_ages(home):
    for second in range(10, 4 * 3600, 10):
        home.talk(second, PLUG, CLOUD, 8883, [(0, b"ping" * 10), (1, b"pong")])
    flows = contacts(home)
    assert [flow.stage for flow in flows[:2]] == ["start", "end"]
    assert (flows[0].client.device.mac, flows[0].server.port, flows[0].server.device) == (PLUG.mac, 8883, None)
    assert (flows[0].sent_start, flows[0].received_start, flows[0].answered) == (b"ping" * 4, b"pong", True)
    assert flows[0].at.clock - flows[0].began.clock == 2 * 10**9
    totals = {field.name: sum(getattr(flow, field.name) for flow in flows) for field in fields(seen.FlowActivity)[6:16]}
    assert totals.pop("minutes") in (240, 241)
    each = 1, 1, 0, 4, 4 * 54 + 40, 3, 3 * 54 + 4, 40, 4
    assert list(totals.values()) == [1439 * value for value in each]
    gaps = [(later.at.clock - flow.at.clock) / 1e9 for flow, later in pairwise(flows[:-1])]
    assert (max(gaps[:9]), max(gaps)) == (60, pytest.approx(900, abs=10))


def test_a_stream_whose_start_was_not_seen_still_has_the_device_as_its_client(home):
    for number in range(20):
        home.tcp(10 + number, CLOUD, PLUG, (443, 50000), 24, b"data", (4 * number, 1))
        home.tcp(10.1 + number, PLUG, CLOUD, (50000, 443), 16, b"", (1, 4 * number + 4))
    flows = contacts(home)
    assert {(flow.client.address, flow.server.port, flow.midstream) for flow in flows} == {(PLUG.ip, 443, True)}
    assert sum(flow.received_payload for flow in flows) == 80


def test_a_sweep_folds_into_totals_but_hides_no_dead_controller_nor_a_search_for_peers(home):
    for number in range(20_000):
        home.tcp(10 + number / 100, PLUG, f"100.64.{number >> 8}.{number & 255}", (home.next_port(), 23), 2)
    for second in range(20, 200):
        home.udp(second + 0.5, PLUG, f"198.18.0.{second}", (9000, 10000 + second), b"hello")
        if second % 30 == 0:
            home.tcp(second + 0.2, PLUG, CLOUD, (home.next_port(), 6667), 2)
    found = [each for each in of(home, object) if each.at.time > home.frames[0][0] + 9 * 10**9]
    flows = [each for each in found if isinstance(each, seen.FlowActivity)]
    assert len(found) < 700
    assert sum(each.sent_packets for each in found) == 20_000 + 180 + 6
    assert sum(flow.protocol == "UDP" for flow in flows) == 180
    assert sum(flow.flows for flow in flows if flow.server.address == CLOUD and not flow.answered) == 6


def test_dns_gives_chains_failures_and_silence_and_folds_repeats(home):
    chain = [
        DNSRR(rrname="WWW.Example.com", type="CNAME", ttl=900, rdata="edge.example.com"),
        DNSRR(rrname="edge.example.com", type="CNAME", ttl=900, rdata="a.cdn.example"),
        DNSRR(rrname="a.cdn.example", type="AAAA", ttl=20, rdata="2001:db8::7"),
    ]
    answer = bytes(dns_compress(DNS(qr=1, qd=DNSQR(qname="WWW.Example.com", qtype="AAAA"), an=chain)))
    home.udp(10, ROUTER, PLUG, (53, 40000), answer)
    home.resolve(11, PLUG, "gone.example", code=3)
    home.resolve(12, PLUG, "silent.example", code=None)
    home.resolve(20, PLUG, "odd\x1b\\.example", code=2)
    for second, addresses in (30, MANY_ADDRESSES[:2]), (31, MANY_ADDRESSES[1::-1]), (32, MANY_ADDRESSES[1:3]):
        home.resolve(second, PLUG, "pool.example", *addresses)
    assert [
        (each.name, each.code, each.aliases, each.addresses, each.ttl, each.repeats)
        for each in of(home, seen.DnsExchange)
    ] == [
        ("www.example.com", 0, ("edge.example.com", "a.cdn.example"), ("2001:db8::7",), 20, 0),
        ("gone.example", 3, (), (), 0, 0),
        ("silent.example", None, (), (), 0, 0),
        (r"odd\x1b\x5c.example", 2, (), (), 0, 0),
        ("pool.example", 0, (), tuple(MANY_ADDRESSES[:2]), 300, 0),
        ("pool.example", 0, (), tuple(MANY_ADDRESSES[1:3]), 300, 1),
    ]


@pytest.mark.parametrize("cuts", [(), (1,), (2, 1460), (700, 1400, 2100, 2440)])
def test_dns_over_tcp_may_be_cut_anywhere(home, cuts):
    messages = response("big.example", *MANY_ADDRESSES), response("small.example", CLOUD)
    stream = b"".join(len(message).to_bytes(2) + message for message in messages)
    home.talk(10, PLUG, ROUTER, 53, [(1, piece) for piece in pieces(stream, cuts)])
    found = [(each.protocol, each.name, len(each.addresses)) for each in of(home, seen.DnsExchange)]
    assert found == [("TCP", "big.example", 150), ("TCP", "small.example", 1)]


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_a_fragmented_answer_is_put_together(home, order):
    message = response("big.example", *MANY_ADDRESSES)
    datagram = struct.pack("!4H", 53, 40000, 8 + len(message), 0) + message
    for turn, part in enumerate(order):
        home.packet(10 + turn / 1000, CLOUD, PLUG, 17, datagram[part * 1000 :][:1000], part * 125 | (part < 2) << 13)
    [exchange] = of(home, seen.DnsExchange)
    assert (exchange.addresses, exchange.client.port, exchange.server.port) == (tuple(MANY_ADDRESSES), 40000, 53)


@pytest.mark.parametrize(
    ("topic", "ports", "payload"),
    [
        ("dns", (53, 40000), query("a.example", flags=0x8180)[:12] + b"\xc0\x0c\0\1\0\1"),  # a loop
        ("dns", (53, 40000), response("a.example", b"\1a\xc0\x27", kind=5)),  # and one in an alias
        ("dns", (53, 40000), response("a.example", CLOUD)[:-1]),
        ("dns", (53, 40000), query("a.example", flags=0x8180, answers=65535)),
        ("announcement", (5353, 5353), query("a.local", flags=0x8400, answers=3)),
        ("dhcp", (68, 67), bytes(BOOTP()).ljust(236, b"\0")[:236] + b"c\x82Sc\x0c\xffcamera"),
        ("tls", None, hello("a.example").replace(b"\0\x09a.", b"\0\x7fa.")),
    ],
)
def test_a_malformed_message_is_counted_and_skipped(home, topic, ports, payload):
    if ports:
        home.udp(10, PLUG, LAPTOP, ports, payload)
    else:
        home.talk(10, PLUG, CLOUD, 443, [(0, payload)])
    assert not of(home, seen.DnsExchange | seen.TlsHello | seen.DhcpMessage | seen.Announcement)
    assert {name: count for name, count in home.stats["malformed_messages"].items() if count} == {topic: 1}


@pytest.mark.parametrize(("before", "size"), [(0, 1460), (1800, 1460), (1800, 536), (1290, 1400), (5000, 9000)])
def test_a_hello_gives_its_name_in_however_many_segments(home, before, size):
    message = hello("API.Example.com", before)
    turns = [(0, message[at : at + size]) for at in range(0, len(message), size)]
    home.talk(10, PLUG, CLOUD, 8883, turns)
    home.talk(11, PLUG, CLOUD, 8883, turns)
    home.talk(12, PLUG, CLOUD, 443, [(0, hello(None))])
    assert [(each.name, each.server.port) for each in of(home, seen.TlsHello)] == [
        ("api.example.com", 8883),
        (None, 443),
    ]


def cut_at_random(dice, content, first):
    return pieces(content, dice.sample(range(first, len(content)), dice.randrange(5)))


def test_a_hello_gives_its_name_wherever_records_and_segments_cut_it(home):
    dice, names = random.Random(1), [f"h{number}.example" for number in range(300)]
    for second, name in enumerate(names, 10):
        message = hello(name, dice.choice([0, 0, 1800]))
        message = in_records(message, *dice.sample(range(1, len(message) - 5), dice.randint(1, 4)))
        home.talk(second, PLUG, CLOUD, 443, [(0, piece) for piece in cut_at_random(dice, message, 3)])
    assert [each.name for each in of(home, seen.TlsHello)] == names
    assert not home.stats["malformed_messages"]["tls"]


def test_a_hello_that_another_record_interrupts_is_malformed(home):
    message = in_records(hello("a.example"), 60)
    home.talk(10, PLUG, CLOUD, 443, [(0, message[:65] + b"\x17" + message[66:])])
    assert not of(home, seen.TlsHello)
    assert home.stats["malformed_messages"]["tls"] == 1


def test_http_gives_the_same_wherever_segments_cut_it(tmp_path):
    def facts(cut):
        home, dice = Talks(tmp_path), random.Random(1)
        for number in range(200):
            asked, answer = dice.choice(
                [
                    (request("/a", f"h{number}"), b"HTTP/1.1 302 Found\r\nA: b\r\nLocation: http://a.example/\r\n\r\n"),
                    (request("/b", f"h{number}", "User-Agent: c"), b"HTTP/1.0 200 OK\nA: b\n\n"),
                    (b"POST / HTTP/1.1\r\nHost: h%d\r\n\r\n" % number, b"HTTP/1.1 403 Forbidden\r\n\r\n"),
                ]
            )
            form = [b"pass=%d" % number] * asked.startswith(b"POST")
            file = b"\x7fELF\1\1" * (b" 200 " in answer)
            *head, last = cut(answer, 7)
            turns = [(0, piece) for piece in cut(asked, 5) + form] + [(1, piece) for piece in (*head, last + file)]
            home.talk(10 + number, PLUG, CLOUD, 80, turns)
        found = of(home, seen.HttpExchange | seen.Download | seen.Login)
        fields = "request", "response", "host", "path", "agent", "start", "refusal"
        return [(type(each), *(getattr(each, field, None) for field in fields)) for each in found]

    dice, whole = random.Random(2), facts(lambda content, _: [content])
    assert {kind for kind, *_ in whole} == {seen.HttpExchange, seen.Download, seen.Login}
    assert len(whole) == 400
    assert facts(lambda content, first: cut_at_random(dice, content, first)) == whole


def test_a_request_that_is_answered_before_its_head_ends_is_read(home):
    home.talk(10, PLUG, CLOUD, 80, [(0, request("/a", "a.example")[:-2]), (1, b"HTTP/1.0 200 OK\r\n\r\n\x7fELF")])
    asked, file = of(home, seen.HttpExchange | seen.Download)
    assert (asked.host, asked.client.address, file.path, file.client.address) == ("a.example", PLUG.ip, "/a", PLUG.ip)


def test_http_gives_each_host_once(home):
    for second, host in enumerate(["Cam.Example:8080", "Cam.Example:8080", "[2001:db8::7]:80"], 10):
        home.talk(second, PLUG, CLOUD, 8080, [(0, request(f"/{second}", host)), (1, b"HTTP/1.1 200 OK\r\n\r\nfine")])
    assert [each.host for each in of(home, seen.HttpExchange)] == ["cam.example", "2001:db8::7"]


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        (b"\x0c\x06camera", {}),
        (b"\x0c\x03cam\x0c\x03era", {}),
        (b"\x51\x0d\0\0\0camera.lan", {}),
        (b"\x51\x0f\4\0\0\6camera\3lan\0", {}),
        (b"\x34\1\1", {"file": b"\x0c\x06camera\xff"}),
        (b"\x34\1\2", {"sname": b"\x0c\x06camera\xff"}),
    ],
)
def test_dhcp_finds_the_name_wherever_it_stands(home, options, fields):
    head = BOOTP(chaddr=bytes.fromhex(PLUG.mac.replace(":", "")), **fields) / DHCP(
        options=[("message-type", "request")]
    )
    home.udp(10, PLUG, ROUTER, (68, 67), bytes(head) + options + b"\xff")
    assert [(each.type, each.client_mac, each.name) for each in of(home, seen.DhcpMessage)] == [
        ("request", PLUG.mac, "camera")
    ]


def test_ipv6_gives_leases_neighbours_and_routers(home):
    def six(time, sender, target, message):
        mac = "33:33:00:00:00:01" if target.startswith("ff") else PLUG.mac
        home.add(time, Ether(src=sender.mac, dst=mac) / inet6.IPv6(src=sender.link_local, dst=target) / message)

    lease = dhcp6.DHCP6OptIA_NA(ianaopts=[dhcp6.DHCP6OptIAAddress(addr="fd00::20", validlft=600)])
    reply = dhcp6.DHCP6_Reply(trid=5) / dhcp6.DHCP6OptClientId(duid=dhcp6.DUID_LLT(lladdr=PLUG.mac)) / lease
    six(10, ROUTER, PLUG.link_local, UDP(sport=547, dport=546) / reply / dhcp6.DHCP6OptClientFQDN(fqdn="plug.lan"))
    six(11, PLUG, "ff02::1:ff00:1", inet6.ICMPv6ND_NS(tgt="fe80::1") / inet6.ICMPv6NDOptSrcLLAddr(lladdr=PLUG.mac))
    six(12, ROUTER, PLUG.link_local, inet6.ICMPv6ND_NA(tgt="fe80::1", R=1, O=0))
    six(20, INTRUDER, PLUG.link_local, inet6.ICMPv6ND_NA(tgt="fe80::1", R=0, O=1))
    options = inet6.ICMPv6NDOptPrefixInfo(prefix="fd00::"), inet6.ICMPv6NDOptRDNSS(dns=["fd00::1"])
    home.advertise(21, ROUTER, *options, inet6.ICMPv6NDOptRouteInfo(prefix="2000::", plen=3), preference=-1)
    [given] = of(home, seen.DhcpMessage)
    assert (*astuple(given)[3:10], given.lease) == (6, "reply", True, 5, PLUG.mac, ("fd00::20",), "plug", 600)
    assert [astuple(each)[4:9] for each in of(home, seen.NeighbourClaim) if each.protocol == "NDP"] == [
        (PLUG.link_local, PLUG.mac, "request", False, False),
        ("fe80::1", ROUTER.mac, "reply", True, False),
        ("fe80::1", INTRUDER.mac, "unasked", False, True),
    ]
    [advertised] = of(home, seen.RouterAdvertisement)
    assert advertised[2:9] == (ROUTER.mac, 1800, -1, False, ("fd00::/64",), ("2000::/3",), ("fd00::1",))


def test_a_claim_that_changes_an_address_is_never_folded(home):
    for second in range(10, 30):
        home.ask(second, PLUG, ROUTER.ip, ROUTER)
    calm = len(of(home, seen.NeighbourClaim))
    for turn in range(20):
        home.tell(30 + turn / 100, (INTRUDER, ROUTER)[turn % 2], ROUTER.ip, PLUG)
    assert calm < 12
    assert len(of(home, seen.NeighbourClaim)) == calm + 20


def test_devices_announce_themselves(home):
    records = [
        DNSRRSRV(rrname="Lamp._hap._tcp.local", target="Desk-Lamp.local"),
        DNSRR(rrname="Lamp._hap._tcp.local", type="TXT", rdata=[b"id=1", b"md=Lamp 2"]),
        DNSRR(rrname="Sleeper.local", rdata=LAPTOP.ip),
        DNSRR(rrname="Desk-Lamp.local", rdata=PLUG.ip),
    ]
    frame = Ether(src=PLUG.mac, dst="01:00:5e:00:00:fb") / IP(src=PLUG.ip, dst="224.0.0.251", ttl=255)
    for second in 10, 20:
        home.add(second, frame / UDP(sport=5353, dport=5353) / DNS(qr=1, qd=[], an=records[:2], ar=records[2:]))
    home.add(
        30, frame / UDP(sport=4000, dport=1900) / b"NOTIFY * HTTP/1.1\r\nNT: upnp:rootdevice\r\nSERVER: Lamp/1\r\n\r\n"
    )
    assert [each[2:] for each in of(home, seen.Announcement)] == [
        ("mdns", "Desk-Lamp", (LAPTOP.ip, PLUG.ip), ("_hap._tcp",), "Lamp 2"),
        ("ssdp", None, (), ("upnp:rootdevice",), "Lamp/1"),
    ]


@pytest.mark.parametrize("new_macs", [False, True])
@pytest.mark.parametrize(
    ("topic", "kind"), [("dns", seen.DnsExchange), ("tls", seen.TlsHello), ("dhcp", seen.DhcpMessage)]
)
def test_a_flood_is_bounded_and_hides_no_other_device(home, topic, kind, new_macs):
    discover = bytes(BOOTP() / DHCP(options=[("message-type", "discover"), "end"]))

    def speak(time, device, host):
        if topic == "dns":
            home.resolve(time, device, host, CLOUD)
        elif topic == "tls":
            message, ports = hello(host, 100), (home.next_port(), 443)
            home.tcp(time, device, CLOUD, ports, 24, message[:90], (0, 0))
            home.tcp(time + 0.0004, device, CLOUD, ports, 24, message[90:], (90, 0))
        else:
            home.udp(time, device, ROUTER, (68, 67), discover)

    for number in range(10_000):
        forged = Host(f"10.9.{number >> 8}.{number & 255}", f"02:99:00:00:{number >> 8:02x}:{number & 255:02x}")
        speak(10 + number / 1000, forged if new_macs else INTRUDER, f"n{number}.example")
        if number % 500 == 0:
            speak(10.0002 + number / 1000, PLUG, f"plug{number}.example")
    found = of(home, kind)
    rate, burst = LIMITS[topic]
    assert sum((getattr(each, "client", None) or each.sender).mac == PLUG.mac for each in found) == 20
    assert len(found) <= 20 + (burst + 10 * rate) * (8 if new_macs else 1)
    assert len(found) + home.stats["observations_left_out"][topic] == 10_020


def agree_with_tshark(path):
    fields = "ip.src ipv6.src ip.dst ipv6.dst dns.qry.name dns.a dns.aaaa tls.handshake.extensions_server_name"
    wanted = "!icmp && !icmpv6 && ((dns.flags.response == 1 && !mdns && !llmnr) || (tcp && tls.handshake.type == 1))"
    command = ["tshark", "-n", "-r", path, "-Y", wanted, "-T", "fields", "-edns.count.answers", "-edns.resp.type"]
    lines = subprocess.run([*command, *(f"-e{field}" for field in fields.split())], capture_output=True, text=True)
    theirs, ours = defaultdict(set), defaultdict(set)
    for line in lines.stdout.splitlines():
        answers, kinds, source, source6, target, target6, asked, four, six, named = line.split("\t")
        if named:
            theirs["tls"].add((source or source6, named.lower()))
        elif answers not in ("", "0"):
            kinds = kinds.split(",")[: int(answers)]  # the records after these are of name servers
            given = four.split(",")[: kinds.count("1")] + six.split(",")[: kinds.count("28")]
            theirs["dns"] |= {(target or target6, asked.lower(), address) for address in given}
    for each in observed(path)[0]:
        if isinstance(each, seen.TlsHello) and each.name:
            ours["tls"].add((each.client.address, each.name))
        elif isinstance(each, seen.DnsExchange):
            ours["dns"] |= {(each.client.address, each.name, address) for address in each.addresses}
    return ours, theirs


def test_names_and_addresses_agree_with_tshark():
    need_programs("tshark")
    ours, theirs = agree_with_tshark(shared("data/more/benign-iot/luccote/dot.pcap.gz"))
    assert ours["dns"]
    assert ours == theirs
