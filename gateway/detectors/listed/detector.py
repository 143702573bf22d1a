"""A device looks up or calls a host on one of the owner's lists. One incident for each device and entry."""

import json
from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated, Any

from gateway.core.durations import HOUR
from gateway.core.recent import Recent
from gateway.core.section import File, Limits, OneOrMore
from gateway.core.words import defanged
from gateway.detectors.detector import Detector, DetectorSettings, Site
from gateway.detectors.infection import habits
from gateway.incidents.finding import Finding, between
from gateway.incidents.kind import Kind
from gateway.inventory.inventory import Inventory
from gateway.inventory.profile import Profile
from gateway.protocols.observations import AAAA, NO_ERROR, A, DnsExchange, FlowActivity

if TYPE_CHECKING:
    from gateway.detectors.listed.index import Listing
    from gateway.detectors.listed.lists import Lists

KIND = Kind(
    *("listed_host", "infection", 1000308, "Contact with a listed host", "Potentially Bad Traffic"),
    quiet=6 * HOUR,
    update_every=HOUR,
    advice="Check what the list is for. If it names malware and the device connected, take the device off the network "
    "and reset it. If only a lookup was blocked, nothing was sent, but something on the device wants that host.",
)
MAX_LISTS = 16
SINKS = "0.0.0.0", "::", "127.0.0.1", "::1"  # what blocking resolvers answer
MOST_ENTRIES = 8  # of one device that are incidents of their own; the rest share one


class Outcome(IntEnum):
    """How far it got. An incident tells the furthest."""

    BLOCKED = 0
    RESOLVED = 1
    ATTEMPTED = 2
    CONNECTED = 3


WORDS = {
    Outcome.BLOCKED: "looked up {}, but was blocked or got no address",
    Outcome.RESOLVED: "looked up {}, and got an answer; no connection was seen",
    Outcome.ATTEMPTED: "tried to connect to {}, and got no answer",
    Outcome.CONNECTED: "connected to {}",
}
SEVERITIES = {Outcome.BLOCKED: 3, Outcome.RESOLVED: 2, Outcome.ATTEMPTED: 2, Outcome.CONNECTED: 1}


class ListedSettings(DetectorSettings):
    files: Annotated[tuple[File, ...], OneOrMore, Limits(max_length=MAX_LISTS)] = ()


class ListedHosts(Detector):
    name = "listed_host"
    kinds = (KIND,)
    Settings = ListedSettings

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._lists: Lists | None = None
        self._resolvers: Recent[str, bool] = Recent(16, 24 * HOUR)  # local ones, by address
        # By MAC, then entry: how far it got, the finding that says so, and the clock of the latest.
        self._told: Recent[str, dict[str, tuple[Outcome, Finding, int]]] = Recent(4 * self.most_open, KIND.quiet)

    def configure(self, settings: ListedSettings) -> None:
        files = settings.files if settings.enabled else ()
        if files and not self._lists:
            from gateway.detectors.listed.lists import Lists  # most configs name no list

            self._lists = Lists()
        if self._lists:
            self._lists.follow(files) if self.site.live else self._lists.read(files)
        self.wants = (DnsExchange, FlowActivity) if files else ()

    def problems(self) -> list[str]:
        return list(self._lists.errors.values()) if self._lists else []

    def observe(self, seen: DnsExchange | FlowActivity, inventory: Inventory) -> Iterable[Finding]:
        assert self._lists
        if isinstance(seen, DnsExchange):
            return self._on_lookup(seen, self._lists)
        contact = inventory.contact
        if contact is None or seen.group or seen.server.local or not seen.sent_packets:
            return ()
        name = contact.host and contact.host.name
        listing = self._lists.address(seen.server.address) or (name and self._lists.domain(name))
        if not listing or (seen.midstream and seen.client.port < seen.server.port):  # answering a caller
            return ()
        outcome = Outcome.CONNECTED if seen.answered else Outcome.ATTEMPTED
        counts = {"packets": seen.sent_packets, "bytes": seen.sent_bytes, "flows": seen.flows, "began": seen.began}
        finding = self._finding(seen, listing, name, outcome, **counts)
        if not finding.expected and not contact.service.suspect:
            inventory.suspect(contact.profile, contact.service)
        return (finding,)

    def _on_lookup(self, lookup: DnsExchange, lists: "Lists") -> Iterable[Finding]:
        client, clock = lookup.client, lookup.at.clock
        if lookup.server.local and lookup.code is not None:
            self._resolvers.put(lookup.server.address, True, clock)
        listing = next(filter(None, map(lists.domain, (lookup.name, *lookup.aliases))), None)
        if not listing or not client.device or self._resolvers.get(client.address, clock):
            return ()
        if lookup.addresses:
            resolved = any(address not in (*SINKS, lookup.server.address) for address in lookup.addresses)
        else:
            resolved = lookup.code == NO_ERROR and lookup.answer_bytes > 0 and lookup.type not in (A, AAAA)
        fields = {"wireshark_filter": f"dns.qry.name == {json.dumps(lookup.name)}", "packets": 1 + lookup.repeats}
        return (self._finding(lookup, listing, lookup.name, Outcome(resolved), **fields),)

    def _finding(
        self, seen: DnsExchange | FlowActivity, listing: "Listing", name: str | None, outcome: Outcome, **fields: Any
    ) -> Finding:
        assert seen.client.device
        mac, clock = seen.client.device.mac, seen.at.clock
        peer = {"domain": name} if listing.by_name else {"peer": seen.server.address}
        profile, host = (
            self.site.inventory.profiles.get(mac) or Profile(mac),
            defanged(name) if name else seen.server.address,
        )
        label = f" as {listing.label}" if listing.label else ""
        finding = between(
            *(KIND._replace(severity=SEVERITIES[outcome]), seen.at, seen.client, seen.server, seen.protocol),
            domain=name,
            proven=outcome >= Outcome.ATTEMPTED,  # any web page can make a browser look a name up
            summary=WORDS[outcome].format(host),
            notes={"Usual": (habits.in_words(profile, self.site),), "Changed": (f"it wants {host}, which is listed",)},
            reasons=(f"{listing.list} lists {defanged(listing.entry) if listing.by_name else listing.entry}{label}",),
            suppression={"device": mac, **peer, "kind": KIND.name},
            details={"listed": {"list": listing.list, "entry": listing.entry, "outcome": outcome.name.lower()}},
            **fields,
        )
        if self.site.suppressions.silence(finding):
            return replace(finding, key=(KIND.name, mac, ""), expected=True)
        told = self._told.put(mac, self._told.get(mac, clock) or {}, clock)
        for entry in [entry for entry, (_, _, last) in told.items() if clock - last >= KIND.quiet]:
            del told[entry]
        entry = listing.entry if listing.entry in told or len(told) < MOST_ENTRIES else ""
        before, furthest, _ = told.get(entry, (outcome, finding, clock))
        if outcome < before:
            finding = replace(furthest, at=seen.at, packets=finding.packets, bytes=finding.bytes, flows=finding.flows)
        told[entry] = max(outcome, before), finding, clock
        return replace(finding, key=(KIND.name, mac, entry), news=outcome > before, expected=False)
