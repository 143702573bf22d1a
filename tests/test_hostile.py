"""Traffic made to hurt, in files: memory and alerts stay within their limits, and what is left out is counted."""

import hashlib
from itertools import islice

import numpy as np
import pytest

from benchmarks import impostors
from benchmarks.replay import measure
from benchmarks.workloads import FILE_HEADER, LAN, WAN, minimal_frames
from gateway.capture.files.captures import Captures
from gateway.detectors.flood.detector import Floods
from gateway.detectors.lan import spoofing
from gateway.inventory.profile import weight_of
from gateway.track.extractor import Extractor
from tests.captures import START, pcap, replayed, save
from tests.support import BIN, need_programs

PACKETS = 1_000_000
MOST_MIB = 96


def syns(records, numbers):
    records["protocol"], records["ip_length"], records["flags"] = 6, 40, 0x5002
    records["src"], records["dst"], records["sport"], records["dport"] = LAN + 5, WAN + 5, 1024 + numbers % 60_000, 80
    records["sequence"] = numbers


def many_macs(records, numbers):
    syns(records, numbers)
    records["src_mac"] = (numbers + (2 << 40)).astype(">u8").view("u1").reshape(-1, 8)[:, 2:].copy().view("S6")[:, 0]


def many_victims(records, numbers):
    syns(records, numbers)
    records["dst"] = (11 << 24) + numbers * 257


def many_incidents(records, numbers):
    """Floods of 250 packets, each at another victim from another source."""
    syns(records, numbers)
    records["src"], records["dst"] = (12 << 24) + numbers // 250 * 257, (11 << 24) + numbers // 250 * 257


def strangers(records, numbers):
    """No two packets have a host in common."""
    many_macs(records, numbers)
    records["src"], records["dst"] = (12 << 24) + numbers, (11 << 24) + numbers


def capture_of(folder, fill):
    return save(folder, FILE_HEADER + b"".join(minimal_frames(PACKETS, 100_000, fill)))


@pytest.mark.parametrize("fill", [many_macs, many_victims, many_incidents, strangers])
def test_memory_stays_within_its_limit(tmp_path, fill):
    need_programs("time")
    assert measure([BIN / "gateway", "replay", capture_of(tmp_path, fill), "--json"])[1] <= MOST_MIB


@pytest.mark.parametrize(("fill", "kind"), [(many_macs, "syn_flood"), (many_victims, "host_sweep")])
def test_a_million_macs_or_victims_are_one_incident(tmp_path, fill, kind):
    records, pipeline = replayed(capture_of(tmp_path, fill))
    assert [record["gateway"]["kind"] for record in records if record["event_type"] == "alert"] == [kind]
    assert len(records) < 40
    assert sum(table["evictions"] for table in pipeline.stats()["tables"].values()) > PACKETS


def test_thousands_of_incidents_are_capped_and_the_rest_counted(tmp_path):
    stats = replayed(capture_of(tmp_path, many_incidents))[1].stats()
    assert stats["alerts"] == Floods.most_open
    assert stats["alerts_left_out"] > 1000


def test_verdicts_have_an_overall_budget(tmp_path):
    stats = replayed(capture_of(tmp_path, strangers))[1].stats()
    assert sum(stats["verdicts"].values()) < 20_000 * PACKETS / 100_000
    assert sum(stats["verdicts"].values()) + stats["verdicts_skipped"] == PACKETS


def test_a_device_that_poses_as_many_fills_no_table_past_its_limit(tmp_path, monkeypatch):
    """benchmarks/memory.py measures the whole daemon under such a flood."""
    monkeypatch.setattr("gateway.detectors.lan.spoofing.ALL_CLAIMS", 500)
    monkeypatch.setattr("gateway.inventory.allowance.MOST_BYTES", 1 << 20)
    frames = ((START + 10**6 * number, frame) for number, frame in enumerate(islice(impostors.frames(), 30_000)))
    pipeline = replayed(save(tmp_path, pcap(frames)))[1]
    claims = pipeline.detector(spoofing.ArpSpoofing)._claims.items(pipeline.extractor.clock.now)
    assert 400 < sum(len(each) for _, each in claims) <= 500 + spoofing.COUNT_EVERY
    assert weight_of(pipeline.inventory.profiles.values()) < 1.3 * 2**20
    assert min(pipeline.stats()["inventory"][name] for name in ("evicted_devices", "evicted_services")) > 0


def mix(values):
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        values = (values ^ values >> np.uint64(shift)) * np.uint64(factor)
    return values ^ values >> np.uint64(31)


def test_keys_that_collide_cost_one_set_and_do_not_collide_under_another_key(tmp_path):
    """Replay's hash key is public, so its collisions can be computed. The daemon's is random."""
    secret = np.frombuffer(hashlib.sha256(b"").digest(), "<u8")[1] | np.uint64(1)
    addresses = np.arange(11 << 24, (11 << 24) + 500_000, dtype=np.uint64)
    colliding = addresses[mix((addresses | np.uint64(0xFFFF << 32)) ^ secret) >> np.uint64(55) == 0][:500]

    def fill(records, numbers):
        syns(records, numbers)
        records["src"] = colliding[numbers % len(colliding)]

    capture, used = capture_of(tmp_path, fill), []
    for key in b"", b"another":
        extractor = Extractor(["tcp"], key)
        with Captures([capture]) as batches:
            for batch in batches:
                extractor.process(batch)
        used.append(extractor.tables.use["hosts"]["used"])
    assert used == [8 + 1, 500 + 1]
    assert [r["gateway"]["kind"] for r in replayed(capture)[0] if r["event_type"] == "alert"] == ["syn_flood"]
