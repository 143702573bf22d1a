"""`gateway web FILE...`: captures, replayed into a store in memory."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from gateway.capture import notices
from gateway.capture.files.captures import Captures
from gateway.capture.links import require_packets
from gateway.config import Config
from gateway.core.batch import Batch
from gateway.core.errors import UserError
from gateway.detectors.bundle import load_bundle
from gateway.incidents.incident import Event
from gateway.incidents.suppression import as_toml
from gateway.inventory.store.reader import Store
from gateway.outputs.progress import with_progress
from gateway.pipeline import Pipeline
from gateway.recording import Recording
from gateway.respond.evidence.cutter import evidence_files
from gateway.web.report import Report, cut_short
from gateway.web.source import Scene
from gateway.web.times import Times


class Replayed:
    as_toml = staticmethod(as_toml)

    def __init__(self, files: Sequence[str], config: Config, evidence: Path) -> None:
        self._pipeline = pipeline = Pipeline(config, load_bundle(config.model))
        self._report, self._warnings, self._lock = Report(), list[str](), threading.Lock()
        recording = Recording(pipeline)
        with ExitStack() as stack:
            captures = stack.enter_context(Captures(files))
            cut = stack.enter_context(
                evidence_files(evidence, config.evidence, pipeline.extractor.clock, captures.names)
            )

            def take(batch: Batch, events: list[Event]) -> None:
                recording(batch, self._report.add(batch, cut(batch, events)))

            try:
                for batch in with_progress(captures):
                    take(batch, pipeline.process(batch))
            except UserError as error:
                if not self._report.has_packets:
                    raise
                self._warnings.append(cut_short(error))
            take(Batch([]), pipeline.finish())
        require_packets(pipeline.extractor.decoder, captures.names)
        self.names = captures.names
        self._warnings += captures.warnings + notices.warnings(pipeline.extractor.decoder)
        self._store: Store = recording.finish()
        self._end = max((device.last_seen or 0 for device in self._store.devices()), default=0) * 10**9

    @contextmanager
    def scene(self, times: Times) -> Iterator[Scene]:
        with self._lock:  # the threads share one connection
            yield Scene(self._store, self._end, [])

    def overview(self, times: Times) -> dict[str, Any]:
        values = self._report.overview(self._pipeline, self.names, self._warnings, times.zone)
        return values | {"link_to": lambda entry: f"/incidents/{entry.id}"}


@contextmanager
def replayed(files: Sequence[str], config: Config) -> Iterator[Replayed]:
    """The incidents' evidence lasts as long as the block."""
    with tempfile.TemporaryDirectory(prefix="gateway-web-") as evidence:
        yield Replayed(files, config, Path(evidence))
