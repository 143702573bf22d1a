"""The traits of a controller's channel that need no knowledge of the device's past.

Each is seen in some harmless traffic, so it takes a *mark*, which is rare, and more traits beside it.
"""

import re
from typing import NamedTuple

from gateway.detectors.owners import DYNAMIC_DOMAINS
from gateway.inventory.inventory import Contact
from gateway.inventory.profile import LASTING_MINUTES
from gateway.protocols.http import read_head
from gateway.protocols.observations import FlowActivity


class Trait(NamedTuple):
    weight: int
    words: str


ENOUGH = 6
SHELL = Trait(5, "the device sends the output of a command shell")
IRC = Trait(3, "it is IRC, the chat protocol through which many bots get their orders")
TELNET = Trait(3, "it goes to a telnet port on the internet")
NOT_TLS = Trait(3, "it uses the port of HTTPS, but is not encrypted")
DYNAMIC = Trait(3, "the name is from a dynamic-DNS service, where anyone gets one for free")
DISGUISED = Trait(3, "it posts in plain HTTP as a Windows browser, without the headers that browsers send")
REDIALS = Trait(2, "it connects anew for each check-in")
UNNAMED = Trait(1, "the device called the address directly, without looking up a name")
ODD_PORT = Trait(1, "no common service uses this port")
OPAQUE = Trait(1, "it uses no common protocol")
DEAD = Trait(1, "it keeps trying, though nothing answers")
IDLE = Trait(1, "very little data is exchanged, as when a bot waits for orders")

IDLE_BYTES = 4000  # of payload in a minute
REDIALLED = 6
HELLO = b"\x16"
HTTPS, TELNET_PORTS = 443, (23, 2323)
# Mail, the web, push services, MQTT, XMPP, SIP, STUN, VPNs and the like.
COMMON_PORTS = frozenset(
    (
        *(21, 22, 25, 53, 80, 110, 143, 443, 465, 500, 554, 587, 853, 993, 995, 1194, 1883, 1935, 3389, 3478, 4500),
        *(5060, 5061, 5222, 5223, 5228, 5671, 5683, 5684, 8080, 8443, 8883, 51820),
    )
)
TLS_START = re.compile(rb"[\x14-\x17]\x03|[\x80-\x83].\x01[\x00\x03]", re.DOTALL)
# HTTP, SSH, RTSP, MQTT, XMPP, AMQP, a PROXY header; then STUN, OpenVPN, and the messengers that borrow port 443;
# then RDP, VNC, BitTorrent and Minecraft, which people use with their own and their friends' homes.
COMMON_START = re.compile(
    rb"GET |POST|PUT |HEAD|OPTI|CONN|DESC|PRI |SSH-|\x10.{1,2}\0[\4\6]|<\?xm|<str|AMQP|PROXY"
    rb"|\0[\1\3]..\x21|\0.[\x38\x50]|WA|ED\0|\x16\xf1"
    rb"|\x03\0\0..\xe0|RFB |\x13Bit|[\x08-\x7f]\0[\x80-\xff]?[\1-\x7f][\4-\x7f][\w.-]{4}",
    re.DOTALL,
)
# Text, or a header with small numbers in it. Messengers and proxies on port 443 start with random bytes instead.
UNENCRYPTED = re.compile(rb"\xef\xbb\xbf|[ -~\r\n]{4,}\0*\Z|(?![\xdd\xee\xef])[^\0]{0,2}\0[^\0]{0,2}\0")
IRC_CLIENT = re.compile(rb"(\xef\xbb\xbf)?(NICK |CAP LS|JOIN #|PONG :)")
IRC_SERVER = re.compile(rb":[\w-]+[.\w-]*( NOTICE| 0\d\d|$)|NOTICE |PING :")
TELNET_OPTION = re.compile(rb"\xff[\xfb-\xfe]")
SHELL_OUTPUT = re.compile(
    rb"uid=\d|(/bin/)?(ba|a|da)?sh(: |-\d)|root@|BusyBox v|Microsoft Wind|Windows PowerS|Linux \S+ \d"
)


def is_tls(flow: FlowActivity) -> bool:
    return TLS_START.match(flow.sent_start) is not None


def marks_of(flow: FlowActivity, contact: Contact, disguised: bool) -> list[Trait]:
    marks = [DISGUISED] if disguised else []
    if flow.protocol == "TCP" and not flow.midstream:
        start, port = flow.sent_start, flow.server.port
        if not TLS_START.match(start):
            if SHELL_OUTPUT.match(start):
                marks.append(SHELL)
            if IRC_CLIENT.match(start) or IRC_SERVER.match(flow.received_start.rstrip(b"\0")):
                marks.append(IRC)
            if port in TELNET_PORTS and _is_odd_telnet(flow, contact):
                marks.append(TELNET)
            elif port == HTTPS and _is_opaque(start) and UNENCRYPTED.match(start):
                marks.append(NOT_TLS)
            # Owners reach their own homes by such names too, but with TLS, SSH or a VPN.
            if contact.host and contact.host.name.endswith(DYNAMIC_DOMAINS) and _is_opaque(start):
                marks.append(DYNAMIC)
    return marks


def traits_of(flow: FlowActivity, contact: Contact, marks: list[Trait]) -> list[Trait]:
    """The marks, and the lesser traits. None counts what another has counted."""
    service, tcp = contact.service, flow.protocol == "TCP"
    explained = not {SHELL, IRC, NOT_TLS}.isdisjoint(marks)
    holds = {
        REDIALS: tcp and service.answered and service.flows >= max(REDIALLED, service.minutes / 3),
        UNNAMED: contact.host is None and not flow.server.local and not flow.midstream,
        ODD_PORT: service.port not in COMMON_PORTS and TELNET not in marks,
        OPAQUE: tcp and not explained and not flow.midstream and _is_opaque(flow.sent_start),
        DEAD: not service.answered,
        IDLE: flow.sent_payload + flow.received_payload < IDLE_BYTES * max(flow.minutes, 1),
    }
    return marks + [trait for trait, held in holds.items() if held]


def poses_as_browser(request: bytes) -> bool:
    """Every browser sends Accept-Language, and with a POST says which page it comes from."""
    if not request.startswith(b"POST ") or b"Windows NT" not in request:
        return False
    head = read_head(request)
    agent = head.headers.get("user-agent", "")
    missing = head.cut is None and not {"referer", "origin", "accept-language"} & head.headers.keys()
    return missing and agent.startswith("Mozilla/") and "Windows NT" in agent


def _is_odd_telnet(flow: FlowActivity, contact: Contact) -> bool:
    """A real session negotiates its options. One port that never answers shows nothing: it may be a stale setting."""
    service, profile = contact.service, contact.profile
    if service.answered:
        return not TELNET_OPTION.match(flow.sent_start)
    return any(
        other.suspect or (other is not service and other.port in TELNET_PORTS and other.minutes >= LASTING_MINUTES)
        for other in profile.all_services()
    )


def _is_opaque(start: bytes) -> bool:
    """Zeros tell nothing: they are what is left in a capture that was stripped."""
    return len(start) > 1 and any(start) and not TLS_START.match(start) and not COMMON_START.match(start)
