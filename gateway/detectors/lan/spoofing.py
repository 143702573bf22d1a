"""ARP and NDP spoofing: a device tells others that a neighbour's address is its own.

An address changes hands for many good reasons, so a change alone is never enough. The marks of an attack are claims
that are pushed at one victim, and a fight with an owner who is still there.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from gateway.core.durations import DAY, HOUR, MINUTE, SECOND
from gateway.core.recent import Recent
from gateway.core.sighting import Sighting
from gateway.core.words import count, duration
from gateway.detectors.detector import Detector, Site
from gateway.detectors.lan.link import (
    LONG_AGO,
    MAN_IN_THE_MIDDLE,
    UPDATE_EVERY,
    VIRTUAL,
    addresses_of,
    against,
    host_at,
    is_group,
    is_router,
    way_out,
)
from gateway.incidents.finding import Finding
from gateway.incidents.kind import Kind
from gateway.inventory.inventory import Inventory
from gateway.protocols.observations import DhcpMessage, End, FlowActivity, NeighbourClaim

KIND = Kind(
    *("arp_spoofing", "lan", 1000401, "ARP or NDP spoofing", MAN_IN_THE_MIDDLE),
    severity=1,
    quiet=HOUR,
    update_every=UPDATE_EVERY,
    focus="attacker",
    advice="Unplug this device or take it off the Wi-Fi: it can read, change or cut its neighbours' traffic. "
    "Parental-control and firewall boxes work this way on purpose; if it is one, mark this as expected.",
)
RUN = 2 * MINUTE  # claims further apart than this are no one attempt
PUSHES = 3  # of an address that has an owner
BARRAGE = 20  # such replies, each within a second of the last, when nothing is known of an owner
COMEBACKS = 3
ANNOUNCING = 20 * SECOND  # a router that takes over announces it for a few seconds
ANNOUNCEMENTS, PAUSE = 8, 15 * SECOND
PROXIED = 4  # addresses that one MAC answers for, from which it is a proxy
MOST_MACS, MOST_ADDRESSES, MOST_CLAIMS, MOST_OWNERS = 1024, 1024, 16, 4
ALL_CLAIMS, COUNT_EVERY = 3072, 64  # of all MACs; and the claims that are noted between two counts of them

OnLink = tuple[int, str]  # a VLAN, and an address or a MAC


@dataclass(slots=True)
class Claim:
    """One MAC's latest run of claims to one address."""

    began: Sighting
    last: int  # clock
    router: bool  # when the run began. Forwarding for its victims since then is no alibi.
    used: bool = False  # it has told everyone, as an owner does
    pushes: int = 0  # to one neighbour, who had not asked
    told: str = ""  # the latest such neighbour
    replied: int = LONG_AGO  # the clock of the latest reply that nobody had asked for
    barrage: int = 0
    announcements: int = 0  # in a row
    announcing: tuple[int, int] = LONG_AGO, LONG_AGO  # the clocks of the first and the last of them
    comebacks: int = 0  # after an earlier owner had spoken again
    reason: str | None = None  # once it is found to be false


@dataclass(slots=True)
class Owner:
    """A MAC that has answered for an address, or used it."""

    mac: str
    first: int
    last: int
    router: bool
    settled: tuple[str, ...] = ()  # the forms of its claims that have nothing to add while it has no rival
    settled_until: int = 0  # clock


class ArpSpoofing(Detector):
    name = "arp_spoofing"
    kinds = (KIND,)
    wants = (NeighbourClaim, DhcpMessage, FlowActivity)

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._claims: Recent[OnLink, dict[str, Claim]] = Recent(MOST_MACS, DAY)  # by MAC, then address
        self._owners: Recent[OnLink, dict[str, Owner]] = Recent(MOST_ADDRESSES, DAY)  # by address, then MAC
        self._gateways: Recent[OnLink, bool] = Recent(64, 7 * DAY)  # as DHCP names them
        self._noted = 0
        self._ways_out: tuple[str, ...] = ()  # MACs, the latest first
        self._calm_from = 0  # the clock from which no reply that nobody asked for is recent

    def observe(self, seen: NeighbourClaim | DhcpMessage | FlowActivity, inventory: Inventory) -> Iterable[Finding]:
        if isinstance(seen, FlowActivity):
            if way := way_out(seen):
                self._ways_out = way, *[other for other in self._ways_out if other != way][:3]
                self.want(FlowActivity, False)
            return ()
        if isinstance(seen, DhcpMessage):
            self._on_lease(seen)
            return ()
        if seen.protocol == "NDP" and seen.form != "request" and not seen.override:  # a proxy's; it displaces nobody
            return ()
        clock, mac, address = seen.at.clock, seen.sender.mac or seen.mac, seen.address
        vlan = seen.at.interface.vlan
        owners = self._owners.get((vlan, address), clock) or {}
        owner = owners.get(mac) if len(owners) == 1 and clock > self._calm_from else None
        if owner and clock < owner.settled_until and seen.form in owner.settled:  # as nearly every claim is
            owner.last = clock
            return ()
        if owners and mac not in owners:
            self.want(FlowActivity)  # perhaps the router has been replaced
        if seen.mac != mac and (seen.mac in owners or seen.mac.startswith(VIRTUAL)) and seen.form != "unasked":
            mac = seen.mac
        elif seen.mac != mac and seen.mac in owners:  # passes the truth on, as a spoofer does when it stops
            return ()
        self._noted += 1
        if self._noted % COUNT_EVERY == 0:
            self._claims.shed(len, ALL_CLAIMS)
        claims = self._claims.put((vlan, mac), self._claims.get((vlan, mac), clock) or {}, clock)
        rightful = next(iter(owners.values()), None)
        rival = rightful if rightful and rightful.mac != mac else None
        claim = self._note(seen, claims, rival)
        if claim.router or (not claim.pushes and (mac in owners or len(claims) < MOST_CLAIMS)):
            self._note_owner(seen, mac, owners)
            owners[mac].settled_until = clock + DAY // 2
            owners[mac].settled = "reply", "announcement", *["request"] * (claim.used or claim.router)
        asked = claims.get(seen.receiver.address) if seen.form == "request" else None
        if asked and not (asked.used or asked.router) and not asked.reason and clock - asked.replied < RUN:
            asked.reason = "it then asked who has that address, which its owner would not"
            return (self._finding(seen, seen.receiver.address, asked, claims),)
        if not claim.reason and (rival or claim.pushes) and not claim.router:
            claim.reason = self._why_false(seen, claim, claims, rival)
        return (self._finding(seen, address, claim, claims),) if claim.reason else ()

    def _on_lease(self, message: DhcpMessage) -> None:
        if message.type == "ack":
            vlan = message.at.interface.vlan
            for address in message.routers[:2]:
                self._gateways.put((vlan, address), True, message.at.clock)
            for address in message.addresses:
                if not self._gateways.get((vlan, address), message.at.clock):
                    self._owners.discard((vlan, address))

    def _note(self, seen: NeighbourClaim, claims: dict[str, Claim], rival: Owner | None) -> Claim:
        clock, claim = seen.at.clock, claims.pop(seen.address, None)
        if claim is None or clock - claim.last > RUN:
            claim = Claim(seen.at, clock, is_router(seen.sender), used=claim is not None and claim.used)
        claims[seen.address] = claim
        if len(claims) > MOST_CLAIMS:
            del claims[next(iter(claims))]
        to_all = is_group(seen.receiver.mac) or seen.receiver.mac is None
        if seen.form == "unasked":
            claim.barrage = claim.barrage + 1 + seen.repeats if clock - claim.replied < 1.5 * SECOND else 1
            claim.replied, self._calm_from = clock, clock + RUN
        if seen.form == "unasked" or (seen.form == "request" and not to_all and self._is_borrowed(seen)):
            claim.pushes += 1 + seen.repeats
            claim.told = seen.receiver.address
        elif seen.form == "announcement":
            if clock - claim.announcing[1] > PAUSE:
                claim.announcements, claim.announcing = 0, (clock, clock)
            claim.announcements += 1 + seen.repeats
            claim.announcing = claim.announcing[0], clock
        elif seen.form == "request" and to_all:
            claim.used = True
        claim.comebacks += rival is not None and rival.last > claim.last
        claim.last = clock
        return claim

    def _note_owner(self, seen: NeighbourClaim, mac: str, owners: dict[str, Owner]) -> None:
        """The first of `owners` is the rightful one. It gives way once another has long had the address alone."""
        clock = seen.at.clock
        if owner := owners.get(mac):
            owner.last, owner.router = clock, owner.router or seen.router or is_router(seen.sender)
            if len(owners) > 1:
                for gone in [other for other, was in owners.items() if was.last < owner.first < clock - 5 * RUN]:
                    del owners[gone]
        else:
            if len(owners) == MOST_OWNERS:
                owners.popitem()
            owners[mac] = Owner(mac, clock, clock, seen.router or is_router(seen.sender))
        self._owners.put(_claimed(seen), owners, clock)

    def _why_false(
        self, seen: NeighbourClaim, claim: Claim, claims: dict[str, Claim], rival: Owner | None
    ) -> str | None:
        clock, own = seen.at.clock, self._own(seen.sender, seen.address, claims)
        gateway = rival is not None and (
            rival.router or rival.mac in self._ways_out or bool(self._gateways.get(_claimed(seen), clock))
        )
        if claim.pushes and (gateway or not claim.used):
            other = claims.get(claim.told)
            if other and other is not claim and other.told == seen.address and clock - other.last < RUN:
                return f"it also tells {seen.address} that it is {claim.told}, which puts it between the two"
            # A repeater has an address of its own too, and passes on the requests of a device that has roamed to it.
            forges = own and (gateway or claim.replied != LONG_AGO)
            fights = rival is not None and rival.last > claim.began.clock
            if rival and claim.pushes >= PUSHES and (forges or fights or seen.protocol == "NDP"):
                return f"it said so {count(claim.pushes, 'time')} to a neighbour that had not asked"
            if claim.barrage >= BARRAGE and seen.address not in addresses_of(seen.sender, self.site.inventory):
                return f"it said so {count(claim.barrage, 'time')} in a row to a neighbour that had not asked"
        if not rival or seen.mac.startswith(VIRTUAL):
            return None
        lasted = claim.announcing[1] - claim.announcing[0]
        insists = lasted >= ANNOUNCING and claim.announcements >= ANNOUNCEMENTS
        if own and insists and (gateway or claim.comebacks):
            return f"it has announced it to everyone {claim.announcements} times in {duration(lasted / SECOND)}"
        if gateway and claim.comebacks >= COMEBACKS and len(claims) < PROXIED and not self._shares(seen, own):
            return f"it took the address back {count(claim.comebacks, 'time')} after the router had answered for it"
        return None

    def _shares(self, seen: NeighbourClaim, own: str | None) -> bool:
        """Whether the claimant is the owner's second interface, or its stand-in: each speaks for the other."""
        clock = seen.at.clock
        rightful = next(iter(self._owners.get(_claimed(seen), clock) or ()), "")
        theirs = self._claims.get((seen.at.interface.vlan, rightful), clock) or {}
        stands_in = own is not None and seen.form != "reply" and own_address(theirs, (), seen.address)
        return own in theirs or bool(stands_in)

    def _finding(self, seen: NeighbourClaim, address: str, claim: Claim, claims: dict[str, Claim]) -> Finding:
        sender, clock = seen.sender, seen.at.clock
        mac = sender.mac or seen.mac
        owners = self._owners.get((seen.at.interface.vlan, address), clock) or ()
        owner = next((other for other in owners if other != mac), None)
        self.site.inventory.disown(mac, address, clock)
        if (other_half := claims.get(claim.told)) and other_half.told == address:
            self.site.inventory.disown(mac, claim.told, clock)
        if own := self._own(sender, address, claims):
            culprit = host_at(own, mac)
        else:
            culprit = End("::" if ":" in address else "0.0.0.0", 0, mac, True, None)
        return against(
            *(KIND, seen.at, culprit, End(address, 0, owner, True, None), seen.protocol),
            shown_by="arp" if seen.protocol == "ARP" else "icmpv6",
            began=claim.began,
            packets=1 + seen.repeats,
            flows=0,
            targets=sum(bool(other.reason) for other in claims.values()),
            summary=f"poses as {address}" + (f" to {claim.told}" if claim.told else ""),
            notes={
                "Usual": (f"{address} is at {owner}" if owner else "a device speaks only for its own address",),
                "Changed": (f"{mac} says that {address} is at {seen.mac if address == seen.address else mac}",),
            },
            reasons=(claim.reason or "",),
        )

    def _is_borrowed(self, seen: NeighbourClaim) -> bool:
        """Hosts check on a neighbour with requests to it alone, but from an address of their own."""
        if seen.protocol != "ARP" or seen.sender.mac in (self._owners.get(_claimed(seen), seen.at.clock) or ()):
            return False
        return seen.address not in addresses_of(seen.sender, self.site.inventory)

    def _own(self, sender: End, claimed: str, claims: dict[str, Claim]) -> str | None:
        return own_address(claims, addresses_of(sender, self.site.inventory), claimed)


def _claimed(seen: NeighbourClaim) -> OnLink:
    return seen.at.interface.vlan, seen.address


def own_address(claims: dict[str, Claim], known: Iterable[str], claimed: str) -> str | None:
    """Another address of the same IP version that a claimant uses."""
    used = (address for address, claim in reversed(claims.items()) if claim.used and not claim.reason)
    same_version = (address for address in (*used, *known) if (":" in address) == (":" in claimed))
    return next((address for address in same_version if address != claimed), None)
