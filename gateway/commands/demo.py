"""`gateway demo`."""

from pathlib import Path

import click

from gateway.commands import options, replay


@click.command("demo")
@options.as_json
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Replay a small generated capture of a home network under attack."""
    context.invoke(replay.command, files=(str(Path(__file__).parents[1] / "demo.pcap.gz"),), as_json=as_json)
