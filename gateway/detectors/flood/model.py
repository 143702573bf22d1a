"""Scores rows of features with a bundle's flow model."""

import numpy as np
from numpy.typing import NDArray

from gateway.core.errors import UserError
from gateway.detectors.runtime import load_interpreter

# The columns of the graph's output, all about the nearest centroid. Of several codebooks, a Q-network picks one.
LABEL = 0  # index of its majority class
ATTACK = 1  # index of its likeliest class other than benign
SCORE = 2  # its share of attack rows, 0 to 1
CODEBOOK = 3  # the K of its codebook
OUTPUTS = 4

# Rows a call. To resize the runtime's batch costs as much as scoring fifty rows, so it has only these two sizes.
FEW_ROWS, MANY_ROWS = 2, 32
CALM_CALLS = 16  # in a row with few rows, after which the batch shrinks


class FlowModel:
    def __init__(self, content: bytes, features: int, name: str = "the flow model") -> None:
        self._interpreter = load_interpreter(content, name)
        source, result = self._interpreter.get_input_details()[0], self._interpreter.get_output_details()[0]
        if list(source["shape"][1:]) != [features] or list(result["shape"][1:]) != [OUTPUTS]:
            raise UserError(f"{name} does not fit the {features} features of its manifest. Retrain the bundle.")
        self._input, self._output, self._features = source["index"], result["index"], features
        self._view, self._invoke = self._interpreter.tensor(self._input), self._interpreter.invoke
        self._get = self._interpreter.get_tensor
        self._calm = CALM_CALLS
        self._resize(FEW_ROWS)

    def score(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        """`[rows, OUTPUTS]` for `[rows, features]`, of one row or more."""
        count = len(rows)
        self._calm = self._calm + 1 if count <= 4 * FEW_ROWS else 0
        size = FEW_ROWS if self._calm >= CALM_CALLS else MANY_ROWS
        if size != self._rows:
            self._resize(size)
        if count <= size:
            return self._run(rows)[:count]
        return np.concatenate([self._run(rows[at : at + size]) for at in range(0, count, size)])[:count]

    def _resize(self, rows: int) -> None:
        self._rows = rows
        self._interpreter.resize_tensor_input(self._input, (rows, self._features))
        self._interpreter.allocate_tensors()

    def _run(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        view, count = self._view(), len(rows)
        view[:count] = rows
        if count < self._rows:
            view[count:] = 0
        del view  # the runtime refuses to run while its memory is referred to
        self._invoke()
        result: NDArray[np.float32] = self._get(self._output)
        return result
