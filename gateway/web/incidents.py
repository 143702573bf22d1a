"""The store's incidents, with the daemon's newer word on those that are open."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import orjson

from gateway.core.durations import SECOND
from gateway.incidents.incident import DIRECTIONS
from gateway.inventory.store.expected import covering, expectations
from gateway.outputs.words import Record
from gateway.web.entry import WITHIN, Entry

USUAL_SEVERITY, LOW = 2, 3  # only an incident's alert states its severity
MOST_LATER = 10
NETWORK = ""  # in place of a MAC, for an incident in which no local device has a part
NOT_EXPECTED = """ AND id NOT IN (SELECT incident FROM expected)
    AND covering(json_extract(record, '$.gateway.suppress')) IS NULL"""


class Filter(NamedTuple):
    """Incidents that were under way between two times, in ns."""

    since: int = 0
    until: int | None = None
    kind: str | None = None
    mac: str | None = None

    def sql(self) -> tuple[str, dict[str, Any]]:
        terms = ["last_seen >= :since"]
        terms += ["first_seen < :until"] if self.until else []
        terms += ["kind = :kind"] if self.kind else []
        terms += ["id IN (SELECT incident FROM incident_devices WHERE mac = :mac)"] if self.mac else []
        seconds = {"since": self.since // SECOND, "until": (self.until or 0) // SECOND}
        return f"FROM incidents WHERE {' AND '.join(terms)}", self._asdict() | seconds


class Concern(NamedTuple):
    """A device that needs attention."""

    mac: str
    worst: int  # of its incidents: an open one, then the most severe, then the latest
    incidents: int


class Incidents:
    def __init__(self, db: sqlite3.Connection, going_on: Iterable[Record], names: Mapping[str, str]) -> None:
        self._db, self._names = db, names
        self._open = {record["flow_id"]: record for record in going_on}
        self.expected = expectations(db)
        self._not_expected = NOT_EXPECTED if self.expected else ""  # it reads every record
        db.create_function("covering", 1, lru_cache(512)(lambda offered: self._covering(orjson.loads(offered))))

    def get(self, number: int) -> Entry | None:
        row = self._db.execute("SELECT record, severity FROM incidents WHERE id = ?", [number]).fetchone()
        if not (record := self._open.get(number) or (row and orjson.loads(row[0]))):
            return None
        expected = covering(self.expected, record)
        return Entry(record, (row and row[1]) or USUAL_SEVERITY, number in self._open, expected, self._names)

    def count(self, wanted: Filter) -> int:
        source, values = wanted.sql()
        return int(self._db.execute(f"SELECT count(*) {source}", values).fetchone()[0])

    def latest(self, wanted: Filter, most: int, skipped: int = 0) -> list[Entry]:
        source, values = wanted.sql()
        return self._entries(
            f"SELECT id {source} ORDER BY first_seen DESC, id DESC LIMIT {most} OFFSET {skipped}", values
        )

    def beginnings(self, wanted: Filter) -> list[int]:
        source, values = wanted.sql()
        return [first * SECOND for (first,) in self._db.execute(f"SELECT first_seen {source}", values)]

    def unexpected(self, wanted: Filter) -> int:
        source, values = wanted.sql()
        return int(self._db.execute(f"SELECT count(*) {source}{self._not_expected}", values).fetchone()[0])

    def later(self, entry: Entry) -> list[Entry]:
        """The next that have one of its attackers."""
        if entry.details["attackers"]:
            same = "id IN (SELECT incident FROM incident_devices WHERE role = 'attacker' AND mac IN attackers)"
        else:
            same = "json_extract(record, '$.src_ip') IN attackers"
        query = f"WITH attackers AS (SELECT value FROM json_each(?)) SELECT id FROM incidents WHERE id > ? AND {same}"
        return self._entries(
            f"{query} ORDER BY id LIMIT {MOST_LATER}", (orjson.dumps(entry.attackers).decode(), entry.id)
        )

    def kinds(self) -> dict[str, str]:
        """The titles of those in the store, by name."""
        titles = {}
        for entry in self._entries("SELECT max(id) FROM incidents GROUP BY kind", ()):
            titles[entry.details["kind"]] = entry.title.removesuffix(DIRECTIONS[entry.details["direction"]])
        return dict(sorted(titles.items(), key=lambda item: item[1]))

    def concerns(self, since: int, mac: str | None = None) -> list[Concern]:
        """The worst first. An incident concerns its attackers, or else its victim; a slight one from outside, none."""
        source, values = Filter(since, mac=mac).sql()
        query = f"""
            SELECT id, severity, coalesce(mac, (
                SELECT mac FROM incident_devices WHERE incident = id AND role = 'victim'
            ), '{NETWORK}')
            FROM (SELECT id, record, ifnull(severity, {USUAL_SEVERITY}) AS severity {source}{self._not_expected})
            LEFT JOIN incident_devices ON incident = id AND role = 'attacker'
            WHERE mac NOT NULL OR severity < {LOW} OR json_extract(record, '$.gateway.direction') IN {WITHIN}"""
        counts, worst = Counter[str](), dict[str, tuple[bool, int, int]]()
        for number, severity, whose in chain(self._db.execute(query, values), self._unstored(since)):
            rank = number not in self._open, severity, -number
            worst[whose] = min(rank, worst.get(whose, rank))
            counts[whose] += 1
        return [Concern(whose, -worst[whose][2], counts[whose]) for whose in sorted(worst, key=worst.__getitem__)]

    def _covering(self, offered: Record) -> int | None:
        return next((it.incident for it in self.expected if it.covers(offered)), None)

    def _unstored(self, since: int) -> Iterator[tuple[int, int, str]]:
        """Open incidents of which the store has no word since then: neither a full disk nor a lull must hide them."""
        for number in self._open:
            query = "SELECT 1 FROM incidents WHERE id = ? AND last_seen >= ?"
            if self._db.execute(query, (number, since // SECOND)).fetchone() or not (entry := self.get(number)):
                continue
            if not entry.expected and (entry.details["attackers"] or entry.severity < LOW or entry.from_within):
                for device in entry.details["attackers"] or [entry.details.get("victim", {"mac": NETWORK})]:
                    yield number, entry.severity, device["mac"]

    def _entries(self, query: str, values: Any) -> list[Entry]:
        return [entry for (number,) in self._db.execute(query, values).fetchall() if (entry := self.get(number))]
