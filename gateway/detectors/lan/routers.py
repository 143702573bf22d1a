"""A rogue IPv6 router: a device that offers itself as the way out while the true router is still there."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from ipaddress import ip_network

from gateway.core.durations import HOUR, MINUTE, SECOND
from gateway.core.sighting import Sighting
from gateway.detectors.detector import Detector, Site
from gateway.detectors.lan import link
from gateway.detectors.lan.link import (
    LONG_AGO,
    Elders,
    ServerSettings,
    against,
    host_at,
    is_router,
    listed,
    look_for_life,
    way_out,
)
from gateway.incidents.finding import Finding
from gateway.incidents.kind import Kind
from gateway.inventory.inventory import Inventory
from gateway.protocols.observations import End, FlowActivity, NeighbourClaim, RouterAdvertisement

KIND = Kind(
    *("rogue_router", "lan", 1000404, "Rogue IPv6 router", link.MAN_IN_THE_MIDDLE),
    severity=1,
    quiet=HOUR,
    update_every=link.UPDATE_EVERY,
    focus="attacker",
    advice="If this is a spare router, or a computer that shares its connection, turn its router advertisements off. "
    "Otherwise unplug it: other devices send their IPv6 traffic through it.",
)
LONGEST_GAP = 30 * MINUTE  # between a router's advertisements (RFC 4861), so by then all routers have been heard
STORM, STORM_SPAN = 20, 3 * SECOND  # RFC 4861 allows one advertisement to everyone in that time
ORDINARY = 10 * SECOND  # for which a device has been a client, before it advertises
HIGH = 1
ALL_NODES = End("ff02::1", 0, "33:33:00:00:00:01", True, None)
SHORTEST_PREFIX = 16  # bits; a shorter one is no link's, and a shorter route is one to the internet


@dataclass(slots=True, eq=False)
class Router:
    end: End
    vlan: int
    since: int = LONG_AGO  # clock of its first advertisement
    heard: int = LONG_AGO
    advertises: bool = True  # or else it is known to forward IPv4 only
    preference: int = 0
    latest: RouterAdvertisement | None = None
    storm: tuple[int, int] = 0, 0  # since when, and how many
    reason: str = ""  # once it is found to be a rogue
    usual: str = ""


class RogueRouters(Detector):
    name = "rogue_router"
    kinds = (KIND,)
    wants = (RouterAdvertisement,)
    Settings = ServerSettings

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._routers: Elders[Router] = Elders()
        self._kept: list[object] | None = None  # None until the stored routers are read
        self._doubts_until = 0  # clock; until then a device that is not known to be a router counts as advertising

    def observe(
        self, seen: RouterAdvertisement | NeighbourClaim | FlowActivity, inventory: Inventory
    ) -> Iterable[Finding]:
        if not isinstance(seen, RouterAdvertisement):
            if seen.at.clock < self._doubts_until:
                return self._on_life(seen, inventory)
            look_for_life(self, False)
            return ()
        if not _attracts(seen):
            return ()
        if self._kept is None:
            self._kept = inventory.state.get(self.name, [])
            for mac, address, vlan, preference in inventory.state.get(self.name, ()):
                router = Router(host_at(address, mac), vlan, preference=preference)
                self._routers.add(f"{vlan} {mac}", router, seen.at.clock)
        found = list(self._on_advertisement(seen, inventory))
        settled = [one for one in self._routers if one.since == LONG_AGO or one.heard - one.since >= LONGEST_GAP]
        kept = [
            [one.end.mac, one.end.address, one.vlan, one.preference]
            for one in settled
            if one.end.mac and not one.reason
        ]
        if kept != self._kept:
            self._kept = [*kept]
            inventory.keep(self.name, kept)
        return found

    def _on_life(self, seen: NeighbourClaim | FlowActivity, inventory: Inventory) -> Iterable[Finding]:
        """A router may not advertise for half an hour, or never, but it shows itself in other ways."""
        if isinstance(seen, NeighbourClaim):
            mac, when = seen.sender.mac if is_router(seen.sender) else None, seen.at
        else:
            mac, when = way_out(seen), seen.began
        if not mac:
            return ()
        vlan = seen.at.interface.vlan  # a flow has none, so on a tagged link only ARP and NDP bear witness
        witness = self._routers.get(f"{vlan} {mac}") or Router(End("", 0, mac, True, None), vlan, advertises=False)
        return self._beside(witness, when.clock, seen.at, inventory)

    def _on_advertisement(self, seen: RouterAdvertisement, inventory: Inventory) -> Iterator[Finding]:
        clock, vlan = seen.at.clock, seen.at.interface.vlan
        key = f"{vlan} {seen.sender.mac or seen.sender.address}"
        router = self._routers.get(key) or self._routers.add(key, Router(seen.sender, vlan, clock, clock), clock)
        router.end, router.heard, router.preference, router.latest = seen.sender, clock, seen.preference, seen
        since, number = router.storm if clock - router.storm[0] < STORM_SPAN else (clock, 0)
        router.storm = since, number + 1 + seen.repeats * (number > 0)
        if is_router(router.end):  # it has taken the old one's place since it alerted
            router.reason = ""
        if not router.reason and not self._is_trusted(router):
            self._doubts_until = clock + LONGEST_GAP
            look_for_life(self, True)
            router.reason = _forged(seen, router.storm[1]) if seen.preference == HIGH else ""
        if not router.reason:
            yield from self._beside(router, clock, seen.at, inventory)
        elif router.end.mac not in self.settings.allow:
            yield self._finding(router, seen.at)

    def _is_trusted(self, router: Router) -> bool:
        stands_in = router.latest is not None and (router.latest.mac or "").startswith(link.VIRTUAL)
        return (
            is_router(router.end) or router.end.mac in self.settings.allow or (stands_in and router.preference < HIGH)
        )

    def _beside(self, witness: Router, heard: int, at: Sighting, inventory: Inventory) -> Iterator[Finding]:
        """Whoever advertised before `witness` was heard is there beside it, and has not replaced it."""
        if witness.reason:
            return
        trusted = self._is_trusted(witness)
        for other in self._routers:
            present = other.latest is not None and other.since < heard and at.clock - other.heard < LONGEST_GAP
            if other is witness or other.vlan != witness.vlan or other.reason or not present or self._is_trusted(other):
                continue
            if (trusted or witness.since < other.since) and (reason := _intrudes(other, witness, inventory)):
                other.reason, other.usual = reason, f"the router is {witness.end.mac or witness.end.address}"
                yield self._finding(other, at)

    @staticmethod
    def _finding(router: Router, at: Sighting) -> Finding:
        seen = router.latest
        assert seen
        offers = "the preferred router" if seen.preference == HIGH else "a router"
        return against(
            *(KIND, at, router.end, ALL_NODES, "IPv6-ICMP", "icmpv6.type == 134"),
            key=(KIND.name, seen.at.interface.name, router.vlan),  # one incident, however many MACs it forges
            began=seen.at,
            packets=1 + seen.repeats,
            flows=0,
            summary=f"offers itself as {offers}" + (f", with DNS {listed(seen.resolvers)}" if seen.resolvers else ""),
            notes={
                "Usual": (router.usual or "only a router advertises itself, and seldom",),
                "Changed": (f"{router.end.mac or router.end.address} tells every device to send through it",),
            },
            reasons=(router.reason,),
        )


def _is_wide(network: str) -> bool:
    return int(network.rpartition("/")[2]) < SHORTEST_PREFIX


def _attracts(seen: RouterAdvertisement) -> bool:
    """Whether it draws traffic for the internet. A Thread border router offers a route to its own mesh only."""
    return seen.lifetime > 0 or any(_is_wide(route) and not route.startswith("f") for route in seen.routes)


def _forged(seen: RouterAdvertisement, storm: int) -> str:
    """What no working router does, for when the true one is not in sight."""
    for prefix in seen.prefixes:
        if _is_wide(prefix) or ip_network(prefix, strict=False).is_link_local:
            return f"it asks to be preferred, with the prefix {prefix}, which no link can have"
    if any(resolver.startswith("ff") for resolver in seen.resolvers):
        return "it asks to be preferred, and names a multicast address as the DNS server"
    return f"it asks to be preferred, {storm} times within 3 s" if storm >= STORM else ""


def _intrudes(other: Router, usual: Router, inventory: Inventory) -> str:
    if usual.advertises and other.preference < usual.preference:  # a reserve
        return ""
    seen, profile, preferred = other.latest, inventory.profile_of(other.end), other.preference > usual.preference
    assert seen
    late = usual.advertises and other.since - usual.since > LONGEST_GAP
    # Routers that back each other up give the same prefixes, and one is preferred.
    twins = usual.latest is not None and bool(seen.prefixes) and usual.latest.prefixes == seen.prefixes
    if preferred and usual.advertises and (late or not twins):
        return "it asks to be preferred to the router, which is still there"
    if profile and profile.services and other.since != LONG_AGO:
        before = seen.at.time - profile.first_seen - (other.heard - other.since)
        if before > (ORDINARY if usual.advertises or preferred else LONGEST_GAP):
            return "it has been an ordinary device until now, and the router is still there"
    return "it is new, and the router is still there" if late else ""
