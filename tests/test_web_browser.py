"""The page in Chromium, against a real daemon in the test network; and behind the proxy that its docs show."""

import contextlib
import json
import re
import sqlite3
import subprocess
import textwrap

import pytest

from tests.live import PATIENCE, Daemon, flood
from tests.responses import DEMO, packets_in
from tests.support import ROOT, need_programs, need_root
from tests.test_web import HOSTILE
from tests.testnet import Network, wait_until
from tests.web import (
    FLOOD,
    HOUR,
    PASSWORD,
    SWEEP,
    Web,
    add_incident,
    chromium,
    environment_in,
    invented_store,
    mac_of,
    set_password,
)


@pytest.fixture(scope="module")
def net():
    need_root()
    need_programs("hping3", "nft", "ping")
    with Network(devices=2) as network:
        yield network


@pytest.fixture(scope="module")
def browser(net, tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium"), net.gateway) as started:
        yield started


def logged_in(browser, web, path="/", **options):
    """A tab, by keyboard alone. Its `.trouble` gathers script errors, policy violations and outside requests."""
    page = browser.new_context(**options).new_page()
    page.set_default_timeout(1000 * PATIENCE)
    page.trouble = []
    page.on("pageerror", lambda error: page.trouble.append(error))
    page.on("console", lambda message: message.type == "error" and page.trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith(web.url) or page.trouble.append(request.url))
    page.clock.install()
    page.goto(web.url + path)
    page.wait_for_selector("#password:focus")
    page.keyboard.type(f"{PASSWORD}\n")
    page.wait_for_url(web.url + path)
    return page


def comes(page, text):
    """Without a reload. The tab's clock is hurried, so that its updates come sooner."""
    wait_until(lambda: page.clock.run_for(2500) or text in page.inner_text("main"), repr(text), PATIENCE)


def press(page, name, outcome):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).press("Enter")
    assert outcome in page.get_by_role("status").inner_text()


def test_an_owner_finds_a_flooding_device_cuts_it_off_frees_it_and_marks_the_flood_as_expected(net, browser, tmp_path):
    camera, other = net.devices

    def online(device):
        return device.run("ping", "-c", 1, "-W", 1, net.wan.ip, check=False).returncode == 0

    daemon = Daemon(net.gateway, tmp_path, "-i", "br-lan")
    set_password(daemon.environment)
    with Web(daemon.environment, host=net.gateway) as web:
        page = logged_in(browser, web)
        assert online(camera) and online(other)
        comes(page, "Learning your devices' habits")
        flood(camera, net.wan, 2000)
        comes(page, "1 device needs attention")
        page.locator("#attention").get_by_role("link", name=camera.ip).click()
        page.wait_for_url(re.compile(r"/incidents/\d+$"))
        incident, [alert] = page.url, daemon.records("alert")
        assert incident.endswith(str(alert["flow_id"])) and page.inner_text("h1") == "SYN flood from a local device"

        comes(page, "Cut it off for")
        press(page, "Quarantine", "cut off")
        assert not online(camera) and online(other)
        press(page, "Release", "released")
        assert online(camera)

        page.locator("#involved").get_by_role("link").click()
        page.get_by_label("Your name for it").fill("Porch <camera>")
        page.clock.run_for(10_000)  # an update must not take what is being typed
        press(page, "Save", "saved")
        assert page.inner_text("h1") == "Porch <camera>" and "Porch <camera>" in daemon.command("devices").stdout

        page.goto(incident)
        press(page, "This is expected", "expected")
        [expected] = map(json.loads, daemon.command("expect", "--json").stdout.splitlines())
        entry = {"device": camera.mac, "peer": f"{net.wan.ip}/32", "port": 80, "kind": "syn_flood"}
        assert expected == {"incident": alert["flow_id"], "entry": entry}
        daemon.stop()
        comes(page, "Your network is not being watched")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the capture").click()
        assert len(packets_in(download.value.path(), f"tcp and src host {camera.ip}")) > 100

        daemon = Daemon(net.gateway, tmp_path, "-i", "br-lan")
        flood(camera, net.wan, 2000)
        daemon.wait(lambda: daemon.stats()["suppressed"], "the silenced flood")
        page.get_by_role("link", name="Home").click()
        comes(page, "Nothing needed attention")
        assert len(daemon.records("alert")) == 1 and daemon.config.read_text() == ""

        page.get_by_role("link", name="Expected", exact=True).click()
        comes(page, "by Porch <camera> with 203.0.113.2 on port 80")
        press(page, "Undo", "alerts again")
        flood(camera, net.wan, 2000)
        daemon.wait(lambda: len(daemon.records("alert")) == 2, "the alert")
        assert "--undo" in daemon.command("expect", alert["flow_id"]).stdout
        assert "again" in daemon.command("expect", "--undo", alert["flow_id"]).stdout
        assert "Nothing" in daemon.command("expect").stdout and daemon.command("expect", 1, status=2).stderr

        page.goto(f"{web.url}/devices/{camera.mac}")
        page.get_by_text("Learn its habits again").press("Enter")
        press(page, "Relearn", "learning")
        page.get_by_text("Forget this device").press("Enter")
        press(page, "Forget", "forgotten")
        assert (
            page.url.endswith("/devices") and "Porch" not in page.inner_text("main") + daemon.command("devices").stdout
        )
        assert page.trouble == []
    comes(page, "This page is out of date")
    daemon.stop()


def test_every_page_fits_a_phone_in_the_dark_and_in_its_own_zone(net, browser, tmp_path):
    environment, long = environment_in(tmp_path), HOSTILE + "W" * 200
    with invented_store(environment) as db:
        incident = add_incident(db, FLOOD, 0, HOUR, domain=long, reasons=[long], notes={"Top ports": [long]})
        db.execute("UPDATE devices SET lease_name = ? WHERE mac = ?", (long[:64], mac_of(0)))
        db.execute("UPDATE services SET name = ? WHERE port = 4444", [long])
    set_password(environment)
    with Web(environment, host=net.gateway) as web:
        phone = {"viewport": {"width": 320, "height": 640}, "color_scheme": "dark", "timezone_id": "Asia/Tokyo"}
        page = logged_in(browser, web, f"/incidents/{incident}", **phone)
        assert "JST" in page.inner_text("main")
        for path in "/", "/devices", f"/devices/{mac_of(0)}", "/incidents", f"/incidents/{incident}", "/expected":
            page.goto(web.url + path)
            assert page.evaluate("document.documentElement.scrollWidth") == 320, path
            assert page.locator("main img, main script").count() == 0
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 19, 25)"

        # An update leaves the keyboard's place where it was.
        page.goto(f"{web.url}/incidents")
        page.get_by_role("link", name="SYN flood").focus()
        with contextlib.closing(sqlite3.connect(tmp_path / "state/store.sqlite")) as db, db:
            add_incident(db, SWEEP, 1, 60)
        comes(page, "Telnet sweep")
        assert page.evaluate("document.activeElement.href").endswith(str(incident)) and page.trouble == []


def test_the_link_for_captures_logs_in_and_takes_its_password_out_of_the_address(net, browser, tmp_path):
    with Web(environment_in(tmp_path), DEMO, host=net.gateway, listen=None) as web:
        page = browser.new_page()
        page.goto(web.link, wait_until="commit")
        page.wait_for_url(f"{web.url}/")
        assert "incidents in demo.pcap.gz" in page.inner_text("h1")


def test_a_device_reaches_the_page_through_the_proxy_in_the_docs_and_no_other_way(net, tmp_path):
    need_programs("caddy", "curl")
    name, phone, environment = "gateway.home.arpa", net.devices[1], environment_in(tmp_path)
    site = textwrap.dedent(re.search(r"```caddyfile\n(.*?) *```", (ROOT / "docs/web.md").read_text(), re.DOTALL)[1])
    (tmp_path / "Caddyfile").write_text("{\nadmin off\nskip_install_trust\n}\n" + site)
    set_password(environment)
    with Web(environment | {"GATEWAY_WEB_HOST": f"other.home.arpa {name}"}, host=net.gateway, listen=None):
        home = {"PATH": environment["PATH"], "HOME": str(tmp_path)}
        net.gateway.start("caddy", "run", "--config", tmp_path / "Caddyfile", env=home, stderr=subprocess.DEVNULL)
        root = tmp_path / ".local/share/caddy/pki/authorities/local/root.crt"
        curl = "curl", "-sSL", "--noproxy", "*", "--cacert", root, "--resolve", f"{name}:443:{net.gateway.ip}"
        wait_until(lambda: "Log in" in phone.run(*curl, f"https://{name}", check=False).stdout, "the proxy", PATIENCE)
        login = "-b", "", "-H", f"Origin: https://{name}", "--data-urlencode", f"password={PASSWORD}"
        assert "Log out" in phone.run(*curl, *login, f"https://{name}/login").stdout
        assert phone.run(*curl, f"http://{net.gateway.ip}:9478", check=False).returncode == 7  # refused


def test_the_rule_in_the_docs_keeps_the_lan_from_a_page_on_the_vpns_address(tmp_path):
    def answers(host):
        return not host.run("curl", "-sm1", "--noproxy", "*", "http://10.8.0.1:9478/login", check=False).returncode

    need_root()
    need_programs("nft", "curl")
    rule = re.search(r"```\n(table inet .*?)```", (ROOT / "docs/web.md").read_text(), re.DOTALL)[1]
    with Network(devices=1) as net:
        phone, [device] = net.wan, net.devices  # the phone's link stands in for the VPN
        net.gateway.configure("address add 10.8.0.1/24 dev wan0")
        with Web(environment_in(tmp_path), host=net.gateway, listen="10.8.0.1:9478"):
            wait_until(lambda: answers(device), "the page", PATIENCE)
            net.gateway.run("nft", "-f", "-", input=rule.replace("wg0", "wan0"))
            wait_until(lambda: answers(phone), "the page", PATIENCE)
            assert not answers(device)
