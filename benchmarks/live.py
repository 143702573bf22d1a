"""The daemon's latency, drops, CPU and memory in the test network. As root: `python -m benchmarks.live`.

Run it on an otherwise idle machine: the sender takes one core.
"""

import os
import re
import statistics
import struct
import subprocess
import tempfile
import time
from itertools import islice
from pathlib import Path

import click
from scapy.utils import checksum

from benchmarks import impostors
from benchmarks.commands import with_list
from benchmarks.quarantine import RESPONSES
from tests import layouts
from tests.live import Daemon, favour, get, syn_frames, write_frames
from tests.support import BIN
from tests.testnet import Network

# Everything is on, but for holding the sender.
CONFIG = 'capture.interfaces = "{}"\nquarantine.mode = "dry-run"' + RESPONSES
DEVICES = 240
FRAMES = 48_000
SLOW, FAST = 2000, 100_000  # packets a second
ERRANDS = 1000  # of which so many are the other devices'
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
# After the packet socket has had its copy. Without forwarding to pay for, the sender goes twice as fast.
DROP = 'table netdev bench { chain ingress { type filter hook ingress device "lan0" priority 0; policy drop; }; }'


def on_core(index):
    """The sender stands in for another machine, so it gets a core apart from the daemon's."""
    return "taskset", "-c", sorted(os.sched_getaffinity(0))[index]


def with_errands(flood, rate, next_hop):
    """The flood's frames, and among them those of other devices, each of which calls a server of its own.

    A flood gets only a few verdicts a second, however fast it is. Most of these packets get one, so together they
    sample the latency evenly.
    """
    every, router = rate // ERRANDS, bytes.fromhex(next_hop.mac.replace(":", ""))
    for number, frame in enumerate(flood):
        if number % every:
            yield frame
        else:
            who, payload = 12 + number // every % DEVICES, struct.pack("!4H", 1024 + number // every, 5683, 8, 0)
            packet = layouts.ipv4(17, payload, bytes([192, 168, 50, who]), bytes([198, 19, 0, who]), number=number)
            yield router + bytes([0, 0x17, 0x88, 0, 0, who]) + b"\x08\0" + packet


def from_strangers(device, victim, next_hop):
    """SYNs that fill the tables. Their sources are in the range that is set aside for benchmarks."""
    for number, frame in enumerate(syn_frames(device, victim, next_hop, FRAMES)):
        yield frame[:26] + bytes([198, 18]) + number.to_bytes(2) + frame[30:]


def with_checksum(frame):
    """The bridge drops an IPv4 packet without one."""
    if frame[12:14] != b"\x08\0":
        return frame
    return frame[:24] + checksum(frame[14:24] + frame[26:34]).to_bytes(2) + frame[26:]


def latency(before, after):
    """A quantile is the upper edge of the bucket that holds it."""
    name = "gateway_verdict_latency_seconds_bucket"
    counts = {float(key[1]): after[key] - before[key] for key in after if key[0] == name}
    total = max(counts.values())
    p50, p99 = (1e6 * min(edge for edge in counts if counts[edge] >= share * total) for share in (0.5, 0.99))
    return f"{total:,.0f} verdicts, p50 <= {p50:,.0f} µs, p99 <= {p99:,.0f} µs, {counts[0.001] / total:.1%} within 1 ms"


def stolen_seconds():
    """How long a hypervisor has kept the daemon's core from this machine. No program can be prompt meanwhile."""
    core = Path("/proc/stat").read_text().split(f"cpu{on_core(-1)[-1]} ")[1]
    return int(core.split()[7]) / os.sysconf("SC_CLK_TCK")


def measure(label, daemon, device, frames, rate, seconds, meanwhile=None):
    """Send frames at a rate, or as fast as tcpreplay can. `meanwhile` is done once a second, and timed."""
    before, cpu, stolen, began = daemon.metrics(), daemon.cpu_seconds(), stolen_seconds(), time.monotonic()
    speed = f"--pps={rate}" if rate else "--topspeed"
    options = "-i", "eth0", "--preload-pcap", "--loop=0", f"--duration={seconds}", speed
    sender = device.start(*on_core(0), "tcpreplay", *options, frames, limit=seconds + 30, **PIPES)
    favour(sender)
    times = []
    while meanwhile and time.monotonic() - began < seconds - 1.5:
        time.sleep(1)
        start = time.perf_counter()
        meanwhile()
        times.append(1000 * (time.perf_counter() - start))
    sent = float(re.search(r"([\d.]+) pps", sender.communicate()[0])[1])
    core = (daemon.cpu_seconds() - cpu) / (time.monotonic() - began)
    after = daemon.metrics()
    seen, drops = (after[name] - before[name] for name in ("gateway_packets_total", "gateway_kernel_drops_total"))
    click.echo(
        f"{label}: {sent:,.0f} packets/s sent, {seen:,.0f} seen, {drops:,.0f} dropped, {core:.1%} of a core "
        f"({(stolen_seconds() - stolen) / seconds:.1%} stolen); {latency(before, after)}; "
        f"{after['gateway_devices']:.0f} devices, peak {daemon.memory():.1f} MiB"
        + (f"; each took {statistics.median(times):.0f} ms, at most {max(times):.0f}" if times else "")
    )


def rows(net, daemon, folder):
    """By name: the frames, the packets a second, and what is done each second meanwhile."""

    def written(name, flood, rate=FAST):
        return write_frames(folder / f"{name}.pcap", map(with_checksum, with_errands(flood, rate, net.gateway)))

    ends = net.devices[0], net.wan, net.gateway
    syns = written("fast", syn_frames(*ends, FRAMES))
    return {
        "slow": (written("slow", syn_frames(*ends, FRAMES), SLOW), SLOW, None),
        "fast": (syns, FAST, None),
        "routed": (syns, None, None),
        "scrapes": (syns, FAST, lambda: get(net.gateway, "/metrics")),
        "status": (syns, FAST, lambda: (daemon.status(), daemon.ask("quarantine"))),  # as the page polls
        "reloads": (syns, FAST, lambda: daemon.ask("reload")),
        "writes": (syns, FAST, lambda: daemon.ask("save")),
        "strangers": (written("strangers", from_strangers(*ends)), FAST, None),
        "impostors": (
            written("impostors", islice(impostors.frames(), 4 * FRAMES)),
            FAST,
            lambda: (get(net.gateway, "/metrics"), daemon.status(), daemon.ask("save")),
        ),
        "unforwarded": (syns, None, None),
    }


@click.command()
@click.option("--seconds", default=30, help="Of each measurement.")
@click.option("--only", multiple=True, metavar="ROW", help="Measure only the rows of these names.")
@click.option("--realtime", is_flag=True, help="Put the daemon ahead of every other process, on a busy machine.")
def main(seconds, only, realtime):
    with tempfile.TemporaryDirectory() as name, Network() as net:
        folder = Path(name)
        # The victim stays silent, so that the rate on the link is the sender's.
        net.wan.run("nft", "table ip bench { chain input { type filter hook input priority 0; tcp dport 80 drop; }; }")
        program = *on_core(-1), "nice", "-n", -10, BIN / "gateway"  # for every thread, as in the unit
        config = CONFIG + with_list(folder).read_text()
        daemon = Daemon(net.gateway, folder, config=config.format("br-lan"), program=program, limit=15 * seconds + 120)
        favour(daemon.process)
        daemon.wait(lambda: " listed, " in daemon.log(), "the list")
        if realtime:
            for thread in map(int, os.listdir(f"/proc/{daemon.process.pid}/task")):  # noqa: PTH208
                os.sched_setscheduler(thread, os.SCHED_FIFO, os.sched_param(1 + (thread == daemon.process.pid)))
        if not only or "idle" in only:
            cpu = daemon.cpu_seconds()
            time.sleep(2 * seconds)
            core = (daemon.cpu_seconds() - cpu) / 2 / seconds
            click.echo(f"idle: {core:.2%} of a core, {daemon.memory('VmRSS'):.1f} MiB, peak {daemon.memory():.1f}")
        for label, (frames, rate, meanwhile) in rows(net, daemon, folder).items():
            if only and label not in only:
                continue
            if label == "unforwarded":
                daemon.config.write_text(config.format("lan0"))
                daemon.ask("reload")
                net.gateway.run("nft", DROP)
            measure(label, daemon, net.devices[0], frames, rate, seconds, meanwhile)
        click.echo(f"peak memory: {daemon.memory():.1f} MiB; alerts: {daemon.stats()['alerts']}")
        daemon.stop()


if __name__ == "__main__":
    main()
