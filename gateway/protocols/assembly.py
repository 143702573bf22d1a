# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Puts together the few messages that span TCP segments or IP fragments."""

from __future__ import annotations

import cython
from cython.cimports.gateway.core.memory import Memory
from cython.cimports.gateway.core.records import SECOND
from cython.cimports.gateway.protocols.assembly import MESSAGE_BYTES, MESSAGES, STALE_SECONDS, Message
from cython.cimports.gateway.protocols.observer import Observer
from cython.cimports.gateway.protocols.slots import Slots
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t


@cython.cclass
class Assembly(Memory):
    def __init__(self, observer: Observer) -> None:
        self.observer, self.slots = observer, Slots(MESSAGES, cython.cast(int64_t, STALE_SECONDS) * SECOND)
        self.messages = cython.cast(cython.pointer[Message], self.zeroed(MESSAGES, cython.sizeof(Message)))
        self.zeroed(MESSAGES + 1, MESSAGE_BYTES)
        self.buffer = self.blocks.pop()

    @cython.cfunc
    @cython.exceptval(check=False)
    def begin(self, key: uint64_t, account: uint64_t, origin: uint32_t) -> cython.pointer[Message]:
        observer: Observer = self.observer
        record: cython.int = self.slots.find(key, observer.clock)
        if record < 0:
            observer.budgets.account(account, observer.clock)
            record = self.slots.claim(key, observer.budgets.holder, observer.clock)
        self.messages[record] = Message(origin, 0, 0, 0, 0, observer.sender.port, observer.receiver.port)
        return self.messages + record

    @cython.cfunc
    @cython.exceptval(check=False)
    def find(self, key: uint64_t) -> cython.pointer[Message]:
        record: cython.int = self.slots.find(key, self.observer.clock)
        return self.messages + record if record >= 0 else cython.NULL

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def add(self, message: cython.pointer[Message], position: uint32_t, size: uint32_t) -> cython.int:
        """Add the observer's payload, which had `size` bytes on the wire. What was not captured reads as zeros."""
        observer: Observer = self.observer
        start: uint32_t = position - message.origin
        if start >= MESSAGE_BYTES:
            return 0
        stop: uint32_t = min(start + size, cython.cast(uint32_t, MESSAGE_BYTES))
        base: cython.Py_ssize_t = (message - self.messages) * MESSAGE_BYTES + start
        index: cython.Py_ssize_t
        for index in range(stop - start):
            at: cython.Py_ssize_t = observer.start + index
            self.buffer[base + index] = observer.data[at] if at < observer.stop else 0
        if start <= message.filled:
            message.filled = max(message.filled, stop)
        elif start == message.island_stop:
            message.island_stop = stop
        elif stop == message.island_start:
            message.island_start = start
        else:
            message.island_start, message.island_stop = start, stop
        if message.island_start <= message.filled:
            message.filled = max(message.filled, message.island_stop)
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def show(self, message: cython.pointer[Message]) -> cython.int:
        """Make what there is of the message the observer's payload. The caller gives it back the batch's data."""
        self.observer.data = self.buffer
        self.observer.start = (message - self.messages) * MESSAGE_BYTES
        self.observer.stop = self.observer.start + message.filled
        return 0
