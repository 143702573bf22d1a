"""The store: what outlasts a restart, what is erased, and its faults."""

import contextlib
import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import time
from functools import partial
from types import SimpleNamespace

import pytest

from gateway.config import Config
from gateway.core.durations import DAY, HOUR, MINUTE, SECOND
from gateway.core.errors import UserError
from gateway.core.section import validated
from gateway.daemon import keeper as keepers
from gateway.daemon.decisions import Decisions
from gateway.daemon.keeper import Keeper
from gateway.detectors.bundle import load_bundle
from gateway.inventory.arrivals import BURST, Arrivals
from gateway.inventory.inventory import Inventory
from gateway.inventory.store import lately
from gateway.inventory.store.reader import open_store
from gateway.outputs.history import History
from gateway.pipeline import Pipeline
from tests.observed import BEGINNING, contact, look_up, mac_of
from tests.support import ROOT, need_root
from tests.testnet import wait_until

RELEASED = ROOT / "tests/released/eve.json"
PLUG = mac_of(1)


class Running:
    """The daemon's part that keeps the store, without its loop."""

    def __init__(self, folder, eve=None, **config):
        config = validated(Config, {"inventory": {"leases": []}} | config)
        self.path, self.pipeline = folder / "store.sqlite", Pipeline(config, load_bundle())
        self.inventory, self.keeper = self.pipeline.inventory, Keeper(self.pipeline, self.path)
        self.keeper.start(eve)
        self._decisions = Decisions(self.keeper, self.inventory, SimpleNamespace(call=lambda job: job()), lambda: None)

    def order(self, command, **fields):
        return self._decisions.obey({"command": command, **fields})

    def live(self, hours, device=1, name="secret.vendor-one.example", start=0):
        for hour in range(start, start + hours):
            look_up(self.inventory, hour * HOUR, device, name, "203.0.113.5")
            contact(self.inventory, hour * HOUR, device, "203.0.113.5")
            # As the pipeline's clock would be, had there been packets.
            self.inventory.now = lambda _, hour=hour: BEGINNING + hour * HOUR
            assert self.keeper.save().wait(30)

    def content(self):
        return b"".join(path.read_bytes() for path in self.path.parent.glob("store.*"))


@pytest.fixture
def start(tmp_path):
    """Each call stops the last one."""
    running = []

    def restart(folder=tmp_path, **options):
        for each in running:
            each.keeper.close()
        running[:] = [Running(folder, **options)]
        return running[0]

    yield restart
    running[0].keeper.close()


def services_in(path, mac=PLUG):
    with open_store(path) as store:
        return store.services(mac)


def test_a_baseline_outlasts_a_restart_and_sums_stay_exact(start, monkeypatch):
    monkeypatch.setattr("gateway.inventory.store.writer.PACK_ROWS", 5)
    first = start()
    first.live(53)
    bad = contact(first.inventory, 53 * HOUR, 1, "198.51.100.1", answered=False)
    first.inventory.suspect(bad.profile, bad.service)
    first.inventory.keep("routers", ["a"])
    first.order("device", action="name", device="10.0.0.1", name=" Kitchen  plug ")
    second = start()
    seen = contact(second.inventory, 54 * HOUR, 1, "203.0.113.5")
    assert (seen.new, seen.service.name, seen.service.usual, seen.service.flows) == (
        False,
        "vendor-one.example",
        True,
        54,
    )
    assert (seen.profile.steady, seen.profile.peak_sent, seen.profile.attempts[bad.service.key].suspect) == (
        True,
        100,
        True,
    )
    assert (second.inventory.names, second.inventory.state["routers"]) == ({PLUG: "Kitchen plug"}, ["a"])
    second.order("save")
    began = BEGINNING // SECOND
    assert services_in(second.path)[0][3:8] == (began, began + 54 * 3600, 54, 5400, 10800)
    with open_store(second.path) as store:
        assert store.traffic(mac=PLUG)[:53] == [(began + hour * 3600, 100, 200) for hour in range(53)]
    assert b"secret" not in second.content()
    assert {stat.S_IMODE(path.stat().st_mode) & 0o037 for path in second.path.parent.iterdir()} == {0}


def test_history_is_kept_for_thirty_days(start):
    running = start()
    running.live(1, name="old.example")
    running.live(1, device=2)
    running.live(26, start=30 * 24)
    assert [service.name for service in services_in(running.path)] == ["vendor-one.example"]
    with open_store(running.path) as store:
        assert ([device.mac for device in store.devices()], len(store.traffic())) == ([PLUG], 26)


def test_forgetting_and_exempting_leave_no_trace_in_the_files(start):
    running = start()
    for device in 1, 2, 3:
        running.live(26, device, f"vendor-{device}.example")
    assert all(text in running.content() for text in (b"vendor-1", b"vendor-2", PLUG.encode()))
    running.order("device", action="forget", device=PLUG)
    assert not any(text in running.content() for text in (b"vendor-1", PLUG.encode()))
    running = start(inventory={"unrecorded": mac_of(2).upper(), "leases": []})
    running.live(2, 2, "vendor-2.example", start=26)
    assert (b"vendor-2" in running.content(), b"vendor-3" in running.content()) == (False, True)
    assert services_in(running.path, mac_of(2)) == []
    assert running.inventory.profiles[mac_of(2)].services  # it is still watched


def test_bad_orders_are_refused(start):
    running = start(devices={mac_of(2): "hub"})
    running.live(1), running.live(1, device=2)
    name = partial(running.order, "device", action="name")
    for order, cause in [
        (partial(name, device=PLUG, name="HUB"), "already called"),
        (partial(name, device=PLUG, name="10.0.0.2"), "reads as"),
        (partial(name, device=PLUG, name="a\x1b[2J"), "control characters"),
        (partial(name, device=PLUG, name=["x"]), "is text"),
        (partial(name, device="hub", name="x"), "in the config"),
        (partial(name, device="", name="x"), "no device is known"),
        (partial(running.order, "expect", incident=2**70), "number"),
        (partial(running.order, "expect", incident=1), "no incident 1"),
    ]:
        with pytest.raises(UserError, match=cause):
            order()


def test_a_released_log_is_taken_in_whole_and_once(start, tmp_path):
    log, records = shutil.copy(RELEASED, tmp_path / "eve.json"), list(History(RELEASED, None))
    running = start(eve=log)
    first = records[0]["flow_id"]
    assert running.order("expect", incident=first)["entry"]["kind"] == records[0]["gateway"]["suppress"]["kind"]
    with open_store(running.path) as store:
        assert sorted(store.incidents(), key=str) == sorted(records, key=str)
    running.keeper.erase(lambda writer: writer.db.execute("DELETE FROM incidents"))
    running = start(eve=log)
    assert len(running.pipeline.suppressions.expected) == 1
    running.order("expect", incident=first, undo=True)
    with open_store(running.path) as store:
        assert list(store.incidents()) == []
    assert not start().pipeline.suppressions.expected


@pytest.mark.parametrize("damage", ["header", "page", "row"])
def test_a_damaged_store_is_set_aside_and_what_is_sound_is_kept(start, damage):
    running = start()
    running.live(26)
    running.order("device", action="name", device=PLUG, name="plug")
    running.keeper.close()
    with contextlib.closing(sqlite3.connect(running.path)) as db, db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'traffic'")
        if damage == "row":
            db.execute("UPDATE lately SET services = x'00'")
    if damage != "row":
        with running.path.open("r+b") as file:
            file.seek(0 if damage == "header" else (page - 1) * 1024)
            file.write(b"\xff" * 100)
    damaged = running.path.read_bytes()
    running = start()
    wait_until(lambda: running.keeper.tick() or running.keeper.problems(), "the problem")
    assert damaged in [path.read_bytes() for path in running.path.parent.glob("*.damaged-*")]
    assert running.inventory.names == ({} if damage == "header" else {PLUG: "plug"})
    running.live(1, start=27)
    assert services_in(running.path)
    for path in running.path.parent.glob("*.damaged-*"):
        path.unlink()
    assert running.keeper.problems() == []


def test_a_later_format_is_left_alone(start):
    running = start()
    running.keeper.close()
    with contextlib.closing(sqlite3.connect(running.path)) as db:
        db.execute("PRAGMA user_version = 99")
    before, running = running.content(), start()
    assert "format 99" in running.keeper.problems()[0]
    assert running.content() == before


def test_a_full_disk_loses_nothing_and_is_reported(start, tmp_path):
    need_root()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", tmp_path], check=True)
    try:
        running = start()
        running.live(2)
        with contextlib.suppress(OSError):
            (tmp_path / "filler").write_bytes(bytes(2 << 20))
        for number in range(200):  # more than the log's last block has room for
            contact(running.inventory, 2 * HOUR, 1, f"198.51.100.{number}")
            contact(running.inventory, 2 * HOUR, 2 + number, "203.0.113.5")
        with pytest.raises(UserError, match="cannot write"):
            running.order("save")
        assert running.keeper.problems() == ["cannot write to the store"]
        contact(running.inventory, 3 * HOUR, 1, "203.0.113.5")
        (tmp_path / "filler").unlink()
        wait_until(lambda: not running.keeper.problems(), "the retry")
        running.order("save")
        assert [service.flows for service in services_in(running.path)] == [3] + [1] * 200
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_counters_are_saved_within_five_minutes_and_a_copy_taken_then_opens(start, tmp_path, monkeypatch):
    """The files as they stand at any moment are what kill -9 leaves."""
    running = start(tmp_path / "running")
    running.order("save")
    contact(running.inventory, 0, 1, "203.0.113.5")
    running.keeper.tick()
    assert services_in(running.path) == []
    monkeypatch.setattr(keepers, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 290))
    running.keeper.tick()
    wait_until(lambda: services_in(running.path), "the save")
    subprocess.run(["cp", "-r", tmp_path / "running", tmp_path / "killed"], check=True)
    assert start(tmp_path / "killed").inventory.profiles[PLUG].services


@pytest.mark.parametrize("stopped", [False, True])
def test_the_group_reads_it_without_the_right_to_write(start, tmp_path, stopped):
    need_root()
    running = start(tmp_path / "state")
    running.live(1)
    if stopped:
        running.keeper.close()
    script = (
        "import os, pathlib; from gateway.inventory.store.reader import open_store\n"
        f"os.chroot({str(tmp_path / 'state')!r}); os.setgid({os.getgid()}); os.setuid(65534)\n"
        f"with open_store(pathlib.Path('/store.sqlite')) as store: print(store.services({PLUG!r})[0].name)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "vendor-one.example\n"


def test_a_flood_of_names_is_folded_before_it_is_much_to_read(start, monkeypatch):
    monkeypatch.setattr("gateway.inventory.store.writer.PACK_BYTES", 4000)
    running = start()
    for save in range(12):
        for number in range(20):
            look_up(running.inventory, save * MINUTE, 1, f"name-{save}-{number}.example", "203.0.113.5")
        assert running.keeper.save().wait(30)
        with open_store(running.path) as store:
            assert max(lately.sizes(store.db)) <= 4000
    assert len(services_in(running.path)) == 12 * 20


def test_new_devices_are_announced_after_the_first_hour_of_running_and_not_without_limit():
    inventory = Inventory()
    inventory.record()
    inventory.state["uptime"] = 1800
    arrivals = Arrivals(inventory, 0)

    def announced(time, *devices):
        for device in devices:
            contact(inventory, time, device, "203.0.113.5")
        return [profile.mac for clock in (time, time + MINUTE) for profile in arrivals.due(clock)]

    assert announced(29 * MINUTE, 1) == []
    assert announced(31 * MINUTE, 1, 2) == [mac_of(2)]
    assert announced(33 * MINUTE, 1, 2) == []
    assert len(announced(DAY, *range(10, 60))) == BURST


def test_a_device_that_only_a_lease_told_of_goes_with_that_lease(start, tmp_path):
    def known():
        running.keeper.tick()
        running.live(1, device=2)
        return running.inventory.name_of(PLUG)

    (tmp_path / "leases").write_text(f"0 {PLUG} 10.0.0.1 kettle *\n0 {mac_of(3)} 192.168.9.3 elsewhere *\n")
    running = start(inventory={"leases": str(tmp_path / "leases")})
    running.keeper.networks = ["10.0.0.0/24"]
    running.keeper.start(None)
    assert (known(), running.inventory.name_of(mac_of(3))) == ("kettle", None)
    (tmp_path / "leases").write_text("")
    running.keeper.start(None)
    assert known() is None
