"""`gateway quarantine`."""

import json
from pathlib import Path

import click

from gateway.commands import options
from gateway.core.text import printable
from gateway.daemon.control import Message, ask, ask_quarantine, socket_option
from gateway.outputs import words


@click.group("quarantine")
def command() -> None:
    """List, add or release quarantined devices, in the running daemon.

    DEVICE is a MAC, an address or a name.
    """


@command.command("list")
@options.as_json
@socket_option
def list_devices(as_json: bool, socket_path: Path | None) -> None:
    """Show the devices in quarantine."""
    answer = ask({"command": "quarantine", "action": "list"}, socket_path)
    for device in answer["devices"]:
        _show(device, as_json)
    if not answer["devices"] and not as_json:
        click.echo("No device is in quarantine.")
    if answer["problem"]:
        click.echo(f"gateway: warning: {printable(answer['problem'])}", err=True)


@command.command()
@click.argument("device")
@click.option("--for", "duration", default="1h", show_default=True, metavar="TIME", help="Such as 90s, 24h or 7d.")
@click.option("--force", is_flag=True, help="Even if it is a router or on the allow list.")
@options.as_json
@socket_option
def add(device: str, duration: str, force: bool, as_json: bool, socket_path: Path | None) -> None:
    """Cut DEVICE off for a time, whatever the configured mode."""
    mac, devices = ask_quarantine({"action": "add", "device": device, "for": duration, "force": force}, socket_path)
    for held in devices:
        if held["mac"] == mac:
            _show(held, as_json)


@command.command()
@click.argument("device")
@options.as_json
@socket_option
def release(device: str, as_json: bool, socket_path: Path | None) -> None:
    """Free DEVICE. The incidents that are open now will not cut it off again."""
    mac, _ = ask_quarantine({"action": "release", "device": device}, socket_path)
    click.echo(json.dumps({"mac": mac, "state": "released"}) if as_json else f"Released {mac}.")


def _show(device: Message, as_json: bool) -> None:
    click.echo(json.dumps(device) if as_json else printable(words.hold(device)))
