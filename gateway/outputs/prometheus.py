"""The daemon's state as Prometheus metrics. docs/metrics.md describes each."""

import os
import resource
import time
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from gateway import __version__
from gateway.core.text import printable
from gateway.detectors.registry import DETECTORS, KINDS
from gateway.incidents.incident import DIRECTIONS
from gateway.inventory.vendors import vendor_of
from gateway.outputs.exposition import Metric, counter, gauge, histogram, metric
from gateway.outputs.snapshot import PAUSE, Row, Snapshot, emptied

# One number of `stats` each.
COUNTERS = {
    "packets": ("packets", "Frames processed."),
    "bytes": ("bytes", "Bytes on the wire in the frames processed."),
    "kernel_drops": ("kernel_drops", "Frames lost because the ring was full."),
    "duplicate_packets": ("duplicates", "Frames skipped as a second sight of a packet."),
    "verdicts_skipped": ("verdicts_skipped", "Verdicts that were due, but past the overall budget."),
    "incidents_suppressed": ("suppressed", "Incidents that the config silenced."),
    "alerts_left_out": ("alerts_left_out", "Findings that opened no incident because too many were open."),
    "redirects_skipped": ("redirects_skipped", "Redirects that were past their budget, and not examined."),
    "observations": ("observations", "Facts that the parsers have passed on."),
    "clock_steps": ("clock_steps", "Times that the wall clock was set."),
    **{name: (name, text) for detector in DETECTORS for name, text in detector.counters.items()},
}

BOOTED = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)  # once, or a change would count as a restart
STATES = ("normal", "victim", "attacker")


class DeviceSeats:
    """Which devices have series. A device keeps its seat, so that a flood of new MACs makes no new series."""

    IDLE = 3600 * 10**9  # ns of silence after which a seat may go to another

    def __init__(self) -> None:
        self._seats: dict[str, int] = {}  # when each MAC last sent

    def choose(self, devices: Sequence[Row], limit: int, now: int) -> Generator[str, None, list[Row]]:
        """`devices` are in order of merit. Those in an incident always get a seat, from those who came last."""
        last_times, involved = {}, []
        for row in devices:
            last_times[row.mac] = row.last_time
            involved += [row.mac] * (row.state != "normal")
            yield PAUSE
        known = {mac: last_times.get(mac, last) for mac, last in self._seats.items()}
        active = [mac for mac, last in known.items() if abs(now - last) < self.IDLE]
        yield PAUSE
        chosen = list(dict.fromkeys([*involved, *active, *islice(last_times, limit)]))[:limit]
        self._seats = seats = {mac: last_times[mac] if mac in last_times else known[mac] for mac in chosen}
        yield PAUSE
        return [row for row in devices if row.mac in seats]


def lines(snapshot: Snapshot, seats: DeviceSeats, max_devices: int) -> Iterator[str]:
    """It yields often, so that the packet loop can pause."""
    yield from chain.from_iterable(_totals(snapshot))
    devices = yield from snapshot.devices()
    seated = yield from seats.choose(devices, max_devices, snapshot.time)
    yield from gauge("devices", "Devices known, not counting routers.", sum([not row.router for row in devices]))
    yield from gauge("devices_left_out", "Devices without series, past max_devices.", len(devices) - len(seated))
    yield from chain.from_iterable(_devices(seated))
    yield from emptied(devices)
    yield from chain.from_iterable(_process())


def _totals(snapshot: Snapshot) -> Iterator[Metric]:
    stats = snapshot.stats
    yield gauge("build_info", "The program's version.", {__version__: 1}, "version")
    yield gauge("model_info", "The start of the flow model's SHA-256.", {stats["model"]: 1}, "model")
    yield gauge("last_reload_successful", "0 if the last reload was refused.", snapshot.reload_error is None)
    for name, (key, text) in COUNTERS.items():
        yield counter(name, text, stats[key])
    yield counter("undecoded_frames", "Frames that held no usable packet.", stats["undecoded_by_reason"], "reason")
    yield counter("observations_left_out", "Observations past a budget.", stats["observations_left_out"], "topic")
    yield counter("malformed_messages", "Messages that a parser skipped.", stats["malformed_messages"], "topic")
    yield counter("records_lost", "Records that could not be written.", stats["records_lost"], "output")
    yield gauge("healthy", "0 while it is blind or cannot write, as /health says.", not snapshot.problems)
    yield from _interfaces(snapshot)
    yield from _tables(stats["tables"])
    yield counter("verdicts", "Flows scored.", stats["verdicts"], "class")
    yield counter(
        "codebook_choices", "Verdicts, by the size K of the codebook that gave them.", stats["codebooks"], "k"
    )
    yield histogram(
        "verdict_latency_seconds", "From the kernel's timestamp on a packet to its verdict.", *snapshot.latency
    )
    yield from _incidents(snapshot)
    known = dict(stats["inventory"])
    sizes = {name: known.pop(name) for name in ("devices", "services")}
    yield gauge("inventory_records", "Devices and services in memory.", sizes, "table")
    yield counter("inventory_left_out", "What the inventory dropped, past a limit.", known, "what")


def _interfaces(snapshot: Snapshot) -> Iterator[Metric]:
    watched = snapshot.interfaces
    up = {each.name: each.state == "up" for each in watched}
    yield gauge("interface_up", "0 while the interface is down or missing.", up, "interface")
    packets = {each.name: each.packets for each in watched}
    yield counter("interface_packets", "Frames read, duplicates included.", packets, "interface")
    times = {each.name: each.last_time / 1e9 for each in watched}
    yield gauge("last_packet_timestamp_seconds", "When the last frame came; 0 before the first.", times, "interface")


def _tables(tables: dict[str, dict[str, int]]) -> Iterator[Metric]:
    def column(key: str) -> dict[str, int]:
        return {name: table[key] for name, table in tables.items()}

    yield gauge("table_capacity", "Records that a table can hold.", column("size"), "table")
    yield gauge("table_records", "Records in a table, expired ones included.", column("used"), "table")
    yield counter("table_evictions", "Records that made room for another.", column("evictions"), "table")


def _incidents(snapshot: Snapshot) -> Iterator[Metric]:
    # Every series is there from the start: `increase` misses a counter that is born at 1.
    zeros = {(kind, direction): 0 for kind in KINDS for direction in DIRECTIONS}
    now_open = Counter((incident.kind.name, incident.direction) for incident in snapshot.incidents)
    yield gauge("open_incidents", "Attacks under way.", zeros | now_open, "kind", "direction")
    yield counter("incidents", "Incidents opened.", zeros | snapshot.alerts, "kind", "direction")


def _devices(rows: Sequence[Row]) -> Iterator[Metric]:
    def info(row: Row) -> tuple[str, ...]:
        # A router's addresses are other hosts', and IPv6 ones rotate.
        address = row.addresses[0] if row.addresses and "." in row.addresses[0] and not row.router else ""
        role = "router" if row.router else "device"
        return row.mac, printable(row.name or ""), address, role, vendor_of(row.mac) or ""

    def both_ways(unit: str) -> Iterator[tuple[tuple[str, str], int]]:
        return (((row.mac, way), getattr(row, f"{way}_{unit}")) for row in rows for way in ("sent", "received"))

    labels, infos = ("mac", "name", "address", "role", "vendor"), ((info(row), 1) for row in rows)
    yield gauge("device_info", "A device's name, local IPv4 address and vendor.", infos, *labels)
    states = ((row.mac, STATES.index(row.state)) for row in rows)
    yield gauge("device_state", "0 normal, 1 victim, 2 attacker, in an open incident.", states, "mac")
    yield counter("device_packets", "A device's packets.", both_ways("packets"), "mac", "direction")
    yield counter("device_bytes", "A device's bytes.", both_ways("bytes"), "mac", "direction")
    times = ((row.mac, row.last_time / 1e9) for row in rows)
    yield gauge("device_last_seen_timestamp_seconds", "When a device last sent.", times, "mac")


def _process() -> Iterator[Metric]:
    """Those that Prometheus's own clients give. See proc_pid_stat(5)."""
    fields, ticks = Path("/proc/self/stat").read_text().rpartition(")")[2].split(), os.sysconf("SC_CLK_TCK")
    user, system, started, virtual, pages = (int(fields[place]) for place in (11, 12, 19, 20, 21))
    yield metric("counter", "process_cpu_seconds_total", "User and system CPU time.", (user + system) / ticks)
    for name, text, value in (
        ("start_time_seconds", "When the process started.", BOOTED + started / ticks),
        ("virtual_memory_bytes", "Virtual memory.", virtual),
        ("resident_memory_bytes", "Resident memory.", pages * resource.getpagesize()),
        ("open_fds", "Open file descriptors.", len(list(Path("/proc/self/fd").iterdir()))),
        ("max_fds", "The limit of open file descriptors.", resource.getrlimit(resource.RLIMIT_NOFILE)[0]),
    ):
        yield metric("gauge", f"process_{name}", text, value)
