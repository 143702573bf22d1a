# cython: annotation_typing=False, infer_types=True, cdivision=False, wraparound=True, nonecheck=True
"""Whether a verdict is more of an open case, and whether that case has shown itself to be of another kind."""

from gateway.core.durations import SECOND
from gateway.detectors.flood.case import FULL_POLLS, Case
from gateway.detectors.flood.kinds import FLOOD, KINDS, SCAN, TELNET_PORTS
from gateway.detectors.flood.reading import Reading
from gateway.detectors.flood.verdict import Verdict
from gateway.incidents.kind import Kind

MAJORITY = 0.75  # of the verdicts, that rename an attack on a victim
TELNET_HOSTS = 3  # that make a sweep a telnet sweep
FAST, STEADY = 1000, 100  # packets a second
FAST_REPEATS, STEADY_REPEATS = 6, 20  # packets to each port of each host, at those rates. A scan retries less.
LEAST_PACKETS = 500
FLOODS = {"TCP": "syn_flood", "UDP": "udp_flood", "ICMP": "icmp_flood", "IPv6-ICMP": "icmp_flood", "GRE": "gre_flood"}
WIDEST = 12  # host bits of a flooded subnet
OVER = 3 * SECOND  # without a verdict, after which a fast flood from elsewhere is another attack


def explains(case: Case, reading: Reading) -> bool:
    """For a verdict on the case's own victim or scanner."""
    verdict = reading.verdict
    if case.scan:
        if case.kind.family == FLOOD:
            return _is_near(case, verdict)
        if case.kind.name == "port_scan":
            return not reading.sweeps()
        if case.kind.name == "telnet_sweep" and _outruns(reading, case):
            return False
        same_side = verdict.destination_local == case.opening.destination_local
        return not reading.scans_ports() and (same_side or (verdict.destination_local and case.knows(verdict)))
    if not case.meter.same_protocol(verdict):
        return False
    known = case.knows(verdict) or (case.crowd and not verdict.from_device)
    if verdict.destination != case.opening.destination and not known:
        return False
    if _is_over(case, verdict) and not known and (verdict.from_device or case.blamed):
        return False
    # One verdict names its attack only roughly, so the attacker's further ones count while the attack goes on.
    same_port = case.destination_ports.winner() in (None, verdict.destination_port)
    return (known and same_port and case.ongoing(verdict.clock)) or reading.kind() == case.kind


def is_aside(case: Case, verdict: Verdict) -> bool:
    """Whether it is at another port than the flood. The model suspects all that goes to a victim."""
    port = verdict.destination_port
    return case.kind.family == FLOOD and port != 0 and case.destination_ports.winner() not in (None, port)


def is_same_traffic(case: Case, verdict: Verdict) -> bool:
    """For a verdict that calls a flood a scan, or the reverse. What is known to be a flood stays one."""
    if case.kind.family == SCAN or not case.ongoing(verdict.clock):
        return False
    return _is_near(case, verdict) if case.scan else case.meter.same_protocol(verdict) and case.knows(verdict)


def becomes(scan: Case, suspect: Case, reading: Reading) -> bool:
    """Whether an ongoing scan is the very traffic of this further suspect."""
    verdict, feature = reading.verdict, reading.feature
    if suspect.scan:  # a port scan of many hosts begins like a sweep
        spread = feature("pair_ports_L0.1") < feature("source_ports_L0.1") / 4
        return scan.kind.name != "port_scan" and scan.kind.family == SCAN and reading.scans_ports() and spread
    if suspect.kinds.leader.family != FLOOD or verdict.protocol != scan.protocols.winner():
        return False
    if scan.destinations.winner() == verdict.destination:
        return reading.on_new_ports()
    return scan.meter.one_subnet and _is_near(scan, verdict) and reading.is_spread() and scan.rate() >= FAST


def better_kind(case: Case) -> Kind | None:
    if not case.scan:
        leader = case.kinds.leader
        sure = case.verdicts >= FULL_POLLS and case.kinds.share(leader) >= MAJORITY
        return leader if sure and leader != case.kind else None
    if case.kind.family != SCAN:
        return None
    run = case.sequel if case.rest else case  # a scan that is run again and again is no flood
    if run and _is_flood(run):
        return as_flood(run)
    if case.kind.name == "host_sweep" and case.meter.telnet_hosts >= TELNET_HOSTS:
        return KINDS["telnet_sweep"]
    return None


def as_flood(scan: Case) -> Kind:
    """What the scan's packets are, if they are a flood."""
    name = FLOODS.get(scan.protocols.leader, "packet_flood")
    return KINDS["tcp_flood" if name == "syn_flood" and 2 * scan.meter.syns < scan.meter.packets else name]


def _outruns(reading: Reading, sweep: Case) -> bool:
    """A bot goes on sweeping for Telnet while it floods a subnet."""
    verdict = reading.verdict
    if verdict.destination_local or verdict.destination_port in TELNET_PORTS:
        return False
    probes = sweep.meter.telnet_hosts * SECOND / max(verdict.clock - sweep.began.clock, SECOND)
    return bool(reading.source_rate() > max(FAST / 2, 5 * probes))


def _is_over(case: Case, verdict: Verdict) -> bool:
    return verdict.clock - case.last.clock > OVER and case.kind.family == FLOOD and case.peak >= STEADY


def _is_flood(scan: Case) -> bool:
    """A scan asks each port once, to learn something. A flood asks again, at random, or with what draws no answer."""
    meter, rate = scan.meter, scan.rate()
    if meter.packets < LEAST_PACKETS or rate < STEADY or meter.host_bits > WIDEST or scan.protocols.leader == "ARP":
        return False
    repeats = meter.packets / max(meter.services, 1)
    if rate < FAST:
        return bool(repeats >= STEADY_REPEATS)
    return bool(repeats >= FAST_REPEATS or meter.random_ports or 2 * meter.resets > meter.packets)


def _is_near(case: Case, verdict: Verdict) -> bool:
    return verdict.protocol in case.protocols.votes and case.meter.is_near(verdict)


def is_bystander(suspect: Case, reading: Reading) -> bool:
    """A client of another of the victim's ports, whose stream would drown the attack's own packets in the count."""
    fresh = reading.verdict.clock - suspect.last.clock < SECOND
    return fresh and not suspect.served and _at_other_port(suspect, reading) and reading.served()


def began_with_bystander(suspect: Case, reading: Reading) -> bool:
    return suspect.served == suspect.verdicts <= 2 and _at_other_port(suspect, reading) and not reading.served()


def _at_other_port(suspect: Case, reading: Reading) -> bool:
    verdict = reading.verdict
    return verdict.destination_port not in suspect.destination_ports.votes and verdict.origin != suspect.last.origin
