"""Scores how much a domain's own label looks generated. The model is linear in the label's runs of letters."""

from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from gateway.detectors.bundle import Bundle, shipped_path
from gateway.detectors.runtime import load_interpreter

NAME_MODEL = "names.tflite"
BUCKETS = 8192  # the first stands for nothing, and fills a row up
LONGEST_LABEL = 40
WIDTH = 2 * LONGEST_LABEL + 2
GENERATED = 0.5  # the least score of a generated name


def runs_of(label: str) -> NDArray[np.int32]:
    """The buckets of the label's length, and of each run of two and three letters in it."""
    text = f"^{label[:LONGEST_LABEL]}$".encode()
    runs = [b"%d#" % len(text), *(text[at : at + size] for size in (2, 3) for at in range(len(text) - size + 1))]
    row = np.zeros(WIDTH, np.int32)
    row[: len(runs)] = [1 + crc32(run) % (BUCKETS - 1) for run in runs]
    return row


class NameModel:
    def __init__(self, bundle: Bundle) -> None:
        """The bundle's own, or else the shipped one."""
        self.bundle = bundle
        content = bundle.files.get(NAME_MODEL) or (shipped_path() / NAME_MODEL).read_bytes()
        self._interpreter = load_interpreter(content, NAME_MODEL)
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._output = self._interpreter.get_output_details()[0]["index"]

    def score(self, domain: str) -> float:
        """From 0 to 1, of a registered domain."""
        self._interpreter.set_tensor(self._input, runs_of(domain.partition(".")[0]))
        self._interpreter.invoke()
        return float(self._interpreter.get_tensor(self._output).item())
