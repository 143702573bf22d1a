"""What a detector reports: who, what, against whom, how sure and why."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from gateway.core.device import Device
from gateway.core.sighting import Sighting
from gateway.incidents.kind import Kind
from gateway.protocols.observations import End

Direction = Literal["outbound", "inbound", "lateral", "transit"]


def direction_of(attacker_local: bool, victim_local: bool) -> Direction:
    if attacker_local:
        return "lateral" if victim_local else "outbound"
    return "inbound" if victim_local else "transit"


@dataclass(kw_only=True, slots=True, init=False, repr=False, eq=False)
class Account:
    """What a finding and an incident both say. Never change one: use `replace`.

    They are not frozen only because that would make them three times as slow to build.
    """

    kind: Kind
    direction: Direction
    protocol: str
    source: str  # the attacker; one of them, if there are many `sources`
    destination: str  # the victim or the peer; one of them, if there are many `targets`
    source_port: int | None = None  # None where it varies
    destination_port: int | None = None
    source_mac: str | None = None  # of the frames, so perhaps a router's
    destination_mac: str | None = None
    domain: str | None = None  # the peer's, where it is known
    service: str | None = None  # that the attack is carried out through
    attackers: tuple[Device, ...] = ()  # the local devices that send it; never a router
    victim: Device | None = None
    spoofed: bool = False  # the attackers use addresses that are not theirs
    packets: int = 1  # a finding's are those since the last finding with its key, and an incident's are their sum
    bytes: int = 0
    flows: int = 1
    sources: int = 1  # in all, so far
    targets: int = 1
    ports: int = 1
    score: float = 1
    proven: bool = True  # enough to cut its attackers off, where the config asks for that
    reasons: tuple[str, ...] = ()
    summary: str | None = None  # what happened, in a few words, where packets a second would not say it
    notes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # further lines for people, by label
    advice: str | None = None  # instead of its kind's
    wireshark_filter: str
    suppression: Mapping[str, Any] = field(default_factory=dict)  # the narrowest `[[suppress]]` entry that silences it
    eve: Mapping[str, Any] = field(default_factory=dict)  # Suricata's own further fields, such as `http`
    details: Mapping[str, Any] = field(default_factory=dict)  # further fields under EVE's `gateway`


@dataclass(kw_only=True, slots=True)
class Finding(Account):
    key: Hashable  # findings with one key are one incident, until `quiet` has passed. Start it with the kind.
    at: Sighting  # the latest packet that shows it
    began: Sighting | None = None  # the first, if that is an earlier one
    made: int = 0  # the clock when it was found, if that is after `at`, as in a tick
    news: bool = False  # worth an update at once, as a new attacker or a worse kind is anyway
    expected: bool | None = None  # whether it is suppressed, if its detector has asked already

    @property
    def clock(self) -> int:
        return self.made or self.at.clock


def between(kind: Kind, at: Sighting, source: End, destination: End, protocol: str, **fields: Any) -> Finding:
    """A finding against the device at `source`. `fields` add to what follows from the two ends, or replace it."""
    who, ip = source.device.mac if source.device else source.address, "ipv6" if ":" in source.address else "ip"
    usual: dict[str, Any] = {
        "key": (kind.name, who, destination.address),
        "direction": direction_of(source.local, destination.local),
        "source": source.address,
        "destination": destination.address,
        "destination_port": destination.port or None,
        "source_mac": source.mac,
        "destination_mac": destination.mac,
        "attackers": (source.device,) if source.device else (),
        "victim": destination.device,
        "wireshark_filter": f"{ip}.addr == {source.address} && {ip}.addr == {destination.address}",
        "suppression": {"device": who, "peer": destination.address, "kind": kind.name},
    }
    return Finding(kind=kind, at=at, protocol=protocol, **usual | fields)
