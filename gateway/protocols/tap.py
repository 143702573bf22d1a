# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Hands each packet to its parser, and gives back the observations.

Everything here depends on the packets and their clock alone, never on where a batch ends.
"""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.gateway.core import records
from cython.cimports.gateway.core.batch import Batch
from cython.cimports.gateway.core.memory import Memory
from cython.cimports.gateway.core.records import AHEAD, FIN, RST, TCP, UDP, Packet, prefetch
from cython.cimports.gateway.protocols.assembly import Assembly
from cython.cimports.gateway.protocols.budgets import ADVERTISEMENT, DHCP
from cython.cimports.gateway.protocols.contacts import Contacts, Lane
from cython.cimports.gateway.protocols.dialogues import Dialogues, read_call
from cython.cimports.gateway.protocols.discovery import MDNS_PORT, SSDP_PORT, read_mdns, read_ssdp
from cython.cimports.gateway.protocols.dns import DNS_PORT, Dns
from cython.cimports.gateway.protocols.echoes import Pings
from cython.cimports.gateway.protocols.neighbours import (
    FREE_CLAIMS,
    NEIGHBOUR_ADVERTISEMENT,
    ROUTER_ADVERTISEMENT,
    SOLICITATION,
    Neighbours,
    link_sighting,
    vlan_of,
)
from cython.cimports.gateway.protocols.observer import (
    DIALOGUE,
    LEFT_OUT,
    OPAQUE,
    SILENT,
    SPLIT_HELLO,
    UNKNOWN,
    WEB_BODY,
    WEB_HEAD,
    Observer,
)
from cython.cimports.gateway.protocols.slots import blend
from cython.cimports.gateway.protocols.tap import (
    DHCP6_CLIENT,
    DHCP6_SERVER,
    DHCP_CLIENT,
    DHCP_SERVER,
    EARLY_DATAGRAMS,
    ECHO6_REPLY,
    ECHO6_REQUEST,
    ECHO_REPLY,
    ECHO_REQUEST,
    ICMP_HEADER,
)
from cython.cimports.gateway.protocols.tls import read_hello, starts_hello
from cython.cimports.gateway.protocols.web import TFTP_PORT, Web
from cython.cimports.gateway.track.tables import Tables
from cython.cimports.libc.stdint import int64_t, uint64_t

from gateway.protocols import advertisements, dhcp, dialogues, discovery, dns, tls, web

WHOLE = tuple(
    dict.fromkeys(
        rule for parser in (advertisements, dhcp, dialogues, discovery, dns, tls, web) for rule in parser.WHOLE
    )
)
CAN_BE_MALFORMED = ("dns", "tls", "dhcp", "neighbour", "router_advertisement", "announcement")


@cython.cfunc
@cython.exceptval(-1, check=False)
def on_segment(tap: Tap, packet: cython.pointer[Packet], role: cython.int) -> cython.int:
    """Return what the flow is from now on."""
    observer: Observer = tap.observer
    if role == DIALOGUE and (packet.payload or packet.flags & (FIN | RST)):
        return tap.dialogues.read(packet)
    if not packet.payload or role == OPAQUE:
        return tap.web.segment(packet, role) if role == WEB_HEAD and packet.flags & (FIN | RST) else role
    if not packet.payload_captured:
        return tap.dialogues.begin(packet, True) if role == SILENT else role
    if DNS_PORT in (packet.source_port, packet.destination_port):
        tap.dns.segment(packet)
        return UNKNOWN
    if role == SPLIT_HELLO:
        return read_hello(observer, tap.assembly, packet, False)
    letter: cython.uchar = observer.data[observer.start]
    if letter == 22 and starts_hello(observer):  # at any time, as after STARTTLS or a proxy's CONNECT
        return read_hello(observer, tap.assembly, packet, True)
    if letter == 23 and role == SILENT and observer.starts(observer.start, b"\x17\3\3"):  # TLS, past its hello
        return OPAQUE
    if role in (WEB_BODY, WEB_HEAD) or letter in b"DGHOPR":
        role = tap.web.segment(packet, role)
    if role not in (SILENT, UNKNOWN):
        return role
    if letter == ord("{"):
        read_call(observer, packet)
    elif role == SILENT or letter == ord("U"):
        return tap.dialogues.begin(packet, role == SILENT)
    return UNKNOWN


@cython.cfunc
@cython.exceptval(-1, check=False)
def on_dhcp(observer: Observer, packet: cython.pointer[Packet]) -> cython.int:
    if not observer.budgets.afford(DHCP, blend(observer.secret, packet.source_mac), observer.clock):
        return 0
    read: Any = dhcp.read_dhcp6 if packet.traits & records.IPV6 else dhcp.read_dhcp
    at: object = link_sighting(observer, packet)
    sender: object = observer.end(cython.address(observer.sender))
    receiver: object = observer.end(cython.address(observer.receiver))
    try:
        observer.found.append(read(observer.copy(observer.start, observer.stop), at, sender, receiver))
    except ValueError:
        observer.faults[DHCP] += packet.payload == packet.payload_captured
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def on_datagram(tap: Tap, packet: cython.pointer[Packet], lane: cython.pointer[Lane]) -> cython.int:
    observer: Observer = tap.observer
    source: cython.int = packet.source_port
    destination: cython.int = packet.destination_port
    if packet.traits & records.FRAGMENT:
        return tap.dns.fragment(packet)
    if source == MDNS_PORT and destination != DNS_PORT:
        return read_mdns(observer, tap.dns.walker, packet)
    if DNS_PORT in (source, destination):
        return tap.dns.datagram(packet)
    if destination in (DHCP_SERVER, DHCP_CLIENT):
        return 0 if packet.traits & records.IPV6 else on_dhcp(observer, packet)
    if destination in (DHCP6_CLIENT, DHCP6_SERVER):
        return on_dhcp(observer, packet) if packet.traits & records.IPV6 else 0
    if SSDP_PORT in (source, destination):
        return read_ssdp(observer, packet)
    lane.datagrams += lane.role != OPAQUE
    if lane.datagrams >= EARLY_DATAGRAMS and destination != TFTP_PORT:
        lane.role = OPAQUE
        return 0
    return tap.web.datagram(packet) if packet.payload_captured > 4 and observer.data[observer.start] == 0 else 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def on_advertisement(observer: Observer, packet: cython.pointer[Packet]) -> cython.int:
    account: uint64_t = blend(observer.secret, packet.source_mac)
    key: uint64_t = observer.digest(
        blend(account + vlan_of(observer, packet), packet.source.low), observer.start - 4, observer.stop
    )
    repeats: cython.int = observer.news(ADVERTISEMENT, account, key, 1, FREE_CLAIMS)
    if repeats == LEFT_OUT:
        return 0
    message: bytes = observer.copy(observer.start - ICMP_HEADER, observer.stop)
    at: Any = link_sighting(observer, packet)
    sender: Any = observer.end(cython.address(observer.sender))
    try:
        observer.found.append(advertisements.read_advertisement(message, at, sender, repeats))
    except ValueError:
        observer.faults[ADVERTISEMENT] += packet.payload == packet.payload_captured
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def on_icmp(tap: Tap, packet: cython.pointer[Packet]) -> cython.int:
    """Errors and the link's own housekeeping are no contacts."""
    observer: Observer = tap.observer
    six: cython.bint = packet.protocol == records.ICMP6
    if packet.traits & records.ERROR:
        return 0
    # The header is found from the payload, and a fragment may have none.
    if not packet.payload_captured or (packet.traits & records.FRAGMENT and not packet.traits & records.REQUEST):
        return tap.contacts.count(packet) if not six or packet.traits & records.REQUEST else 0
    kind: cython.int = observer.data[observer.start - ICMP_HEADER]
    if six and kind == ROUTER_ADVERTISEMENT:
        return on_advertisement(observer, packet)
    if six and kind in (SOLICITATION, NEIGHBOUR_ADVERTISEMENT):
        return tap.neighbours.ndp(packet, kind)
    if six and kind > ECHO6_REPLY:
        return 0
    tap.contacts.count(packet)
    reply: cython.bint = kind == (ECHO6_REPLY if six else ECHO_REPLY)
    return tap.pings.read(packet, reply) if reply or kind == (ECHO6_REQUEST if six else ECHO_REQUEST) else 0


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def run_timers(tap: Tap, clock: int64_t) -> cython.int:
    while min(tap.contacts.timers.next, tap.dns.timers.next) <= clock:
        if tap.dns.timers.next <= tap.contacts.timers.next:
            tap.observer.clock = tap.dns.timers.next
            tap.dns.give_up(tap.dns.timers.pop())
        else:
            tap.observer.clock = tap.contacts.timers.next
            tap.contacts.report(tap.contacts.timers.pop())
    return 0


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def on_packet(tap: Tap, packet: cython.pointer[Packet]) -> cython.int:
    lane: cython.pointer[Lane] = tap.contacts.lanes + packet.flow.index
    if packet.events & records.OPENS or packet.flow.fresh:
        lane[0] = Lane(0, 0, 0, SILENT, 0)
    run_timers(tap, packet.moment.clock)
    tap.observer.enter(packet)
    if packet.protocol == records.ARP:
        return tap.neighbours.arp(packet)
    if packet.protocol in (records.ICMP, records.ICMP6):
        return on_icmp(tap, packet)
    tap.contacts.count(packet)
    if packet.protocol == UDP:
        return on_datagram(tap, packet, lane)
    if packet.protocol != TCP:
        lane.role = OPAQUE
    elif not packet.traits & records.FRAGMENT:
        lane.role = on_segment(tap, packet, lane.role)
    return 0


@cython.cclass
class Tap(Memory):
    def __init__(self, tables: Tables, key: bytes = b"", scale: cython.int = 1) -> None:
        self.observer = observer = Observer(key)
        self.assembly = Assembly(observer)
        self.contacts, self.dns = Contacts(observer, tables.flows_size, scale), Dns(observer, self.assembly)
        self.dialogues, self.neighbours = Dialogues(observer), Neighbours(observer)
        self.pings, self.web = Pings(observer), Web(observer, self.assembly)

    @cython.ccall
    def process(self, batch: Batch, clock: int64_t) -> list[Any]:
        """The observations of a tracked batch, and those that are due by `clock`, in order."""
        observer: Observer = self.observer
        observer.batch, observer.data, observer.found = batch, batch.data, []
        index: cython.int = 0
        while True:
            index = self.contacts.skim(batch, index, min(self.contacts.timers.next, self.dns.timers.next))
            if index == batch.packet_count:
                break
            if index + AHEAD < batch.packet_count:
                prefetch(self.contacts.lanes + batch.packets[index + AHEAD].flow.index)
            on_packet(self, batch.packets + index)
            index += 1
        run_timers(self, clock)
        observer.clock = clock
        observer.data = self.dns.walker.data = self.assembly.buffer  # let go of the source's memory
        self.observed += len(observer.found)
        return observer.found

    def finish(self) -> list[Any]:
        """What the contacts have not reported yet."""
        self.observer.found = []
        while self.contacts.timers.count:
            self.contacts.report(self.contacts.timers.pop())
        self.observed += len(self.observer.found)
        return self.observer.found

    def stats(self) -> dict[str, Any]:
        left_out, malformed = self.observer.budgets.left_out, self.observer.malformed
        return {
            "observations": self.observed,
            "observations_left_out": left_out,
            "malformed_messages": {topic: malformed[topic] for topic in CAN_BE_MALFORMED},
            "redirects_skipped": left_out["redirect"],
        }
