"""The table `lately`, which spares the gateway's flash card.

Counters change all over the other tables, and rewriting their pages at every save would write hundreds of megabytes a
day. So a save appends its changes, packed, and those of services are folded into their table once a day. Readers lay
them over the tables. Devices are split into shards, so that reading one and folding all take little memory.

Both columns are zlib's of a line for each device: its MAC, a tab, and JSON.

    devices:  [age of the last sight, watched, growth, peak_sent, [hour, sent, received]...]
    services: [[name, proto, port, age of the last sight, span back to the first, flows, sent, received, minutes,
                and, if they have changed, days, flags, address]...]

An age is in seconds before the row's `time`. Flows, bytes and minutes are increases.
"""

import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

SHARDS = 4
MAX_CHANGED = 1024  # services of one device in a day. It bounds the memory that any reader needs.
ANSWERED, USUAL, SUSPECT = 1, 2, 4
FIRST, LAST, FLOWS, SENT, RECEIVED, MINUTES, DAYS, FLAGS, ADDRESS = range(9)  # `services`' columns after its key

Totals = dict[tuple[str, str, int], list[Any]]  # one device's services
Saves = list[tuple[int, bytes]]  # one device's changes to them, each with its time


def shard_of(mac: str) -> int:
    return zlib.crc32(mac.encode()) % SHARDS


def pack(devices: Iterable[tuple[str, Any]]) -> bytes:
    packer = zlib.compressobj(9, zlib.DEFLATED, 13, 5)  # needs 48 kB, where the default needs 256
    parts = [packer.compress(b"%b\t%b\n" % (mac.encode(), orjson.dumps(value))) for mac, value in devices]
    return b"".join(parts) + packer.flush()


def sights(db: sqlite3.Connection, shard: int | None = None) -> dict[str, tuple[int, ...]]:
    """Each device's latest last_seen, watched, growth and peak_sent."""
    latest = {mac: (time, text) for time, mac, text in _lines(db, "devices", shard)}
    rows = ((mac, time, orjson.loads(text)) for mac, (time, text) in latest.items())
    return {mac: (time - row[0], *row[1:4]) for mac, time, row in rows}


def traffic(db: sqlite3.Connection, shard: int | None = None) -> dict[tuple[int, str], list[int]]:
    """Bytes sent and received, by hour and MAC."""
    sums: defaultdict[tuple[int, str], list[int]] = defaultdict(lambda: [0, 0])
    for _, mac, text in _lines(db, "devices", shard):
        for hour, sent, received in orjson.loads(text)[4:]:
            counts = sums[hour, mac]
            counts[0] += sent
            counts[1] += received
    return sums


def services(db: sqlite3.Connection, shard: int) -> dict[str, Saves]:
    """By MAC. They stay text until `summed` takes them, one device at a time."""
    found: defaultdict[str, Saves] = defaultdict(list)
    for time, mac, text in _lines(db, "services", shard):
        found[mac].append((time, text))
    return found


def sizes(db: sqlite3.Connection) -> list[int]:
    """The bytes that `services` would hold, for each shard."""
    return [sum(len(text) for *_, text in _lines(db, "services", shard)) for shard in range(SHARDS)]


def summed(saves: Saves) -> Totals:
    """Days is 0 where it, the flags and the address have not changed."""
    totals: Totals = {}
    for time, text in saves:
        for name, proto, port, age, span, flows, sent, received, minutes, *facts in orjson.loads(text):
            last = time - age
            if total := totals.get((name, proto, port)):
                if last - span < total[FIRST]:
                    total[FIRST] = last - span
                if last > total[LAST]:
                    total[LAST] = last
                total[FLOWS] += flows
                total[SENT] += sent
                total[RECEIVED] += received
                total[MINUTES] += minutes
                if facts:
                    total[DAYS:] = _updated(total[DAYS:], facts)
            elif len(totals) < MAX_CHANGED or (facts and facts[1] & SUSPECT):
                totals[name, proto, port] = [
                    last - span,
                    last,
                    flows,
                    sent,
                    received,
                    minutes,
                    *(facts or (0, 0, None)),
                ]
    return totals


def row_of(time: int, item: tuple[tuple[str, str, int], list[Any]]) -> tuple[Any, ...]:
    """A sum of changes as one change."""
    key, total = item
    return *key, time - total[LAST], total[LAST] - total[FIRST], *total[FLOWS : None if total[DAYS] else DAYS]


def add(stored: list[Any], change: list[Any]) -> list[Any]:
    """A service's row with its changes."""
    sums = [old + new for old, new in zip(stored[FLOWS:DAYS], change[FLOWS:DAYS], strict=True)]
    facts = _updated(stored[DAYS:], change[DAYS:]) if change[DAYS] else stored[DAYS:]
    return [min(stored[FIRST], change[FIRST]), max(stored[LAST], change[LAST]), *sums, *facts]


def _updated(old: list[Any], new: list[Any]) -> list[Any]:
    """Days, flags and address. A service that was evicted from memory and came back is still usual, or suspect."""
    return [max(old[0], new[0]), new[1] | old[1] & (ANSWERED if new[1] & (USUAL | SUSPECT) else -1), new[2]]


def _lines(db: sqlite3.Connection, column: str, shard: int | None) -> Iterator[tuple[int, str, bytes]]:
    query = f"SELECT time, {column} FROM lately WHERE :shard IS NULL OR shard = :shard ORDER BY rowid"
    known = {mac for (mac,) in db.execute("SELECT mac FROM devices")}  # a flood of MACs leaves many lines of others
    for time, blob in db.execute(query, {"shard": shard}):
        try:
            lines = zlib.decompress(blob).splitlines()
        except (zlib.error, TypeError) as error:
            raise sqlite3.DatabaseError(f"recent changes are malformed: {error}") from error
        for line in lines:
            start, _, text = line.partition(b"\t")
            if (mac := start.decode()) in known:
                yield time, mac, text
