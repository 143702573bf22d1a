"""What the daemon lives through: reloads, restarts, and faults of the link, the clock, the disk and its clients."""

import contextlib
import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest

from gateway.daemon.servers import MAX_CLIENTS
from tests.live import Daemon, connect, flood, flood_command, get, inside, scan, syn_frames, write_frames
from tests.support import ROOT, events, need_programs, need_root, refusal
from tests.testnet import Network

# The daemon on a wall clock of its own, with the kernel's timestamps to match: tests never set the real one.
# Incidents close after 5 s, not 60.
STEPPING = """
import os, time
from gateway.capture.ring.reader import retime
from gateway.cli import main
from gateway.detectors.flood.kinds import KINDS
from gateway.daemon.wall_clock import WallClock

skew = lambda: int(os.readlink(os.environ["LOGS_DIRECTORY"] + "/../skew")) * 10**9
real_time, follow = time.time_ns, WallClock.follow
time.time_ns = lambda: real_time() + skew()
WallClock.follow = lambda self, batch, behind: (retime(batch, skew(), time.time_ns()), follow(self, batch, behind))
KINDS.update({name: kind._replace(quiet=5 * 10**9) for name, kind in KINDS.items()})
main()
"""


@pytest.fixture
def net():
    need_root()
    need_programs("hping3", "nmap", "tcpreplay", "ping")
    with Network() as net:
        yield net


def alerted(daemon, count=1):
    daemon.wait(lambda: len(daemon.records("alert")) >= count, "an alert")
    return [alert["gateway"]["kind"] for alert in daemon.records("alert")]


def wakeups(daemon, seconds=1):
    """How often the packet loop goes to sleep. One that spins does so thousands of times a second."""

    def count():
        status = Path(f"/proc/{daemon.process.pid}/status").read_text()
        return sum(int(line.split()[1]) for line in status.splitlines() if "ctxt_switches" in line)

    before = count()
    time.sleep(seconds)
    return count() - before


def test_it_waits_for_an_interface_that_is_missing_down_or_made_anew(net, tmp_path):
    gateway, device = net.gateway, net.devices[0]
    make = (
        f"link add name br-lan address {gateway.mac} up type bridge",
        f"address add {gateway.ip}/24 dev br-lan",
        *(f"link set dev {each.port} master br-lan" for each in net.devices),
    )
    gateway.configure("link delete br-lan")
    daemon = Daemon(gateway, tmp_path, "-i", "br-lan")

    def is_blind(state):
        daemon.wait(lambda: get(gateway, "/health") == (503, f"blind: br-lan is {state}\n"), state)
        assert daemon.metrics()["gateway_interface_up", "br-lan"] == 0
        assert wakeups(daemon) < 100

    def sees():
        daemon.wait(lambda: get(gateway, "/health")[0] == 200, "health")
        before = daemon.stats()["packets"]
        daemon.wait(lambda: device.run("ping", "-c1", "-W1", gateway.ip, check=False).returncode == 0, "the link")
        daemon.wait(lambda: daemon.stats()["packets"] >= before + 2, "packets")

    is_blind("missing")
    gateway.configure(*make)
    sees()
    gateway.configure("link set dev br-lan down")
    is_blind("down")
    gateway.configure("link set dev br-lan up")
    sees()
    gateway.configure("link delete br-lan", *make)
    sees()
    scan(*net.devices)  # between two ports, so the new bridge must be promiscuous
    assert alerted(daemon) == ["port_scan"]
    assert daemon.status()["local_networks"] == ["192.168.50.0/24"]
    daemon.stop()


def test_clock_steps_neither_close_nor_prolong_an_incident_on_a_silent_link(net, tmp_path):
    def set_clock(seconds, steps):
        (tmp_path / "next").symlink_to(str(seconds))
        (tmp_path / "next").replace(tmp_path / "skew")
        daemon.wait(lambda: daemon.stats()["clock_steps"] == steps, "the step")

    (tmp_path / "skew").symlink_to("0")
    daemon = Daemon(net.gateway, tmp_path, "-i", "br-lan", program=(sys.executable, "-c", STEPPING))
    began = time.monotonic()
    attack = net.devices[0].start(*flood_command(net.wan, 200_000), stderr=subprocess.DEVNULL)
    alerted(daemon)
    set_clock(3600, 1)
    time.sleep(0.5)
    attack.terminate()
    attack.wait()
    silent = time.monotonic()
    set_clock(-86400, 2)
    [end] = daemon.wait(lambda: daemon.records("incident_end"), "the end")
    assert time.monotonic() - silent > 3
    assert 0.4 < end["gateway"]["seconds"] < silent - began
    assert datetime.fromisoformat(end["timestamp"]).timestamp() - time.time() == pytest.approx(3600, abs=120)
    assert alerted(daemon) == ["syn_flood"]
    daemon.stop()


def test_records_wait_for_a_full_disk(net, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", logs], check=True)
    try:
        (logs / "filler").write_bytes(bytes(64 << 10))
        daemon = Daemon(net.gateway, tmp_path, "-i", "br-lan")
        flood(net.devices[0], net.wan)
        daemon.wait(lambda: get(net.gateway, "/health") == (503, "cannot write to eve\n"), "the complaint")
        scan(*reversed(net.devices))
        daemon.wait(lambda: daemon.output().count("ALERT") == 2, "detection to go on")
        assert daemon.log().count("No space left on device") == 1
        (logs / "filler").unlink()
        assert alerted(daemon, 2) == ["syn_flood", "port_scan"]
        assert get(net.gateway, "/health")[0] == 200
        daemon.stop()
    finally:
        subprocess.run(["umount", "--lazy", logs], check=True)


def test_clients_that_hang_or_babble_stop_nothing(net, tmp_path):
    daemon = Daemon(net.gateway, tmp_path, "-i", "br-lan")
    with contextlib.ExitStack() as clients:
        for start in [b"", b"GET /met", b"GET /metrics HTTP/1.1\r\n\r\n", b"\xff\0\n\n"] * 25:
            clients.enter_context(connect(net.gateway)).sendall(start)
        for start in [b"", b"{", b"[]\n", b"[" * 9000 + b"\n", b'{"command": []}\n'] * 8:
            client = clients.enter_context(socket.socket(socket.AF_UNIX))
            client.connect(str(tmp_path / "run/control.sock"))
            client.sendall(start)
        assert "error" in json.loads(client.recv(1000))
        for request, status in {
            b"HEAD /health?x HTTP/1.1\r\nHost: a\r\n\r\n": b"200",
            b"GET /other HTTP/1.0\n\n": b"404",
            b"POST /metrics HTTP/1.1\r\n\r\n": b"501",
            b"GET /metrics HTTP/1.1\r\n" + b"a: bcd\r\n" * 2048: b"400",
        }.items():
            with connect(net.gateway) as client, client.makefile("rb") as file:
                client.sendall(request)
                answer = file.read()
            assert (answer.split()[1], answer.endswith(b"\r\n\r\n")) == (status, request.startswith(b"HEAD"))
        flood(net.devices[0], net.wan)
        assert alerted(daemon) == ["syn_flood"]
        assert daemon.metrics()["gateway_kernel_drops_total"] == 0
        assert daemon.status()["incidents"]
        assert len(list(Path(f"/proc/{daemon.process.pid}/task").iterdir())) < 2 * MAX_CLIENTS + 16
        daemon.stop()


def test_traffic_that_outruns_it_is_counted_and_still_detected(net, tmp_path):
    device = net.devices[0]
    frames = write_frames(tmp_path / "syn.pcap", syn_frames(device, net.wan, net.gateway, 30_000))
    daemon = Daemon(net.gateway, tmp_path, "-i", "br-lan", "--filter", f"tcp and src host {device.ip}")
    daemon.process.send_signal(signal.SIGSTOP)  # the slowest that a gateway can be
    device.run("tcpreplay", "-q", "-i", "eth0", "--topspeed", frames)
    daemon.process.send_signal(signal.SIGCONT)
    assert alerted(daemon) == ["syn_flood"]
    daemon.stop()
    [last] = daemon.records("stats")
    assert (last["stats"]["packets"], last["stats"]["kernel_drops"]) == (16_384, 30_000 - 16_384)


def test_reloads_lose_no_packet_and_bad_ones_change_nothing(net, tmp_path):
    device = net.devices[0]
    shutil.copytree(ROOT / "models", tmp_path / "bundle")
    capture = f'[capture]\ninterfaces = ["br-lan"]\nfilter = "tcp and src host {device.ip}"\n'
    good = f'model = "bundle"\n{capture}[devices]\n"{device.mac}" = "camera"\n'
    daemon = Daemon(net.gateway, tmp_path, "--json", config=capture)
    frames = write_frames(tmp_path / "syn.pcap", syn_frames(device, net.wan, net.gateway, 9000))
    attack = device.start("tcpreplay", "-q", "-i", "eth0", "--pps", 3000, "--timer=nano", frames)
    alerted(daemon)
    daemon.config.write_text(good)
    reloads = 0
    while attack.poll() is None or not reloads:
        daemon.process.send_signal(signal.SIGHUP)
        reloads += 1
        daemon.wait(lambda reloads=reloads: daemon.log().count("reloaded;") == reloads, "the reload")

    (tmp_path / "bundle/flow.tflite").write_bytes(b"half a copy")
    with inside(net.gateway, socket.create_server, ("127.0.0.1", 9500)):
        for text, cause in {
            good.replace("camera", "lamp"): "wrong checksum",
            "sensitivty = 'low'": "unknown key 'sensitivty'",
            capture.replace("tcp and", "tcp and and"): "syntax error",
            capture + "ring_mib = 8": "Restart the daemon",
            capture + "[metrics]\nlisten = '9500'": "Address already in use",
        }.items():
            daemon.config.write_text(text)
            assert cause in refusal("gateway", "reload", env=daemon.environment)
            daemon.wait(lambda cause=cause: cause in daemon.log(), "the log to say why")
    assert daemon.metrics()["gateway_last_reload_successful"] == 0

    daemon.stop()
    alert, end, last = events(daemon.output())
    assert daemon.records() == [alert, end, last]
    assert (end["event_type"], end["flow_id"]) == ("incident_end", alert["flow_id"])
    assert end["gateway"]["attackers"][0]["name"] == "camera"
    assert (last["stats"]["packets"], last["stats"]["kernel_drops"]) == (9000, 0)


def test_a_reload_moves_the_interfaces_and_the_metrics(net, tmp_path):
    daemon = Daemon(net.gateway, tmp_path, config='capture.interfaces = "wan0"')
    daemon.config.write_text('capture.interfaces = "br-lan"\nmetrics.listen = "9500"')
    daemon.command("reload")
    assert get(net.gateway, "/health", 9500)[0] == 200
    with pytest.raises(ConnectionRefusedError):
        connect(net.gateway)
    assert "promiscuity 0" in net.gateway.run("ip", "-d", "link", "show", "wan0").stdout
    scan(*net.devices)
    assert alerted(daemon) == ["port_scan"]


def test_incidents_are_listed_across_a_crash_and_a_restart(net, tmp_path):
    def states():
        return [line.split("  ")[1] for line in daemon.command("incidents", "--since", "7d").stdout.splitlines()[:-1]]

    daemon = Daemon(net.gateway, tmp_path, "-i", "br-lan")
    flood(net.devices[0], net.wan)
    alerted(daemon)
    daemon.process.kill()
    daemon.process.wait()
    daemon = Daemon(net.gateway, tmp_path, "-i", "br-lan")
    scan(*reversed(net.devices))
    alerted(daemon, 2)
    assert states() == ["cut off", "open"]
    daemon.stop()
    assert states() == ["cut off", "ended"]
    assert "no daemon is listening" in refusal("gateway", "status", env=daemon.environment)
