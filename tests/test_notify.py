"""Notifications, against a real HTTP server and a real mosquitto on loopback."""

import json
import signal
import socket
import subprocess
import time
from contextlib import nullcontext
from email.utils import formatdate
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest

from gateway.config import load_config
from gateway.core.errors import UserError
from gateway.outputs.notify import courier as couriers
from gateway.outputs.notify import outbox as notify
from gateway.outputs.notify.delivery import Address, Undelivered
from gateway.outputs.notify.home import Home
from gateway.outputs.notify.outbox import Outbox
from gateway.outputs.notify.receivers import receivers_of
from gateway.outputs.notify.send import mqtt, webhook
from tests.live import PATIENCE, Daemon, flood, inside
from tests.receivers import Handler, certificate, mosquitto, serving
from tests.responses import DEMO, check_schema
from tests.support import BIN, need_programs, need_root, run
from tests.testnet import Network, wait_until

SECRET = "s3cret-Zq9"


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("tls"), "IP:127.0.0.1")


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbf" + SECRET.encode() + b"\r\n")  # as Notepad saves it
    return tmp_path / "secret"


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "test.toml").write_text(text)
        return tmp_path / "test.toml"

    return write


@pytest.fixture(scope="module")
def courier():
    yield (courier := couriers.Courier())
    courier.close()


@pytest.fixture
def sender(config, courier):
    """Makes a function that sends to the receiver of a config."""

    def make(text):
        [receiver] = receivers_of(load_config(config(text))).values()
        return lambda message="{}": courier.run("send", receiver.address, message)

    return make


@pytest.fixture
def broker(tmp_path, pem):
    """Its port. It wants TLS and a password, and takes small messages on one topic."""
    need_programs("mosquitto_passwd")
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "ids", SECRET], check=True)
    (tmp_path / "acl").write_text("user ids\ntopic readwrite iot-gateway-ids/events\n")
    settings = (
        f"certfile {pem}\nkeyfile {pem.with_suffix('.key')}\n"
        f"password_file {tmp_path}/users\nacl_file {tmp_path}/acl\nmax_packet_size 4000\n"
    )
    with mosquitto(tmp_path, settings) as port:
        yield port


def delivered(send, *messages):
    outbox = Outbox("test", "it", send)
    for message in messages:
        outbox.put(message)
    wait_until(lambda: not outbox.waiting, "delivery", PATIENCE)
    outbox.close()
    return outbox


def test_receivers_that_were_down_get_the_alert_and_a_hung_one_costs_no_packets(tmp_path, secret):
    need_root()
    need_programs("ip", "hping3", "mosquitto", "mosquitto_sub")
    settings = (
        f'[webhook]\nurl = "http://127.0.0.1:8080/hook/{SECRET}"\ntoken_file = "{secret}"\n'
        '[mqtt]\nurl = "mqtt://127.0.0.1:1883"\nevents = ["alert", "incident_end"]\n'
    )
    with Network(devices=1) as net:
        daemon = Daemon(net.gateway, tmp_path, "--interface", "br-lan", config=settings)
        with inside(net.gateway, socket.create_server, ("127.0.0.1", 8080)):  # it takes the call, and never answers
            flood(net.devices[0], net.wan, 3000)
            daemon.wait(lambda: daemon.stats()["packets"] >= 6000, "the flood and its answers")
            daemon.wait(lambda: daemon.metrics()["gateway_notifications_failures_total", "mqtt"], "a failed try")
            assert daemon.metrics()["gateway_notifications_waiting", "webhook"] == 1
            assert daemon.stats()["kernel_drops"] == 0
            assert "cannot notify mqtt: Connection refused" in daemon.command("status").stdout

        # The broker's subscriber must be there first, so the daemon stands still meanwhile.
        daemon.process.send_signal(signal.SIGSTOP)
        (tmp_path / "broker.conf").write_text("listener 1883 127.0.0.1\nallow_anonymous true\n")
        net.gateway.start("mosquitto", "-c", tmp_path / "broker.conf", stderr=subprocess.DEVNULL)
        net.gateway.wait_for_port(1883)
        subscribe = "mosquitto_sub", "-h", "127.0.0.1", "-t", "iot-gateway-ids/events", "-q", 1, "-c", "-i", "home"
        net.gateway.run(*subscribe, "-E")
        daemon.process.send_signal(signal.SIGCONT)
        with serving(inside(net.gateway, ThreadingHTTPServer, ("127.0.0.1", 8080), Handler)) as server:
            daemon.wait(lambda: server.requests, "the webhook")
            daemon.wait(lambda: daemon.metrics()["gateway_notifications_sent_total", "mqtt"], "the broker")
            daemon.stop()
        published = list(map(json.loads, net.gateway.run(*subscribe, "-C", 2).stdout.splitlines()))

    [(path, authorization, body)] = server.requests
    assert (path, authorization) == (f"/hook/{SECRET}", f"Bearer {SECRET}")
    assert json.loads(body) == published[0] and published[0].items() > daemon.records("alert")[0].items()
    assert [record["event_type"] for record in published] == ["alert", "incident_end"]
    assert net.devices[0].mac in published[0]["message"]
    check_schema(published)
    assert "cannot notify 127.0.0.1:8080" in daemon.log()
    assert SECRET not in daemon.log() + daemon.output() + daemon.eve.read_text()


def test_check_sends_a_test_alert_over_tls_only_when_asked(config, pem, secret, broker, tmp_path):
    with serving(pem=pem) as server:
        (tmp_path / "url").write_text(f"https://127.0.0.1:{server.server_port}/{SECRET}?a=b\n")
        path = config(
            f'[webhook]\nurl_file = "{tmp_path}/url"\nca_file = "{pem}"\n[mqtt]\nurl = "mqtts://127.0.0.1:{broker}"\n'
            f'username = "ids"\npassword_file = "{secret}"\nca_file = "{pem}"\n'
        )

        def check(*options):  # with no interface, which is an error of its own
            output = run("gateway", "check", "--json", "--config", path, *options, status=2).stdout
            assert SECRET not in output
            return {finding["check"]: finding["message"] for finding in map(json.loads, output.splitlines())}

        assert "untried" in check()["webhook"] and not server.requests
        found = check("--test-alert")
    assert all("took the test alert" in found[name] for name in ("webhook", "mqtt"))
    [(target, _, body)] = server.requests
    assert target == f"/{SECRET}?a=b" and json.loads(body)["message"].startswith("Test alert")
    check_schema([json.loads(body)])


def test_replay_notifies_nobody_and_blocks_nothing(config, tmp_path):
    with serving() as server:
        path = config(f'[quarantine]\nmode = "enforce"\n[webhook]\nurl = "http://127.0.0.1:{server.server_port}"')
        (tmp_path / "nft").write_text(f"#!/bin/sh\n: > {tmp_path}/called\n")
        (tmp_path / "nft").chmod(0o755)
        places = {"PATH": str(tmp_path), "STATE_DIRECTORY": str(tmp_path)}
        output = run("gateway", "replay", DEMO, "--json", "--config", path, env=places).stdout
    assert '"action":"allowed"' in output and '"action":"blocked"' not in output
    assert not server.requests and not (tmp_path / "called").exists()


def test_an_unknown_certificate_gets_nothing(sender, pem, secret, broker):
    with serving(pem=pem) as server:
        for text in (
            f'[webhook]\nurl = "https://127.0.0.1:{server.server_port}"\ntoken_file = "{secret}"',
            f'[webhook]\nurl = "https://localhost:{server.server_port}"\nca_file = "{pem}"',
            f'[mqtt]\nurl = "mqtts://127.0.0.1:{broker}"',
            f'[mqtt]\nurl = "mqtts://localhost:{broker}"\nca_file = "{pem}"',
        ):
            with pytest.raises(Undelivered, match="certificate verify failed"):
                sender(text)()
    assert not server.requests


def test_what_a_broker_refuses_is_not_counted_as_sent(sender, pem, secret, broker):
    base = f'[mqtt]\nurl = "mqtts://127.0.0.1:{broker}"\nca_file = "{pem}"\npassword_file = "{secret}"\n'
    for more in 'username = "nobody"', 'username = "ids"\ntopic = "forbidden"':
        with pytest.raises(Undelivered, match="Not authorized"):
            sender(base + more)()
    with pytest.raises(Undelivered, match=r"mqtts://|not MQTT"):
        sender(f'[mqtt]\nurl = "mqtt://127.0.0.1:{broker}"')()


def test_a_brokers_refusal_by_disconnect_is_named_and_blocks_nothing(sender, pem, secret, broker, caplog):
    send = sender(
        f'[mqtt]\nurl = "mqtts://127.0.0.1:{broker}"\nca_file = "{pem}"\npassword_file = "{secret}"\nusername = "ids"'
    )
    outbox = delivered(send, json.dumps("x" * 5000), "{}")
    assert (outbox.sent, outbox.dropped) == (1, 1)
    assert "the broker says: Packet too large. Dropping it" in caplog.text


def test_a_broker_that_forbids_discovery_is_named(courier, pem, broker):
    state = Home({}, [], [], []).as_json()
    for user in "nobody", "ids":
        address = Address("mqtt", f"mqtts://127.0.0.1:{broker}", str(pem), user, SECRET, "homeassistant")
        with pytest.raises(Undelivered, match="Not authorized"):
            courier.run("show", address, state)
    courier.run("show", address)


def test_a_silent_broker_times_out(monkeypatch):
    monkeypatch.setattr(mqtt, "TIMEOUT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for scheme in "mqtt", "mqtts":
            with pytest.raises(Undelivered):
                mqtt.send(Address("mqtt", f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"), {})


def test_errors_are_tried_again_in_order_and_no_redirect_is_followed(sender, monkeypatch):
    monkeypatch.setattr(notify, "FIRST_PAUSE", 0.01)
    with serving(statuses=[503, 307, 200, 400, 404, 410]) as server:
        outbox = delivered(sender(f'[webhook]\nurl = "http://127.0.0.1:{server.server_port}"'), *"12345")
    assert server.requests == [("/", None, body.encode()) for body in "1112345"]
    assert (outbox.sent, outbox.failures, outbox.dropped) == (2, 5, 3)


@pytest.mark.parametrize("section", ['[webhook]\nurl = "http', '[[notify]]\nurl = "json'])
def test_retry_after_is_obeyed_and_a_hook_that_is_gone_is_given_up(sender, monkeypatch, section):
    monkeypatch.setattr(notify, "FIRST_PAUSE", 0.01)
    message = json.dumps({"event_type": "alert", "severity": "low", "host": "h", "title": "t", "message": "m"})
    with serving(statuses=[429, 200, 410], retry_after="1") as server:
        outbox = delivered(sender(f'{section}://127.0.0.1:{server.server_port}"'), message, message)
    assert server.times[1] - server.times[0] >= 1
    assert (outbox.sent, outbox.failures, outbox.dropped) == (1, 2, 1)


def test_retry_after_is_seconds_or_a_date_and_bounded():
    waits = [webhook.refusal(503, text).wait for text in ("7", "", "soon", "-1", "nan", "9" * 400, formatdate(0))]
    assert waits == [7, 0, 0, 0, 0, 3600, 0]
    assert 60 < webhook.refusal(503, formatdate(time.time() + 120, usegmt=True)).wait <= 120


def test_thousands_of_alerts_keep_the_newest_for_the_receiver_that_a_reload_names(sender):
    with socket.socket() as closed, serving() as server:
        closed.bind(("127.0.0.1", 0))
        outbox = Outbox("webhook", "it", sender(f'[webhook]\nurl = "http://127.0.0.1:{closed.getsockname()[1]}"'))
        outbox.put("0")
        wait_until(lambda: outbox.failures, "a failed try", PATIENCE)
        for number in range(1, 5000):
            outbox.put(str(number))
        assert (outbox.waiting, outbox.dropped) == (256, 5000 - 256)
        outbox.redirect("it", sender(f'[webhook]\nurl = "http://127.0.0.1:{server.server_port}"'))
        wait_until(lambda: not outbox.waiting, "delivery", PATIENCE)
        outbox.close()
    assert [int(body) for *_, body in server.requests] == [0, *range(5000 - 255, 5000)]


def test_the_courier_ends_when_idle_and_comes_back_after_a_crash(sender, courier, monkeypatch):
    monkeypatch.setattr(couriers, "IDLE_SECONDS", 0)
    with serving() as server:
        send = sender(f'[webhook]\nurl = "http://127.0.0.1:{server.server_port}"')
        send()
        child = courier._process.child
        courier.rest()
        wait_until(lambda: not Path(f"/proc/{child.pid}").exists(), "its end", PATIENCE)
        send()
        courier._process.child.kill()
        assert delivered(send, "{}").sent == 1
    assert len(server.requests) == 3


def test_the_page_which_is_the_same_user_cannot_look_into_the_courier():
    need_root()
    need_programs("setpriv")
    script = """
import os
from gateway.outputs.notify.courier import Address, Courier
(courier := Courier()).run("verify", Address("webhook", ""))
print(*(os.access(f"/proc/{pid}/root/etc", os.R_OK) for pid in (os.getpid(), courier._process.child.pid)))
"""
    command = "setpriv", "--bounding-set=-all", "--inh-caps=-all", BIN / "python", "-c", script
    assert subprocess.check_output(command, text=True).split() == ["True", "False"]


def test_a_systemd_credential_stands_in_for_a_file_that_only_root_can_read(sender, secret, monkeypatch):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(secret.parent))
    with serving() as server:
        sender(f'[webhook]\nurl = "http://127.0.0.1:{server.server_port}"\ntoken_file = "/none/secret"')()
    assert server.requests[0][1] == f"Bearer {SECRET}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f'[webhook]\nurl = "ftp://127.0.0.1/{SECRET}"', "https://HOST"),
        (f'[webhook]\nurl = "http://127.0.0.1:{SECRET}/"', "https://HOST"),
        (f'[mqtt]\nurl = "mqtt://ids:{SECRET}@127.0.0.1"', "file of its own"),
        (f'[mqtt]\nurl = "mqtt://127.0.0.1"\npassword = "{SECRET}"', "unknown key"),
        ('[mqtt]\nurl = "mqtt://127.0.0.1"\ntopic = "home/#"', "wildcards"),
        ('[mqtt]\nurl = "mqtt://127.0.0.1"\nca_file = "SECRET_FILE"', "not encrypted"),
        ('[mqtt]\nurl = "mqtts://127.0.0.1"\nca_file = "SECRET_FILE"', "PEM"),
        ('[webhook]\nurl_file = "SECRET_FILE"', "https://HOST"),
        ('[webhook]\nurl = "http://127.0.0.1"\ntoken_file = "/none/token"', "LoadCredential=token:/none/token"),
        ("[webhook]", "either"),
        (f'[[notify]]\nurl = "{SECRET}"', "ntfys://HOST/TOPIC"),
        ('[[notify]]\nurl_file = "SECRET_FILE"', "ntfys://HOST/TOPIC"),
        ('[notify]\nurl = "json://127.0.0.1"\ndigest = "8 am"', "time of day"),
        ('[[notify]]\nurl = "json://127.0.0.1"\nevents = []', "would get nothing"),
        ('[[notify]]\nurl = "json://127.0.0.1"\nleast_severity = "critical"', "'high', 'medium' or 'low'"),
        ('[[notify]]\nurl = "json://127.0.0.1"\nname = "a"\n' * 2, "two receivers"),
    ],
)
def test_mistakes_name_the_cause_and_never_the_secret(sender, secret, text, expected):
    with pytest.raises(UserError, match=expected) as caught:
        sender(text.replace("SECRET_FILE", str(secret)))
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(("statuses", "tries", "final"), [([200, 503, 200], 2, None), ([200, 404], 1, True)])
def test_a_target_that_fails_does_not_repeat_the_message_to_the_others(sender, statuses, tries, final):
    message = json.dumps({"event_type": "alert", "severity": "high", "title": "t", "host": "h", "message": "m"})
    with serving(statuses=statuses) as server:
        send = sender(f'[[notify]]\nurl = "ntfy://127.0.0.1:{server.server_port}/one/two"\n')
        with pytest.raises(Undelivered, match="only some of its targets") if final else nullcontext() as raised:
            send(message)
    first, *others = (json.loads(body)["topic"] for *_, body in server.requests)
    assert others == [{"one": "two", "two": "one"}[first]] * tries
    assert not final or raised.value.final
