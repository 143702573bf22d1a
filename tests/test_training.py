"""`trainer train` and `trainer evaluate`, from their data to a bundle that the gateway runs."""

import json
from dataclasses import replace

import pytest

from gateway.core.errors import UserError
from gateway.detectors.bundle import load_bundle
from tests.captures import alerts_of
from tests.support import ROOT, events, refusal, run, shared
from trainer import retrain
from trainer.catches import replay
from trainer.data.captures import Capture, find_captures
from trainer.data.scenarios import Home, Scenario, between, flood, household, merge
from trainer.export import unwritten_bundle

DEMO = ROOT / "gateway/demo.pcap.gz"


def test_a_bundle_from_nbaiot_files_alone_runs_in_replay(tmp_path):
    run("trainer", "train", shared("data/nbaiot"), "--rows", 8000, "--out", tmp_path)
    assert all(name.startswith(("MI_", "H_", "HH_", "HpHp_")) for name in load_bundle(tmp_path).manifest.flow.features)
    stats = events(run("gateway", "replay", DEMO, "--model", tmp_path, "--json").stdout)[-1]["stats"]
    assert stats["model"] == load_bundle(tmp_path).identity
    assert 0 < stats["verdicts"]["benign"] < sum(stats["verdicts"].values())


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Two networks with different traffic, of which only the second has ping sweeps."""
    folder = tmp_path_factory.mktemp("corpus")
    for seed, name, more in (1, "north", ()), (2, "south", ("--kind", "ping-sweep")):
        kinds = "--kind", "syn-flood", "--kind", "idle", "--kind", "browsing", *more
        run("trainer", "scenario", "--out", folder / name, "--count", 6, "--seed", seed, *kinds)
        index = folder / name / "captures.csv"
        index.write_text(index.read_text().replace(",generated,", f",{name},"))
    return folder


def test_a_bundle_from_labelled_captures_catches_them(corpus, tmp_path):
    run("trainer", "train", corpus, "--scenarios", 0, "--out", tmp_path)
    scores = json.loads(run("trainer", "evaluate", "--model", tmp_path, corpus, "--json").stdout)
    assert (scores["attacks"]["flood"]["caught"], scores["attacks"]["scan"]["caught"]) == (12, 6)
    assert sorted(scores["networks"]) == ["north", "south"]
    assert scores["f1"] > 0.95


def test_a_network_that_is_left_out_teaches_nothing(corpus):
    scores = json.loads(run("trainer", "evaluate", corpus, "--leave-networks-out", "--scenarios", 0, "--json").stdout)
    assert scores["attacks"]["flood"]["caught"] >= 10  # what the other network's floods taught
    assert scores["attacks"]["scan"]["caught"] == 0


def test_retraining_silences_a_later_stretch_and_loses_no_catch(tmp_path):
    """A monitor that pings one host 80 times a second."""
    home = Home(seed=7)
    pings = flood(home, "icmp", source="192.168.1.10", victim="192.168.1.20", rate=80, count=24_000, answered=1)
    traffic = merge(household(home, 300, 3000), pings)
    first, later = tmp_path / "first.pcap", tmp_path / "later.pcap"
    Scenario(home, between(traffic, 0, 120)).write(first)
    Scenario(home, between(traffic, 180, 300)).write(later)
    assert alerts_of(first) and alerts_of(later)

    done = run("trainer", "train", first, "--base", "shipped", "--scenarios", 20, "--out", tmp_path / "mine")
    assert "Learning as benign: ICMP flood" in done.stderr
    bundle = load_bundle(tmp_path / "mine")
    assert alerts_of(later, bundle=bundle) == []
    assert bundle.manifest.url == load_bundle().manifest.url
    attacks = [capture for capture in find_captures([shared("data/captures")]) if not capture.benign]
    assert [capture.path.name for capture in attacks if not replay(capture, bundle).hit] == []


def test_a_model_that_lost_recall_is_refused(monkeypatch):
    monkeypatch.setattr(retrain, "CHECKS_PER_KIND", 1)
    base = load_bundle()
    deaf = unwritten_bundle(replace(base.manifest.flow, evidence=10**6), base.files)
    with pytest.raises(UserError, match="catches 0 of"):
        retrain.check_recall(base, deaf)


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ("file,kind\na.pcap,ddos", "unknown kind 'ddos'"),
        ("file,kind\na.pcap,flood", "no address"),
        ("file,address\na.pcap,10.0.0.1", "kind"),
        ("file,kind\nmissing.pcap,benign", "missing.pcap"),
    ],
)
def test_a_wrong_index_is_refused_by_name(tmp_path, index, cause):
    (tmp_path / "captures.csv").write_text(index)
    assert cause in refusal("trainer", "evaluate", tmp_path)


def test_an_index_as_a_spreadsheet_saves_it(tmp_path):
    text = "My captures\r\n\r\nFile;Kind;Address;Attack_Start\r\nday\\a.pcap;Flood; 10.0.0.1 ;12,5\r\n;;;\r\n"
    (tmp_path / "captures.csv").write_text(text, "utf-8-sig")
    expected = Capture(tmp_path / "day/a.pcap", "flood", tmp_path.name, "10.0.0.1", "dst host 10.0.0.1", 12.5)
    assert find_captures([tmp_path]) == [expected]
