"""Time the DQL + K-means model: one verdict through Python, and training at the size of the full N-BaIoT.

    python -m benchmarks.training verdict [BUNDLE]...
    python -m benchmarks.training scale NBAIOT_SAMPLE

`scale` repeats the sample's rows with noise, in a temporary folder of about 8 GB. Those rows are for timing only.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.csv

from gateway.detectors.bundle import FLOW_MODEL, load_bundle
from gateway.detectors.flood.model import FlowModel
from gateway.track.schema import NBAIOT
from trainer.data.nbaiot import find_files
from trainer.data.tables import open_table, table_stem

TRAINER = Path(sys.executable).with_name("trainer")
NOISE = 0.02  # each value is multiplied by 1 ± this


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("bundles", nargs=-1, type=click.Path(path_type=Path))
def verdict(bundles):
    """CPU microseconds a flow, alone and in batches: the median of 25 timings. The shipped bundle by default."""
    for bundle in map(load_bundle, bundles or [None]):
        card = bundle.manifest.flow
        model = FlowModel(bundle.files[FLOW_MODEL], len(card.features))
        rows = np.random.default_rng(0).lognormal(2, 2, (2048, len(card.features))).astype(np.float32)
        for size in (1, 256):
            batches = np.split(rows, len(rows) // size)
            seconds = timeit.Timer(lambda: [*map(model.score, batches)], timer=time.process_time).repeat(25, 1)  # noqa: B023
            each = np.median(seconds) / len(rows) * 1e6
            click.echo(f"{bundle.path}, K in {card.codebooks}: {each:.2f} µs a flow in batches of {size}")


@main.command()
@click.argument("sample", type=click.Path(exists=True, path_type=Path))
@click.option("--rows", default=7_000_000, show_default=True)
def scale(sample, rows):
    """Wall time, CPU time and peak memory of `trainer train` and of the main method's 10-fold run."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        inflate(sample, data, rows)
        measure("train", data, "--out", Path(folder, "bundle"))
        main_method = ["--methods", "best", "--protocol", "headline"]
        measure("reproduce", "dql", data, "--out", Path(folder, "report"), *main_method)


def inflate(sample, out, total):
    """Write each of the sample's files again, longer, as plain CSV in Kaggle's layout."""
    out.mkdir()
    tables = {table_stem(path): open_table(path, NBAIOT).read(numbers=NBAIOT) for path in find_files([sample])}
    copies = -(-total // sum(map(len, tables.values())))
    rng, schema = np.random.default_rng(0), pa.schema([(name, pa.float32()) for name in NBAIOT])
    for stem, table in tables.items():
        columns = np.array([column.to_numpy() for column in table.columns])
        with pa.csv.CSVWriter(out / f"{stem}.csv", schema) as writer:
            for _ in range(copies):
                noisy = columns * rng.uniform(1 - NOISE, 1 + NOISE, columns.shape)
                writer.write(pa.record_batch(list(noisy.astype(np.float32)), schema=schema))
    click.echo(f"Wrote {sum(path.stat().st_size for path in out.iterdir()) / 1e9:.1f} GB.")


def measure(*args):
    started = time.monotonic()
    process = subprocess.Popen([TRAINER, *args], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise click.ClickException(f"trainer {args[0]} failed")
    click.echo(
        f"trainer {args[0]}: {time.monotonic() - started:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, "
        f"{usage.ru_maxrss / 1024:.0f} MiB at most"
    )


if __name__ == "__main__":
    main()
