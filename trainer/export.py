"""Turns TensorFlow functions into TFLite files, and writes bundles."""

import hashlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gateway.core.errors import UserError
from gateway.core.section import adapter, validated
from gateway.detectors.bundle import FLOW_MODEL, MANIFEST, URL_MODEL, Bundle, FlowCard, Manifest, UrlCard


@contextmanager
def quiet() -> Iterator[None]:
    """Silence TensorFlow, whose C++ side writes to standard error whatever its log level."""
    sys.stderr.flush()
    stderr = os.dup(2)
    logging.disable(logging.WARNING)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        logging.disable(logging.NOTSET)
        os.dup2(stderr, 2)
        os.close(stderr)


def tensorflow() -> Any:
    """TensorFlow, imported without its banner. The import takes seconds, so it waits until it is needed."""
    if "tensorflow" in sys.modules:
        return sys.modules["tensorflow"]
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with quiet():
        import tensorflow as tf

        # Our networks are too small to gain from threads, and one thread sums in one order.
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
    return tf


def to_tflite(function: Callable[..., Any], *inputs: Any) -> bytes:
    """Convert a function of tensors, given a `tf.TensorSpec` for each. Only builtin ops are allowed."""
    tf = tensorflow()
    with quiet():
        traced = tf.function(function, autograph=False).get_concrete_function(*inputs)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        return bytes(converter.convert())


def check_destination(out: Path, names: tuple[str, ...] = (FLOW_MODEL,)) -> Manifest | None:
    """Refuse a folder where a bundle would overwrite what is not a bundle's. Returns the manifest that it holds."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Name a folder for the bundle.")
    old = None
    if (out / MANIFEST).exists():
        try:
            old = adapter(Manifest).validate_json((out / MANIFEST).read_bytes())
        except ValidationError as error:
            raise UserError(f"{out / MANIFEST} is not a bundle's manifest. Move it, or name another folder.") from error
    for name in names:
        if (out / name).exists() and not (old and name in old.files):
            raise UserError(f"{out / name} is not part of a bundle. Move it, or name another folder.")
    return old


def _checksums(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def _manifest(checksums: dict[str, str], flow: FlowCard, url: UrlCard | None = None) -> Manifest:
    """Checked as the gateway will check it."""
    return validated(Manifest, asdict(Manifest(files=checksums, flow=flow, url=url)))


def unwritten_bundle(flow: FlowCard, files: Mapping[str, bytes]) -> Bundle:
    """A bundle to try out."""
    return Bundle(Path("(not written)"), _manifest(_checksums(files), flow), dict(files))


def write_bundle(out: Path, flow: FlowCard, files: Mapping[str, bytes], url: UrlCard | None = None) -> None:
    """Write a bundle, or replace the one in `out`. Other files stay, and so does its URL model if none is given."""
    old = check_destination(out, tuple(files))
    checksums = _checksums(files)
    if url is None and old and old.url and (out / URL_MODEL).exists():
        url, checksums = old.url, old.files | checksums
    manifest = _manifest(checksums, flow, url)
    write_files(out, {**files, MANIFEST: adapter(Manifest).dump_json(manifest, indent=1) + b"\n"})


def write_files(out: Path, files: Mapping[str, bytes]) -> None:
    """Put all of these files into a folder, or none: they take their names only once all are on the disk."""
    out.mkdir(parents=True, exist_ok=True)
    # Ctrl-C reaches only the main thread, so it cannot come between another thread's renames.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as staging, ThreadPoolExecutor(1) as other:
        for name, content in files.items():
            with Path(staging, name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        other.submit(lambda: [Path(staging, name).replace(out / name) for name in files]).result()
