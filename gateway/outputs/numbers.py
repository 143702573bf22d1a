"""Rows of numbers as CSV."""

import numpy as np
import orjson
from numpy.typing import NDArray


def csv_rows(rows: NDArray[np.float64]) -> bytes:
    """Each number in its shortest exact form. A JSON array is nearly a CSV row, and orjson's is many times faster."""
    return b"\n".join([*[orjson.dumps(row, None, orjson.OPT_SERIALIZE_NUMPY)[1:-1] for row in rows], b""])
