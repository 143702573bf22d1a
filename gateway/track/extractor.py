"""Frames to rows of features: the compiled half of the pipeline, which the trainer shares."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gateway.capture.decode import Decoder
from gateway.core.batch import Batch
from gateway.core.clock import Clock
from gateway.core.networks import Networks
from gateway.track.context import Context
from gateway.track.devices import Devices
from gateway.track.flows import Flows
from gateway.track.history import History
from gateway.track.schedule import Schedule
from gateway.track.selection import Selection
from gateway.track.statistics import Statistics
from gateway.track.tables import Tables


class Extractor:
    def __init__(self, features: Sequence[str], key: bytes = b"", scale: int = 1, every_packet: bool = False) -> None:
        """`key` keys the tables' hash and `scale` multiplies their sizes."""
        self.decoder = Decoder(key)
        self.clock = Clock()
        self.tables = Tables(key, scale)
        self.schedule = Schedule(self.tables, every_packet)
        self.context = Context(self.tables)
        self.history = History(self.tables, self.context, scale)
        self.statistics = Statistics(self.tables)
        self.devices = Devices(self.tables, Networks())
        stages = (
            *(self.decoder, self.clock, self.tables, Flows(self.tables), self.schedule),
            *(self.context, self.history, self.statistics, self.devices),
        )
        self._steps = [stage.process for stage in stages]
        self.select(features)

    def select(self, features: Sequence[str]) -> None:
        """Choose the columns of the rows from now on."""
        self._selection = Selection(features, self.statistics.rows, self.context.rows)
        self.statistics.select(features)

    def statistics_of(self, batch: Batch) -> NDArray[np.float64]:
        """In place of `process`, with `every_packet`: N-BaIoT's columns alone, without the other stages' memory."""
        for stage in self.decoder, self.clock, self.tables, self.schedule, self.statistics:
            stage.process(batch)
        rows: NDArray[np.float64] = self.statistics.rows[: batch.due_count]
        return rows

    def process(self, batch: Batch) -> NDArray[np.float32]:
        """A row for each packet that is due. The array is reused by the next call."""
        for step in self._steps:
            step(batch)
        rows: NDArray[np.float32] = self._selection.gather(batch.due_count)
        self.rows = rows
        return rows
