"""Runs `gateway run` in the test network, and the attacks that the daemon's tests and benchmarks share."""

import contextlib
import os
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from ctypes import CDLL
from http.client import HTTPConnection
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from gateway.core.errors import UserError
from gateway.daemon.control import ask
from tests.support import BIN, events, run
from tests.testnet import wait_until

PATIENCE = 60  # seconds, for a loaded machine
CLONE_NEWNET = 0x40000000


def inside(host, function, *args):
    """Call a function in a host's network namespace. A socket that it makes stays there."""

    def call():
        with Path("/run/netns", host.namespace).open() as namespace:
            assert CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
        return function(*args)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()


def get(host, path, port=9477):
    """The status and the text of a page on the host's loopback."""
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        inside(host, connection.connect)
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def connect(host, port=9477):
    return inside(host, socket.create_connection, ("127.0.0.1", port))


def favour(process):
    """Give a started process the priority that the unit gives the daemon. Linux may share the CPU out by session."""
    os.setpriority(os.PRIO_PROCESS, process.pid, -10)
    with contextlib.suppress(FileNotFoundError):
        Path(f"/proc/{process.pid}/autogroup").write_text("-10")


def cpu_seconds_of(process):
    tasks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(tasks[11]) + int(tasks[12])) / os.sysconf("SC_CLK_TCK")


def memory_of(process, field="VmHWM"):
    """MiB: the peak, or `VmRSS` for now."""
    return int(Path(f"/proc/{process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def flood_command(victim, count):
    return "hping3", "--syn", "-q", "-n", "-p", 80, "-i", "u100", "-c", count, victim.ip


def flood(device, victim, count=5000):
    device.run(*flood_command(victim, count), check=False)  # hping3 fails if nobody answers


def scan(device, victim):
    device.run("nmap", "-n", "-Pn", "-sS", "-T4", "--max-retries", 0, victim.ip)


def write_frames(path, frames):
    """A pcap file for tcpreplay."""
    with path.open("wb") as file:
        file.write(struct.pack("IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        for frame in frames:
            file.write(struct.pack("4I", 0, 0, len(frame), len(frame)) + frame)
    return path


def syn_frames(device, victim, next_hop, count):
    """SYNs from the device's own address, each from another port."""
    from scapy.layers.inet import IP, TCP, Ether

    first = bytes(Ether(src=device.mac, dst=next_hop.mac) / IP(src=device.ip, dst=victim.ip) / TCP(dport=80, sport=0))
    checksum = int.from_bytes(first[50:52])
    for port in range(1024, 1024 + count):
        yield first[:34] + port.to_bytes(2) + first[36:50] + ((checksum - port) % 0xFFFF).to_bytes(2) + first[52:]


class Daemon:
    """The daemon on a host of the test network, with its files in `folder`. The network's end ends it."""

    def __init__(self, host, folder, *options, config="", program=(BIN / "gateway",), limit=300, **pipes):
        self.host, self.folder = host, folder
        self.config, self.eve = folder / "gateway.toml", folder / "logs/eve.json"
        self.config.write_text(config)
        places = {"RUNTIME_DIRECTORY": "run", "LOGS_DIRECTORY": "logs", "STATE_DIRECTORY": "state"}
        self.environment = os.environ | {name: str(folder / place) for name, place in places.items()}
        with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
            command = *program, "run", "--config", self.config, *options
            pipes |= {"stdout": stdout, "stderr": stderr}
            self.process = host.start(*command, env=self.environment, limit=limit, **pipes)
        self.wait(self._answers, "the daemon")

    def _answers(self):
        with contextlib.suppress(UserError):
            return self.status()

    def wait(self, condition, what, timeout=PATIENCE):
        def check():
            assert self.process.poll() is None, self.log()
            return condition()

        return wait_until(check, what, timeout)

    def ask(self, command):
        return ask({"command": command}, self.folder / "run/control.sock")

    def status(self):
        return self.ask("status")

    def stats(self):
        return self.status()["stats"]

    def command(self, *args, **kwargs):
        """Run another `gateway` command against this daemon."""
        return run("gateway", *args, env=self.environment, **kwargs)

    def log(self):
        return (self.folder / "stderr").read_text()

    def output(self):
        return (self.folder / "stdout").read_text()

    def records(self, event_type=None):
        return events(self.eve.read_text(), event_type)

    def metrics(self):
        """Values by a sample's name, followed by its labels' values if it has any."""
        families = text_string_to_metric_families(get(self.host, "/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return {(name, *labels.values()) if labels else name: value for name, labels, value, *_ in samples}

    def cpu_seconds(self):
        return cpu_seconds_of(self.process)

    def memory(self, field="VmHWM"):
        return memory_of(self.process, field)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log()
        assert "Traceback" not in self.log()
