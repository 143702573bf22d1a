"""The inputs that fuzzing starts from, by target. As a program, it writes them into a folder."""

import gzip
import struct
import sys
from pathlib import Path

from scapy.layers import dhcp6, inet6
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.dns import DNS, DNSRR
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP
from scapy.layers.l2 import ARP, CookedLinux, CookedLinuxV2, Dot1AD, Dot1Q, Ether
from scapy.layers.ppp import PPP, PPPoE

from tests import dialogues
from tests.captures import pcap, timed
from tests.fuzz import taps
from tests.fuzz.inputs import NEXT
from tests.fuzz.targets import BURST, DEVICE, LINKS, ROUTER
from tests.test_readers import block, enhanced, interface, section

OUT, BACK = Ether(src=DEVICE.hex(":"), dst=ROUTER.hex(":")), Ether(src=ROUTER.hex(":"), dst=DEVICE.hex(":"))
V4, V4_BACK = IP(src="192.168.1.40", dst="203.0.113.7"), IP(src="203.0.113.7", dst="192.168.1.40")
V6 = inet6.IPv6(src="fd00::40", dst="2001:db8::7")
SYN = TCP(sport=40000, dport=80)
URLS = (
    b"http://user:secret@www.paypal.com.login.example.net:8080/wp-admin/a.php;id=1?token=abc&b=#c",
    b"https://example.com/out?to=http%253A%252F%252Fexample.org%252F%253Fu%253D%252F%252Fa.example&amp;x=1",
    "hxxp://bücher[.]example\\ä".encode(),
    b"//[2001:db8::7]:443/",
    b"http://0xCB007107/x",
    b"http://192.168.1.1/",
    b"../login?next=www.example.org",
    b"http://example.net/" + b"a/" * 600 + b"?" + b"b=c&" * 800,  # longer than is kept of a request or a response
)
DHCP_OPTIONS = (b"\x35\x01\x03\x00\x0c\x06camera\xff", b"\x0c\xff" + b"\xc3\xa9" * 100, b"\x37\x02\x01\x03\xff")


def frames():
    """(link type, bytes) of a frame for each protocol that is decoded."""
    extensions = inet6.IPv6ExtHdrHopByHop() / inet6.IPv6ExtHdrRouting() / inet6.IPv6ExtHdrFragment()
    named = UDP(sport=68, dport=67) / BOOTP(chaddr=DEVICE) / DHCP(options=[("hostname", "camera"), "end"])
    ethernet = [
        *(V4 / SYN, V4 / UDP(dport=9) / bytes(20), V4 / ICMP(), V4 / named, V6 / SYN, V6 / inet6.ICMPv6EchoRequest()),
        *(V6 / extensions / UDP(), Dot1AD() / Dot1Q() / V4 / SYN, PPPoE() / PPP() / V6 / SYN),
        *(Dot1AD(vlan=5) / Dot1Q(vlan=7) / ARP(hwsrc=OUT.src, psrc=V4.src), Dot1Q(vlan=7) / V4 / named),
        IP(src=V4.src, dst="224.0.0.251", flags="MF", options=[IPOption_NOP()] * 4) / UDP(),
        ARP(hwsrc=OUT.src, psrc=V4.src, pdst="192.168.1.1"),
    ]
    others = [(113, CookedLinux() / V4 / SYN), (276, CookedLinuxV2() / V6 / SYN), (101, V4 / SYN), (9, PPP() / V4)]
    found = [*((1, OUT / packet) for packet in ethernet), *others, (0, b"\x02\0\0\0" + bytes(V4 / SYN))]
    return [(link, bytes(packet)) for link, packet in found]


def files():
    contents = [content for link, content in frames() if link == 1][:3]
    classic = [pcap(timed(contents), order=order, nano=nano) for order in "<>" for nano in (False, True)]
    modern = [
        section(order)
        + interface(1, order, name=b"lan0", resolution=b"\x09", offset=struct.pack(order + "q", 100))
        + interface(101, order, snap=40, resolution=b"\x8a")
        + b"".join(enhanced(number % 2, number << 30, content, order) for number, content in enumerate(contents))
        + block(3, struct.pack(order + "I", 60) + contents[0], order)
        + block(2, struct.pack(order + "HHIIII", 0, 7, 0, 2048, 1, 1) + b"k", order)
        for order in "<>"
    ]
    packed = [gzip.compress(content, level, mtime=0) for content in (classic[0], modern[0]) for level in (0, 9)]
    long = [pcap(timed([bytes(9000), contents[0]])), section() + interface() + enhanced(0, 1, bytes(9000))]
    return [*long, *classic, *modern, b"".join(modern), *packed, packed[2] + packed[3], classic[0] + NEXT + modern[1]]


def conversation(location):
    request = b"GET /a?b=c HTTP/1.1\r\nHost: cam.example:80\r\nUser-Agent: cam\r\nReferer: http://a.example/\r\n\r\n"
    response = b"HTTP/1.1 302 Found\r\nLocation: %s\r\n\r\n"
    return [request, response % location, b"GET %s HTTP/1.1\r\n\r\n" % location, response % b"/next"]


def burst(content, link=1, repeats=0, counter=255):
    return BURST.pack(LINKS.index(link), 18, repeats, counter, 0) + bytes(content)


def packets():
    request, response, *_ = conversation(URLS[0])
    steps = [(OUT / V4, "S", b""), (BACK / V4_BACK, "SA", b""), (OUT / V4, "PA", request)]
    steps += [(BACK / V4_BACK, "PA", response), (OUT / V4, "FA", b""), (BACK / V4_BACK, "R", b"")]
    ports = {"sport": 40000, "dport": 80}, {"sport": 80, "dport": 40000}
    web = [burst(way / TCP(flags=flags, **ports[at % 2]) / data) for at, (way, flags, data) in enumerate(steps)]
    # The last byte of the source's MAC and address, and of the victim's address and of both ports.
    attacks = [[burst(OUT / V4 / SYN, 1, 255, counter)] * 3 for counter in (11, 29, 33, 35, 37)]
    return [*(burst(content, link, 20) for link, content in frames()), *map(NEXT.join, [web, *attacks])]


def turns(carrier, *steps):
    """Each step is a side and its payload."""
    return NEXT.join(bytes([carrier | side << 4]) + bytes(payload) for side, payload, *_ in steps)


def lookups():
    answer = dialogues.response("www.example.com", "203.0.113.7", "203.0.113.8")
    alias = dialogues.response("www.example.com", b"\3cdn\xc0\x10", b"\xc0\x2d", kind=5)
    stream, datagram = (
        2 * (len(answer).to_bytes(2) + answer),
        struct.pack("!4H", 53, 40000, 8 + len(answer), 0) + answer,
    )
    return [
        turns(0, (0, dialogues.query("www.example.com")), (1, answer), (1, alias), (0, dialogues.query("a" * 60, 16))),
        turns(1, (0, b""), (1, stream[:1]), (1, stream[1:80]), (1, stream[80:])),
        turns(2, (1, b"\x20\0" + datagram[:40]), (1, b"\0\5" + datagram[40:])),
    ]


def connections():
    hello, refused = dialogues.hello("example.com", 100), [(0, b"c" * 84), (1, b"s" * 52)]
    call = b'{"id":1,"method":"mining.subscribe","params":[]}\n'
    talks = [
        *([(0, hello)], [(0, hello[:60]), (0, hello[60:])], dialogues.SSH_START + refused * 3, [(0, call)]),
        [(0, dialogues.request("/a.mips", "[::1]:80")), (1, b"HTTP/1.1 200 OK\r\n\r\n"), (1, b"4\r\n\x7fELF")],
        [(0, dialogues.in_records(hello, 2, 60))],
        [(0, part) for part in dialogues.pieces(dialogues.in_records(hello, 50, 190), (30, 57))],
        [(0, b"POST "), (0, b"/ HTTP/1.1\r\nHost: a\r\n\r"), (0, b"\n"), (0, b"pass=a"), (1, b"HTTP/1.1 403 No\n\n\n")],
        [(0, b"GET /a HTTP/1.0\r\n"), (1, b"HTTP/1.0 200 OK\r\n"), (1, b"A: b\r\n\r\n\x7fELF")],
        [(0, dialogues.digest(1, 2)), (1, b"HTTP/1.1 401 No\r\n"), (0, dialogues.digest(1, 3))],
        *(dialogues.login_turns(service, b"secret") for service in dialogues.SERVICES),
    ]
    return [turns(0, (0, b""), *talk) for talk in talks]


def local_messages():
    named = BOOTP(chaddr=DEVICE, file=b"\x0c\1a") / DHCP(
        options=[("message-type", 3), ("dhcp-option-overload", 1), "end"]
    )
    lease = dhcp6.DHCP6_Reply() / dhcp6.DHCP6OptIA_NA(ianaopts=[dhcp6.DHCP6OptIAAddress()])
    lease /= dhcp6.DHCP6OptClientId(duid=dhcp6.DUID_LL()) / dhcp6.DHCP6OptClientFQDN(fqdn="a.lan")
    records = [DNSRR(rrname="a.local", rdata=V4_BACK.src), DNSRR(rrname="a._x._tcp.local", type="TXT", rdata=[b"md=a"])]
    options = inet6.ICMPv6NDOptPrefixInfo() / inet6.ICMPv6NDOptRouteInfo() / inet6.ICMPv6NDOptRDNSS(dns=["::1"])
    ndp = inet6.ICMPv6ND_RA() / options, inet6.ICMPv6ND_NS(), inet6.ICMPv6ND_NA() / inet6.ICMPv6NDOptDstLLAddr()
    return [
        turns(0, (0, named)),
        turns(1, (0, lease), (0, dhcp6.DHCP6_RelayForward() / dhcp6.DHCP6OptRelayMsg(message=lease))),
        turns(2, (1, DNS(qr=1, an=records))),
        turns(3, (0, b"NOTIFY * HTTP/1.1\r\nNT: a\r\nSERVER: b\r\n\r\n")),
        turns(4, (0, b"\0\1a.mips\0octet\0"), (1, b"\0\3\0\1\x7fELF")),
        turns(5, (0, ICMP() / (b"a" * 99)), (1, ICMP(type=0) / (b"b" * 99)), (0, ICMP() / (b"c" * 30))),
        turns(6, *((0, bytes(V6 / message)[40:]) for message in ndp)),
    ]


def seeds():
    ethernet = [content for link, content in frames() if link == 1]
    translated = bytes(OUT / IP(src="198.51.100.1", dst=V4.dst) / SYN)
    more = taps.seeds()
    return more | {
        "files": files() + more["files"],
        "frame": [bytes([LINKS.index(link), 0]) + content for link, content in frames() + more["frame"]],
        "packets": packets(),
        "stream": packets(),
        "ring": [b"\x01" + one + NEXT + b"\x0c" + other for one in ethernet for other in (one, translated)],
        "dhcp": list(DHCP_OPTIONS),
        "http": [NEXT.join(conversation(location)) for location in URLS],
        "dns": lookups(),
        "streams": connections(),
        "local": local_messages(),
        "url": list(URLS),
    }


if __name__ == "__main__":
    for target, contents in seeds().items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(contents):
            (folder / f"seed-{number}").write_bytes(content)
