"""The options of the daemon and of the commands that operate it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gateway.capture.settings import MAX_INTERFACES, interface_name, source_name
from gateway.commands.options import configured
from gateway.config import Config
from gateway.core import places
from gateway.core.errors import UserError
from gateway.core.listen import listen_address

interface = click.option(
    "--interface",
    "-i",
    "interfaces",
    multiple=True,
    type=lambda text: [interface_name(name) for name in text.split(",")],
    metavar="IF",
    help="An interface to watch; may be repeated.",
)
source = click.option(
    "--read",
    "source",
    type=source_name,
    metavar="SOURCE",
    help="Instead of interfaces: a capture stream on - (standard input) or a FIFO, or tzsp[:[HOST:]PORT] to listen.",
)
expression = click.option("--filter", "expression", metavar="BPF", help="Watch only what matches a tcpdump expression.")
metrics = click.option(
    "--metrics", type=listen_address, metavar="HOST:PORT", help="Where to serve metrics, or off. [127.0.0.1:9477]"
)


def live_config(
    config_path: Path | None,
    interfaces: tuple[list[str], ...] = (),
    source: str | None = None,
    expression: str | None = None,
    metrics: str | None = None,
    **overrides: Any,
) -> Config:
    """The named or the installed config, with the options that were given laid over it."""
    config = configured(places.config_file(config_path), **overrides)
    names = tuple(dict.fromkeys([name for group in interfaces for name in group] or config.capture.interfaces))
    if len(names) > MAX_INTERFACES:
        raise UserError(f"over the limit of {MAX_INTERFACES} interfaces. Watch their bridge or their trunk instead.")
    read = source or ("" if interfaces else config.capture.read)
    if read and (interfaces or (names and not source)):
        raise UserError("both interfaces and a stream to read are named. Keep one of the two.")
    capture = replace(
        config.capture,
        interfaces=() if read else names,
        read=read,
        filter=config.capture.filter if expression is None else expression,
    )
    return replace(config, capture=capture, metrics=replace(config.metrics, listen=metrics or config.metrics.listen))
