"""`gateway expect`."""

import json
from pathlib import Path

import click

from gateway.commands import options
from gateway.commands.stores import daemon_store
from gateway.core.errors import UserError
from gateway.core.text import printable
from gateway.daemon.control import ask, socket_option
from gateway.inventory.store.expected import expectations
from gateway.inventory.store.reader import Store, open_store
from gateway.outputs import words


def _number(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(f"{text!r} should be an incident's number, as `gateway incidents` shows it")
    return int(text)


@click.command("expect")
@click.argument("incident", required=False, type=_number)
@click.option("--undo", is_flag=True, help="Alert on such traffic again.")
@options.as_json
@socket_option
def command(incident: int | None, undo: bool, as_json: bool, socket_path: Path | None) -> None:
    """Mark an incident as expected, so that such traffic raises no more alerts. The config is not changed.

    INCIDENT is its number, as `gateway incidents` shows it. Without one, this lists what is expected.
    """
    if incident is None:
        if undo:
            raise UserError("--undo needs an incident's number. `gateway expect` lists them.")
        _list(as_json, socket_path)
        return
    answer = ask({"command": "expect", "incident": incident, "undo": undo}, socket_path)
    with open_store(daemon_store(socket_path)) as store:
        scope = printable(words.suppression(answer["entry"], _names(store)))
    if as_json:
        click.echo(json.dumps({"incident": answer["incident"], "entry": answer["entry"]}))
    elif undo:
        click.echo(f"Alerts are raised again for {scope}.")
    else:
        click.echo(f"No alert is raised for {scope}. To undo it: gateway expect --undo {answer['incident']}")


def _names(store: Store) -> dict[str, str]:
    return {device.mac: device.name for device in store.devices() if device.name}


def _list(as_json: bool, socket_path: Path | None) -> None:
    with open_store(daemon_store(socket_path)) as store:
        found, names = expectations(store.db), _names(store)
    for incident, entry, _ in found:
        fields = {"incident": incident, "entry": entry}
        click.echo(json.dumps(fields) if as_json else printable(f"{incident}  {words.suppression(entry, names)}"))
    if not found and not as_json:
        click.echo("Nothing is marked as expected.")
