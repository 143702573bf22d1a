"""Notices when the wall clock is set. The kernel stamps frames with it, and a gateway often boots with it wrong."""

import logging
import time

from gateway.capture.ring.reader import retime
from gateway.core.batch import Batch
from gateway.core.clock import Clock

LEAST_STEP = 5_000_000  # ns. Slewing moves both clocks alike, so any real difference is a step.

log = logging.getLogger(__name__)


class WallClock:
    def __init__(self, clock: Clock) -> None:
        self.steps = 0
        self._clock = clock
        self._offset = _read_clocks()[1]
        self._pending = 0  # a step that the frames still in the ring may be older than

    def follow(self, batch: Batch, behind: bool) -> None:
        """Call after reading a batch and before processing it, so that a step passes as no time at all."""
        now, offset = _read_clocks()
        step = offset - self._offset
        if abs(step) > LEAST_STEP:
            log.info("the wall clock stepped by %+.3f s", step / 1e9)
            self._clock.step(step)
            self._offset += step
            self._pending += step
            self.steps += 1
        if self._pending:
            retime(batch, self._pending, now)
            if not behind and abs(step) <= LEAST_STEP:
                self._pending = 0


def _read_clocks() -> tuple[int, int]:
    """The wall clock, and how far it is ahead of the one that never steps."""
    while True:
        before, now, after = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
        if after - before <= LEAST_STEP // 4:  # else it was interrupted between the readings
            return now, now - after
