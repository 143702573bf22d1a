"""The page over HTTP: its login, its guards, and what it makes of a store. test_web_browser.py drives Chromium."""

import html
import json
import re
import socket
import stat
import subprocess
import sys
from contextlib import suppress
from datetime import date
from zoneinfo import ZoneInfo

import pytest

from gateway.core.durations import HOUR as NS_HOUR
from gateway.core.durations import MINUTE, SECOND
from gateway.core.timestamps import timestamp
from gateway.inventory.store.expected import Expectation
from gateway.web import bars, password, states
from gateway.web.incidents import NETWORK, Incidents
from gateway.web.login import FREE_GUESSES, HOURLY_GUESSES, SESSION, Logins, TooManyGuesses
from gateway.web.times import Times
from tests.live import memory_of
from tests.responses import DEMO, packets_in, syn_flood, write_capture
from tests.support import refusal
from tests.web import (
    DAY,
    FLOOD,
    HOUR,
    PASSWORD,
    SWEEP,
    Web,
    add_incident,
    environment_in,
    expect,
    invented_store,
    mac_of,
    set_password,
)

HOSTILE = '<img src=x onerror="alert(1)">{{7*7}}\u202e'
CAMERA, TV, LAPTOP, PLUG = map(mac_of, (0, 1, 5, 7))


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return f"127.0.0.1:{sock.getsockname()[1]}"


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def linked(page, section):
    """The devices or incidents that a page lists, in order."""
    return re.findall(rf'class="title" href="/{section}/([^"]+)"', page)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A store whose daemon is down, and its incidents' numbers by name."""
    folder = tmp_path_factory.mktemp("web")
    environment, texts = environment_in(folder), {"summary": HOSTILE, "domain": HOSTILE, "reasons": [HOSTILE]}
    with invented_store(environment) as db:
        ids = {
            "old": add_incident(db, SWEEP, 5, 3 * DAY),
            "sweep": add_incident(db, SWEEP, 0, 4 * HOUR, evidence=str(folder / "state/web-password.json")),
            "flood": add_incident(db, FLOOD, 0, 3 * HOUR),
            "hostile": add_incident(db, FLOOD, 7, 2 * HOUR, **texts, notes={HOSTILE: [HOSTILE]}, advice=f"`{HOSTILE}`"),
            "expected": add_incident(db, FLOOD, 1, 2 * DAY),
            "alike": add_incident(db, FLOOD, 1, HOUR),
        }
        expect(db, ids["expected"], TV)
        db.execute("UPDATE devices SET lease_name = ? WHERE mac = ?", (HOSTILE, PLUG))
        db.execute("UPDATE services SET name = ? WHERE mac = ? AND port = 4444", (HOSTILE, PLUG))
    set_password(environment)
    with Web(environment, "--host", "Gateway.Home.Arpa", listen=free_address()) as web:
        web.ids = {name: str(number) for name, number in ids.items()}
        web.log_in()
        yield web


def every_page(web):
    return "/", "/devices", f"/devices/{PLUG}", "/incidents", f"/incidents/{web.ids['hostile']}", "/expected"


def test_nothing_is_shown_or_done_without_a_session(home):
    actions = [f"/devices/{CAMERA}/{action}" for action in ("name", "quarantine", "release", "relearn", "forget")]
    actions += [f"/incidents/{home.ids['flood']}/expect", f"/expected/{home.ids['expected']}/undo"]
    for cookie in "", home.cookie[:-4]:
        answers = [home.request(path, Cookie=cookie) for path in (*every_page(home), "/incidents/1/evidence")]
        answers += [home.request(path, {"token": home.token()}, Cookie=cookie) for path in actions]
        assert all(it.status == 303 and it.getheader("Location").startswith("/login") and not it.data for it in answers)
    assert home.request("/static/..%2fapp.py", Cookie="").status == 404


def test_a_forged_request_or_a_strange_name_is_refused(home):
    path, form = f"/devices/{CAMERA}/relearn", {"token": home.token()}
    assert home.request(path, form, Origin=home.url).status == 303
    assert "no daemon is listening" in re.search(r'role="status">(.*)', home.page("/"))[1]
    for headers in {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}:
        assert home.request(path, form, **headers).status == home.log_in(**headers).status == 403
    assert {home.request(path, wrong).status for wrong in ({}, {"token": "é"})} == {403}
    assert home.request(path).status == 405
    for name in "rebound.example", "127.0.0.1.example", "localhost.example:80", "":
        assert home.request("/", Host=name).status == 421
    for name in "localhost:1", "[::1]:9478", "10.8.0.1", "gateway.home.arpa.:443":
        assert home.request("/", Host=name).status == 200
    for back in "//elsewhere.example", "/\\elsewhere.example", "https://elsewhere.example", "/\t/x", "/a\r\nX: y":
        assert home.request(path, form | {"next": back}).getheader("Location") == "/"
    assert home.request("/login", {"password": "x" * 20_000}).status == 413


def test_every_answer_has_the_content_policy_and_text_stays_text(home):
    for path in (*every_page(home), "/login", "/nowhere/<img>", "/devices?q=%22><img>", "/incidents?day=<img>"):
        answer = home.request(path)
        policy = answer.getheader("Content-Security-Policy")
        assert "default-src 'none'" in policy and "unsafe" not in policy and "frame-ancestors 'none'" in policy
        assert set(re.findall(r"<img[^>]*?src=(\S+)|<img>", answer.text)) <= {'"/static/icon.svg"'}
        assert "\u202e" not in answer.text and not re.search(r'(src|href|action)="(?![/?#])|="//', answer.text)
    shown = HOSTILE.replace("\u202e", "\\u202e")
    assert text_of(home.page(f"/incidents/{home.ids['hostile']}")).count(shown) >= 7
    assert text_of(home.page(f"/devices/{PLUG}")).count(shown) >= 3


def test_home_names_the_devices_that_need_attention_and_says_that_the_daemon_is_down(home):
    page = home.page("/")
    assert re.search("<h1>(.*)</h1>", page)[1] == "Your network is not being watched"
    assert "systemctl start gateway" in page and "2 devices need attention" in page and "All is well" not in page
    # Not the laptop, whose incident is old, nor the TV, whose like is expected.
    assert linked(page.partition('id="figures"')[0], "incidents") == [home.ids["hostile"], home.ids["flood"]]


def test_devices_are_searched_and_sorted_and_new_services_come_first(home):
    def listed(query):
        return linked(home.page(f"/devices?{query}"), "devices")

    assert set(listed("")[:2]) == {CAMERA, PLUG} and listed("sort=traffic")[:2] == [TV, LAPTOP]
    assert listed("sort=address") == list(map(mac_of, range(9))) and listed("sort=learning")[0] == mac_of(8)
    for search in "PORCH", "camera+porch", "hikvision", "192.168.1.20", CAMERA.upper().replace(":", "-"):
        assert listed(f"q={search}") == [CAMERA]
    assert listed("q=%25") == [] and len(listed("sort=x&page=-3")) == 9
    page = text_of(home.page(f"/devices/{CAMERA}"))
    assert page.count(" New ") == 1 and page.index("203.0.113.66 New") < page.index("cloud.example")
    assert "42% learned" in home.page(f"/devices/{mac_of(8)}")


def test_incidents_are_filtered_and_lead_to_what_the_attacker_did_next(home):
    names = {number: name for name, number in home.ids.items()}

    def listed(path):
        return [
            names[number] for number in linked(home.page(path, Cookie=f"{home.cookie}; gateway_zone=UTC"), "incidents")
        ]

    assert listed("/incidents") == ["alike", "hostile", "flood", "sweep", "expected", "old"]
    assert listed("/incidents?since=24h&kind=telnet_sweep") == ["sweep"]
    assert listed(f"/incidents?device={CAMERA}&kind=&day=") == listed(f"/devices/{CAMERA}") == ["flood", "sweep"]
    assert listed(f"/incidents?day={timestamp(int(home.ids['old']) * 1000)[:10]}") == ["old"]
    assert listed("/incidents?kind='+OR+1=1--") == []
    assert (listed(f"/incidents/{home.ids['sweep']}"), listed(f"/incidents/{home.ids['flood']}")) == (["flood"], [])
    assert f"/expected/{home.ids['expected']}/undo" in home.page(f"/incidents/{home.ids['alike']}")
    for path in "1", "9" * 30, f"{home.ids['sweep']}/evidence":  # whose record names another file
        assert home.request(f"/incidents/{path}").status == 404
    assert home.request("/incidents?day=9999-12-31").status == 404
    assert "There is no page at this address." in home.request("/nowhere").text


def test_times_are_the_readers_and_a_day_follows_the_clocks_change(home):
    page = home.page(f"/incidents/{home.ids['flood']}", Cookie=f"{home.cookie}; gateway_zone=Asia/Tokyo")
    assert (
        f"{Times(ZoneInfo('UTC')).clock((int(home.ids['flood']) + 9 * 3600 * 10**6) * 1000)}:" in page and "JST" in page
    )
    for zone in "../../etc/passwd", "Mars/Olympus", "Europe", "x" * 300:
        home.page("/", Cookie=f"{home.cookie}; gateway_zone={zone}")
    times = Times(ZoneInfo("Europe/Berlin"))
    edges = bars.edges_of("week", times.midnight(date(2027, 3, 28)), times)
    chart = bars.bars(edges, [(edges[-2] - 1, 1, 2), (edges[-2], 300, 500), (edges[-1], 7, 7)], [edges[0]], times)
    assert edges[-1] - edges[-2] == 23 * NS_HOUR and (chart.sent, chart.received) == (301, 502)
    assert [(bar.incidents, bar.total) for bar in chart.bars] == [
        (1, 0),
        *[(0, 0)] * 4,
        (0, 1.5),
        (0, 0.8 * chart.height),
    ]


def test_it_stays_small_and_imports_nothing_heavy(home):
    for path in every_page(home):
        home.page(path)
    assert memory_of(home.process) < 48
    script = "import sys, gateway.commands.web; print(*{'numpy', 'gateway.config', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_there_is_no_default_password_and_a_new_one_ends_every_session(tmp_path):
    environment, file = environment_in(tmp_path), tmp_path / "state/web-password.json"
    with Web(environment, listen=free_address()) as web:
        assert "gateway web --set-password" in web.page("/login") and 'type="password"' not in web.page("/login")
        assert web.log_in("").status == 403 and not web.cookie
        assert "10 to 256" in refusal("gateway", "web", "--set-password", input="short\n", env=environment)
        assert "Address already in use" in refusal("gateway", "web", "--listen", web.port, env=environment)
        set_password(environment, "café au lait")
        assert stat.S_IMODE(file.stat().st_mode) == 0o600 and "lait" not in file.read_text()
        answer = web.log_in("cafe\u0301 au lait", Origin=web.url.replace("http", "https"))
        assert {"httponly", "secure", "samesite=lax"} <= set(answer.headers["Set-Cookie"].lower().split("; "))
        assert "No device has been seen yet" in web.page("/devices")
        (tmp_path / "state/store.sqlite").write_text("damaged" * 1000)
        assert "cannot read the store" in web.page("/incidents")
        web.request("/logout", {"token": web.token()})
        assert web.request("/").status == 303
        web.log_in("café au lait")
        file.write_text(json.dumps({"format": 1, **password.hashed(PASSWORD, rounds=1)._asdict()}))
        assert web.request("/").status == 303
        guesses = [web.log_in("wrong", X_Forwarded_For=f"10.0.0.{n}, 10.0.0.9").status for n in range(FREE_GUESSES)]
        refused = web.log_in(X_Forwarded_For="10.0.0.9")
        assert set(guesses) == {403} and refused.status == 429 and 0 < int(refused.getheader("Retry-After")) <= 30
        mark = re.search("gateway_browser[^;]+", web.log_in().getheader("Set-Cookie"))[0]
        assert web.log_in(X_Forwarded_For="10.0.0.9", Cookie=mark).status == 303
        file.write_text("{}")
        assert web.request("/").status == 303 and web.log_in().status == 403


def test_guesses_are_limited_by_address_and_in_all_but_the_owner_is_not_locked_out():
    now, right = 0, password.hashed(PASSWORD, rounds=1)
    logins = Logins(lambda: right, lambda: now)
    cookie, tried = logins.log_in("owner", PASSWORD), 0
    for now in range(0, 24 * NS_HOUR, 10 * SECOND):  # noqa: B007
        with suppress(TooManyGuesses):
            tried += logins.log_in("bot", "wrong") is None
    assert 96 < tried < 110  # one in 15 minutes, after the first few
    now += 2 * NS_HOUR
    assert not any(logins.log_in(f"bot{n}", "wrong") for n in range(HOURLY_GUESSES))
    with pytest.raises(TooManyGuesses):
        logins.log_in("another", PASSWORD)
    assert logins.log_in("owner", PASSWORD, logins.mark()) and logins.session(cookie)
    now += SESSION
    assert logins.log_in("another", PASSWORD) and not logins.session(cookie)


def test_a_device_that_takes_every_address_locks_out_neither_a_known_browser_nor_loopback():
    right, earlier = (password.hashed(PASSWORD, rounds=1) for _ in range(2))
    mark, outdated = Logins(lambda: right).mark(), Logins(lambda: earlier).mark()
    logins = Logins(lambda: right, lambda: 0)  # the page has restarted since
    for address in ["phone"] * FREE_GUESSES + [f"bot{n}" for n in range(HOURLY_GUESSES - FREE_GUESSES)]:
        logins.log_in(address, "wrong")
    for false in "", ".", "é", outdated, f"x{mark}":
        with pytest.raises(TooManyGuesses):
            logins.log_in("new", PASSWORD, false)
    assert logins.log_in("phone", PASSWORD, mark) and logins.log_in("127.0.0.1", PASSWORD)
    assert not any(logins.log_in("new", "wrong", mark) for _ in range(FREE_GUESSES))
    with pytest.raises(TooManyGuesses):
        logins.log_in("newer", PASSWORD, mark)


def test_an_expectation_covers_only_the_incidents_that_it_would_silence():
    offered = {"device": CAMERA, "peer": "192.168.1.7", "port": 80, "kind": "syn_flood"}
    marked = Expectation(1, {"kind": "syn_flood", "peer": "192.168.1.0/24", "device": CAMERA}, 0)
    assert marked.covers(offered) and not marked.covers({"device": CAMERA, "kind": "syn_flood"})
    for change in {"device": TV}, {"peer": "192.168.0.0/16"}, {"peer": "fd00::7"}, {"kind": "udp_flood"}:
        assert not marked.covers(offered | change)


def test_an_attack_without_a_known_device_needs_attention_unless_it_is_a_slight_one_from_outside(tmp_path):
    with invented_store(environment_in(tmp_path)) as db:
        outside, within = (
            add_incident(db, SWEEP, 0, HOUR, attackers=[], direction=it) for it in ("inbound", "outbound")
        )
        db.execute("UPDATE incidents SET severity = 3")
        assert Incidents(db, (), {}).concerns(0) == [(NETWORK, within, 1)]
        db.execute("UPDATE incidents SET severity = 2 WHERE id = ?", [outside])
        db.execute("INSERT INTO incident_devices VALUES (?, ?, 'victim')", (TV, outside))
        unstored = Incidents(db, (), {}).get(add_incident(db, FLOOD, 0, 1)).record | {"flow_id": 7}  # a full disk's
        found = Incidents(db, [unstored], {}).concerns(0)
        assert found == [(CAMERA, 7, 2), (TV, outside, 1), (NETWORK, within, 1)]


def test_an_open_incident_needs_attention_however_old_it_is_until_it_is_expected(tmp_path):
    with invented_store(environment_in(tmp_path)) as db:
        number, day_ago = add_incident(db, FLOOD, 0, 2 * DAY), Times(None).now - 24 * NS_HOUR
        going_on = [Incidents(db, (), {}).get(number).record]
        assert Incidents(db, (), {}).concerns(day_ago) == []
        assert Incidents(db, going_on, {}).concerns(day_ago) == [(CAMERA, number, 1)]
        add_incident(db, FLOOD, 0, HOUR)
        expect(db, number, CAMERA)
        assert Incidents(db, going_on, {}).concerns(day_ago) == []


def test_each_state_says_what_to_do():
    times = Times(None)

    def headlines(state="up", silent=0, **changes):
        interface = {
            "name": "br-lan",
            "state": state,
            "last_seen": None if silent is None else timestamp(times.now - silent),
        }
        status = {"interfaces": [interface], "rates": {"kernel_drops": 0}, "problems": [], "reload_error": None}
        found = states.faults(status | {"undelivered": {}} | changes, times)
        assert all(fault.text for fault in found)
        return [fault.headline for fault in found]

    assert headlines() == headlines(silent=9 * MINUTE) == []
    assert headlines(silent=11 * MINUTE) == headlines(silent=None) == ["Seeing no traffic on br-lan"]
    assert headlines("down", problems=["blind: br-lan is down"]) == ["Blind on br-lan"]
    assert headlines(interfaces=[]) == ["No interface is being watched"]
    assert len(headlines(rates={"kernel_drops": 50}, problems=["cannot write to eve"], reload_error="bad")) == 3
    assert headlines(undelivered={"phone": "HTTP status 404"}) == ["Notifications do not reach phone"]
    calm = [states.calm(hosts, learned, 0).headline for hosts, learned in ((0, 0), (9, 2), (9, 8))]
    assert calm == ["Waiting for your devices", "Learning your devices' habits", "All is well"]


def test_captures_are_shown_behind_a_password_of_their_own_and_leave_nothing_behind(tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    environment = environment_in(tmp_path) | {"TMPDIR": str(scratch)}
    with Web(environment, DEMO, listen=None) as web:
        assert web.request("/").status == 303 and web.log_in().status == 403
        web.log_in(web.link.partition("#password=")[2])
        assert re.search(r"\d incidents in demo.pcap.gz", web.page("/"))
        [sweep] = linked(web.page("/incidents?kind=telnet_sweep"), "incidents")
        page = web.page(f"/incidents/{sweep}")
        assert "SYN flood" in page.partition("did next")[2] and "[[suppress]]" in page and "/quarantine" not in page
        [attacker] = linked(page, "devices")
        assert sweep in linked(web.page(f"/devices/{attacker}"), "incidents")
        assert web.request(f"/devices/{attacker}/forget", {"token": web.token()}).status == 404
        (tmp_path / "evidence.pcap").write_bytes(web.request(f"/incidents/{sweep}/evidence").data)
        assert len(packets_in(tmp_path / "evidence.pcap", "tcp dst port 23")) > 100
    assert not list(scratch.iterdir()) and not (tmp_path / "state").exists()


def test_a_damaged_capture_is_shown_as_far_as_it_goes_and_a_wrong_file_is_refused(tmp_path):
    capture = write_capture(tmp_path / "in.pcap", syn_flood(10))
    capture.write_bytes(capture.read_bytes() + b"\xff" * 32)
    with Web(environment_in(tmp_path), capture, listen=None) as web:
        web.log_in(web.link.partition("#password=")[2])
        assert "1 incident in" in (page := web.page("/")) and "covers only part of the capture" in page
    assert "missing.pcap" in refusal("gateway", "web", tmp_path / "missing.pcap")
