"""What the detectors of attacks on the link share."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Generic, Protocol, TypeVar

from gateway.core.device import Device
from gateway.core.durations import DAY, MINUTE
from gateway.core.section import Limits
from gateway.core.sighting import Sighting
from gateway.detectors.detector import Detector, DetectorSettings
from gateway.incidents.finding import Finding, between
from gateway.incidents.kind import Kind
from gateway.incidents.suppression import Mac
from gateway.inventory.inventory import Inventory
from gateway.protocols.observations import End, FlowActivity, NeighbourClaim

MAN_IN_THE_MIDDLE = "Potentially Bad Traffic"
UPDATE_EVERY = 10 * MINUTE
# Routers that stand in for each other share one of these MACs: VRRP (and CARP), HSRP and GLBP.
VIRTUAL = "00:00:5e:00:01", "00:00:5e:00:02", "00:00:0c:07:ac", "00:00:0c:9f:f", "00:05:73:a0:0", "00:07:b4:0"
LONG_AGO = -(2**62)  # the clock of what was known before the start


class Heard(Protocol):
    heard: int  # clock


Member = TypeVar("Member", bound=Heard)


class Elders(Generic[Member]):
    """The few that serve the links. When it is full the newest gives way, so forged MACs only replace each other."""

    MOST, LIFETIME = 32, 30 * DAY

    def __init__(self) -> None:
        self._members: dict[str, Member] = {}
        self.get = self._members.get

    def __iter__(self) -> Iterator[Member]:
        return iter(self._members.values())

    def add(self, key: str, member: Member, clock: int) -> Member:
        for gone in [key for key, old in self._members.items() if LONG_AGO < old.heard < clock - self.LIFETIME]:
            del self._members[gone]
        if len(self._members) >= self.MOST:
            self._members.popitem()
        self._members[key] = member
        return member


class ServerSettings(DetectorSettings):
    allow: Annotated[tuple[Mac, ...], Limits(max_length=64)] = ()


def is_router(end: End) -> bool:
    """Of the sender of a message that never leaves the link. What a router sends is no device's."""
    return end.device.router if end.device else end.mac is not None


def is_group(mac: str | None) -> bool:
    return mac is not None and mac[1] in "13579bdf"


def look_for_life(detector: Detector, wanted: bool) -> None:
    """Get the observations that show who is there. They are many, so only while something is in doubt."""
    detector.want(NeighbourClaim, wanted)
    detector.want(FlowActivity, wanted)


def way_out(flow: FlowActivity) -> str | None:
    """The MAC through which the internet has just answered."""
    return flow.server.mac if flow.received_payload and not flow.server.local else None


def host_at(address: str, mac: str | None) -> End:
    return End(address, 0, mac, True, Device(mac, None, (address,)) if mac else None)


def addresses_of(end: End, inventory: Inventory) -> tuple[str, ...]:
    """Those that the sender of a frame is known to use, whatever this one says."""
    profile = inventory.profiles.get(end.mac or "")
    return profile.addresses if profile else ()


def ipv4_of(end: End, inventory: Inventory) -> str | None:
    return next((address for address in addresses_of(end, inventory) if ":" not in address), None)


def listed(addresses: Sequence[str]) -> str:
    return " and ".join(addresses[:4]) or "none"


def against(
    kind: Kind, at: Sighting, culprit: End, victim: End, protocol: str, shown_by: str, **fields: Any
) -> Finding:
    """A finding against the sender of a frame. `shown_by` is a Wireshark filter for the protocol."""
    device = culprit.device or (Device(culprit.mac, None, ()) if culprit.mac else None)
    usual = {
        "key": (kind.name, culprit.mac or culprit.address),
        "direction": "lateral",
        "attackers": (device,) if device else (),
        "wireshark_filter": f"eth.src == {culprit.mac} && {shown_by}" if culprit.mac else shown_by,
        "suppression": {"device": culprit.mac or culprit.address, "kind": kind.name},
    }
    return between(kind, at, culprit, victim, protocol, **usual | fields)
