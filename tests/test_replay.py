"""`gateway replay` on the demo: its outputs, its options, and the bundles and configs that it refuses."""

import csv
import json
import shutil
import tomllib

import numpy as np
import pytest

from gateway.detectors.bundle import FLOW_MODEL, MANIFEST, load_bundle
from gateway.detectors.flood.model import ATTACK, CODEBOOK, OUTPUTS
from gateway.incidents.suppression import as_toml
from tests.captures import alerts_of, frames_of, pcap, replayed, save
from tests.support import BIN, ROOT, events, need_programs, refusal, run, shared
from trainer.export import tensorflow, to_tflite, unwritten_bundle

DEMO = ROOT / "gateway/demo.pcap.gz"
ATTACKS = [
    ("malware_download", "outbound", "A Network Trojan was detected"),
    ("command_and_control", "outbound", "Malware Command and Control Activity Detected"),
    ("telnet_sweep", "outbound", "Detection of a Network Scan"),
    ("syn_flood", "outbound", "Attempted Denial of Service"),
    ("udp_flood", "inbound", "Attempted Denial of Service"),
]
YEAR = 365 * 86400 * 10**9


def kinds(alerts):
    return [alert["gateway"]["kind"] for alert in alerts]


def test_the_demo_has_one_alert_and_one_end_for_each_attack():
    records = events(run("gateway", "demo", "--json").stdout)
    alerts = [record for record in records if record["event_type"] == "alert"]
    assert [(a["gateway"]["kind"], a["gateway"]["direction"], a["alert"]["category"]) for a in alerts] == ATTACKS
    *_, sweep, flood, spoofed = alerts
    assert {alert["src_ip"] for alert in alerts[:-1]} == {"192.168.1.23"}
    assert (flood["dest_ip"], flood["dest_port"], spoofed["dest_ip"]) == ("203.0.113.80", 80, "192.168.1.20")
    ends = {record["flow_id"]: record["gateway"] for record in records if record["event_type"] == "incident_end"}
    assert sorted(ends) == [alert["flow_id"] for alert in alerts]
    assert ends[flood["flow_id"]]["packets"] == pytest.approx(1500, rel=0.05)
    assert ends[sweep["flow_id"]]["packets"] < 1500  # the flood from the same device is no part of it
    assert ends[spoofed["flow_id"]]["sources"] > 300
    assert records[-1]["stats"]["packets"] == len(frames_of(DEMO))


def test_the_summary_says_who_attacked_whom_and_where_to_look():
    text = run("gateway", "demo").stdout
    for part in "SYN flood from a local device", "203.0.113.80, TCP port 80", "frame ", "ip.dst == 203.0.113.80":
        assert part in text
    story, others = text.split("Other incidents")
    assert story.startswith("192.168.1.23 (")
    assert "malware download, then command and control, then telnet sweep, then SYN flood" in story
    assert "5. UDP flood" in others


@pytest.mark.parametrize("batch_frames", [1, 7, 300])
def test_records_do_not_change_with_the_batch_size(batch_frames):
    assert replayed(DEMO, batch_frames=batch_frames)[0] == replayed(DEMO)[0]


def test_flows_lists_every_verdict_and_changes_no_alert(tmp_path):
    output = run("gateway", "replay", DEMO, "--json", "--flows", tmp_path / "flows.csv").stdout
    assert output == run("gateway", "replay", DEMO, "--json").stdout
    rows = list(csv.DictReader((tmp_path / "flows.csv").open()))
    assert len(rows) == sum(events(output)[-1]["stats"]["verdicts"].values())
    assert {row["dest_ip"] for row in rows if row["class"] == "flood"} == {"203.0.113.80", "192.168.1.20"}


def test_an_output_never_overwrites_a_capture(tmp_path):
    capture = save(tmp_path, DEMO.read_bytes(), "dump.pcap1")
    assert "two outputs" in refusal("gateway", "replay", DEMO, "--flows", tmp_path / "a", "--report", tmp_path / "a")
    assert "would be overwritten" in refusal("gateway", "replay", "--flows", capture, DEMO)
    assert capture.read_bytes() == DEMO.read_bytes()


def test_a_filter_and_local_networks():
    need_programs("tcpdump")  # for its libpcap
    options = "--filter", "udp", "--local-net", "10.0.0.0/8", "--json"
    [alert] = events(run("gateway", "replay", DEMO, *options).stdout, "alert")
    assert (alert["gateway"]["kind"], alert["gateway"]["direction"]) == ("udp_flood", "transit")
    assert "filter" in refusal("gateway", "replay", DEMO, "--filter", "udp and and")


@pytest.mark.parametrize("jump", [-20 * YEAR, -3600 * 10**9, 30 * YEAR])
def test_time_that_jumps_before_and_in_an_attack_blinds_nothing(tmp_path, jump):
    frames = [
        (time + jump * (1000 < number < 1760 or number > 3520), data, length)
        for number, (time, _, length, data) in enumerate(frames_of(DEMO))
    ]
    capture = save(tmp_path, pcap(frames))
    assert set(kinds(alerts_of(capture))) == {kind for kind, _, _ in ATTACKS}
    rows = run("gateway", "features", capture).stdout.splitlines()[1:]
    assert np.isfinite(np.loadtxt(rows, delimiter=",")).all()


def test_a_model_that_always_says_benign_raises_no_flood_or_scan():
    card, tf = load_bundle().manifest.flow, tensorflow()
    answer = np.zeros(OUTPUTS, np.float32)
    answer[[ATTACK, CODEBOOK]] = 1, card.codebooks[0]
    blank = np.zeros((len(card.features), OUTPUTS), np.float32)
    content = to_tflite(lambda rows: rows @ blank + answer, tf.TensorSpec([None, len(card.features)]))
    records, pipeline = replayed(DEMO, bundle=unwritten_bundle(card, {FLOW_MODEL: content}))
    assert {record["gateway"]["kind"] for record in records} == {"malware_download", "command_and_control"}
    assert pipeline.stats()["verdicts"]["benign"] > 100


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest: manifest["files"].update({FLOW_MODEL: "0" * 64}), "flow.tflite has the wrong checksum"),
        (lambda manifest: manifest["flow"]["features"].append("moon_phase"), "unknown feature 'moon_phase'"),
        (lambda manifest: manifest["flow"]["features"].pop(), "does not fit"),
        (lambda manifest: manifest.update(format=99), "format 99 is newer"),
        (lambda manifest: manifest["files"].update({"../secret": "0"}), "files"),
        (lambda manifest: manifest.clear(), "damaged"),
    ],
)
def test_a_bad_bundle_is_refused_by_name(tmp_path, change, cause):
    shutil.copytree(ROOT / "models", tmp_path, dirs_exist_ok=True)
    manifest = json.loads((tmp_path / MANIFEST).read_text())
    change(manifest)
    (tmp_path / MANIFEST).write_text(json.dumps(manifest))
    assert cause in refusal("gateway", "replay", DEMO, "--model", tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sensitivty = 'low'", "unknown key 'sensitivty'"),
        ("[[suppress]]\nprot = 80", "unknown key 'suppress.1.prot'"),
        ("[[suppress]]\nreason = 'all'", "would silence everything"),
        ("[[suppress]]\ndevice = 'camra'", "'camra' is no MAC, address or name under [devices]"),
        ("[suppress]\nport = 80", "[[suppress]]"),
        ("local_networks = ['192.168.1.0/33']", "local_networks.1"),
        ("[eve]\nsensitivity = 'low'", "Move `sensitivity` to the top of the file"),
        ("[eve]\n[metrics]\n[eve]\nmax_mib = 8", "line 3, column 5). Move these keys under the first heading"),
        ("sensitivity = low", "not valid TOML"),
    ],
)
def test_a_bad_config_is_refused_by_name(tmp_path, text, cause):
    assert cause in refusal("gateway", "replay", DEMO, "--config", save(tmp_path, text.encode(), "gateway.toml"))


def test_each_offered_suppression_silences_its_incident_alone():
    alerts = alerts_of(DEMO)
    for alert in alerts:
        records, pipeline = replayed(DEMO, tomllib.loads(as_toml(alert["gateway"]["suppress"])))
        left = kinds(record for record in records if record["event_type"] == "alert")
        assert left == kinds(other for other in alerts if other is not alert)
        assert pipeline.stats()["suppressed"] == 1


def test_sensitivity_moves_the_alert():
    frames = [alerts_of(DEMO, {"sensitivity": level})[-2]["pcap_cnt"] for level in ("high", "Normal", "low")]
    assert frames[0] < frames[1] < frames[2]


def test_the_shipped_model_passes_the_scorer_on_real_captures():
    """With its default bars. The model was trained on most of these, so this guards against regressions only."""
    run("python", shared("tools/score-captures"), "--run", f"{BIN}/gateway replay {{}} --json")
