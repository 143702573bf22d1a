# cython: annotation_typing=False, infer_types=True, cdivision=False, wraparound=True, nonecheck=True
"""Observations: neutral, typed facts about traffic. Text in them comes from packets, and is hostile.

They come in the order of `at.clock`. What only repeats an earlier one is folded: it is left out for a while, and then
counted in the next one's `repeats`. docs/protocols.md has the spans and the budgets.

The frequent ones are dataclasses, which observations.pxd turns into compiled records.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from gateway.core.device import Device
from gateway.core.sighting import Sighting

NO_ERROR, SERVER_FAILURE, NO_SUCH_NAME, REFUSED = 0, 2, 3, 5  # DNS's response codes
A, CNAME, NULL, PTR, MX, TXT, AAAA = 1, 5, 10, 12, 15, 16, 28  # and its record types


@dataclass(frozen=True)
class End:
    """One end of a flow."""

    address: str
    port: int
    mac: str | None  # of the frame, so perhaps a router's
    local: bool
    device: Device | None


@dataclass(frozen=True)
class FlowActivity:
    """What a *contact* did since its last report. A contact is all flows of one client to one address and port.

    The first report comes within two seconds of the first packet. While packets go on, later ones come each minute,
    and more rarely as the contact ages: within 15 minutes of a packet, and within a minute of a megabyte.
    """

    at: Sighting  # the clock of the report; the time and frame of the latest packet
    began: Sighting  # the first packet that this report counts
    client: End  # its port is that of the latest flow
    server: End
    protocol: str  # TCP, UDP, ICMP, IPv6-ICMP, or IP's number for it
    stage: Literal["start", "ongoing", "end"]  # "end": a later report, and the last connection has closed
    flows: int  # opened since the last report
    answered_flows: int  # answered since the last report
    refused_flows: int  # reset in place of an answer
    sent_packets: int  # by the client
    sent_bytes: int  # of whole frames
    received_packets: int
    received_bytes: int
    sent_payload: int  # bytes above TCP or UDP
    received_payload: int
    minutes: int  # minutes of the clock with a packet, but for one that an earlier report has counted
    answered: bool  # ever
    midstream: bool  # its start was not seen, so which end is the client is a guess
    group: bool  # to a multicast or broadcast address
    sent_start: bytes  # up to 16 bytes of the client's first payload; the same in each report
    received_start: bytes


@dataclass(frozen=True)
class OtherTraffic:
    """A device's packets that no FlowActivity counts, as in a flood or a sweep. At most one a minute."""

    at: Sighting
    end: End
    flows: int
    sent_packets: int
    sent_bytes: int
    received_packets: int
    received_bytes: int


@dataclass(frozen=True)
class DnsExchange:
    """A question with its answer, or five seconds after it got none."""

    at: Sighting
    client: End
    server: End
    protocol: str  # UDP or TCP
    name: str  # in lower case, without the last dot; odd bytes and dots inside a label are spelt \xNN
    type: int  # asked for
    code: int | None  # of the response; None if there was none
    aliases: tuple[str, ...]  # the CNAME chain, in order
    addresses: tuple[str, ...]  # of the A and AAAA records
    ttl: int  # seconds; the least of the answers', or 0
    answer_bytes: int  # in the values of all answers
    repeats: int


@dataclass(frozen=True)
class TlsHello:
    at: Sighting
    client: End
    server: End
    name: str | None  # of the server, in lower case
    repeats: int


class HttpExchange(NamedTuple):
    """A request alone, if it is the client's first to that host for a while or follows a redirect; or a redirect."""

    at: Sighting
    size: int  # of the frame
    client: End
    server: End
    request: bytes  # its head, for `http.read_head`; empty if it was not seen
    response: bytes  # empty for a request alone
    host: str | None  # of a request alone; in lower case, without the port


class Download(NamedTuple):
    """A file that starts like a Linux program or a script, fetched in the clear."""

    at: Sighting
    client: End
    server: End
    protocol: Literal["http", "tftp"]
    host: str | None
    path: str | None  # None if the request was not seen
    agent: str | None  # HTTP's User-Agent
    start: bytes  # of the file, up to 32 bytes


class RemoteCall(NamedTuple):
    """A line of JSON-RPC straight over TCP, as Stratum is."""

    at: Sighting
    sender: End
    receiver: End
    method: str
    text: bytes  # as much of the line as its first packet holds; it may hold a password
    repeats: int


class Refusal(NamedTuple):
    secret: int  # a hash of what was tried, to tell attempts apart
    legible: bool  # else `secret` is only of the sizes or the user, and may be the same for different passwords
    attempts: int
    of_passwords: bool  # by the server's delay, or by being too short for a key; only set where it is not legible
    everyday: bool = False  # the client is a program that services start again at once when it fails
    digest: tuple[int, int] | None = None  # hashes of all that went into one but the password, and of the digest itself


class Login(NamedTuple):
    """A login that was refused or, for SSH, a connection that has the shape of that."""

    at: Sighting
    began: Sighting
    client: End
    server: End
    service: Literal["ssh", "ftp", "telnet", "http", "rtsp", "mqtt"]
    refusal: Refusal


class Echoes(NamedTuple):
    """The pings from one host to another, since the last report, that are unlike the one before or their request."""

    at: Sighting
    began: Sighting
    client: End
    server: End
    bytes: int  # of their payloads
    novel_requests: int  # whose content is not the last one's, beyond a stamp at its start
    resized_requests: int  # novel, and of another size than the last
    unnumbered_requests: int  # novel, but with the last one's identifier and sequence number
    altered_replies: int  # whose content is not their request's


@dataclass(frozen=True)
class DhcpMessage:
    """DHCP or DHCPv6. None is folded."""

    at: Sighting
    sender: End
    receiver: End
    version: Literal[4, 6]
    type: str  # in lower case, as the RFCs name it: discover, offer, request, ack, nak, solicit, advertise, reply, ...
    from_server: bool
    transaction: int
    client_mac: str | None  # the hardware address in the message; in DHCPv6, that in the client's DUID
    addresses: tuple[str, ...]  # that a server gives, or that a client asks for or has
    name: str | None  # the client's host name
    vendor_class: str | None
    server_id: str | None  # an address; in DHCPv6 a DUID in hex
    relay: str | None  # the relay agent's address
    routers: tuple[str, ...]
    resolvers: tuple[str, ...]
    lease: int | None  # seconds


@dataclass(frozen=True)
class NeighbourClaim:
    """ARP or NDP says that `address` is at `mac`. One that changes an address's MAC is never folded."""

    at: Sighting
    sender: End
    receiver: End  # its address is the one that is asked for or told; its MAC is the frame's
    protocol: Literal["ARP", "NDP"]
    address: str
    mac: str
    # "request": in passing, by asking for another; "reply": to a request that was seen; "unasked": a reply to none;
    # "announcement": to everyone, of its own accord.
    form: Literal["request", "reply", "unasked", "announcement"]
    router: bool  # NDP's flags
    override: bool
    repeats: int


class RouterAdvertisement(NamedTuple):
    at: Sighting
    sender: End
    mac: str | None  # from its option, or else the frame's
    lifetime: int  # seconds as a default router; 0 if it is none
    preference: int  # -1, 0 or 1
    managed: bool  # addresses come from DHCPv6
    prefixes: tuple[str, ...]
    routes: tuple[str, ...]  # that have a lifetime
    resolvers: tuple[str, ...]
    repeats: int


class Announcement(NamedTuple):
    """What a device says of itself in mDNS or SSDP."""

    at: Sighting
    sender: End
    protocol: Literal["mdns", "ssdp"]
    name: str | None  # mDNS: the host name, without `.local`, that it gives for the address that it sends from
    addresses: tuple[str, ...]  # mDNS: all that it gives a host name for, which a sleep proxy does for others
    services: tuple[str, ...]  # such as `_hap._tcp`, or SSDP's type
    product: str | None  # mDNS's model, or SSDP's SERVER
