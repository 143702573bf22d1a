"""What the page's tests and its benchmark share: the server, a plain client, Chromium, and an invented home's store."""

import contextlib
import json
import os
import random
import re
import select
import shlex
import sqlite3
import subprocess
import time
from functools import cache
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from gateway.core.section import adapter
from gateway.core.timestamps import timestamp
from gateway.incidents.suppression import Suppression
from gateway.inventory.store.writer import create
from tests.live import PATIENCE, inside
from tests.support import BIN, events, need_programs, run

PASSWORD = "correct horse battery"
SWEEP, FLOOD = "telnet_sweep", "syn_flood"
HOUR, DAY = 3600, 86400
HOME = (  # a name, a vendor's prefix, and bytes in a busy hour
    ("Porch camera", "44:19:b6", 90e6),
    ("Living room TV", "8c:79:f5", 700e6),
    ("Kitchen speaker", "48:a6:b8", 60e6),
    ("Hue bridge", "00:17:88", 2e5),
    ("Thermostat", "18:b4:30", 4e5),
    ("Work laptop", "3c:22:fb", 400e6),
    ("Pixel-8", "da:a1:19", 150e6),
    ("Coffee plug", "50:c7:bf", 5e4),
    (None, "24:0a:c4", 3e4),
)


class Web:
    """`gateway web` on loopback, here or on a host of the test network. As a client, it keeps one session."""

    def __init__(self, environment, *args, host=None, listen="127.0.0.1:9478", limit=600):
        self.host, self.cookie = host, ""
        command = [BIN / "gateway", "web", *map(str, args), *(["--listen", listen] if listen else [])]
        options = {"env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = host.start(*command, limit=limit, **options) if host else subprocess.Popen(command, **options)
        select.select([self.process.stdout], [], [], PATIENCE)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        self.link = line.split()[1]
        self.port = urlsplit(self.link).port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        log = self.process.communicate(timeout=PATIENCE)[1]
        assert self.process.returncode == 0 and "Traceback" not in log, log

    def request(self, path, form=None, **headers):
        """A GET, or with `form` a POST. The response has `.data` and `.text`."""
        headers = {"Cookie": self.cookie} | {name.replace("_", "-"): value for name, value in headers.items()}
        with contextlib.closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            if self.host:
                inside(self.host, connection.connect)
            connection.request(*(("GET", path, None) if form is None else ("POST", path, urlencode(form))), headers)
            response = connection.getresponse()
            response.data = response.read()
            response.text = response.data.decode(errors="replace")
        return response

    def log_in(self, password=PASSWORD, **headers):
        response = self.request("/login", {"password": password}, **headers)
        self.cookie = response.getheader("Set-Cookie", "").partition(";")[0] or self.cookie
        return response

    def page(self, path, **headers):
        response = self.request(path, **headers)
        assert response.status == 200, response.text
        return response.text

    def token(self):
        return re.search(r'name="token" value="([^"]+)"', self.page("/devices"))[1]


def set_password(environment, password=PASSWORD):
    return run("gateway", "web", "--set-password", input=f"{password}\n", env=environment)


def environment_in(folder):
    return os.environ | {"STATE_DIRECTORY": str(folder / "state"), "RUNTIME_DIRECTORY": str(folder / "run")}


@contextlib.contextmanager
def chromium(folder, host=None):
    """Debian's own, on a host of the test network if one is given. It can resolve no name."""
    need_programs("chromium")
    from playwright.sync_api import sync_playwright

    program = folder / "chromium"
    program.write_text(f'#!/bin/sh\nexec {shlex.join(host.command("chromium") if host else ["chromium"])} "$@"\n')
    program.chmod(0o755)
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        with contextlib.closing(playwright.chromium.launch(executable_path=program, args=[offline])) as browser:
            yield browser


def mac_of(number):
    return f"{HOME[number][1]}:5e:00:{number:02x}"


@cache
def demo_incidents():
    """The closing record of each kind, with its severity."""
    records = events(run("gateway", "demo", "--json").stdout)
    severities = {record["flow_id"]: record["alert"]["severity"] for record in records if "alert" in record}
    ends = (record for record in records if record["event_type"] == "incident_end")
    return {record["gateway"]["kind"]: (record, severities[record["flow_id"]]) for record in ends}


@contextlib.contextmanager
def invented_store(environment):
    """A home that has been watched for a month. Gives the database, to add to."""
    path, now, dice = Path(environment["STATE_DIRECTORY"], "store.sqlite"), int(time.time()), random.Random(1)
    path.parent.mkdir(exist_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        create(db)
        db.execute("INSERT INTO state VALUES ('learning', ?)", [str(2 * DAY)])
        for number in range(len(HOME)):
            (name, _, busy), mac = HOME[number], mac_of(number)
            first = now - (30 * DAY if name else 20 * HOUR)
            row = {"mac": mac, "addresses": address_of(number), "lease_name": name, "first_seen": first}
            row |= {"last_seen": now, "watched": now - first, "learning": not name, "steady": busy < 100e6}
            row |= {"router": 0, "strikes": 0, "next_review": now + DAY, "announced": 1, "recorded": 1}
            db.execute(f"INSERT INTO devices ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()])
            for hour in range(first - first % HOUR, now, HOUR):
                size = (
                    busy
                    * dice.uniform(0.3, 1)
                    * (1 if hour // HOUR % 24 > 16 else 0.3 if hour // HOUR % 24 > 6 else 0.05)
                )
                sent = 0.9 if number == 0 else 0.1
                db.execute(
                    "INSERT INTO traffic VALUES (?, ?, ?, ?)", (hour, mac, int(size * sent), int(size * (1 - sent)))
                )
            for index in range(8):
                new, size = index == 3, int(busy * 50 / (1 + index) ** 3)
                peer = (
                    "203.0.113.66"
                    if new
                    else f"{('cloud', 'updates', 'time', 'api')[index % 4]}{index // 4 or ''}.example"
                )
                address = peer if new else f"198.51.100.{index}"
                seen = now - 5 * HOUR if new else first, now - 600 * index
                service = (
                    mac,
                    peer,
                    "TCP",
                    4444 if new else 443,
                    *seen,
                    100,
                    size,
                    size,
                    100,
                    3,
                    1 if new else 3,
                    address,
                )
                db.execute(f"INSERT INTO services VALUES ({', '.join('?' * len(service))})", service)
        yield db


def address_of(number):
    return f"192.168.1.{20 + number}"


def expect(db, incident, mac):
    """In the spelling that the daemon stores."""
    [(offered,)] = db.execute(
        "SELECT json_extract(record, '$.gateway.suppress') FROM incidents WHERE id = ?", [incident]
    )
    entry = json.dumps(adapter(Suppression).validate_json(offered).given())
    db.execute("INSERT INTO expected VALUES (?, ?, ?, ?)", (incident, entry, mac, incident // 10**6))


def add_incident(db, kind, number, seconds_ago, mac=None, **details):
    """The demo's incident of that kind, by device `number` or by `mac`. Returns its id."""
    record, severity = demo_incidents()[kind]
    began, mac = time.time_ns() - int(seconds_ago * 1e9), mac or mac_of(number)
    details = {
        "attackers": [{"mac": mac, "addresses": [address_of(number)]}],
        "first_seen": timestamp(began),
        "last_seen": timestamp(began + int(record["gateway"]["seconds"] * 1e9)),
        "suppress": record["gateway"]["suppress"] | {"device": mac},
    } | details
    kept = {name: value for name, value in record["gateway"].items() if name not in ("file", "first_frame")}
    record = record | {"flow_id": began // 1000, "src_ip": address_of(number), "gateway": kept | details}
    row = record["flow_id"], began // 10**9, began // 10**9 + 1, kind, severity, 1, json.dumps(record)
    db.execute("INSERT INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    db.executemany(
        "INSERT INTO incident_devices VALUES (?, ?, 'attacker')", [(it["mac"], row[0]) for it in details["attackers"]]
    )
    return row[0]
