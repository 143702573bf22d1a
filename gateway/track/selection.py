# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Gathers the features that a bundle names into its model's input."""

from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
from numpy.typing import NDArray

from gateway.track.schema import FEATURES, NBAIOT


@cython.cclass
class Selection:
    def __init__(self, features: Sequence[str], statistics: Any, context: Any) -> None:
        self.statistics, self.context = statistics, context
        # Those from the statistics come first, so that gathering needs no choice for each.
        moves = sorted((FEATURES.index(name), place) for place, name in enumerate(features))
        self.columns, self.places = (np.array(part, np.intc) for part in zip(*moves, strict=True))
        self.from_statistics = sum(name in NBAIOT for name in features)
        self.rows = np.zeros((len(context), len(features)), np.float32)
        self.values = self.rows

    @cython.boundscheck(False)
    def gather(self, count: cython.int) -> NDArray[np.float32]:
        row: cython.int
        at: cython.int
        split: cython.int = self.statistics.shape[1]
        columns: cython.p_int = cython.address(self.columns[0])
        places: cython.p_int = cython.address(self.places[0])
        for row in range(min(count, self.values.shape[0])):
            values: cython.p_float = cython.address(self.values[row, 0])
            statistics: cython.p_double = cython.address(self.statistics[row, 0])
            context: cython.p_float = cython.address(self.context[row, 0])
            for at in range(self.from_statistics):
                values[places[at]] = statistics[columns[at]]
            for at in range(self.from_statistics, self.columns.shape[0]):
                values[places[at]] = context[columns[at] - split]
        return self.rows[:count]
