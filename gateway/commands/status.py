"""`gateway status`."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from gateway.core.text import printable
from gateway.daemon.control import ask, socket_option
from gateway.outputs import words
from gateway.outputs.tables import show_table

SHOWN_DEVICES = 30
COLOURS = {"attacker": "red", "victim": "yellow"}
NUMBERS = ("Packets/s out", "Packets/s in", "Sent", "Received", "Seen")


@click.command("status")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line, and nothing else.")
@click.option("--all", "every_device", is_flag=True, help=f"List every device, not only the first {SHOWN_DEVICES}.")
@socket_option
def command(as_json: bool, every_device: bool, socket_path: Path | None) -> None:
    """Show the running daemon's interfaces, rates, drops, open incidents, quarantine and devices."""
    status = ask({"command": "status"}, socket_path)
    if as_json:
        click.echo(json.dumps(status))
        return
    _show_daemon(status)
    incidents, devices = status["incidents"], status["devices"]
    click.secho(f"\n{words.count(len(incidents), 'open incident') if incidents else 'No open incidents'}.", bold=True)
    for record in incidents:
        click.secho(f"  {printable(words.sentence(record))}", fg="red")
    if holds := ask({"command": "quarantine", "action": "list"}, socket_path)["devices"]:
        click.secho(f"\n{words.count(len(holds), 'device')} in quarantine.", bold=True)
        for held in holds:
            click.secho(f"  {printable(words.hold(held))}", fg="yellow")
    if shown := devices if every_device else devices[:SHOWN_DEVICES]:
        _show_devices(shown, status["timestamp"])
    if len(shown) < len(devices):
        click.echo(f"{words.count(len(devices) - len(shown), 'more device')}; --all lists them.")


def _ago(then: str, now: str) -> str:
    seconds = (datetime.fromisoformat(now) - datetime.fromisoformat(then)).total_seconds()
    return "now" if seconds < 1 else f"{words.duration(seconds)} ago"


def _traffic(packets: float, size: float) -> str:
    return f"{packets:,.0f} packets/s, {words.volume(size)}/s"


def _show_daemon(status: dict[str, Any]) -> None:
    stats, rates = status["stats"], status["rates"]
    uptime = words.duration(status["uptime_seconds"])
    click.secho(f"gateway {status['version']}, model {stats['model']}, up {uptime}", bold=True)
    for problem in status["problems"]:
        click.secho(printable(problem), fg="red", bold=True)
    for receiver, cause in status["undelivered"].items():
        click.secho(f"cannot notify {receiver}: {printable(cause)}", fg="yellow")
    if status["reload_error"]:
        click.secho(f"the last reload was refused: {printable(status['reload_error'])}", fg="yellow")
    rows = []
    for interface in status["interfaces"]:
        last = f"last packet {_ago(seen, status['timestamp'])}" if (seen := interface["last_seen"]) else "no packet yet"
        rows.append((interface["name"], f"{interface['state']}, {last}"))
    rows += [
        ("Local", ", ".join(status["local_networks"])),
        ("Traffic", f"{_traffic(rates['packets'], rates['bytes'])}; {words.count(stats['packets'], 'packet')} in all"),
        ("Dropped", f"{rates['kernel_drops']:,.0f} packets/s; {words.count(stats['kernel_drops'], 'packet')} in all"),
        ("Verdicts", f"{sum(stats['verdicts'].values()):,}; {words.count(stats['alerts'], 'alert')}"),
    ]
    if learning := [each["learnt"] for each in status["devices"] if not each["router"] and each.get("learnt", 1) < 1]:
        rows.append(("Learning", f"the habits of {words.count(len(learning), 'device')}; {min(learning):.0%} done"))
    width = max(15, *(len(label) for label, _ in rows))
    for label, text in rows:
        click.echo(f"  {label:<{width}} {text}")


def _show_devices(devices: list[dict[str, Any]], now: str) -> None:
    rows = [
        (
            *(device["name"] or "", device["mac"], "" if device["router"] else next(iter(device["addresses"]), "")),
            device.get("vendor") or "",
            "router" if device["router"] else device["state"],
            *(f"{device['rates'][key]:,.0f}" for key in ("sent_packets", "received_packets")),
            *(words.volume(device[key]) for key in ("sent_bytes", "received_bytes")),
            _ago(device["last_seen"], now),
        )
        for device in devices
    ]
    click.echo()
    colours = [COLOURS.get(device["state"]) for device in devices]
    show_table(("Device", "MAC", "Address", "Vendor", "State", *NUMBERS), rows, NUMBERS, colours)
