"""Floods, scans and slow attacks. It has no rule of its own: without attack verdicts nothing happens here."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from gateway.core.batch import Batch
from gateway.detectors.bundle import FLOW_MODEL, FlowCard
from gateway.detectors.detector import Detector, DetectorSettings, Site
from gateway.detectors.flood.cases import Cases
from gateway.detectors.flood.kinds import KINDS, SCAN, family_of
from gateway.detectors.flood.model import FlowModel
from gateway.detectors.flood.reading import Reading
from gateway.detectors.flood.reasons import reasons_for
from gateway.detectors.flood.suspicion import Suspicion
from gateway.detectors.flood.verdict import Verdict
from gateway.incidents.finding import Finding

# What each sensitivity multiplies: the room for doubt (1 - threshold), and the suspicion that opens an incident.
SENSITIVITIES = {"low": (0.5, 4.0), "normal": (1.0, 1.0), "high": (2.0, 0.5)}
OF_SWEEPS = "source_peers", "source_neighbours", "source_same_port"


class Floods(Detector):
    name = "floods"
    kinds = tuple(KINDS.values())
    most_open = 256

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.on_verdicts: Callable[[list[Verdict]], None] | None = None  # gets the benign ones too
        self._context = site.extractor.context
        self._suspicion = Suspicion(site.extractor.tables)
        self._by_class: Counter[str] = Counter()
        self._by_codebook: Counter[int] = Counter()
        self._loaded: tuple[str, list[str]] | None = None
        self._card: FlowCard | None = None
        self._cases = Cases(site.suppressions, self._reasons)

    def configure(self, settings: DetectorSettings) -> None:
        bundle = self.site.bundle
        card = bundle.manifest.flow
        if (bundle.identity, card.features) != self._loaded:  # loading holds up the daemon's packets
            self._model = FlowModel(bundle.files[FLOW_MODEL], len(card.features), str(bundle.path / FLOW_MODEL))
            self.site.extractor.select(card.features)
            self._loaded = bundle.identity, card.features
        self._count_verdicts()
        self._card, self._limits = card, card.benign_limits
        self._families = [family_of(name) for name in card.classes]
        doubt, patience = SENSITIVITIES[self.site.sensitivity]
        threshold = max(1 - (1 - card.threshold) * doubt, card.threshold / 2)
        scans = [family == SCAN for family in self._families]
        self._suspicion.configure(scans, card.codebooks, threshold, max(card.evidence * patience, 1))
        self._suspicion.thins = not self.site.suppressions  # which sort like verdicts into different cases
        self._cases.needed = self._suspicion.needed
        self._cases.reconsider()

    def process(self, batch: Batch) -> list[Finding]:
        readings = []
        if batch.due_count:
            answers = self._model.score(self.site.extractor.rows)
            verdicts = self._suspicion.process(batch, answers, self.on_verdicts is not None)
            if self.on_verdicts:
                self.on_verdicts(verdicts)
            readings = [Reading(each, self._families[each.label], self._context) for each in verdicts if each.news]
        return self._cases.process(batch, readings, self.site.extractor.clock.now) if readings or self._cases else []

    @property
    def left_out(self) -> int:
        return self._cases.left_out

    def finish(self) -> list[Finding]:
        return self._cases.finish(self.site.extractor.clock.now)

    def stats(self) -> dict[str, Any]:
        self._count_verdicts()
        return {
            "verdicts": dict(self._by_class),
            "codebooks": {str(size): count for size, count in self._by_codebook.items()},
            "verdicts_skipped": self.site.extractor.schedule.skipped,
        }

    def _count_verdicts(self) -> None:
        if self._card:
            by_class, by_codebook = self._suspicion.take_counts()
            self._by_class.update(dict(zip(self._card.classes, by_class, strict=True)))
            self._by_codebook.update(dict(zip(self._card.codebooks, by_codebook, strict=True)))

    def _reasons(self, reading: Reading) -> tuple[str, ...]:
        def feature(name: str) -> float:  # a sweep that came before is no reason for a port scan
            return 0 if reading.scans_ports() and name.startswith(OF_SWEEPS) else reading.feature(name)

        return reasons_for(reading.verdict.scan, feature, self._limits)
