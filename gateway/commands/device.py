"""`gateway device`."""

import json
from pathlib import Path

import click

from gateway.commands import options
from gateway.commands.stores import open_incidents, store_for
from gateway.core.text import printable
from gateway.daemon.control import Message, ask, socket_option
from gateway.inventory.names import require_device
from gateway.inventory.store.expected import covering, expectations
from gateway.inventory.store.reader import Store, StoredDevice
from gateway.outputs import terminal, words
from gateway.outputs.devices import fields_of, service_row, standing, vendor, when
from gateway.outputs.tables import show_table

SHOWN_SERVICES = 40
SHOWN_INCIDENTS = 10
NAMED_BY = {"owner": "you", "lease": "the DHCP server's leases", "dhcp": "itself, in DHCP", "mdns": "itself, in mDNS"}
TITLES = ("Service", "Port", "Flows", "Sent", "Received", "First seen", "Last seen", "")


@click.group("device")
def command() -> None:
    """Show, name, relearn or forget one device.

    DEVICE is a MAC, an address, or the name that `gateway devices` shows.
    """


@command.command()
@click.argument("device")
@click.argument("files", nargs=-1)
@click.option("--all", "whole", is_flag=True, help="List every service and incident.")
@options.as_json
@options.config
@options.local_net
@options.mirror
@socket_option
def show(
    device: str,
    files: tuple[str, ...],
    whole: bool,
    as_json: bool,
    config_path: Path | None,
    socket_path: Path | None,
    **overrides: object,
) -> None:
    """Show what DEVICE talks to, and its incidents: as the daemon knows it, or in capture FILES."""
    with store_for(files, socket_path, config_path, **overrides) as store:
        devices = store.devices()
        owners = {each.mac: each.name for each in devices if each.name and each.name_source == "owner"}
        found = require_device(device, devices, owners)
        if as_json:
            keys = "hour", "sent_bytes", "received_bytes"
            hours = [dict(zip(keys, row, strict=True)) for row in store.traffic(0, found.mac)]
            click.echo(json.dumps(fields_of(found, store.services(found.mac)) | {"traffic": hours}))
        else:
            _show_facts(found, store)
            _show_history(found, store, whole, {} if files else open_incidents(socket_path) or {})


@command.command()
@click.argument("device")
@click.argument("name")
@options.as_json
@socket_option
def name(device: str, name: str, as_json: bool, socket_path: Path | None) -> None:
    """Call DEVICE by NAME. An empty NAME removes the name that you gave."""
    said = "{mac} is now called {name}." if name.strip() else "{mac} no longer has a name of yours."
    _order({"action": "name", "device": device, "name": name}, said, as_json, socket_path)


@command.command()
@click.argument("device")
@options.as_json
@socket_option
def relearn(device: str, as_json: bool, socket_path: Path | None) -> None:
    """Learn DEVICE's habits again. All that it has done so far counts as usual, even what has alerted."""
    _order({"action": "relearn", "device": device}, "Learning {mac} again.", as_json, socket_path)


@command.command()
@click.argument("device")
@options.as_json
@socket_option
def forget(device: str, as_json: bool, socket_path: Path | None) -> None:
    """Erase DEVICE from the store, with its services, traffic and incidents."""
    said = "Forgot {mac}. The EVE log and evidence files are untouched. If it is seen again, it is a new device."
    _order({"action": "forget", "device": device}, said, as_json, socket_path)


def _order(order: Message, said: str, as_json: bool, socket_path: Path | None) -> None:
    answer = ask({"command": "device"} | order, socket_path)
    click.echo(json.dumps(answer) if as_json else printable(said.format_map(answer)))


def _show_facts(device: StoredDevice, store: Store) -> None:
    click.secho(printable(device.name or device.mac), bold=True)
    hours = store.traffic(0, device.mac)
    sent, received = (words.volume(sum(row[column] for row in hours)) for column in (1, 2))
    facts = {
        "Named by": NAMED_BY.get(device.name_source or ""),
        "MAC": device.mac,
        "Vendor": vendor(device),
        "Addresses": ", ".join(device.addresses),
        "Seen": device.first_seen and f"{when(device.first_seen)} to {when(device.last_seen)}",
        "Habits": standing(device),
        "Traffic": hours
        and f"{sent} sent and {received} received since {when(max(hours[0][0], device.first_seen or 0))}",
    }
    for label, text in facts.items():
        if text:
            click.echo(f"  {label:<10} {printable(str(text))}")
    click.echo()


def _show_history(device: StoredDevice, store: Store, whole: bool, still_open: dict[int, Message]) -> None:
    services = sorted(store.services(device.mac), key=lambda service: (not service.suspect, not service.new))
    if shown := services if whole else services[:SHOWN_SERVICES]:
        show_table(TITLES, map(service_row, shown), right=("Flows", "Sent", "Received"))
    else:
        click.echo("No services." if device.recorded else "Its services are not recorded, by the config.")
    if len(shown) < len(services):
        click.echo(f"{words.count(len(services) - len(shown), 'more service')}; --all lists them.")
    incidents = list(store.incidents(mac=device.mac))
    latest = incidents if whole else incidents[-SHOWN_INCIDENTS:]
    if incidents:
        cut = "; the latest are below, and --all lists them" if len(latest) < len(incidents) else ""
        click.secho(f"\n{words.count(len(incidents), 'incident')}{cut}.", bold=True)
    marked = expectations(store.db)
    for record in latest:
        terminal.show_stored(record, still_open, covering(marked, record) is not None)
