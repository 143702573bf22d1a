"""Writes the store. Times are seconds since 1970. One thread at a time may use it."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson

from gateway.core.durations import SECOND
from gateway.inventory.changes import LOOKUP, Changes, Tally
from gateway.inventory.profile import KEPT, Key, Profile
from gateway.inventory.store import lately
from gateway.inventory.store.lately import ANSWERED, SHARDS, SUSPECT, USUAL, Totals
from gateway.inventory.store.reader import APPLICATION, FORMAT, Store

PACK_ROWS = 52 * SHARDS  # of `lately`: about four hours' in a large home
PACK_BYTES = 3 << 19  # of one shard of it, unpacked. Whoever reads it holds as much in memory.
FOLD_SECONDS = 86400
MAX_SERVICES = 384  # of one device
ALL_SERVICES = 300_000
MAX_INCIDENTS = 20_000
INCIDENT_BYTES = 24 << 20

Record = dict[str, Any]


def create(db: sqlite3.Connection) -> None:
    tables = Path(__file__).with_name("schema.sql").read_text()
    db.executescript(f"BEGIN; {tables} PRAGMA user_version = {FORMAT}; PRAGMA application_id = {APPLICATION}; COMMIT")


class Writer:
    """No method commits. The caller does, so that one that fails can be tried again."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.pruned = False  # since the log was last started again
        self._sizes: list[int] = []  # of the shards, once they have been measured
        db.execute("PRAGMA foreign_keys = ON")

    def save(self, changes: Changes, now: int) -> None:
        for mac, profile in changes.devices.items():
            if profile:
                self._put_device(profile, changes)
            else:
                self.db.execute("DELETE FROM devices WHERE mac = ?", [mac])
                self.db.execute("DELETE FROM services WHERE mac = ?", [mac])
        for name, value in changes.state.items():
            self.keep(name, value)
        seen = changes.seen | {mac: profile for mac, profile in changes.devices.items() if profile}
        for shard in range(SHARDS):
            devices = [each for mac, each in seen.items() if lately.shard_of(mac) == shard]
            users = [mac for mac in changes.services if lately.shard_of(mac) == shard]
            if devices or users:
                sights = lately.pack((each.mac, _sight(each, changes, now)) for each in devices)
                services = lately.pack((mac, _rows(changes.services[mac], now)) for mac in users)
                self.db.execute("INSERT INTO lately VALUES (?, ?, ?, ?)", (shard, now, sights, services))
                if self._sizes:
                    self._sizes[shard] += len(zlib.decompress(services))

    def keep(self, name: str, value: Any) -> None:
        if value is None:
            self.db.execute("DELETE FROM state WHERE name = ?", [name])
        else:
            self.db.execute("REPLACE INTO state VALUES (?, ?)", (name, json.dumps(value)))

    def put_expected(self, rows: Iterable[tuple[int, str, str | None, int]]) -> None:
        self.db.execute("DELETE FROM expected")
        self.db.executemany("INSERT INTO expected VALUES (?, ?, ?, ?)", rows)

    def put_incidents(self, records: Iterable[Record], severities: Mapping[str, int]) -> None:
        before = latest = Store(self.db).state("latest_incident") or 0
        for record in records:
            latest = max(latest, record["flow_id"])
            number, details = record["flow_id"], record["gateway"]
            times = (int(datetime.fromisoformat(details[key]).timestamp()) for key in ("first_seen", "last_seen"))
            kind, ended = details["kind"], record["event_type"] == "incident_end"
            row = number, *times, kind, severities.get(kind, 2), ended, orjson.dumps(record).decode()
            self.db.execute("REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            roles = [(device["mac"], number, "attacker") for device in details["attackers"]]
            roles += [(details["victim"]["mac"], number, "victim")] if "victim" in details else []
            self.db.executemany("REPLACE INTO incident_devices VALUES (?, ?, ?)", roles)
        if latest != before:
            self.keep("latest_incident", latest)

    def tidy(self, now: int) -> None:
        """Call it after each save."""
        [(rows, oldest)] = self.db.execute("SELECT count(*), min(time) FROM lately")
        due = rows and abs(now - oldest) >= FOLD_SECONDS
        if not due and (rows > PACK_ROWS or self._largest_shard() > PACK_BYTES):
            self.pack(oldest)
            due = self._largest_shard() > PACK_BYTES // 2  # little repeats, as in a flood of names
        if due:
            self.fold()
            self.prune(now)
            self.pruned = True

    def _largest_shard(self) -> int:
        self._sizes = self._sizes or lately.sizes(self.db)
        return max(self._sizes)

    def pack(self, time: int) -> None:
        """Sum each shard's rows in `lately` up into one, of this time."""
        for shard, changes in self._take_shards():
            rows = ((mac, [lately.row_of(time, item) for item in totals.items()]) for mac, totals in changes)
            self.db.execute("INSERT INTO lately VALUES (?, ?, ?, ?)", (shard, time, lately.pack([]), lately.pack(rows)))

    def fold(self) -> None:
        """Bring the tables up to date, and empty `lately`."""
        find = "SELECT * FROM services WHERE (mac, name, proto, port) = (?, ?, ?, ?)"
        for _, changes in self._take_shards():
            for mac, totals in changes:
                for key, change in totals.items():
                    stored = self.db.execute(find, (mac, *key)).fetchone()
                    row = lately.add(list(stored[4:]), change) if stored else change
                    self.db.execute(f"REPLACE INTO services VALUES ({','.join('?' * 13)})", (mac, *key, *row))

    def _take_shards(self) -> Iterator[tuple[int, Iterator[tuple[str, Totals]]]]:
        """Empty each shard of `lately`: move its sights and traffic to their tables, and give its services."""
        db, self._sizes = self.db, []
        recorded = dict(db.execute("SELECT mac, recorded FROM devices"))
        for shard in range(SHARDS):
            db.executemany(
                "UPDATE devices SET last_seen = ?, watched = ?, growth = ?, peak_sent = ? WHERE mac = ?",
                ((*sight, mac) for mac, sight in lately.sights(db, shard).items()),
            )
            db.executemany(
                "INSERT INTO traffic VALUES (?, ?, ?, ?) ON CONFLICT (hour, mac)"
                " DO UPDATE SET sent = sent + excluded.sent, received = received + excluded.received",
                ((*key, *counts) for key, counts in lately.traffic(db, shard).items() if recorded.get(key[1])),
            )
            saves = lately.services(db, shard)
            db.execute("DELETE FROM lately WHERE shard = ?", [shard])
            yield shard, ((mac, lately.summed(saves.pop(mac))) for mac in list(saves) if recorded.get(mac))

    def prune(self, now: int) -> None:
        """Delete what is too old or too much. Call it after `fold`."""
        db, old = self.db, now - KEPT // SECOND
        db.execute("DELETE FROM services WHERE last_seen < ?", [old])
        db.execute("DELETE FROM traffic WHERE hour < ? OR mac NOT IN (SELECT mac FROM devices)", [old])
        counts = db.execute("SELECT mac, count(*) FROM services GROUP BY mac").fetchall()
        share = min(MAX_SERVICES, ALL_SERVICES // max(len(counts), 1))
        for mac, count in counts:
            if count > share:
                db.execute(
                    "DELETE FROM services WHERE mac = :mac AND (name, proto, port) IN (SELECT name, proto, port"
                    f" FROM services WHERE mac = :mac ORDER BY flags & {SUSPECT}, minutes > 3, flags, last_seen"
                    " LIMIT :count)",
                    {"mac": mac, "count": count - share},
                )
        self.prune_incidents()

    def prune_incidents(self) -> None:
        sizes = self.db.execute("SELECT id, length(record) FROM incidents ORDER BY id DESC")
        used = 0
        for count, (number, size) in enumerate(sizes):
            if count >= MAX_INCIDENTS or (used := used + size) > INCIDENT_BYTES:
                sizes.close()
                self.db.execute("DELETE FROM incidents WHERE id <= ?", [number])
                return

    def erase_history(self, mac: str) -> None:
        self.fold()
        for table in "services", "traffic":
            self.db.execute(f"DELETE FROM {table} WHERE mac = ?", [mac])

    def forget(self, mac: str) -> None:
        """An incident stays if another device has a part in it."""
        self.erase_history(mac)
        self.db.execute(
            "DELETE FROM incidents WHERE id IN (SELECT incident FROM incident_devices AS own WHERE mac = :mac AND NOT"
            " EXISTS (SELECT 1 FROM incident_devices WHERE incident = own.incident AND mac != :mac))",
            {"mac": mac},
        )
        for table in "devices", "incident_devices", "expected":
            self.db.execute(f"DELETE FROM {table} WHERE mac = ?", [mac])

    def _put_device(self, profile: Profile, changes: Changes) -> None:
        mac = profile.mac
        given = profile.lease_name, profile.dhcp_name, profile.mdns_name
        names = changes.configured.get(mac) or None, changes.chosen.get(mac), *given
        progress = profile.learning, profile.steady, profile.strikes, profile.next_review // SECOND
        row = mac, " ".join(profile.addresses), profile.router, *names, profile.first_seen // SECOND, *progress
        self.db.execute(
            f"REPLACE INTO devices VALUES ({'?, ' * 15} 0, 0, 0, 0)", (*row, profile.announced, profile.recorded)
        )


def _sight(profile: Profile, changes: Changes, now: int) -> tuple[Any, ...]:
    hours = ((hour * 3600, *counts) for hour, counts in changes.traffic.get(profile.mac, {}).items())
    age = now - profile.last_seen // SECOND
    return age, profile.watched // SECOND, profile.growth, profile.peak_sent, *hours


def _rows(tallies: dict[Key, Tally], now: int) -> list[tuple[Any, ...]]:
    """One device's changes, as `lately` holds them."""
    contacted = {name for name, protocol, _ in tallies if protocol != LOOKUP}
    rows = []
    for key, tally in tallies.items():
        if key[1] != LOOKUP or key[0] not in contacted:
            last = tally.last_seen // SECOND
            span = last - tally.first_seen // SECOND if tally.service or not tally.minutes else 0
            row: tuple[Any, ...] = *key, now - last, span, tally.flows, tally.sent, tally.received, tally.minutes
            if service := tally.service:
                flags = ANSWERED * service.answered | USUAL * service.usual | SUSPECT * service.suspect
                row += service.days, flags, service.address
            rows.append(row)
    return rows
