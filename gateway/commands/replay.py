"""`gateway replay`."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from gateway.capture.bpf import Filter
from gateway.capture.files.captures import Captures
from gateway.commands import options
from gateway.commands.reading import account_for
from gateway.core.batch import FEW_FRAMES, MAX_FRAMES, Batch
from gateway.core.errors import UserError
from gateway.detectors.bundle import load_bundle
from gateway.detectors.flood.detector import Floods
from gateway.incidents.incident import Event
from gateway.outputs import eve, terminal
from gateway.outputs.flows import FlowWriter
from gateway.outputs.progress import with_progress
from gateway.pipeline import Pipeline

Output = Callable[[Batch, list[Event]], list[Event]]  # sees each batch, and may add to what its events say


class Results:
    """Prints EVE records as they come, or keeps each incident's closing record for the summary."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.ended: list[dict[str, Any]] = []
        self.last_time = 0

    def add(self, events: list[Event], batch: Batch | None = None) -> None:
        if batch is not None and batch.frame_count:
            self.last_time = batch.frame(batch.frame_count - 1)[0]
        for event in events:
            if self.as_json:
                click.echo(eve.line(eve.record(event)))
            elif event.type == "incident_end":
                self.ended.append(eve.record(event))

    def show(self, stats: dict[str, Any], several_files: bool) -> None:
        if self.as_json:
            click.echo(eve.line(eve.stats_record(stats, self.last_time)))
            return
        terminal.show_incidents(self.ended, several_files)
        terminal.show_totals(stats)


@click.command("replay")
@click.argument("files", nargs=-1, required=True)
@options.as_json
@options.model
@options.config
@options.local_net
@options.mirror
@click.option("--filter", "expression", metavar="BPF", help="Read only the packets that match a tcpdump expression.")
@click.option("--flows", type=Path, metavar="FILE.csv", help="Write every verdict to this file.")
@click.option("--report", type=Path, metavar="FILE.html", help="Write a page with a timeline, incidents and devices.")
@click.option("--evidence", type=Path, metavar="DIR", help="Cut a small capture for each incident into this directory.")
def command(
    files: tuple[str, ...],
    as_json: bool = False,
    config_path: Path | None = None,
    expression: str | None = None,
    flows: Path | None = None,
    report: Path | None = None,
    evidence: Path | None = None,
    **overrides: object,
) -> None:
    """Find attacks in pcap or pcapng FILES, plain or packed, or in folders of them; - is standard input.

    Several files are merged by time. The exit status is 0 whether or not there are incidents.
    """
    check_outputs([path for path in (flows, report) if path])
    config = options.configured(config_path, **overrides)
    pipeline = Pipeline(config, load_bundle(config.model))
    packet_filter = Filter(expression) if expression else None
    results = Results(as_json)
    with ExitStack() as stack:
        captures = stack.enter_context(Captures(files, FEW_FRAMES if evidence else MAX_FRAMES))
        if flows:
            file = stack.enter_context(flows.open("w", newline=""))
            pipeline.detector(Floods).on_verdicts = FlowWriter(file, pipeline.bundle.manifest.flow.classes)
        outputs: list[Output] = []
        if evidence:
            from gateway.respond.evidence.cutter import evidence_files

            outputs.append(
                stack.enter_context(evidence_files(evidence, config.evidence, pipeline.extractor.clock, captures.names))
            )
        if report:
            from gateway.web.report import report_file

            outputs.append(stack.enter_context(report_file(report, pipeline, captures)))
        try:
            for batch in with_progress(captures):
                if packet_filter:
                    packet_filter.apply(batch)
                results.add(through(outputs, batch, pipeline.process(batch)), batch)
        finally:  # a damaged file, or Ctrl-C, still gives what was found before it
            results.add(through(outputs, Batch([]), pipeline.finish()))
            stats = pipeline.stats()
            if stats["packets"] > stats["undecoded"]:
                results.show(stats, len(captures.names) > 1)
    account_for(captures, pipeline.extractor.decoder)


def through(outputs: list[Output], batch: Batch, events: list[Event]) -> list[Event]:
    for output in outputs:
        events = output(batch, events)
    return events


def check_outputs(paths: list[Path]) -> None:
    """Refuse to write over a capture, as `--flows *.pcap` would, or twice to one file."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise UserError(f"{paths[0]} is named for two outputs. Name a file for each.")
    for path in filter(Path.is_file, paths):
        if is_capture(path):
            raise UserError(f"{path} is a capture, and would be overwritten. Name another file for the output.")


def is_capture(path: Path) -> bool:
    try:
        with Captures([path.absolute()]):
            return True
    except UserError:
        return bool({".pcap", ".pcapng", ".cap"} & set(path.suffixes))  # such as a damaged one
