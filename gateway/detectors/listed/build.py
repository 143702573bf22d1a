"""Writes a list's index.

It is a process of its own, so that neither its memory nor its time is the packet loop's.
"""

import json
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

from gateway.core.errors import UserError
from gateway.core.scheduling import LEAST_PRIORITY, schedule
from gateway.detectors.listed.formats import ListFile, Name
from gateway.detectors.listed.index import SCHEMA

Row = tuple[bytes, bytes, str]


def build(source: Path, index: Path) -> None:
    file, entries = ListFile(source), 0
    with closing(sqlite3.connect(index)) as database:
        database.executescript(f"""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {SCHEMA}
            CREATE TEMP TABLE read_names (name, subdomains, excepted, label);
            CREATE TEMP TABLE plain_names (name);
            CREATE TEMP TABLE read_spans (first, last, label);
        """)
        for sort, run in groupby(file, lambda pair: type(pair[0])):
            if sort is list:  # SQLite unpacks an array several times as fast as it takes rows from Python
                insert = "INSERT INTO plain_names SELECT value FROM json_each(?)"
                entries += database.executemany(insert, ([json.dumps(names)] for names, _ in run)).rowcount
                continue
            table = "read_names VALUES (?, ?, ?, ?)" if sort is Name else "read_spans VALUES (?, ?, ?)"
            entries += database.executemany(f"INSERT INTO {table}", ((*entry, label) for entry, label in run)).rowcount
        database.execute(
            "INSERT INTO names SELECT name, max(subdomains), max(excepted), max(label) FROM read_names GROUP BY name"
        )
        database.execute(
            "INSERT INTO names SELECT name, 1, 0, '' FROM plain_names ORDER BY name"
            " ON CONFLICT (name) DO UPDATE SET subdomains = 1"
        )
        spans = database.execute("SELECT * FROM read_spans ORDER BY first, last DESC")
        database.executemany("INSERT INTO spans (first, last, label) VALUES (?, ?, ?)", merged(spans))
        database.execute("INSERT INTO totals VALUES (?, ?)", (entries, file.skipped))
        database.commit()


def merged(spans: Iterable[Row]) -> Iterator[Row]:
    """Joins sorted spans that overlap."""
    current = None
    for span in spans:
        if current and span[0] <= current[1]:
            current = current[0], max(current[1], span[1]), current[2]
            continue
        if current:
            yield current
        current = span
    if current:
        yield current


def main(source: str, index: str) -> None:
    schedule(LEAST_PRIORITY)
    try:
        build(Path(source), Path(index))
    except UserError as error:
        sys.exit(str(error))
    except sqlite3.Error as error:
        sys.exit(f"cannot index the list {source}: {error}. Make room in {Path(index).parents[1]}.")
