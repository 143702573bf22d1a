"""`gateway incidents`."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import click

from gateway.commands import options
from gateway.commands.stores import daemon_store, open_incidents
from gateway.core import places
from gateway.core.text import printable
from gateway.daemon.control import socket_option
from gateway.inventory.store.expected import Expectation, covering, expectations
from gateway.inventory.store.reader import NoStore, open_store
from gateway.outputs import eve, terminal, words
from gateway.outputs.history import History, parse_since
from gateway.outputs.words import Record


@click.command("incidents")
@click.option("--since", type=parse_since, metavar="WHEN", help="Such as 30m, 12h, 7d or 2027-01-02. [all]")
@click.option("--details", is_flag=True, help="Explain each: why it was reported, and what to do.")
@options.as_json
@options.config
@click.option("--eve", "path", type=Path, metavar="FILE", help="An EVE file, instead of the daemon's store.")
@socket_option
def command(
    since: datetime | None,
    details: bool,
    as_json: bool,
    config_path: Path | None,
    path: Path | None,
    socket_path: Path | None,
) -> None:
    """List the daemon's past incidents, oldest first. With --json, the latest record of each."""
    still_open = open_incidents(socket_path)
    if path is None:
        # The log is read until a daemon has taken it in, and if the running one cannot write its store.
        saved = daemon_store(socket_path)
        if saved or still_open is None:
            with suppress(NoStore), open_store(saved) as store:
                if store.state("eve_taken"):
                    records = store.incidents(since.timestamp() if since else 0)
                    _show(records, still_open or {}, details, as_json, expectations(store.db))
                    return
        path = places.eve_file(options.configured(places.config_file(config_path)).eve.file)
    history = History(path, since)
    _show(history, still_open or {}, details, as_json)
    if history.damaged:
        left_out = words.count(history.damaged, "damaged line")
        click.echo(f"gateway: warning: left out {left_out} of {printable(str(path))}.", err=True)


def _show(
    records: Iterable[Record],
    still_open: dict[int, Record],
    details: bool,
    as_json: bool,
    marked: list[Expectation] | None = None,
) -> None:
    """`marked` is None for a log, whose incidents `gateway expect` may not know."""
    number = 0
    for logged in records:
        number += 1
        record = still_open.get(logged["flow_id"], logged)
        if as_json:
            click.echo(eve.line(record))
        elif details:
            _explain(record, terminal.state_of(logged, still_open), marked)
        else:
            terminal.show_stored(logged, still_open, covering(marked or (), record) is not None)
    if not as_json:
        click.secho(f"{words.count(number, 'incident') if number else 'No incidents'}.", bold=True)


def _explain(record: Record, state: str, marked: list[Expectation] | None) -> None:
    number, rows = record["flow_id"], terminal.rows_of(record)
    rows["Began"] = [words.began(record)]
    if by := covering(marked or (), record):
        rows["What to do"] = [f"Nothing: you marked it as expected. To undo that: gateway expect --undo {by}"]
        del rows["If expected"]
    elif marked is not None:
        rows["If expected"].insert(0, f"run `gateway expect {number}`, or add this to the config:")
    terminal.show_explained(f"Incident {number}, {state}: {record['gateway']['signature']}", rows)
