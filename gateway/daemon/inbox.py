"""Lets other threads have work done in the packet loop, between two batches. Only the loop touches the pipeline."""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from gateway.core.errors import UserError

WAIT_SECONDS = 8  # under Prometheus's default timeout of a scrape
SLICE_SECONDS = 100e-6  # of a long job, after which packets get their turn

Result = TypeVar("Result")


class Inbox:
    """Long jobs are done in the loop too. Another thread would keep the interpreter, or the core, for milliseconds."""

    def __init__(self) -> None:
        self.readable, self.bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._composing = threading.Lock()  # one at a time, as each may hold the whole table of devices
        self._jobs: deque[tuple[Iterator[Any], Callable[[Any], object], Future[None]]] = deque()

    def call(self, job: Callable[[], Result], timeout: float | None = WAIT_SECONDS) -> Result:
        results: list[Result] = []
        self._wait(self.start([job], lambda job: results.append(job())), timeout)
        return results[0]

    def compose(self, pieces: Iterable[str]) -> bytearray:
        """Have the loop make a text, a few pieces at a time. An empty piece is only a place to pause."""
        text, deadline = bytearray(), time.monotonic() + WAIT_SECONDS
        with self._composing:
            self._wait(self.start(pieces, lambda piece: text.extend(piece.encode())), deadline - time.monotonic())
        return text

    def start(self, steps: Iterable[Result], take: Callable[[Result], object] = id) -> Future[None]:
        """Have the loop run through the steps, and `take` each. The loop itself may call this."""
        self._queue(iter(steps), take, future := Future[None]())
        return future

    def work(self, busy: float) -> None:
        """Do one slice of one job for one ring of the bell, so that packets get their turn between any two.

        `busy` is the seconds that the last batch took. Slices grow with it, so a daemon that is behind still answers.
        """
        os.read(self.readable, 1)
        if not self._jobs:
            return  # a signal rang
        steps, take, future = self._jobs.popleft()
        if future.cancelled():
            return
        end, failure = time.monotonic() + max(SLICE_SECONDS, busy / 4), None
        try:
            for step in steps:
                take(step)
                if time.monotonic() >= end:
                    self._queue(steps, take, future)
                    return
        except Exception as error:
            failure = error
        if future.set_running_or_notify_cancel():
            future.set_exception(failure) if failure else future.set_result(None)

    def _queue(self, steps: Iterator[Result], take: Callable[[Result], object], future: Future[None]) -> None:
        self._jobs.append((steps, take, future))
        with contextlib.suppress(BlockingIOError):
            os.write(self.bell, b"\0")

    @staticmethod
    def _wait(future: Future[None], timeout: float | None) -> None:
        try:
            future.result(timeout)
        except TimeoutError as error:
            future.cancel()
            raise UserError("the daemon's packet loop does not answer. See `journalctl -u gateway`.") from error
