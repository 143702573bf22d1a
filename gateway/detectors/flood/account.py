# cython: annotation_typing=False, infer_types=True, cdivision=False, wraparound=True, nonecheck=True
"""Tells a case as a finding."""

from ipaddress import ip_network
from operator import sub
from typing import Any

from gateway.core.addresses import mac_text, subnet_of
from gateway.core.device import Device
from gateway.core.words import count
from gateway.detectors.flood import proof
from gateway.detectors.flood.case import Case
from gateway.detectors.flood.kinds import ADVICE, AMPLIFIERS, SCAN
from gateway.detectors.flood.poll import MOST_CHOICES
from gateway.detectors.flood.verdict import Verdict
from gateway.incidents.finding import Finding, direction_of

WIRESHARK_PROTOCOLS = {"TCP": "tcp", "UDP": "udp", "ICMP": "icmp", "IPv6-ICMP": "icmpv6", "GRE": "gre"}
TOP_PORTS = 5


def finding_of(case: Case, clock: int) -> Finding:
    """The case as it stands, with the packets since its last finding."""
    opening, meter = case.opening, case.meter
    witness = case.blamed[0].witness if case.blamed else opening
    attackers = tuple(party.witness.sender for party in case.blamed)
    spoofed = bool(attackers) and _spoofed(case, witness, attackers)
    source = case.sources.leader
    if spoofed and case.sources.winner() is None:  # the device's own address says more than one of thousands
        source = next((own for own in attackers[0].addresses if (":" in own) == (":" in source)), source)
    elif attackers and not spoofed:
        source = witness.source
    targets, ports = _targets(case), max(meter.ports + case.before[4], len(case.destination_ports.votes))
    port = case.destination_ports.winner()
    if port == 0 and ports > MOST_CHOICES:  # most verdicts were on the ARP or pings that came before a port scan
        port = None
    sources = max(meter.sources + (0 if case.scan else case.before[3] - 1), len(case.sources.votes))
    many_bots = len(attackers) > 1 and not spoofed and sources < 1.2 * len(attackers)
    direction = direction_of(bool(attackers) or witness.source_local, opening.destination_local)
    fields: dict[str, Any] = {
        "direction": direction,
        "protocol": max(
            case.protocols.votes, key=lambda name: (name != "ARP" or port == 0, case.protocols.votes[name])
        ),
        "source": source,
        "destination": opening.destination,
        "source_port": case.source_ports.winner() or None,
        "destination_port": port or None,
        "source_mac": mac_text(witness.source_mac),
        "destination_mac": mac_text(opening.destination_mac),
        "attackers": attackers,
        "victim": opening.receiver if targets == 1 or case.kind.name == "port_scan" else None,
        "spoofed": spoofed,
        "sources": len(attackers) if many_bots else 1 if case.sources.winner() else sources,
        "targets": targets,
        "ports": 1 if port is not None else min(ports, 65536),
    }
    packets, size, flows = map(sub, case.sums, case.reported)
    case.reported = case.sums
    case.told = Finding(
        **fields,
        key=case.key,
        kind=case.kind,
        at=case.latest,
        began=case.began,
        made=clock,
        expected=case.expected,
        packets=packets,
        bytes=size,
        flows=flows,
        score=case.score / case.verdicts,
        proven=proof.is_proven(case),
        reasons=case.reasons,
        service=_service(fields) if case.kind.name == "reflection" else None,
        notes=_found(case) if case.kind.family == SCAN else {},
        advice=ADVICE.get(direction),
        wireshark_filter=_filter(case, fields),
        suppression=_suppression(case, fields),
    )
    return case.told


def _targets(case: Case) -> int:
    """A scanner's counts may include the few hosts that it talks to anyway."""
    meter = case.meter
    if not case.scan:
        return max(meter.targets, 2) if case.wide else 1
    once_each = meter.packets < 2 * meter.targets  # so those from before the meter are further ones
    targets: int = max(meter.targets + case.before[3] * once_each, len(case.destinations.votes))
    if case.destinations.winner() is not None and targets <= MOST_CHOICES:
        return 1
    return min(targets, 256) if meter.one_subnet and ":" not in case.opening.destination else targets


def _subnet(case: Case) -> str:
    """That its targets are in."""
    destination, bits = case.opening.destination, case.meter.host_bits
    return str(ip_network((destination, 32 - bits), strict=False)) if 8 < bits <= 16 else subnet_of(destination)


def _spoofed(case: Case, witness: Verdict, attackers: tuple[Device, ...]) -> bool:
    if ":" in witness.source:  # a device has several IPv6 addresses, and not all are known
        return len(case.sources.votes) > 2 * len(attackers) + 2
    own = {address for device in attackers for address in device.addresses}
    if len(attackers) == 1 and len(case.sources.votes) > 3 and case.sources.winner() is None and len(case.parties) == 1:
        return True
    return witness.source not in own and (bool(own) or case.sources.winner() is None)


def _service(fields: dict[str, Any]) -> str | None:
    """What reflects: the senders, or else the device that is asked."""
    ports = [port for port in (fields["source_port"], fields["destination_port"]) if port]
    if fields["sources"] == 1:
        ports.reverse()
    if not ports:
        return None
    place = f"{fields['protocol']} port {ports[0]}"
    return f"{AMPLIFIERS[ports[0]]} ({place})" if ports[0] in AMPLIFIERS else place


def _found(case: Case) -> dict[str, tuple[str, ...]]:
    """What a scan looked for most, and what answered it."""
    notes: dict[str, tuple[str, ...]] = {}
    ports = case.destination_ports
    top = [
        port
        for port in sorted(ports.votes, key=ports.votes.__getitem__, reverse=True)
        if port and ports.share(port) > 0.1
    ]
    if top and ports.winner() is None and case.kind.name != "port_scan":
        notes["Top ports"] = (", ".join(map(str, top[:TOP_PORTS])),)
    total, answers = case.meter.answers
    if answers:
        shown = dict.fromkeys(f"{address} port {port}" if port else address for address, port in answers)
        more = f", and {count(total - len(answers), 'more answer')}" if total > len(answers) else ""
        notes["Answered"] = (", ".join(shown) + more,)
    return notes


def _filter(case: Case, fields: dict[str, Any]) -> str:
    protocol = fields["protocol"] if fields["protocol"] == case.protocols.winner() else None
    ip = "ipv6.{}" if ":" in fields["source"] else "arp.{}.proto_ipv4" if protocol == "ARP" else "ip.{}"
    terms = []
    if case.sources.winner() and len(fields["attackers"]) < 2:
        terms.append(f"{ip.format('src')} == {case.sources.winner()}")
    elif fields["attackers"] and fields["destination_mac"]:
        macs = dict.fromkeys(device.via or device.mac for device in fields["attackers"])
        terms.append(f"eth.src in {{{', '.join(macs)}}}")
    if fields["targets"] == 1 or not terms:
        terms.append(f"{ip.format('dst')} == {fields['destination']}")
    elif case.kind.family != SCAN:
        terms.append(f"{ip.format('dst')} == {_subnet(case)}")
    if protocol in WIRESHARK_PROTOCOLS:
        port, name = fields["destination_port"], WIRESHARK_PROTOCOLS[protocol]
        terms.append(f"{name}.dstport == {port}" if port else name)
        if case.kind.name == "reflection" and fields["source_port"]:
            terms.append(f"{name}.srcport == {fields['source_port']}")
    return " && ".join(terms)


def _suppression(case: Case, fields: dict[str, Any]) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    attackers, destination, scan = fields["attackers"], fields["destination"], case.kind.family == SCAN
    lan_sweep = scan and fields["targets"] > 1 and fields["direction"] in ("lateral", "inbound")
    if len(attackers) == 1 or (case.sources.winner() and not attackers):
        entry["device"] = attackers[0].mac if len(attackers) == 1 else case.sources.winner()
        if lan_sweep or (not scan and fields["targets"] > 1):
            entry["peer"] = _subnet(case)
        elif fields["targets"] == 1:
            entry["peer"] = destination
    elif fields["targets"] > 1:
        entry["peer"] = _subnet(case)
    else:
        entry["victim"] = destination
    port, mixed = fields["destination_port"], lan_sweep or case.kind.name == "telnet_sweep"  # ARP, pings, several ports
    if port and not mixed and case.destination_ports.share(port) + case.destination_ports.share(0) > 0.98:
        entry["port"] = port
    return entry | {"kind": case.kind.name}
