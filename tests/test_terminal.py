"""What the commands tell a home's owner."""

import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest

from tests.live import Daemon, flood
from tests.support import BIN, need_programs, need_root, refusal, run
from tests.testnet import Network


def test_a_terminal_gets_wrapped_sentences_and_whole_filters():
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([BIN / "gateway", "demo"], stdout=theirs, env=os.environ | {"COLUMNS": "60"}):
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", 0) as terminal:  # it ends with EIO
            while block := terminal.read(4096):
                shown += block
    text = re.sub(r"\x1b\[\d+m", "", shown.decode())
    assert {line.split()[0] for line in text.splitlines() if line.startswith(" ") and len(line) > 60} == {"Wireshark"}
    assert "".join(text.split()) == "".join(run("gateway", "demo").stdout.split())


@pytest.mark.parametrize(
    ("arguments", "ending"),
    [
        ("device camera", "See `gateway device --help`."),
        ("replay", "See `gateway replay --help`."),
        ("expect camera", "should be an incident's number, as `gateway incidents` shows it"),
        ("web --listen off", "[::1]:9477"),
        ("run --metrics nowhere", "[::1]:9477, or off"),
    ],
)
def test_a_mistyped_command_says_what_would_do(arguments, ending):
    assert refusal("gateway", *arguments.split()).endswith(ending)


def test_the_commands_agree_on_an_incident_from_its_alert_to_its_being_expected(tmp_path):
    def said(*arguments):
        return daemon.command(*arguments).stdout

    need_root()
    need_programs("hping3", "nft")
    with Network(devices=1) as net:
        daemon, [device] = Daemon(net.gateway, tmp_path, "-i", "br-lan"), net.devices
        daemon.environment["TZ"] = "EST5"
        flood(device, net.wan, 2000)
        number = str(daemon.wait(lambda: daemon.status()["incidents"], "the incident")[0]["flow_id"])
        said("device", "name", device.mac, "camera")
        daemon.wait(lambda: daemon.status()["incidents"][0]["gateway"]["packets"] > 1900, "its size")
        line = said("incidents").splitlines()[0]
        assert " open " in line and said("device", "show", "camera").splitlines()[-1] == line
        details = said("incidents", "--details")
        assert details.startswith(f"Incident {number}, open: SYN flood") and f"`gateway expect {number}`" in details
        assert f"Began        {line.partition(' EST ')[0]} EST\n" in details

        assert "quarantine" not in said("status")
        said("quarantine", "add", "camera")
        assert f"1 device in quarantine.\n  {device.ip} (camera, {device.mac}): blocked" in said("status")

        assert "“SYN flood” by camera" in said("expect", number)
        assert "; marked as expected" in said("incidents") and "; marked as" in said("device", "show", "camera")
        assert f"gateway expect --undo {number}" in said("incidents", "--details")

        watch = BIN / "gateway", "watch", "wan0", "--config", daemon.config
        assert "Is the LAN on br-lan?" in net.gateway.run(*watch, env=daemon.environment).stderr
        daemon.stop()
