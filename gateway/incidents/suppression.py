"""Suppressions: the config's way to say that some traffic is expected."""

import json
from collections.abc import Mapping, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Annotated, Any, NamedTuple

from gateway.core.addresses import canonical_mac
from gateway.core.device import Device
from gateway.core.section import After, Before, Limits, Section, adapter
from gateway.incidents.finding import Account
from gateway.incidents.kind import Kind
from gateway.inventory.inventory import Inventory
from gateway.inventory.names import canonical_device, folded

Mac = Annotated[str, After(canonical_mac)]
DeviceName = Annotated[str, After(canonical_device)]
Network = Annotated[IPv4Network | IPv6Network, Before(lambda text: ip_network(str(text).strip(), strict=False))]


def is_called(device: Device | None, address: str, name: str, names: Mapping[str, str]) -> bool:
    """Whether a MAC, address or configured name means this end of a flow. A device chooses its DHCP name: not that."""
    return name == address or (device is not None and name in (device.mac, folded(names.get(device.mac, ""))))


class Traffic(NamedTuple):
    """What a suppression is matched against."""

    kind: Kind
    source: tuple[Device | None, str]  # with its address
    target: tuple[Device | None, str]
    port: int
    domain: str | None = None


class Suppression(Section):
    """Matches traffic that fits every key given."""

    device: DeviceName | None = None  # the attacker
    victim: DeviceName | None = None
    peer: Network | None = None  # the other end from `device` or `victim`; either end without them
    port: Annotated[int, Limits(ge=1, le=65535)] | None = None  # the destination's
    domain: Annotated[str, After(lambda text: folded(text).strip("*."))] | None = None  # with its subdomains
    kind: str | None = None  # or a family
    reason: str = ""  # for whoever reads the config

    def __post_init__(self) -> None:
        if not (self.device or self.victim or self.peer or self.port or self.domain or self.kind):
            raise ValueError(
                "give a device, victim, peer, port, domain or kind; without any it would silence everything"
            )

    def given(self) -> dict[str, Any]:
        """The keys that are set, as JSON and TOML hold them."""
        return dict(adapter(Suppression).dump_python(self, mode="json", exclude_defaults=True))

    def matches(self, traffic: Traffic, names: Mapping[str, str]) -> bool:
        kind, source, target, port, domain = traffic
        ends = [target] if self.device else [source] if self.victim else [source, target]
        return (
            self.kind in (None, kind.name, kind.family)
            and self.port in (None, port)
            and (self.domain is None or f".{domain or ''}".endswith(f".{self.domain}"))
            and (self.device is None or is_called(*source, self.device, names))
            and (self.victim is None or is_called(*target, self.victim, names))
            and (self.peer is None or any(ip_address(address) in self.peer for _, address in ends))
        )


class Suppressions:
    """All that are in force."""

    def __init__(self, inventory: Inventory) -> None:
        self.configured: Sequence[Suppression] = ()
        self.expected: Sequence[Suppression] = ()  # those that the owner added with `gateway expect`
        self._inventory = inventory

    def __bool__(self) -> bool:
        return bool(self.configured or self.expected)

    def match(self, traffic: Traffic) -> bool:
        return any(entry.matches(traffic, self._inventory.names) for entry in (*self.configured, *self.expected))

    def silence(self, account: Account) -> bool:
        """One with several attackers is silenced only if each of them is."""
        target, port = (account.victim, account.destination), account.destination_port or 0
        return bool(self) and all(
            self.match(Traffic(account.kind, (device, account.source), target, port, account.domain))
            for device in account.attackers or [None]
        )


def as_toml(entry: Mapping[str, Any]) -> str:
    """An offered suppression, ready to paste into the config. A JSON string is a TOML string too."""
    return "\n".join(["[[suppress]]", *(f"{key} = {json.dumps(value)}" for key, value in entry.items())])
