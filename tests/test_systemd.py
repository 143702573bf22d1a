"""The unit and its installer, under a real systemd."""

import json
import re
import subprocess
from http.server import ThreadingHTTPServer

from gateway.config import Config, load_config
from gateway.core.section import validated
from tests.container import Container, checkout_binds
from tests.live import flood, inside
from tests.receivers import Handler, serving
from tests.support import ROOT, need_programs, need_root
from tests.testnet import Network, wait_until

CONFIG = "/etc/iot-gateway-ids/gateway.toml"


def test_the_unit_is_hardened():
    need_programs("systemd-analyze")
    command = "systemd-analyze", "security", "--offline=true", "--threshold=20", ROOT / "systemd/gateway.service"
    subprocess.run(command, check=True, capture_output=True)


def test_the_commented_config_is_valid_and_shows_the_defaults(tmp_path):
    def uncommented(text):
        (tmp_path / "gateway.toml").write_text(re.sub(r"^#(?=\S)", "", text, flags=re.MULTILINE))
        return load_config(tmp_path / "gateway.toml")

    text = (ROOT / "systemd/gateway.toml").read_text()
    assert uncommented(text).suppress
    shown = uncommented("\n\n".join(part for part in text.split("\n\n") if "Example:" not in part))
    assert shown == validated(
        Config,
        {"capture": {"interfaces": ["br-lan"]}, "eve": {"file": "eve.json"}, "evidence": {"directory": "evidence"}},
    )


def test_the_service_installs_detects_reloads_and_is_restarted_by_its_watchdog(tmp_path):
    need_root()
    need_programs("hping3")
    with Network() as net, Container(net.gateway, checkout_binds(tmp_path)) as box:
        install = "env", "GATEWAY=/opt/app/run", "/opt/systemd/install.sh"
        assert "there is no br-lam" in box.run(*install, "br-lam", check=False).stderr
        assert "No open incidents" in box.run(*install, "br-lan").stdout
        box.run("systemd-analyze", "verify", "--recursive-errors=no", "gateway.service")
        assert box.show("gateway", "StatusText") == "watching br-lan"
        assert box.show("gateway", "UnitFileState") == "enabled"
        pid = box.show("gateway", "MainPID")
        process = box.run("cat", f"/proc/{pid}/status").stdout
        assert re.search(r"^Uid:\t[1-9]", process, re.MULTILINE)
        assert f"CapEff:\t{1 << 13:016x}" in process  # CAP_NET_RAW alone

        flood(net.devices[0], net.wan)
        wait_until(lambda: net.devices[0].mac in box.journal("gateway", "--priority=warning"), "the alert", 60)

        box.run("sed", "-i", f'$a [devices]\\n"{net.devices[0].mac}" = "camera"', CONFIG)
        box.run("systemctl", "reload", "gateway")
        assert "camera" in box.run("gateway", "status").stdout
        box.run("sed", "-i", "1i mistake", CONFIG)
        assert box.run("systemctl", "reload", "gateway", check=False).returncode != 0
        wait_until(lambda: "not valid TOML" in box.journal("gateway", "--priority=err"), "the reason", 60)
        assert (box.show("gateway", "MainPID"), box.show("gateway", "ActiveState")) == (pid, "active")
        box.run("sed", "-i", "1d", CONFIG)

        box.write("/etc/systemd/system/gateway.service.d/test.conf", "[Service]\nWatchdogSec=4\nTimeoutAbortSec=1\n")
        box.run(*install)  # an upgrade
        assert "camera" in box.run("cat", CONFIG).stdout
        [incident] = map(json.loads, box.run("gateway", "incidents", "--json").stdout.splitlines())
        assert incident["event_type"] == "incident_end"

        fed = set()
        wait_until(lambda: fed.add(box.show("gateway", "WatchdogTimestampMonotonic")) or len(fed) > 2, "feeding", 60)
        assert box.show("gateway", "NRestarts") == "0"
        box.run("systemctl", "kill", "--signal=STOP", "gateway")
        wait_until(lambda: box.show("gateway", "NRestarts") == "1", "the restart", 60)
        wait_until(lambda: box.show("gateway", "ActiveState") == "active", "the start", 60)
        assert "Watchdog timeout" in box.journal("gateway")
        assert "br-lan" in box.run("gateway", "status").stdout


def test_a_reload_takes_a_changed_credential_and_the_courier_has_no_privileges(tmp_path):
    need_root()
    need_programs("hping3")
    secret = "/etc/iot-gateway-ids/hook.url"
    with (
        Network() as net,
        Container(net.gateway, checkout_binds(tmp_path)) as box,
        serving(inside(net.gateway, ThreadingHTTPServer, ("127.0.0.1", 8080), Handler)) as server,
    ):

        def change(path):
            box.run("install", "-m", "600", "/dev/stdin", secret, input=f"json://127.0.0.1:8080/{path}")

        box.run("env", "GATEWAY=/opt/app/run", "/opt/systemd/install.sh", "br-lan")
        change("old")
        box.run("sed", "-i", f'$a [[notify]]\\nurl_file = "{secret}"', CONFIG)
        box.write("/etc/systemd/system/gateway.service.d/hook.conf", f"[Service]\nLoadCredential=hook.url:{secret}\n")
        box.run("sh", "-ec", "systemctl daemon-reload; systemctl restart gateway")
        pid = box.show("gateway", "MainPID")
        change("new")
        box.run("systemctl", "kill", "--kill-whom=main", "--signal=HUP", "gateway")
        wait_until(lambda: "changed since it was handed over" in box.journal("gateway"), "the refusal", 60)
        box.run("systemctl", "reload", "gateway")
        flood(net.devices[0], net.wan)
        wait_until(lambda: server.requests, "the notification", 60)
        assert (server.requests[0][0], box.show("gateway", "MainPID")) == ("/new", pid)
        [courier] = box.run("sh", "-c", f"grep -l '^PPid:.{pid}$' /proc/*/status || true").stdout.split()
        assert f"CapPrm:\t{0:016x}" in box.run("cat", courier).stdout


def test_leases_are_read_from_places_that_the_sandbox_hides(tmp_path):
    need_root()
    with Network() as net, Container(net.gateway, checkout_binds(tmp_path)) as box:
        first, second = net.devices
        box.run("install", "-d", "-m", "700", "/var/lib/kea")
        kea = f"address,hwaddr,valid_lifetime,expire,hostname\n{first.ip},{first.mac},60,4000000000,kettle.home.\n"
        box.write("/var/lib/kea/kea-leases4.csv", kea)
        box.write("/tmp/dhcp.leases", f"0 {second.mac} {second.ip} doorbell *\n")
        box.run("env", "GATEWAY=/opt/app/run", "/opt/systemd/install.sh", "br-lan")
        box.run("systemd-analyze", "verify", "--recursive-errors=no", "gateway-leases.service")
        wait_until(lambda: len(re.findall("kettle|doorbell", box.run("gateway", "devices").stdout)) == 2, "names", 60)
        assert box.run("stat", "-c", "%a %G", "/var/lib/iot-gateway-ids/store.sqlite").stdout == "640 iot-gateway-ids\n"
        assert "Forgot" in box.run("gateway", "device", "forget", "kettle").stdout
        box.run("systemctl", "stop", "gateway")
        wait_until(lambda: box.show("gateway-leases", "ActiveState") == "inactive", "the copier's end")
