"""What the owner has marked as expected."""

import sqlite3
from collections.abc import Sequence
from ipaddress import ip_network
from typing import Any, NamedTuple

import orjson


class Expectation(NamedTuple):
    incident: int  # the one that was marked
    entry: dict[str, Any]  # a suppression
    added: int  # seconds since 1970

    def covers(self, offered: dict[str, Any]) -> bool:
        """Whether it silences all that another incident's own suppression would."""
        return all(key in offered and _within(key, offered[key], value) for key, value in self.entry.items())


def covering(marked: Sequence[Expectation], record: dict[str, Any]) -> int | None:
    """The incident by which the owner marked the like of this EVE record as expected."""
    if any(it.incident == record["flow_id"] for it in marked):
        return int(record["flow_id"])
    return next((it.incident for it in marked if it.covers(record["gateway"].get("suppress", {}))), None)


def _within(key: str, narrow: Any, wide: Any) -> bool:
    if key == "peer":
        inner, outer = ip_network(narrow, strict=False), ip_network(wide)
        return inner[0] in outer and inner[-1] in outer
    return bool(narrow == wide)


def expectations(db: sqlite3.Connection) -> list[Expectation]:
    """Oldest first."""
    rows = db.execute("SELECT incident, entry, added FROM expected ORDER BY added, incident")
    return [Expectation(incident, orjson.loads(entry), added) for incident, entry, added in rows]
