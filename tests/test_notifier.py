"""What each receiver is told: severities, digests, restarts, Home Assistant's sensors, and the chats."""

import json
import sqlite3
import subprocess
import time
from contextlib import closing
from datetime import datetime, timedelta
from html.parser import HTMLParser
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest

from gateway.config import Config
from gateway.core.device import Device
from gateway.core.section import validated
from gateway.outputs import eve
from gateway.outputs.notify import notifier as notifiers
from gateway.outputs.notify.digest import Tally
from gateway.outputs.notify.home import Home
from gateway.outputs.notify.inert import inert
from gateway.outputs.notify.messages import message_of
from gateway.outputs.notify.receivers import receivers_of
from tests.live import PATIENCE, Daemon, flood, get, inside
from tests.receivers import Chats, certificate, mosquitto, serving
from tests.responses import check_schema
from tests.support import events, need_programs, need_root, run
from tests.testnet import Network, wait_until

MAC = "02:00:00:00:00:17"
HOSTILE = "<!-- @everyone <!channel> [a](http://b.example) ||&lt;`"
NEW_DEVICE = eve.new_device_record(Device(MAC, "plug", ("192.168.1.17",)), 1_700_000_000 * 10**9)


@pytest.fixture(scope="module")
def alert():
    return next(
        each
        for each in events(run("gateway", "demo", "--json").stdout, "alert")
        if each["gateway"]["kind"] == "telnet_sweep"
    )


@pytest.fixture
def start(tmp_path):
    """Starts a notifier with these sections of a config."""
    started = []

    def make(home=None, **sections):
        started.append(notifiers.Notifier(tmp_path / "kept.json", lambda: home or Home({MAC: "plug"}, [], [], [])))
        started[-1].configure(receivers_of(validated(Config, sections)))
        return started[-1]

    yield make
    started[-1].close()


def hook(server, **more):
    return {"url": f"http://127.0.0.1:{server.server_port}", **more}


def bodies(server, count):
    wait_until(lambda: len(server.requests) >= count, "the notifications", PATIENCE)
    return [json.loads(body) for *_, body in server.requests]


def test_a_devices_name_is_no_markup_mention_or_link(alert):
    device = alert["gateway"]["attackers"][0] | {"name": HOSTILE}
    text = message_of(alert | {"gateway": alert["gateway"] | {"attackers": [device]}})["message"]
    shown, parser = [], HTMLParser()
    parser.handle_data = shown.append
    parser.feed(text)
    assert "".join(shown) == text and alert["dest_ip"] in text
    assert not [mark for mark in ("<", "@", "](", "://", "b.example", "||", "`") if mark in text]
    assert inert("Bob's hub_2 (192.168.1.4) -> fe80::1; 2.5 kB") == "Bob's hub_2 (192.168.1.4) -> fe80::1; 2.5 kB"


def test_a_receiver_gets_its_severities_an_incident_that_grows_and_new_devices(start, alert):
    with serving() as server:
        notifier = start(webhook=hook(server, least_severity="Medium", events=["alert", "incident_end", "new_device"]))
        for flow, event, severity in (
            *((1, "alert", 3), (1, "incident_end", 3)),
            *((2, "alert", 2), (2, "incident_update", 3), (2, "incident_end", 3)),
            *((3, "alert", 3), (3, "incident_update", 1), (3, "incident_update", 1)),
        ):
            notifier.offer(alert | {"flow_id": flow, "event_type": event}, severity)
        notifier.offer(NEW_DEVICE)
        *incidents, new = bodies(server, 4)
    assert [(each["flow_id"], each["event_type"], each["severity"]) for each in incidents] == [
        (2, "alert", "medium"),
        (2, "incident_end", "medium"),
        (3, "incident_update", "high"),
    ]
    assert new["message"] == f"New device: 192.168.1.17 (plug, {MAC}), with a randomised MAC"
    check_schema([new])


@pytest.mark.parametrize("crash", [False, True])
def test_what_waits_outlasts_a_restart_and_is_sent_once(start, alert, tmp_path, crash):
    with serving(statuses=[503], retry_after="600") as server:
        first = start(webhook=hook(server))
        for flow in range(3):
            first.offer(alert | {"flow_id": flow})
        bodies(server, 1)
        first.tick() if crash else first.close()
        wait_until((tmp_path / "kept.json").exists, "the file", PATIENCE)
        second = start(webhook=hook(server))
        assert [body["flow_id"] for body in bodies(server, 4)] == [0, 0, 1, 2]
        second.close()
    assert json.loads((tmp_path / "kept.json").read_text()) == {"format": 1, "digests": {}, "waiting": {}}


@pytest.mark.parametrize("content", ['{"format": 2}', '{"format": 1, "waiti', "[]", "\udcff"])
def test_a_file_that_cannot_be_used_is_set_aside(start, tmp_path, content, caplog):
    (tmp_path / "kept.json").write_text(content, errors="surrogateescape")
    start()
    assert (tmp_path / "kept.unread").read_text(errors="surrogateescape") == content
    assert "cannot use the waiting notifications" in caplog.text


def test_the_digest_comes_once_a_day_and_counts_across_a_restart(start, alert, monkeypatch):
    def at(day, hour):
        monkeypatch.setattr(time, "time", lambda: datetime(2024, 3, day, hour).timestamp())

    with serving() as server:
        at(1, 9)
        settings = hook(server, events=[], digest="8:00", least_severity="high")
        first = start(webhook=settings)
        for record in alert, alert, NEW_DEVICE:
            first.offer(record)
        first.close()
        second = start(webhook=settings)
        for moment in (1, 23), (2, 7), (2, 8), (2, 9), (3, 7), (6, 12), (6, 13):
            at(*moment)
            second.tick()
        second.close()
        busy, quiet = bodies(server, 2)
    check_schema([busy, quiet])
    assert busy["message"].startswith("Since Fri 09:00: 2 incidents and 1 new device, among 1 known.\n2 × ")
    assert "New: 192.168.1.17 (plug" in busy["message"]
    assert (quiet["title"], quiet["digest"]["incidents"]) == ("Daily digest: all is well", 0)


def test_a_digest_stays_short_names_the_worst_and_is_not_well_while_blind(alert):
    tally = Tally(0)
    assert "have a look" in tally.message(Home({}, [], [], ["blind: br-lan is down"]), 1)["title"]
    for number in range(1000):
        details = alert["gateway"] | {"signature": "Worst" if number == 900 else f"{number} {HOSTILE * 9}"}
        tally.count(alert | {"gateway": details}, 1 if number == 900 else 3)
        tally.count(NEW_DEVICE, 3)
    text = tally.message(Home({}, [], [], []), 1)["message"]
    assert len(text) < 1900 and "<" not in text
    assert text.splitlines()[1].startswith("Worst") and "And 992 other incidents" in text


def test_the_longest_digest_fits_discord_and_ntfy():
    for letter in "x<":
        tally, line = Tally(0, 99, 8), letter * 200
        tally.incident_lines, tally.device_lines = [(1, line, 2)] * 8, [line] * 8
        text = tally.message(Home({}, [None], [MAC], [line] * 2), 1)["message"]
        assert len(text) < 1900 and len(text.encode()) <= 4096


def test_a_receiver_that_refuses_is_named_until_a_reload(start, alert):
    with serving(statuses=[404]) as server:
        notifier = start(webhook=hook(server))
        notifier.offer(alert)
        wait_until(lambda: not notifier._outboxes["webhook"].waiting, "the try", PATIENCE)
        assert notifier.undelivered() == {"webhook": "HTTP status 404"}
        notifier.configure(receivers_of(validated(Config, {"webhook": hook(server)})))
        assert notifier.undelivered() == {}


def test_a_live_daemon_tells_of_a_new_device_and_sends_the_digest_that_it_missed(tmp_path):
    need_root()
    at = f"{datetime.now() - timedelta(hours=1):%H:%M}"
    settings = f'[[notify]]\nurl = "ntfy://127.0.0.1:8080/home"\nevents = "new_device"\ndigest = "{at}"\n'
    with (
        Network(devices=1) as net,
        serving(inside(net.gateway, ThreadingHTTPServer, ("127.0.0.1", 8080), Chats)) as chats,
    ):
        Daemon(net.gateway, tmp_path, "--interface", "br-lan").stop()
        with closing(sqlite3.connect(tmp_path / "state/store.sqlite")) as db, db:
            db.execute("REPLACE INTO state VALUES ('uptime', 3600)")  # in its first hour no device is new
        daemon = Daemon(net.gateway, tmp_path, "--interface", "br-lan", config=settings)
        net.devices[0].configure("link set dev eth0 address b8:27:eb:00:00:01")
        net.devices[0].run("ping", "-c1", net.wan.ip)
        daemon.wait(lambda: "Raspberry Pi" in str(chats.requests), "the new device")
        daemon.stop()
        kept = json.loads((path := tmp_path / "state/notifications.json").read_text())
        kept["digests"]["notify1"]["since"] -= 86400
        path.write_text(json.dumps(kept))
        daemon = Daemon(net.gateway, tmp_path, "--interface", "br-lan", config=settings)
        daemon.wait(lambda: "Daily digest" in str(chats.requests), "the digest")
        daemon.stop()
    *news, digest = (body for _, body in chats.requests)
    assert all(body["title"].startswith("New device") for body in news)
    assert digest["title"].startswith("Daily digest: all is well") and "b8:27:eb:00:00:01" in digest["message"]


def retained(port, run=lambda *command, check: subprocess.run(list(map(str, command)), capture_output=True, text=True)):
    """The broker's retained messages, by the last two levels of their topics."""
    command = "mosquitto_sub", "-h", "127.0.0.1", "-p", port, "-t", "#", "-v", "--retained-only", "-W", 1
    pairs = (line.split(" ", 1) for line in run(*command, check=False).stdout.splitlines())
    return {"/".join(topic.split("/")[2:][-2:]): json.loads(text) if "{" in text else text for topic, text in pairs}


def test_sensors_follow_the_devices_and_return_to_a_broker_that_lost_them(start, tmp_path):
    need_programs("mosquitto_sub")
    home = Home({MAC: HOSTILE, "02:00:00:00:00:18": None}, [], [MAC], [])
    with mosquitto(tmp_path) as port:
        settings = {"url": f"mqtt://127.0.0.1:{port}", "discovery": True}
        notifier = start(home, mqtt=settings)
        notifier.tick()
        found = wait_until(lambda: "availability" in (found := retained(port)) and found, "sensors", PATIENCE)
        config = found["020000000017/config"]
        assert (config["device_class"], config["device"]["connections"]) == ("problem", [["mac", MAC]])
        assert config["state_topic"].endswith("/020000000017/state") and "<" not in config["device"]["name"]
        assert found["020000000017/state"] == {"problem": "ON", "reasons": ["In quarantine"]}
        assert (found["020000000018/state"]["problem"], found["availability"]) == ("OFF", "online")
    with mosquitto(tmp_path, port=port):
        wait_until(lambda: retained(port) == found, "the same again", PATIENCE)
        notifier.close()
        wait_until(lambda: retained(port)["availability"] == "offline", "the will", PATIENCE)
        notifier = start(mqtt=settings)
        notifier.tick()
        left = {
            "availability",
            *(f"{name}/{part}" for name in ("gateway", "020000000017") for part in ("config", "state")),
        }
        wait_until(lambda: retained(port).keys() == left, "the forgotten device to go", PATIENCE)
        notifier.configure({})
        wait_until(lambda: retained(port)["availability"] == "offline", "the end of discovery", PATIENCE)


def test_a_flood_reaches_alertmanager_home_assistant_ntfy_slack_and_discord(tmp_path, monkeypatch):
    need_root()
    need_programs("hping3", "mosquitto", "mosquitto_sub", "prometheus-alertmanager")
    pem = certificate(tmp_path, "DNS:hooks.slack.com,DNS:discord.com")
    for name, value in {
        "https_proxy": "http://127.0.0.1:8080",
        "no_proxy": "127.0.0.1",
        "REQUESTS_CA_BUNDLE": pem,
    }.items():
        monkeypatch.setenv(name, str(value))
    (tmp_path / "am.yml").write_text("route: {receiver: none}\nreceivers: [{name: none}]\n")
    (tmp_path / "broker.conf").write_text("listener 1883 127.0.0.1\nallow_anonymous true\n")
    urls = (
        "ntfy://127.0.0.1:8080/home",
        "https://hooks.slack.com/services/T0000/B0000/s3cretXXXXXXXXXXXXXXXXXX",
        f"https://discord.com/api/webhooks/1234567890123456/s3cret{'x' * 60}",
    )
    with Network(devices=1) as net:
        gateway, device = net.gateway, net.devices[0]
        options = f"--config.file={tmp_path}/am.yml", f"--storage.path={tmp_path}/am", "--cluster.listen-address="
        gateway.start(
            "prometheus-alertmanager", *options, "--web.listen-address=127.0.0.1:9093", stderr=subprocess.DEVNULL
        )
        gateway.start("mosquitto", "-c", tmp_path / "broker.conf", stderr=subprocess.DEVNULL)
        gateway.wait_for_port(9093, PATIENCE)
        settings = "".join(f'[[notify]]\nurl = "{url}"\n' for url in urls) + (
            '[alertmanager]\nurl = "http://127.0.0.1:9093"\n[mqtt]\nurl = "mqtt://127.0.0.1"\ndiscovery = true\n'
            f'[devices]\n"{device.mac}" = "{HOSTILE}"\n'
        )

        def firing():
            return json.loads(get(gateway, "/api/v2/alerts", 9093)[1])

        def sensor():
            return retained(1883, gateway.run).get(f"{device.mac.replace(':', '')}/state", {}).get("problem")

        with serving(inside(gateway, ThreadingHTTPServer, ("127.0.0.1", 8080), Chats), pem=pem) as chats:
            daemon = Daemon(gateway, tmp_path, "--interface", "br-lan", config=settings)
            flood(device, net.wan, 3000)
            daemon.wait(lambda: len(chats.requests) == 3, "the chats")
            [found] = daemon.wait(firing, "Alertmanager")
            daemon.wait(lambda: sensor() == "ON", "the sensor")
            assert (
                "apprise" not in (maps := Path(f"/proc/{daemon.process.pid}/maps").read_text()) and "yaml" not in maps
            )
            assert daemon.memory() < 96
            daemon.stop()
        assert not firing()
        wait_until(lambda: retained(1883, gateway.run)["availability"] == "offline", "the will", PATIENCE)

    assert (found["labels"]["kind"], found["labels"]["severity"]) == ("syn_flood", "warning")
    assert device.mac in found["annotations"]["description"]
    assert sorted(name for name, _ in chats.requests) == ["discord", "ntfy", "slack"]
    for _, body in chats.requests:
        text = json.dumps(body, ensure_ascii=False)
        assert device.mac in text and not [mark for mark in ("<!", "@everyone", "://") if mark in text]
    assert "s3cret" not in daemon.log() and "cannot notify" not in daemon.log()
