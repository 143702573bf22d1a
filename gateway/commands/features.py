"""`gateway features`."""

import sys

import click

from gateway.capture.files.captures import Captures
from gateway.commands.reading import account_for
from gateway.outputs.numbers import csv_rows
from gateway.outputs.progress import with_progress
from gateway.track.extractor import Extractor
from gateway.track.schema import NBAIOT


@click.command("features")
@click.argument("files", nargs=-1, required=True)
@click.option(
    "--table-scale",
    type=click.IntRange(1, 256),
    default=16,
    show_default=True,
    help="Multiplies the tables' sizes. A stream that is evicted starts over.",
)
def command(files: tuple[str, ...], table_scale: int) -> None:
    """Print N-BaIoT's 115 columns as CSV, a row for each IP or ARP packet of FILES; - is standard input."""
    extractor = Extractor(NBAIOT, scale=table_scale, every_packet=True)
    header = ",".join(NBAIOT).encode() + b"\n"
    with Captures(files) as captures:
        for batch in with_progress(captures, wanted=not sys.stdout.isatty()):
            if len(rows := extractor.statistics_of(batch)):
                sys.stdout.buffer.writelines((header, csv_rows(rows)))
                header = b""
    warnings = []
    if evicted := sum(table["evictions"] for name, table in extractor.tables.use.items() if name != "devices"):
        warnings.append(f"{evicted:,} streams were evicted, and start over if they return. Raise --table-scale.")
    account_for(captures, extractor.decoder, warnings)
