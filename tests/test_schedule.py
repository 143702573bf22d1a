"""A host that keeps its pace is scored thinly, which must hide nothing."""

from itertools import count

import numpy as np
import pytest

from gateway.capture.files.captures import Captures
from gateway.detectors.bundle import FLOW_MODEL, load_bundle
from gateway.detectors.flood.model import FlowModel
from gateway.track.extractor import Extractor
from gateway.track.schema import FEATURES
from tests.captures import replayed
from tests.test_detection import CAMERA, LAPTOP, OUTSIDE, SERVER, house, written
from tests.test_incidents import ends_of, told
from tests.test_second_attacks import ANY_HOST, in_turn, sent, sizes
from trainer.data.scenarios.talk import connections


def scored(path, every_packet=False):
    """Each verdict's features, by the number of its frame from 0, and its time in seconds."""
    extractor, rows, frames = Extractor(FEATURES, every_packet=every_packet), {}, count()
    with Captures([path]) as captures:
        for batch in captures:
            found, times = extractor.process(batch), batch.times()
            numbers = [next(frames) for _ in times]
            for row, frame in zip(found, batch.due_frames(), strict=True):
                rows[numbers[frame]] = times[frame] / 1e9, row.copy()
    return rows


def polling(home, seconds):
    return connections(home, sent(home, LAPTOP, SERVER, 80, 5, seconds), 200, 900, close="client")


def test_a_steady_pace_gets_few_verdicts_and_a_change_of_pace_gets_many_again(tmp_path):
    home = house(50)
    path = written(
        tmp_path, home, sent(home, LAPTOP, CAMERA, 80, 50, 260), sent(home, LAPTOP, CAMERA, 80, 500, 20, 240)
    )
    times = np.array([time for time, row in scored(path).values() if row[FEATURES.index("pair_flows_L1")] > 30])
    early, steady, changed = np.histogram(times - times[0], [30, 50, 200, 220, 240, 260])[0][::2]
    assert early > 200
    assert 20 < steady < 60
    assert changed > 200


def test_a_long_flood_stays_one_incident_with_all_its_packets(tmp_path):
    home = house(51)
    path = written(tmp_path, home, sent(home, LAPTOP, CAMERA, 80, 200, 400))
    ends = ends_of(path)
    assert told(ends) == [("syn_flood", LAPTOP)]
    assert sizes(ends) == pytest.approx([80_000], rel=0.01)
    assert replayed(path, batch_frames=100)[0] == replayed(path)[0]


@pytest.mark.parametrize(
    ("target", "port", "rate", "kind"),
    [
        (SERVER, 8080, 1000, "syn_flood"),
        (OUTSIDE, 80, 1000, "syn_flood"),
        (SERVER, in_turn, 200, "port_scan"),
        (ANY_HOST, 23, 50, "telnet_sweep"),
    ],
)
def test_an_attack_by_a_host_that_was_steadily_busy_is_found_soon_and_dated_right(tmp_path, target, port, rate, kind):
    home = house(52)
    path = written(tmp_path, home, polling(home, 320), sent(home, LAPTOP, target, port, rate, 10, 300))
    [alert] = [record for record in replayed(path)[0] if record["event_type"] == "alert"]
    assert (alert["gateway"]["kind"], alert["src_ip"]) == (kind, LAPTOP)
    assert alert["gateway"]["seconds"] < 5


def test_a_row_is_the_same_whichever_other_packets_are_scored(tmp_path):
    """The stages leave out work that no verdict reads, as for the sources of a storm."""
    home = house(53)
    path = written(tmp_path, home, polling(home, 5), sent(home, ANY_HOST, CAMERA, 80, 100_000, 0.3, 2))
    some, every = scored(path), scored(path, every_packet=True)
    stateless = [at for at, name in enumerate(FEATURES) if not name.startswith("flow_")]  # of candidates alone
    assert 50 < len(some) < len(every) / 10
    for frame, (_, row) in some.items():
        assert row[stateless] == pytest.approx(every[frame][1][stateless], rel=1e-4, abs=1e-4)


def test_the_model_scores_a_row_alike_in_calls_of_any_size():
    bundle = load_bundle()
    features = len(bundle.manifest.flow.features)
    model = FlowModel(bundle.files[FLOW_MODEL], features)
    rows = np.random.default_rng(0).lognormal(0, 3, (100, features)).astype(np.float32)
    alone = np.concatenate([model.score(row[None]) for row in rows])
    assert len(np.unique(alone, axis=0)) > 1
    for size in (*range(100, 0, -1), *[3] * 20, 33):
        assert (model.score(rows[-size:]) == alone[-size:]).all()
