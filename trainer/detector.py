"""The recipe of a bundle trained on captures: its features, which rows count how much, and the settings."""

import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateway.detectors.bundle import FLOW_MODEL, Bundle, FlowCard
from gateway.detectors.flood.kinds import FLOOD, SCAN
from gateway.detectors.flood.model import SCORE, FlowModel
from gateway.track.schema import FLOW, PACKET, PAST, SPANS
from trainer.data import scenarios
from trainer.data.captures import CLASSES, Capture, find_captures, labelled_rows
from trainer.data.dataset import Dataset
from trainer.disguise import disguise_floods
from trainer.dql.settings import Settings
from trainer.export import unwritten_bundle
from trainer.progress import track

_SLOW, _THREE = ("0.1", "0.01"), ("5", "0.1", "0.01")
_COUNTS = {
    "source": {"flows": SPANS, "unanswered": SPANS, "peers": SPANS, "ports": SPANS, "answered": _THREE}
    | dict.fromkeys(("same_port", "neighbours", "refused", "served", "confirmed"), _SLOW)
    | {"targeted": ("1", "0.1")},
    "destination": {"flows": SPANS, "unanswered": SPANS, "peers": _THREE, "answered": _THREE}
    | dict.fromkeys(("ports", "refused", "served", "confirmed", "closed"), _SLOW)
    | {"unanswered_bytes": ("0.1",), "active": ("1", "0.1")},
    "pair": {"flows": SPANS, "unanswered": SPANS, "ports": _THREE}
    | dict.fromkeys(("answered", "refused", "served", "confirmed", "closed", "unanswered_bytes"), ("0.1",)),
}
_HABITS = {
    "source": ("strangers", "resent", "lookups", "expired"),
    "destination": ("strangers", "resent", "turns"),
    "pair": ("resent", "turns", "subdomains", "reverse", "climbs"),
    "others": ("resent",),
}
FEATURES = (
    # Not HH_jit: it remembers a gap of any length, so a model learns that hosts which met before are never scanned.
    *("HH_L5_weight", "HH_L0.1_weight", "HH_L1_mean", "HH_L1_std", "HpHp_L5_weight", "HpHp_L1_weight"),
    *PACKET,
    *FLOW,
    *(f"{scope}_{count}_L{span}" for scope in _COUNTS for count, spans in _COUNTS[scope].items() for span in spans),
    *(name for name in PAST if not name.endswith("_L0.1")),
    *(f"{scope}_{habit}_L0.1" for scope, habits in _HABITS.items() for habit in habits),
)
# These were chosen on generated scenarios of a seed that no training or reported figure uses.
# One codebook, so no Q-network: `python -m benchmarks.ablation` shows that an agent does no better here.
SETTINGS = Settings(projection=(96, 32, 12), projection_steps=40_000, noise=0.05, codebooks=(256,))
THRESHOLD = 0.9
EVIDENCE = 6

ROWS_PER_CAPTURE = 2000  # benign ones, and as many of an attack
ROWS_PER_SCENARIO = 120
HARD_ROWS = 60  # of one scenario
FURTHER_SEED = 2**33  # added to a run's seed, it gives one that no run can have
ROWS_PER_STEP = 8  # with fewer rows than that, the projection takes fewer steps
BENIGN_SHARE = 0.75  # of all weight: a false alarm costs more than a verdict that comes a few packets later
REAL_SHARE = 0.25  # of the benign or the attack weight, where there are both real and generated rows
STREAM_WEIGHT = 2  # of one-way datagram flows of either class: they are few, and little but their rate divides them
OVERLAID = 0.08  # the share of rows that get a second attack
SCANNED_SECONDS_AGO = 20, 200
_SOURCE = np.flatnonzero([name.startswith("source_") for name in FEATURES])
_ACTIVITY = [FEATURES.index(name) for name in ("source_unanswered_L1", "destination_unanswered_L1", "HpHp_L1_weight")]

Labelled = tuple[NDArray[np.float32], NDArray[np.int8]]


@dataclass(frozen=True)
class Sample:
    """Rows of FEATURES from one source."""

    group: str  # the network, or the kind of scenario
    real: bool
    rows: NDArray[np.float32]
    labels: NDArray[np.int8]  # indices into CLASSES
    weights: NDArray[np.float64]


def sample_rows(batches: Iterable[Labelled], most: int, rng: np.random.Generator) -> Labelled:
    """At most so many benign rows, and as many of an attack.

    Most benign rows are idle chatter that teaches nothing, so the busier a benign row, the likelier it is kept.
    """
    rows, labels, keys = np.empty((0, len(FEATURES)), np.float32), np.empty(0, np.int8), np.empty(0)
    for new_rows, new_labels in batches:
        chances = np.where(new_labels == 0, np.sqrt(1 + np.minimum(new_rows[:, _ACTIVITY].max(axis=1), 400)), 1)
        keys = np.concatenate([keys, rng.exponential(1 / chances)])  # the least keys are a sample by these chances
        rows, labels = np.concatenate([rows, new_rows]), np.concatenate([labels, new_labels])
        order = np.argsort(keys)
        kept = np.concatenate([order[labels[order] == 0][:most], order[labels[order] > 0][:most]])
        rows, labels, keys = rows[kept], labels[kept], keys[kept]
    return rows, labels


def weighted(group: str, real: bool, rows: NDArray[np.float32], labels: NDArray[np.int8]) -> Sample:
    """A source counts by the root of its rows, so that no long one drowns the others."""
    return Sample(group, real, rows, labels, np.bincount(labels)[labels].astype(np.float64) ** -0.5)


def sample_capture(capture: Capture, seed: int) -> Sample:
    rng = np.random.default_rng([seed, zlib.crc32(capture.path.name.encode())])
    most = ROWS_PER_SCENARIO if capture.scenario else ROWS_PER_CAPTURE
    rows, labels = sample_rows(labelled_rows(capture, FEATURES, to_learn=True), most, rng)
    return weighted(capture.scenario or capture.network, not capture.scenario, rows, labels)


def sample_captures(captures: Sequence[Capture], seed: int) -> list[Sample]:
    return [sample_capture(capture, seed) for capture in track(captures, "Reading captures")]


@contextmanager
def generated(name: str, count: int, seed: int) -> Iterator[list[Capture]]:
    """Scenarios of one kind, in files that last as long as the block."""
    with tempfile.TemporaryDirectory(prefix="scenarios-") as folder:
        scenarios.write_index(Path(folder), scenarios.generate(Path(folder), [name], count, seed))
        yield find_captures([Path(folder)])


def scenario_rows(name: str, count: int, seed: int) -> Iterator[Labelled]:
    """All the rows of each of `count` scenarios of one kind."""
    with generated(name, count, seed) as captures:
        for capture in captures:
            rows, labels = zip(*labelled_rows(capture, FEATURES, to_learn=True), strict=True)
            yield np.concatenate(rows), np.concatenate(labels)


def sample_scenarios(count: int, seed: int) -> list[Sample]:
    """Of `count` fresh scenarios of each kind, of the shipped recordings of real programs, and of hard cases."""
    if not count:
        return []
    rng = np.random.default_rng(seed)
    samples = [
        weighted(name, False, *sample_rows([labelled], ROWS_PER_SCENARIO, rng))
        for name in track(list(scenarios.KINDS), "Generating scenarios")
        for labelled in scenario_rows(name, count, seed)
    ]
    recordings = find_captures([Path(str(resources.files("trainer.data") / "recordings"))])
    samples += [sample_capture(replace(capture, scenario=capture.path.name), seed) for capture in recordings]
    return samples + list(hard_cases(unwritten_bundle(*fit_detector(samples, seed)), count, seed))


def hard_cases(draft: Bundle, count: int, seed: int) -> Iterator[Sample]:
    """The rows of further scenarios that a first model gets wrong. They are too rare to be sampled."""
    rng = np.random.default_rng(seed)
    for name in track(list(scenarios.KINDS), "Finding hard cases"):
        for rows, labels in scenario_rows(name, count * (2 if name in scenarios.BENIGN else 1), seed + FURTHER_SEED):
            score = scores(draft, rows)
            wrong = np.flatnonzero(np.where(labels == 0, score > 0.5, (labels > 0) & (score < 0.5)))
            if len(kept := rng.permutation(wrong)[:HARD_ROWS]):
                yield weighted(name, False, rows[kept], labels[kept])


def scores(bundle: Bundle, rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """A bundle's score for each row of FEATURES."""
    features = bundle.manifest.flow.features
    model = FlowModel(bundle.files[FLOW_MODEL], len(features))
    return model.score(rows.take([FEATURES.index(name) for name in features], 1))[:, SCORE] if len(rows) else rows[:, 0]


def overlay_attacks(rows: NDArray[np.float32], labels: NDArray[np.int8], rng: np.random.Generator) -> None:
    """Let some rows' sources carry on a second attack, as a bot scans while it floods. Damped counts simply add up."""
    flood, scan = labels == CLASSES.index(FLOOD), labels == CLASSES.index(SCAN)
    # Coming back to one service is no probe, whatever else its source does.
    returning = (rows[:, FEATURES.index("pair_unanswered_L0.01")] > 6) & (
        rows[:, FEATURES.index("pair_ports_L0.01")] < 1
    )
    for hosts, guests in (scan, flood), (~scan & ((labels > 0) | returning), scan):
        chosen = np.flatnonzero(hosts & (rng.random(len(rows)) < OVERLAID))
        if guests.any():
            rows[np.ix_(chosen, _SOURCE)] += rows[np.ix_(rng.choice(np.flatnonzero(guests), len(chosen)), _SOURCE)]


def overlay_past_scans(rows: NDArray[np.float32], labels: NDArray[np.int8], rng: np.random.Generator) -> None:
    """Let some benign rows' sources have scanned a while ago: what an inventory's server does next is no scan."""
    column, scans = dict(zip(FEATURES, rows.T, strict=True)), np.flatnonzero(labels == CLASSES.index(SCAN))
    served = (labels == 0) & (column["source_confirmed_L0.1"] > column["source_flows_L0.1"] / 2)
    chosen = np.flatnonzero(served & (rng.random(len(rows)) < OVERLAID))
    if len(scans):
        decays = np.array([float(FEATURES[at].rpartition("_L")[2]) for at in _SOURCE])
        faded = np.exp2(-rng.uniform(*SCANNED_SECONDS_AGO, (len(chosen), 1)) * decays)
        rows[np.ix_(chosen, _SOURCE)] += rows[np.ix_(rng.choice(scans, len(chosen)), _SOURCE)] * faded


def to_dataset(samples: Sequence[Sample], seed: int) -> Dataset:
    rows, labels, weights = (
        np.concatenate([getattr(s, part) for s in samples]) for part in ("rows", "labels", "weights")
    )
    rng = np.random.default_rng(seed)
    overlay_past_scans(rows, labels, rng)
    overlay_attacks(rows, labels, rng)
    column = dict(zip(FEATURES, rows.T, strict=True))
    weights[(column["tcp"] == 0) & (column["flow_streak"] > 200) & (column["flow_age"] > 0.3)] *= STREAM_WEIGHT
    sizes = [len(sample.labels) for sample in samples]
    real = np.repeat([sample.real for sample in samples], sizes)
    groups = np.repeat(np.unique([sample.group for sample in samples], return_inverse=True)[1], sizes)
    for side, share in (labels == 0, BENIGN_SHARE), (labels > 0, 1 - BENIGN_SHARE):
        for part, portion in (side & real, REAL_SHARE), (side & ~real, 1 - REAL_SHARE), (side, share):
            weights[part] *= portion / max(weights[part].sum(), 1e-12)
    return Dataset(rows, labels.astype(np.int64), FEATURES, CLASSES, groups, weights)


def fit_detector(samples: Sequence[Sample], seed: int, **training: Any) -> tuple[FlowCard, dict[str, bytes]]:
    """A bundle's card and its flow model. `training` is noted in the card."""
    dataset = to_dataset(samples, seed)
    dataset.need_both_kinds()
    disguise_floods(dataset, np.random.default_rng([seed, 1]))

    from trainer.dql.train import fit  # scikit-learn loads slowly, so not before the data is known to be good

    settings = replace(SETTINGS, projection_steps=min(SETTINGS.projection_steps, 2000 + len(dataset) // ROWS_PER_STEP))
    training |= {"rows": dataset.counts(), "seed": seed, **asdict(settings)}
    card, content = fit(dataset, settings, seed).export(threshold=THRESHOLD, evidence=EVIDENCE, training=training)
    return card, {FLOW_MODEL: content}
