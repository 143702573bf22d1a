"""The store that a command reads: the daemon's, or one made from captures."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from gateway.commands import options
from gateway.core.errors import UserError
from gateway.daemon.control import Message, ask
from gateway.inventory.store.reader import Store, open_store


def daemon_store(socket_path: Path | None) -> Path | None:
    """Have the daemon bring its store up to date, and say where it is. None if it does not, as when it is stopped."""
    with suppress(UserError):
        return Path(ask({"command": "save"}, socket_path)["store"])
    return None


def open_incidents(socket_path: Path | None) -> dict[int, Message] | None:
    """The daemon's word is newer than the store's. Without a daemon nothing is open: a crash cut those off."""
    with suppress(UserError):
        return {record["flow_id"]: record for record in ask({"command": "status"}, socket_path)["incidents"]}
    return None


@contextmanager
def store_for(
    files: Sequence[str], socket_path: Path | None, config_path: Path | None, **overrides: object
) -> Iterator[Store]:
    if files:
        yield _of_captures(files, config_path, **overrides)
        return
    if any(overrides.values()):
        raise UserError("--local-net and --mirror are for capture files. The daemon's are in its config.")
    with open_store(path := daemon_store(socket_path)) as store:
        yield store
    if path is None:
        click.echo("gateway: warning: no daemon brought the store up to date, so it is as last written.", err=True)


def _of_captures(files: Sequence[str], config_path: Path | None, **overrides: object) -> Store:
    from gateway.capture.files.captures import Captures
    from gateway.commands.reading import account_for
    from gateway.core.batch import MAX_FRAMES, Batch
    from gateway.detectors.bundle import load_bundle
    from gateway.outputs.progress import with_progress
    from gateway.pipeline import Pipeline
    from gateway.recording import Recording

    config = options.configured(config_path, **overrides)
    pipeline = Pipeline(config, load_bundle(config.model))
    recording = Recording(pipeline)
    with Captures(files, MAX_FRAMES) as captures:
        for batch in with_progress(captures):
            recording(batch, pipeline.process(batch))
    recording(Batch([]), pipeline.finish())
    left_out = {name.replace("_", " "): number for name, number in pipeline.inventory.left_out.items() if number}
    limits = [f"past a limit: {number:,} {name}." for name, number in left_out.items()]
    account_for(captures, pipeline.extractor.decoder, limits)
    return recording.finish()
