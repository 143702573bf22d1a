"""Options that several commands share. The config is imported late: `gateway web` has no room for its NumPy."""

from dataclasses import replace
from ipaddress import ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.core.errors import UserError

if TYPE_CHECKING:
    from gateway.config import Config

NO_MIRROR = "::"  # the unspecified address, from which nothing is routed


def _mirror(text: str) -> str:
    from gateway.capture.settings import sender_address

    return NO_MIRROR if text.lower() == "none" else sender_address(text)


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON lines, and nothing else.")
config = click.option("--config", "config_path", type=Path, metavar="FILE", help="A TOML config file.")
model = click.option(
    "--model", type=Path, metavar="DIR", help="A model bundle from `trainer`, instead of the shipped one."
)
local_net = click.option(
    "--local-net",
    "local_networks",
    multiple=True,
    type=lambda text: ip_network(text, strict=False),
    metavar="CIDR",
    help="A network of your own devices; may be repeated.",
)
mirror = click.option(
    "--mirror",
    "mirrors",
    multiple=True,
    type=_mirror,
    metavar="ADDRESS",
    help="Read the traffic that this sender mirrors by TZSP, VXLAN, GRE or ERSPAN, or `none`; may be repeated.",
)


def configured(path: Path | None, **overrides: Any) -> "Config":
    """The config file, with the options that were given laid over it."""
    from gateway.capture.settings import MAX_MIRRORS
    from gateway.config import load_config

    config = load_config(path)
    if mirrors := overrides.pop("mirrors", ()):
        if len(mirrors) > MAX_MIRRORS:
            raise UserError(f"over the limit of {MAX_MIRRORS} mirrors. Name fewer senders.")
        overrides["capture"] = replace(config.capture, mirrors=mirrors)
    return replace(config, **{name: value for name, value in overrides.items() if value})
