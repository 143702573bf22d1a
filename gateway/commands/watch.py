"""`gateway watch`."""

import json
import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import click

from gateway.capture.settings import interface_name
from gateway.commands import options
from gateway.commands.reload import reload_daemon
from gateway.config import Config, load_config
from gateway.core import places
from gateway.core.errors import UserError
from gateway.core.text import printable
from gateway.daemon.checks import interface_findings
from gateway.daemon.control import socket_option
from gateway.daemon.interfaces import Survey

SETTING = re.compile(r"""^[ \t]*interfaces[ \t]*=[ \t]*(\[[^\]]*\]|"[^"]*"|'[^']*')""", re.MULTILINE)
SECTION = re.compile(r"^[ \t]*\[capture\].*", re.MULTILINE)


@click.command("watch")
@click.argument("interfaces", nargs=-1, required=True, type=interface_name, metavar="IF...")
@options.config
@socket_option
def command(interfaces: tuple[str, ...], config_path: Path | None, socket_path: Path | None) -> None:
    """Have the service watch these interfaces: those on the LAN's side, where devices have their own addresses.

    It sets `interfaces` in the config, leaves the rest of the file as it is, and reloads the daemon.
    """
    survey, names = Survey.take(), tuple(dict.fromkeys(interfaces))
    for name in names:
        if survey.state(name) == "missing":
            raise UserError(f"there is no {name}. There are: {', '.join(survey.links)}.")
    path = (config_path or places.CONFIG).resolve()
    config = load_config(path)
    if config.capture.read:
        raise UserError(f"{path} takes packets from `read`. Remove that line, run this again, and restart the daemon.")
    wanted = replace(config, capture=replace(config.capture, interfaces=names))
    try:
        _rewrite(path, wanted)
    except OSError as error:
        raise UserError(f"cannot change {path}: {error.strerror}. Use sudo.") from error
    click.echo(f"{path} now names {', '.join(names)}.")
    for found in interface_findings(wanted, survey):
        if found.level != "ok":
            click.echo(f"gateway: warning: {printable(found.message)}", err=True)
    reload_daemon(socket_path)
    click.echo("The daemon is watching. `gateway check` says whether anything hides traffic from it.")


def _rewrite(path: Path, wanted: Config) -> None:
    """The file is replaced only by one that reads as `wanted`."""
    text, status = path.read_text("utf-8-sig"), path.stat()
    line = f"interfaces = {json.dumps(wanted.capture.interfaces, ensure_ascii=False)}"
    if SETTING.search(text):
        text = SETTING.sub(lambda _: line, text, count=1)
    elif SECTION.search(text):
        text = SECTION.sub(lambda header: f"{header[0]}\n{line}", text, count=1)
    else:
        text += f"\n[capture]\n{line}\n"
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        with draft.open("w", encoding="utf-8") as file:
            print(text, end="", file=file, flush=True)
            os.fsync(file.fileno())
        try:
            sound = replace(load_config(draft), model=wanted.model) == wanted
        except UserError:
            sound = False
        if not sound:
            raise UserError(f"cannot change {path} safely. Set `{line}` under [capture] yourself.")
        os.chown(draft, status.st_uid, status.st_gid)
        draft.chmod(status.st_mode)
        draft.replace(path)
