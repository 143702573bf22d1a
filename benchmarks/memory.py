"""The daemon's peak memory under a long flood of forged MACs, DHCP, DNS and TLS hellos. Run it as root.

Budgets admit only so much a second, so a short flood cannot fill the daemon. Here it reads a stream from a pipe, as
fast as it can, and the frames' times say that the flood goes on for long. Nothing is sent on any link.
"""

import struct
import subprocess
import tempfile
import time
from itertools import islice
from pathlib import Path

import click

from benchmarks import impostors
from benchmarks.commands import with_list
from benchmarks.quarantine import RESPONSES
from benchmarks.workloads import FILE_HEADER
from tests.live import Daemon, get
from tests.testnet import Network

RATE = 1600  # frames a second, which use up the budgets that all devices share
MOST_MIB = 96 - 4  # the goal; on an interface, the ring comes on top


@click.command(help=__doc__)
@click.option("--minutes", default=55, type=click.IntRange(1, 60), show_default=True, help="Of the frames' time.")
def main(minutes):
    with tempfile.TemporaryDirectory() as name, Network(devices=0) as net:
        folder, frames, start = Path(name), enumerate(impostors.frames()), time.time()
        config = 'capture.read = "-"' + RESPONSES + with_list(folder).read_text()
        daemon = Daemon(net.gateway, folder, config=config, limit=60 * minutes + 120, stdin=subprocess.PIPE)
        daemon.wait(lambda: " listed, " in daemon.log(), "the list")
        pipe = daemon.process.stdin.buffer
        pipe.write(FILE_HEADER)
        for minute in range(1, minutes + 1):
            for number, frame in islice(frames, 60 * RATE):
                seconds, microseconds = divmod(int(1e6 * (start + number / RATE)), 10**6)
                pipe.write(struct.pack("4I", seconds, microseconds, len(frame), len(frame)) + frame)
            get(net.gateway, "/metrics")
            daemon.ask("reload")
            inventory = daemon.stats()["inventory"]
            if minute % 5 == 0 or minute == minutes:
                click.echo(
                    f"minute {minute}: {daemon.memory('VmRSS'):.1f} MiB, peak {daemon.memory():.1f}; {inventory}"
                )
        peak = daemon.memory()
        daemon.stop()
    if peak > MOST_MIB:
        raise click.ClickException(f"the peak of {peak:.0f} MiB is over the goal of {MOST_MIB}.")


if __name__ == "__main__":
    main()
