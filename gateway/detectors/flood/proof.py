# cython: annotation_typing=False, infer_types=True, cdivision=False, wraparound=True, nonecheck=True
"""Whether an attack has shown enough to cut a device off. An alert needs less: it costs its reader only a look."""

from gateway.core.durations import SECOND
from gateway.detectors.flood.case import Case
from gateway.detectors.flood.kinds import FLOOD, SLOW

FAST = 100  # packets a second. A flood that fast at a host that has never served its attacker is proof at once.
LASTING_SECONDS, LASTING_PACKETS = 2, 1000  # at a host that has: an ordinary burst of requests is over sooner
SLOW_SECONDS = 30  # of a slower flood, a slow attack or a sweep
PORTS, TELNET_HOSTS, HOSTS = 50, 10, 1000  # probes, for each kind of scan


def is_proven(case: Case) -> bool:
    packets, seconds = case.sums[0], (case.latest.clock - case.began.clock) / SECOND
    if case.kind.family == FLOOD and case.rate() >= FAST:
        familiar = 2 * case.served > case.verdicts
        return not familiar or (seconds >= LASTING_SECONDS and packets >= LASTING_PACKETS)
    if case.kind.family in (FLOOD, SLOW):
        return seconds >= SLOW_SECONDS
    if case.kind.name == "host_sweep":  # apps and hubs look around the LAN, so that alone is never enough
        return not case.opening.destination_local and packets >= HOSTS and seconds >= SLOW_SECONDS
    return packets >= (PORTS if case.kind.name == "port_scan" else TELNET_HOSTS)
