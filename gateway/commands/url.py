"""`gateway url`."""

import io
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import click

from gateway.commands import options
from gateway.core.errors import UserError
from gateway.core.text import printable
from gateway.detectors.bundle import load_bundle
from gateway.detectors.redirect.url import parse
from gateway.detectors.redirect.url_model import UrlModel, UrlScore

MAX_LINE = 1 << 20  # bytes
READ_BYTES = 1 << 16


@click.command("url")
@click.argument("urls", nargs=-1, required=True, metavar="URL...|-")
@options.as_json
@options.model
@options.config
def command(urls: tuple[str, ...], as_json: bool, config_path: Path | None, model: Path | None) -> None:
    """Score URLs from 0 to 1; - reads one a line from standard input.

    A URL that carries another in its query gets the higher score of the two. None is ever opened or resolved.
    """
    if not all(url.strip() for url in urls):
        raise UserError("an argument is empty. Give URLs, or - to read them from standard input.")
    if config_path:  # reading one imports every detector
        model = options.configured(config_path, model=model).model
    scorer = UrlModel(load_bundle(model))
    show = _as_json if as_json else _as_text
    for argument in urls:
        for texts in _standard_input() if argument == "-" else [[argument]]:
            scores = scorer.score([parse(text) for text in texts])
            lines = (show(text, score, scorer.card.threshold) + "\n" for text, score in zip(texts, scores, strict=True))
            click.echo("".join(lines), nl=False)


def _standard_input() -> Iterator[Sequence[str]]:
    """The lines that have arrived, as they arrive: a pipe from `tail -f` is answered at once."""
    stream, rest = cast(io.BufferedReader, sys.stdin.buffer), b""
    while block := stream.read1(READ_BYTES):
        if b"\0" in block:
            raise UserError("standard input is not UTF-8 text. Unpack it, or save it in UTF-8, with one URL a line.")
        whole, _, rest = (rest + block).replace(b"\r", b"\n").rpartition(b"\n")
        yield _lines(whole)
        if len(rest) > MAX_LINE:
            raise UserError(f"standard input has a line over the limit of {MAX_LINE >> 20} MiB. Give one URL a line.")
    yield _lines(rest)


def _lines(block: bytes) -> list[str]:
    stripped = (line.strip() for line in block.decode("utf-8-sig", "replace").split("\n"))
    return [line for line in stripped if line and not line.startswith("#")]


def _as_json(url: str, found: UrlScore, threshold: float) -> str:
    fields = {"url": url, "score": round(found.score, 4), "malicious": found.score >= threshold}
    if found.targets:
        fields["targets"] = [{"url": target, "score": round(score, 4)} for target, score in found.targets.items()]
    return json.dumps(fields)


def _as_text(url: str, found: UrlScore, threshold: float) -> str:
    culprits = [f"  (leads to {target})" for target, score in found.targets.items() if score >= threshold]
    verdict = "malicious" if found.score >= threshold else "benign"
    return printable(f"{found.score:.3f}  {verdict:<9}  {url}{''.join(culprits)}")
