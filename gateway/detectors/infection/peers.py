"""A search for peers: a bot without a fixed controller calls many addresses, each on another port, and few answer.

So does a program that shares files, and some bots use BitTorrent's own directory, the DHT. But they trade no files.
"""

import re
from dataclasses import dataclass, field

from gateway.core.durations import MINUTE
from gateway.core.sighting import Sighting
from gateway.detectors.infection import traits
from gateway.inventory.inventory import Contact, Inventory
from gateway.protocols.observations import FlowActivity

WINDOW = 10 * MINUTE
LASTING = MINUTE  # a game asks its servers in one burst
NETWORKS = 40  # different /16s that were called in vain
PORTS = 10  # on fewer it is a sweep
UNANSWERED = 0.7
TINY = 32  # bytes of payload
# BitTorrent's DHT and uTP, eMule, STUN, and the queries of game servers; then BitTorrent's trackers, and WireGuard.
KNOWN = re.compile(
    rb"d\d:|[\x01\x11\x21\x31\x41][\x00-\x02]|[\xe3-\xe5\xc5]|\x00\x01|\xff\xff|\xfe\xfd|\\"
    rb"|\0\0\x04\x17\x27\x10|[\1-\4]\0\0\0"
)
SHARES, SEARCHES = "shares_files/", "searches_for_peers/"  # before a MAC, in the inventory's state
DHT = b"d1:"
TRADE = re.compile(rb"\x13BitTorrent prot|\0\0\x04\x17\x27\x10\x19\x80|GET /(announce|scrape)\b")  # a peer; trackers
UTP = re.compile(rb"[\x01\x11\x21\x31\x41][\x00-\x02](?!\0\0)")  # with the zeros it is WireGuard
PIECES = 1_000_000  # bytes. A bot's modules, which some fetch by uTP, are smaller.
VARIED = 13  # different bytes among the first 16 of an encrypted connection


def note_trade(flow: FlowActivity, contact: Contact, inventory: Inventory) -> None:
    """Remember a device that a tracker or a peer has answered.

    One host that sends much may be a controller with a new program. So its address is kept, until a second one does.
    """
    if flow.server.local:
        return
    plain = TRADE.match(flow.sent_start)
    if plain or (contact.service.received >= PIECES and _could_be_peer(flow, contact)):
        known = inventory.state.get(name := SHARES + contact.profile.mac)
        news = True if plain or known not in (None, flow.server.address) else flow.server.address
        if news != known:
            inventory.keep(name, news)


def is_file_sharing(flow: FlowActivity, contact: Contact, inventory: Inventory) -> bool:
    """Whether it is a tracker or a peer, alive or not, of a device that shares files."""
    traded = inventory.state.get(SHARES + contact.profile.mac)
    if traded is not True and not (traded and SEARCHES + contact.profile.mac in inventory.state):
        return False
    start = flow.sent_start
    dead = not flow.answered and not start and contact.host is None and flow.server.port > 1023
    return dead or start.startswith(DHT) or TRADE.match(start) is not None or _could_be_peer(flow, contact)


def _could_be_peer(flow: FlowActivity, contact: Contact) -> bool:
    if contact.host is not None or flow.server.port <= 1023:
        return False
    start = flow.sent_start
    if flow.protocol == "UDP":
        return start.startswith(DHT) or UTP.match(start) is not None
    return len(set(start)) >= VARIED and not start.isascii() and not traits.is_tls(flow)


@dataclass(slots=True)
class Search:
    """One device's first datagrams to bare addresses, within a window."""

    began: Sighting
    calls: int = 0
    unanswered: int = 0
    cryptic: int = 0  # tiny, and of no known protocol
    harmless: int = 0  # of a known protocol that no bot searches by
    networks: set[str] = field(default_factory=set)
    ports: set[int] = field(default_factory=set)
    reported: int = 0  # of `calls`

    def add(self, flow: FlowActivity) -> bool:
        """Whether it is a search by now."""
        self.calls += 1
        if flow.answered:
            return False
        self.unanswered += 1
        start, address = flow.sent_start, flow.server.address
        self.cryptic += flow.sent_payload <= TINY * flow.sent_packets and any(start) and not KNOWN.match(start)
        self.harmless += not start.startswith(DHT) and KNOWN.match(start) is not None
        if len(self.networks) < NETWORKS:
            self.networks.add(address[:9] if ":" in address else address.rsplit(".", 2)[0])
        if len(self.ports) < PORTS:
            self.ports.add(flow.server.port)
        wide = len(self.networks) == NETWORKS and len(self.ports) == PORTS
        return wide and self.unanswered >= UNANSWERED * self.calls and flow.at.clock - self.began.clock >= LASTING

    @property
    def is_cryptic(self) -> bool:
        return self.cryptic >= UNANSWERED * self.unanswered

    def is_harmless(self, mac: str, inventory: Inventory) -> bool:
        return 2 * self.harmless > self.unanswered or SHARES + mac in inventory.state
