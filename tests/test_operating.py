"""The daemon's parts that need no traffic: its EVE file and history, its limits, systemd's protocol, and `check`."""

import itertools
import json
import os
import resource
import select
import socket
import time
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gateway.core.device import Device
from gateway.core.listen import listen_address
from gateway.daemon import journal
from gateway.daemon.checks import offload_finding
from gateway.daemon.inbox import Inbox
from gateway.daemon.systemd import Notifier
from gateway.outputs import eve
from gateway.outputs.eve_log import EveLog, generations
from gateway.outputs.exposition import gauge
from gateway.outputs.history import parse_since
from gateway.outputs.prometheus import DeviceSeats
from gateway.outputs.snapshot import Row
from tests.support import BIN, events, need_programs, need_root, refusal, run
from tests.testnet import Network, wait_until

HOUR = 3600 * 10**9


def test_the_eve_files_keep_the_newest_lines_within_their_bound(tmp_path):
    log = EveLog(tmp_path / "eve.json", 4000)
    for number in range(200):
        log.write(f"{number:099}")
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) == 4000
    kept = "".join(path.read_text() for path in reversed(generations(log.path))).split()
    assert list(map(int, kept)) == list(range(160, 200))


def test_a_record_is_whole_or_absent_and_never_joins_a_torn_one(tmp_path):
    log = EveLog(tmp_path / "eve.json", 4000)
    log.path.write_text('{"torn')
    log.write("{}")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            log.write("x" * 50)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert log.path.read_text() == '{"torn\n{}\n'
    log.path.unlink()
    log.write("[]")
    assert log.path.read_text() == "[]\n"


def test_a_reader_that_hangs_costs_only_the_lines_past_the_limit():
    reader, writer = os.pipe()
    stream = journal.Stream("stdout", writer)
    stream.put("x" * (1 << 20))  # more than a pipe holds
    os.read(reader, 1)
    for _ in range(journal.MAX_WAITING + 7):
        stream.put("line")
    assert (stream.lost, stream.failing) == (7, True)
    with os.fdopen(reader) as file:
        assert [file.readline() for _ in range(journal.MAX_WAITING + 1)][1:] == ["line\n"] * journal.MAX_WAITING
    wait_until(lambda: not stream.failing, "recovery")


def test_new_macs_make_no_new_series_unless_they_attack_or_a_seat_is_idle():
    def seated(numbers, now, attacker=None):
        def choose():
            chosen.extend((yield from seats.choose(rows, 3, now)))

        states = {n: "attacker" if n == attacker else "normal" for n in numbers}
        rows, chosen = [Row(*Device(str(n), None, ()), 1, 1, 1, 1, now, states[n]) for n in numbers], []
        list(choose())
        return [int(row.mac) for row in chosen]

    seats = DeviceSeats()
    assert seated([1, 2], 0) == [1, 2]
    assert seated([*range(100, 2000), 1, 2], 1) == [100, 1, 2]
    assert seated([*range(2000, 4000), 1, 2], 2) == [1, 2]
    assert seated([7, 1, 2], 3, attacker=7) == [7, 1, 2]
    assert seated([8, 9, 10, 1], 2 * HOUR) == [8, 9, 1]


def test_a_long_job_takes_turns_with_others_and_ends_when_its_client_gives_up(monkeypatch):
    monkeypatch.setattr("gateway.daemon.inbox.SLICE_SECONDS", 0)
    inbox, done = Inbox(), []
    endless, short = inbox.start(itertools.count(), done.append), inbox.start("ab", done.append)
    broken = inbox.start((1 / 0 for _ in "x"), done.append)
    while not short.done():
        inbox.work(0)
    assert done == [0, "a", 1, "b", 2]
    assert isinstance(broken.exception(), ZeroDivisionError)
    endless.cancel()
    inbox.work(0)
    assert len(done) == 5
    assert not select.select([inbox.readable], [], [], 0)[0]


def test_any_name_stays_one_label_for_prometheus():
    name = 'a"} 1\nevil{b="\\ é'
    [family] = text_string_to_metric_families("".join(gauge("x", "Help.", {(name, "m"): 2**40}, "name", "mac")))
    assert [sample[:3] for sample in family.samples] == [("gateway_x", {"mac": "m", "name": name}, 2**40)]


@pytest.fixture(scope="module")
def demo_records():
    return events(run("gateway", "demo", "--json").stdout)


def test_incidents_since_reads_rotated_and_damaged_files(tmp_path, demo_records):
    def line(event_type, number, days_ago):
        record = next(record for record in demo_records if record["event_type"] == event_type)
        when = eve.timestamp(time.time_ns() - days_ago * 24 * HOUR)
        details = record["gateway"] | {"first_seen": when, "last_seen": when}
        return json.dumps(record | {"flow_id": number, "gateway": details}) + "\n"

    path = tmp_path / "eve.json"
    (tmp_path / "eve.json.1").write_text(line("alert", 1, 30) + line("incident_end", 1, 30) + line("alert", 2, 8))
    rest = line("incident_end", 2, 6) + '{"event_type": "alert"}\n\n[]\n{"torn\n' + json.dumps(demo_records[-1])
    path.write_text(line("alert", 3, 0) + rest)
    options = "--eve", path, "--socket", tmp_path / "none"
    listed = run("gateway", "incidents", *options, "--since", "7d", "--json")
    assert {r["flow_id"]: r["event_type"] for r in events(listed.stdout)} == {2: "incident_end", 3: "alert"}
    assert [record["flow_id"] for record in events(listed.stdout)] == [2, 3]
    assert "3 damaged lines" in listed.stderr
    assert run("gateway", "incidents", *options).stdout.endswith("3 incidents.\n")
    assert "no EVE file" in refusal("gateway", "incidents", "--eve", tmp_path / "other.json")
    assert "such as 30m" in refusal("gateway", "incidents", *options, "--since", "3 months")


@pytest.mark.parametrize(
    ("text", "hours"), [("7d", 168), ("90 Minutes", 1.5), ("1w", 168), ("2h ago", 2), ("36s", 0.01)]
)
def test_spans_as_people_type_them(text, hours):
    assert abs(datetime.now(UTC) - timedelta(hours=hours) - parse_since(text)) < timedelta(seconds=20)


def test_a_port_alone_stays_on_loopback():
    typed = "9100", ":9100", " [::1]:9100", "0.0.0.0:9100", "OFF"
    assert list(map(listen_address, typed)) == ["127.0.0.1:9100"] * 2 + ["[::1]:9100", "0.0.0.0:9100", "off"]


@pytest.mark.parametrize("ours", [True, False])
def test_the_watchdog_is_fed_over_an_abstract_socket_only_by_the_process_it_watches(monkeypatch, ours):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + manager.getsockname()[1:].decode())
        monkeypatch.setenv("WATCHDOG_USEC", "1")
        monkeypatch.setenv("WATCHDOG_PID", str(os.getpid() + (not ours)))
        notifier = Notifier()
        notifier.feed_watchdog()
        notifier.ready("a\nMAINPID=1")
        expected = [b"WATCHDOG=1"] * ours + [b"READY=1\nSTATUS=a\\nMAINPID=1"]
        assert [manager.recv(100) for _ in expected] == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "no interface to watch"),
        (["-i", "a/b"], "not an interface's name"),
        (["-i", "lo", "--metrics", "::1"], "should be HOST:PORT"),
        (["-i", "lo", "--filter", "vlan 7"], "takes VLAN tags off"),
        (["-i", "not-yet", "--filter", "tcp port"], "syntax error"),
    ],
)
def test_mistakes_in_starting_it(options, cause):
    assert cause in refusal("gateway", "run", "--config", os.devnull, *options)


def test_check_finds_what_would_stop_it_or_hide_traffic(tmp_path):
    def check(*options, before=()):
        command = *before, BIN / "gateway", "check", "--json", "--config", os.devnull, *options
        done = net.gateway.run(*command, check=False, env=os.environ | {"LOGS_DIRECTORY": str(tmp_path)})
        doubts = [found["message"] for found in map(json.loads, done.stdout.splitlines()) if found["level"] != "ok"]
        return done.returncode, " ".join(doubts)

    need_root()
    need_programs("setpriv", "nft")
    with Network(devices=1) as net:
        assert check("-i", "br-lan") == (0, "")
        status, said = check("-i", "lan0,wan0", "--metrics", "0.0.0.0:9477")
        assert status == 0
        assert all(part in said for part in ("only one port of br-lan", "Is the LAN on br-lan?", "list the devices"))
        status, said = check("-i", "eth9", "--model", tmp_path, before=("setpriv", "--bounding-set=-net_raw"))
        assert status == 2
        assert all(part in said for part in ("there is no eth9", "manifest.json", "grant CAP_NET_RAW"))


def test_a_flowtable_is_a_warning():
    """The listing has the form of libnftables-json(5): not every kernel can make a flowtable."""
    flowtable = {"family": "inet", "table": "fw4", "name": "ft", "hook": "ingress", "prio": 0, "dev": ["lan0", "wan0"]}
    finding = offload_finding(json.dumps({"nftables": [{"metainfo": {}}, {"flowtable": flowtable}]}))
    assert finding.level == "warning"
    assert "inet fw4 ft" in finding.message
