"""Metrics in Prometheus's text format, a line at a time, so that the packet loop can stop between any two."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

Metric = Iterator[str]  # its lines
# One number; or, with labels, numbers by the label's value or by a tuple of them.
Values = float | Mapping[Any, float] | Iterable[tuple[Any, float]]


def counter(name: str, text: str, values: Values, *labels: str) -> Metric:
    return metric("counter", f"gateway_{name}_total", text, values, *labels)


def gauge(name: str, text: str, values: Values, *labels: str) -> Metric:
    return metric("gauge", f"gateway_{name}", text, values, *labels)


def histogram(name: str, text: str, buckets: Sequence[tuple[str, int]], total: float) -> Metric:
    """`buckets` are cumulative counts by upper edge."""
    yield from metric("histogram", name := f"gateway_{name}", text, ())
    yield from _samples(f"{name}_bucket", buckets, ("le",))
    yield from _samples(f"{name}_count", buckets[-1][1], ())
    yield from _samples(f"{name}_sum", total, ())


def metric(kind: str, name: str, text: str, values: Values, *labels: str) -> Metric:
    yield f"# HELP {name} {text}\n# TYPE {name} {kind}\n"
    yield from _samples(name, values, labels)


def _samples(name: str, values: Values, labels: Sequence[str]) -> Iterator[str]:
    if isinstance(values, int | float):
        yield f"{name} {float(values)}\n"
        return
    order = sorted(enumerate(labels), key=lambda pair: pair[1])
    for key, value in values.items() if isinstance(values, Mapping) else values:
        texts = key if isinstance(key, tuple) else (key,)
        pairs = ",".join([f'{label}="{texts[place].translate(ESCAPES)}"' for place, label in order])
        yield f"{name}{{{pairs}}} {float(value)}\n"
