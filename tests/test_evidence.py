"""Evidence captures, as tcpdump reads them, and the limits of their directory."""

import gzip
import threading
from dataclasses import replace

import pytest
from scapy.layers.inet import IP, TCP, UDP, Ether
from scapy.utils import RawPcapReader

from gateway.capture.files.captures import Captures
from gateway.config import Config
from gateway.core.batch import Batch
from gateway.detectors.bundle import load_bundle
from gateway.pipeline import Pipeline
from gateway.respond.evidence import store as stores
from gateway.respond.evidence.cutter import Cutter
from gateway.respond.evidence.store import BackgroundStore, Store
from gateway.web.captures import Replayed
from tests.responses import (
    DEMO,
    GATEWAY_MAC,
    REMOTE,
    START,
    check_schema,
    ip_of,
    mac_of,
    packets_in,
    syn_flood,
    write_capture,
)
from tests.support import events, refusal, run

SECRET = b"password=hunter2"


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """A flood, within another device's long transfer."""
    out = Ether(src=mac_of(11), dst=GATEWAY_MAC) / IP(src=ip_of(11), dst="198.51.100.7") / UDP(sport=5000, dport=443)
    back = Ether(src=GATEWAY_MAC, dst=mac_of(11)) / IP(src="198.51.100.7", dst=ip_of(11)) / UDP(sport=443, dport=5000)
    transfer = [bytes(out / (SECRET * 60)), bytes(back)] * 6000  # more than the ring holds
    flood = [bytes(frame) for frame in syn_flood(10, count=1200, payload=SECRET)]
    return write_capture(tmp_path_factory.mktemp("evidence") / "in.pcap", transfer + flood + transfer[:100])


def cut(capture, directory, batch_frames=1024, payload=False, quota=1 << 30, multiply=lambda events: events):
    pipeline, store = Pipeline(Config(), load_bundle(None)), Store(directory, quota, evict=True)
    cutter = Cutter(directory, payload, store.write)
    with Captures([capture], batch_frames) as captures:
        for batch in captures:
            cutter.process(batch, multiply(pipeline.process(batch)), pipeline.extractor.clock.now)
    cutter.process(Batch([]), pipeline.finish(), 0)
    return sorted(directory.iterdir())


def test_it_holds_the_headers_of_the_attack_from_its_first_packet(capture, tmp_path):
    records = events(run("gateway", "replay", capture, "--json", "--evidence", tmp_path / "kept").stdout)
    [path] = (tmp_path / "kept").iterdir()
    check_schema(records)
    assert {record["gateway"]["evidence"] for record in records[:-1]} == {str(path)}
    assert packets_in(path) == packets_in(capture, f"host {REMOTE}")[:1000]
    assert packets_in(path)[0].startswith(f"{START + 6}.000000")
    assert SECRET not in path.read_bytes() and path.stat().st_size == 24 + 1000 * (16 + 54)
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_payloads_are_kept_on_request_and_batch_edges_change_nothing(capture, tmp_path):
    [large], [small] = (cut(capture, tmp_path / str(size), size, payload=True) for size in (1024, 7))
    assert large.read_bytes() == small.read_bytes()
    with RawPcapReader(str(large)) as frames:
        assert [Ether(frame)[TCP].load for frame, _ in frames] == [SECRET] * 1000


def test_the_page_cuts_the_same_evidence_as_a_replay_on_a_busy_link(tmp_path):
    other = Ether(src=mac_of(11), dst=GATEWAY_MAC) / IP(src=ip_of(11), dst="198.51.100.7") / UDP(sport=5000, dport=443)
    back = Ether(src=GATEWAY_MAC, dst=mac_of(11)) / IP(src="198.51.100.7", dst=ip_of(11)) / UDP(sport=443, dport=5000)
    transfer = [bytes(other), bytes(back)] * 80
    frames = [frame for syn in syn_flood(10, count=200) for frame in (syn, *transfer)]
    capture = write_capture(tmp_path / "in.pcap", frames, gap=2)
    Replayed([str(capture)], Config(), tmp_path / "page")
    [ours], [replays] = (tmp_path / "page").iterdir(), cut(capture, tmp_path / "replay")
    assert packets_in(ours) == packets_in(replays)


def test_standard_input_gives_a_file_for_each_incident_and_leaves_other_files(tmp_path):
    (tmp_path / "1-syn_flood.pcap").write_text("from an earlier run")
    done = run("gateway", "replay", "-", "--json", "--evidence", tmp_path, input=gzip.decompress(DEMO.read_bytes()))
    alerts = events(done.stdout, "alert")
    assert len(alerts) >= 3
    for alert in alerts:
        assert packets_in(alert["gateway"]["evidence"], f"src {alert['src_ip']} and dst {alert['dest_ip']}")
    assert len(list(tmp_path.iterdir())) == len(alerts) + 1


def test_a_wrong_directory_is_refused_and_no_capture_is_overwritten(capture, tmp_path):
    assert "not a directory" in refusal("gateway", "replay", capture, "--evidence", capture)
    [path] = cut(capture, tmp_path)
    assert "overwritten" in refusal("gateway", "replay", path, "--evidence", tmp_path)


def test_thousands_of_incidents_stay_within_the_quota(capture, tmp_path):
    def multiply(events):
        return [event._replace(incident=replace(event.incident, id=n)) for event in events for n in range(3000)]

    (tmp_path / "notes.pcap").write_text("not ours")
    paths = cut(capture, tmp_path, quota=2 << 20, multiply=multiply)
    assert 1 << 20 < sum(path.stat().st_size for path in paths) <= 2 << 20
    assert {"notes.pcap", "2999-syn_flood.pcap"} <= {path.name for path in paths}
    assert Store(tmp_path, 2 << 20, evict=True).used > 1 << 20  # a restart counts what is there


def test_a_planted_link_is_not_followed(tmp_path):
    (tmp_path / "precious").write_text("keep")
    (path := tmp_path / "1-syn_flood.pcap").symlink_to(tmp_path / "precious")
    assert Store(tmp_path, 1 << 20, evict=False).write(path, b"new", True)
    assert ((tmp_path / "precious").read_text(), path.read_text()) == ("keep", "new")


def test_a_storm_and_a_hung_disk_are_bounded_and_counted(tmp_path):
    store, disk = Store(tmp_path, 1 << 30, evict=True), threading.Event()
    write = store.write
    store.write = lambda *part: disk.wait(60) and write(*part)
    background = BackgroundStore(store)
    taken = sum(background.write(tmp_path / f"{n}-syn_flood.pcap", b"x", True) for n in range(5000))
    assert stores.BURST_FILES <= taken <= stores.BURST_FILES + 2
    parts = sum(background.write(tmp_path / "0-syn_flood.pcap", bytes(100_000), False) for _ in range(100))
    assert parts == stores.WAITING_BYTES // 100_000
    disk.set()
    background.close()
    assert background.left_out == 5100 - taken - parts
