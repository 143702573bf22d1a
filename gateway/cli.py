"""The `gateway` program."""

import atexit
import gc
import os

import click

from gateway import __version__
from gateway.commands.group import LazyGroup

COMMANDS = {
    "demo": "Replay a small shipped capture.",
    "replay": "Find attacks in capture files.",
    "features": "Print N-BaIoT's 115 columns for each packet of a capture.",
    "run": "Watch interfaces, as a daemon.",
    "watch": "Choose the interfaces that the service watches.",
    "status": "Show the running daemon's devices, rates and open incidents.",
    "reload": "Have the running daemon read its config and bundle again.",
    "devices": "List the devices that the daemon knows, or those in captures.",
    "device": "Show, name, relearn or forget one device.",
    "incidents": "List past incidents.",
    "expect": "Mark an incident as expected, so that it alerts no more.",
    "web": "Serve the owner's page, for the daemon or for captures.",
    "check": "Check the config, bundle, interfaces and permissions.",
    "quarantine": "List, add or release quarantined devices.",
    "url": "Score URLs, without opening them.",
}

cli = LazyGroup("gateway.commands", COMMANDS, name="gateway", help="Intrusion detection for IoT gateways.")
click.version_option(__version__, prog_name="gateway")(cli)


def main() -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the gateway never uses NumPy's thread pool, which costs memory
    gc.set_threshold(20_000)  # imports make objects that all stay, and would be searched a hundred times
    atexit.register(gc.freeze)  # and once more at the end
    cli.run()
