"""A rogue DHCP server: a second one that gives other settings while the usual one is still there."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from gateway.core.addresses import mac_number, subnet_of
from gateway.core.durations import HOUR, MINUTE
from gateway.core.sighting import Sighting
from gateway.detectors.detector import Detector, Site
from gateway.detectors.lan import link
from gateway.detectors.lan.link import (
    LONG_AGO,
    Elders,
    ServerSettings,
    against,
    host_at,
    ipv4_of,
    is_router,
    listed,
    look_for_life,
    way_out,
)
from gateway.incidents.finding import Finding
from gateway.incidents.kind import Kind
from gateway.inventory.inventory import Inventory
from gateway.protocols.observations import DhcpMessage, End, FlowActivity, NeighbourClaim

KIND = Kind(
    *("rogue_dhcp", "lan", 1000402, "Rogue DHCP server", link.MAN_IN_THE_MIDDLE),
    severity=1,
    quiet=6 * HOUR,
    update_every=link.UPDATE_EVERY,
    focus="attacker",
    advice="If this is a spare router or an access point, turn its DHCP server off. Otherwise unplug it: it chooses "
    "where other devices send their traffic and lookups. Then reconnect those that took an address from it.",
)
SENIOR = 10 * MINUTE  # a server that was there this much earlier is the usual one
GUESS = "two servers gave one request different answers; neither was known, and this one was the quicker"


@dataclass(slots=True, eq=False)
class Server:
    end: End
    version: int
    vlan: int
    since: int = LONG_AGO  # clock
    heard: int = LONG_AGO
    first_transaction: int | None = None
    answer: DhcpMessage | None = None  # its latest
    subnet: str | None = None  # of its latest lease
    routers: tuple[str, ...] = ()
    resolvers: tuple[str, ...] = ()
    usual: "Server | None" = None  # once it is found to be a rogue: the one that it competes with
    reason: str = ""
    forwards: bool = False
    checked: int = LONG_AGO  # the clock when that was last looked up

    @property
    def routes(self) -> bool:
        return is_router(self.end) or bool(self.answer and self.answer.relay)

    def gives(self) -> str:
        router = f"router {listed(self.routers)} and " if self.version == 4 else ""
        return f", with {router}DNS {listed(self.resolvers)}" if self.subnet else ""


class RogueDhcp(Detector):
    name = "rogue_dhcp"
    kinds = (KIND,)
    wants = (DhcpMessage,)
    Settings = ServerSettings

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._servers: Elders[Server] = Elders()
        self._kept: list[object] | None = None  # None until the stored servers are read
        self._changed = False  # perhaps, since they were kept
        self._doubts: dict[str, tuple[Server, Server]] = {}  # by the usual router's address: its server, and the new

    def observe(self, seen: DhcpMessage | NeighbourClaim | FlowActivity, inventory: Inventory) -> Iterable[Finding]:
        if not isinstance(seen, DhcpMessage):
            return self._on_life(seen)
        if self._kept is None:
            self._kept = inventory.state.get(self.name, [])
            for mac, address, version, vlan, subnet, routers, resolvers in inventory.state.get(self.name, ()):
                given = {"subnet": subnet, "routers": tuple(routers), "resolvers": tuple(resolvers)}
                server = Server(host_at(address, mac), version, vlan, **given)
                self._servers.add(f"{version} {vlan} {mac or address}", server, seen.at.clock)
        if not seen.from_server:
            return self._on_choice(seen, inventory) if seen.type == "request" and seen.version == 4 else ()
        if not (seen.addresses or seen.type == "nak" or (seen.version == 6 and seen.resolvers)):
            return ()  # such as a boot server's, which adds to the usual one's offer
        found = list(self._on_answer(seen))
        if self._changed:
            self._keep(inventory)
        return found

    def _keep(self, inventory: Inventory) -> None:
        self._changed = False
        usual = [server for server in self._servers if not server.usual]
        kept = [
            [one.end.mac, one.end.address, one.version, one.vlan, one.subnet, one.routers, one.resolvers]
            for one in usual
        ]
        if kept != self._kept:
            self._kept = [*kept]
            inventory.keep(self.name, kept)

    def _on_answer(self, answer: DhcpMessage) -> Iterator[Finding]:
        clock, vlan = answer.at.clock, answer.at.interface.vlan
        key = f"{answer.version} {vlan} {answer.sender.mac or answer.sender.address}"
        server = self._servers.get(key) or self._servers.add(
            key, Server(answer.sender, answer.version, vlan, clock, clock, answer.transaction), clock
        )
        before = server.end, server.usual, server.subnet, server.routers, server.resolvers, server.answer is None
        server.end, server.heard, server.answer = self._sender_of(answer, server), clock, answer
        if is_router(server.end):  # it has taken the old one's place since it alerted
            server.usual = None
        if answer.type != "nak":
            server.subnet = subnet_of(answer.addresses[0]) if answer.addresses else "none"
            server.routers, server.resolvers = answer.routers, answer.resolvers
        self._changed |= before != (server.end, server.usual, server.subnet, server.routers, server.resolvers, False)
        for other in self._servers:
            if other is not server and not (server.usual or other.usual) and _compete(server, other):
                usual, new = self._ranked(server, other)
                if (reason := self._conflict(usual, new, clock)) and self._accuse(new, usual, reason) and new is other:
                    yield self._finding(other, answer.at)
        if server.version == 6 and not server.usual and (main := self._home_server(server)):
            self._accuse(server, main, "it is neither the router nor the DHCP server, and hands out a DNS server")
        if server.usual and server.end.mac not in self.settings.allow:
            yield self._finding(server, answer.at)

    def _sender_of(self, answer: DhcpMessage, server: Server) -> End:
        """A router's messages have no device. Nor have those of a stranger that uses an odd hop limit."""
        sender, clock = answer.sender, answer.at.clock
        if sender.device or not sender.mac or answer.relay:
            return sender
        if clock - server.checked > MINUTE:
            server.checked, server.forwards = clock, self.site.extractor.devices.routes(mac_number(sender.mac))
        return sender if server.forwards else replace(sender, device=host_at(sender.address, sender.mac).device)

    def _ranked(self, one: Server, other: Server) -> list[Server]:
        """The usual server, and the newcomer. Of two that are seen at once, a rogue is the one that wins the race."""
        senior = abs(one.since - other.since) > SENIOR
        raced = one.first_transaction == other.first_transaction

        def standing(server: Server) -> tuple[bool, bool, int]:
            return server.end.mac in self.settings.allow, server.routes and not senior, server.since * (2 * raced - 1)

        return sorted((one, other), key=standing, reverse=True)

    def _conflict(self, usual: Server, new: Server, clock: int) -> str | None:
        if not new.answer or not new.subnet or clock - new.heard > HOUR:
            return None
        if _one_request(usual.answer, new.answer):
            if usual.first_transaction == new.first_transaction and not usual.routes:
                return GUESS
            return "it and the usual server gave one request different answers"
        if new.version == 6:
            return None
        if usual.heard > new.since > usual.since:
            return "the usual server still answers too, with other settings"
        if usual.routers and new.routers and usual.routers[0] not in new.routers and len(self._doubts) < Elders.MOST:
            self._doubts[usual.routers[0]] = usual, new
            look_for_life(self, bool(self._doubts))
        return None

    def _on_life(self, seen: NeighbourClaim | FlowActivity) -> Iterator[Finding]:
        """A starved server answers nobody. But if its router is still there, nothing has been replaced."""
        for router, (usual, new) in list(self._doubts.items()):
            if isinstance(seen, NeighbourClaim):
                alive = (seen.address, seen.at.interface.vlan) == (router, new.vlan) and seen.sender.mac != new.end.mac
            else:
                alive = seen.began.clock > new.since and usual.end.mac is not None and way_out(seen) == usual.end.mac
            if new.usual or seen.at.clock - new.heard > HOUR:
                del self._doubts[router]
            elif alive and self._accuse(new, usual, f"it names another router while {router} is still there"):
                yield self._finding(new, seen.at)
        look_for_life(self, bool(self._doubts))

    def _home_server(self, server: Server) -> Server | None:
        """The IPv4 server, if this DHCPv6 server is just one of its clients, and not the DNS server that it names."""
        fours = [other for other in self._servers if other.version == 4 and other.routers and not other.usual]
        address = ipv4_of(server.end, self.site.inventory)
        if not (address and server.resolvers) or any(
            f.end.mac == server.end.mac or address in f.routers + f.resolvers for f in fours
        ):
            return None
        return next((other for other in fours if (other.vlan, other.subnet) == (server.vlan, subnet_of(address))), None)

    def _on_choice(self, request: DhcpMessage, inventory: Inventory) -> Iterator[Finding]:
        """A switch hides an offer that goes to the client alone. The client's choice of it goes to everyone."""
        vlan = request.at.interface.vlan
        answered = [(server, server.answer) for server in self._servers if server.answer and server.vlan == vlan]
        chosen = request.server_id
        if not chosen or any(chosen in (answer.server_id, server.end.address) for server, answer in answered):
            return
        for usual, answer in answered:
            known = not usual.usual and (usual.routes or request.at.clock - usual.since > SENIOR)
            if known and _one_request(answer, request) and chosen not in usual.routers:
                owner = next((one for one in inventory.profiles.values() if chosen in one.addresses), None)
                hidden = Server(host_at(chosen, owner.mac if owner else None), 4, vlan)
                if self._accuse(hidden, usual, "a client turned the usual server's offer down, and took this one's"):
                    yield self._finding(hidden, request.at, request)
                return

    def _accuse(self, server: Server, usual: Server, reason: str) -> bool:
        if is_router(server.end) or server.end.mac in self.settings.allow:
            return False
        server.usual, server.reason, self._changed = usual, reason, True
        return True

    @staticmethod
    def _finding(server: Server, at: Sighting, request: DhcpMessage | None = None) -> Finding:
        message, usual = request or server.answer, server.usual
        assert message
        assert usual
        client = message.sender if request else message.receiver
        client = replace(client, address=next(iter(message.addresses), client.address), port=0)
        return against(
            *(KIND, at, server.end, client, "UDP", "dhcp" if server.version == 4 else "dhcpv6"),
            began=message.at,
            flows=0,
            summary=f"hands out addresses{server.gives()}",
            notes={
                "Usual": (f"addresses come from {usual.end.address} ({usual.end.mac}){usual.gives()}",),
                "Changed": (f"{server.end.address} answers too",),
            },
            reasons=(server.reason,),
            proven=server.reason != GUESS,
        )


def _compete(one: Server, other: Server) -> bool:
    """They differ, and serve one subnet or have answered one request. Any other may be another link's."""
    if one.version != other.version or one.vlan != other.vlan:
        return False
    if one.subnet == other.subnet:
        return one.routers != other.routers or set(one.resolvers) != set(other.resolvers)
    return _one_request(one.answer, other.answer)


def _one_request(one: DhcpMessage | None, other: DhcpMessage | None) -> bool:
    if one is None or other is None:
        return False
    return one.transaction == other.transaction and one.client_mac == other.client_mac
