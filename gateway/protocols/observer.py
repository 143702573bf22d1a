# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""What all parsers share: the packet's bytes, the budgets, the folding of repeats, and the making of observations.

The input is hostile, so bytes are read only through the bounds-checked `Observer.data`.
"""

from __future__ import annotations

import hashlib
from typing import Any

import cython
from cython.cimports.gateway.core.memory import Memory
from cython.cimports.gateway.core.networks import Networks, address_text, same
from cython.cimports.gateway.core.records import SECOND, Address, Frame, Packet
from cython.cimports.gateway.core.sighting import Sighting, sighting_at
from cython.cimports.gateway.protocols.budgets import Budgets
from cython.cimports.gateway.protocols.observations import End
from cython.cimports.gateway.protocols.observer import (
    ENDS,
    FOLD_WAYS,
    FOLDS,
    LEFT_OUT,
    MACS,
    MOST_COUNTED,
    Fold,
    Mark,
    Place,
    with_address,
)
from cython.cimports.gateway.protocols.slots import blend
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t

from gateway.core.addresses import mac_text
from gateway.core.device import Device
from gateway.protocols.budgets import LIMITS

make = cython.declare(object, tuple.__new__)  # a NamedTuple's own constructor is Python, and five times as slow


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def fold_of(observer: Observer, key: uint64_t) -> cython.pointer[Fold]:
    """The key's own, or else the one that it would replace."""
    first: cython.pointer[Fold] = observer.folds + (key >> 32) % (FOLDS // FOLD_WAYS) * FOLD_WAYS
    oldest: cython.pointer[Fold] = first
    way: cython.int
    for way in range(FOLD_WAYS):
        if first[way].tag == cython.cast(uint32_t, key):
            return first + way
        if first[way].reported < oldest.reported:
            oldest = first + way
    return oldest


@cython.cfunc
def end_of(address: str, port: cython.int, mac: str | None, local: cython.bint, device: object) -> End:
    end: End = End.__new__(End)
    end.address, end.port, end.mac, end.local, end.device = address, port, mac, local, device
    return end


@cython.cclass
class Observer(Memory):
    def __init__(self, key: bytes = b"") -> None:
        self.budgets = Budgets()
        self.secret = int.from_bytes(hashlib.sha256(key).digest()[:8])
        self.folds = cython.cast(cython.pointer[Fold], self.zeroed(FOLDS, cython.sizeof(Fold)))
        self.places = cython.cast(cython.pointer[Place], self.zeroed(ENDS, cython.sizeof(Place)))
        self.mac_texts: list[str | None] = [None] * MACS
        self.use(Networks())

    def use(self, networks: Networks) -> None:
        self.networks = networks
        self.ends: list[End | None] = [None] * ENDS

    @property
    def malformed(self) -> dict[str, int]:
        return {name: self.faults[topic] for topic, name in enumerate(LIMITS)}

    @cython.cfunc
    @cython.exceptval(check=False)
    def enter(self, packet: cython.pointer[Packet]) -> cython.void:
        self.clock = packet.moment.clock
        self.sender = Place(packet.source, packet.source_mac, packet.source_owner, packet.source_port)
        self.receiver = Place(
            packet.destination, packet.destination_mac, packet.destination_owner, packet.destination_port
        )
        self.start = packet.payload_offset
        self.stop = self.start + packet.payload_captured

    @cython.cfunc
    @cython.exceptval(check=False)
    def account(self, client: cython.pointer[Place], server: cython.pointer[Place]) -> uint64_t:
        """Whose budget pays. What strangers send to a device does not come out of what the device sends itself."""
        if client.owner:
            return blend(self.secret, client.owner)
        if server.owner:
            return blend(self.secret, ~server.owner)
        if client.mac and not self.networks.holds(cython.address(client.address)):
            return blend(self.secret, client.mac)
        return with_address(self.secret, cython.address(client.address))

    @cython.cfunc
    @cython.exceptval(check=False)
    def pair(self, client: cython.pointer[Place], server: cython.pointer[Place]) -> uint64_t:
        """A key for the two addresses, in this order."""
        return with_address(with_address(self.secret, cython.address(client.address)), cython.address(server.address))

    @cython.cfunc
    @cython.exceptval(check=False)
    def connection(self, client: cython.pointer[Place], server: cython.pointer[Place]) -> uint64_t:
        return blend(self.pair(client, server), cython.cast(uint64_t, client.port) << 16 | server.port)

    @cython.cfunc
    @cython.exceptval(check=False)
    def lookup(self, client: cython.pointer[Address], answer: cython.pointer[Address]) -> uint64_t:
        """The key under which it is noted that DNS gave the client this address."""
        return with_address(with_address(~self.secret, client), answer)

    @cython.cfunc
    @cython.exceptval(check=False)
    def recent(self, key: uint64_t, seconds: cython.int) -> cython.bint:
        """Whether the key was noted within this time. A key that another pushes out is only reported sooner."""
        fold: cython.pointer[Fold] = fold_of(self, key)
        span: int64_t = cython.cast(int64_t, seconds) * SECOND
        return fold.tag == cython.cast(uint32_t, key) and self.clock - fold.reported < span

    @cython.cfunc
    @cython.exceptval(check=False)
    def reports(self, key: uint64_t) -> uint32_t:
        """How often the key was noted."""
        fold: cython.pointer[Fold] = fold_of(self, key)
        return fold.reports if fold.tag == cython.cast(uint32_t, key) else 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def note(self, key: uint64_t) -> cython.int:
        """Return the key's repeats since it was last noted."""
        fold: cython.pointer[Fold] = fold_of(self, key)
        if fold.tag != cython.cast(uint32_t, key):
            fold[0] = Fold(0, cython.cast(uint32_t, key), 0, 0)
        repeats: cython.int = fold.repeats
        fold.reported, fold.repeats = self.clock, 0
        fold.reports += fold.reports < MOST_COUNTED
        return repeats

    @cython.cfunc
    @cython.exceptval(check=False)
    def news(
        self, topic: cython.int, account: uint64_t, key: uint64_t, seconds: cython.int, free: cython.int
    ) -> cython.int:
        """The repeats to report with this, or LEFT_OUT if it is a repeat itself or past a budget.

        The first `free` of a key are no repeats.
        """
        fold: cython.pointer[Fold] = fold_of(self, key)
        if self.recent(key, seconds) and fold.reports >= free:
            fold.repeats += fold.repeats < MOST_COUNTED
            return LEFT_OUT
        return self.note(key) if self.budgets.afford(topic, account, self.clock) else LEFT_OUT

    @cython.cfunc
    @cython.exceptval(check=False)
    def mark(self, packet: cython.pointer[Packet]) -> Mark:
        frame: cython.pointer[Frame] = self.batch.frames + packet.frame
        return Mark(packet.moment.clock, frame.time, frame.number, frame.interface)

    @cython.cfunc
    def sighting(self, mark: Mark) -> Sighting:
        return sighting_at(mark.clock, mark.time, mark.frame, self.batch.interfaces[mark.interface])

    @cython.cfunc
    def mac(self, mac: uint64_t) -> object:
        """As text."""
        index: cython.int = (blend(0, mac) >> 32) % MACS
        if self.macs[index] != mac:
            self.macs[index], self.mac_texts[index] = mac, mac_text(mac)
        return self.mac_texts[index]

    @cython.cfunc
    def end(self, place: cython.pointer[Place]) -> End:
        """Its device has just this address and no name: the table of devices is a whole batch ahead."""
        address: cython.pointer[Address] = cython.address(place.address)
        index: cython.int = (with_address(place.mac, address) >> 32) % ENDS
        known: cython.pointer[Place] = self.places + index
        end: End = self.ends[index]
        if (
            end is None
            or not same(cython.address(known.address), address)
            or known.mac != place.mac
            or known.owner != place.owner
        ):
            text: str = address_text(address)
            mac: Any = self.mac(place.mac)
            device: object = None
            if place.owner:
                owner: Any = self.mac(place.owner)
                device = make(Device, (owner, None, (text,), False, False, mac if place.mac != place.owner else None))
            local: cython.bint = place.owner != 0 or self.networks.holds(address)
            end = end_of(text, place.port, mac, local, device)
        elif known.port != place.port:
            end = end_of(end.address, place.port, end.mac, end.local, end.device)
        known[0], self.ends[index] = place[0], end
        return end

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def emit(self, kind: Any, fields: tuple) -> cython.int:  # type: ignore[type-arg]
        self.found.append(kind(*fields))
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def number(self, at: cython.Py_ssize_t, size: cython.int) -> int64_t:
        """A big-endian number of at most 7 bytes."""
        value: int64_t = 0
        index: cython.int
        for index in range(size):
            value = value << 8 | self.data[at + index]
        return value

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def address(self, at: cython.Py_ssize_t, size: cython.int, address: cython.pointer[Address]) -> cython.int:
        """Read one of 4 or 16 bytes."""
        address.high = cython.cast(uint64_t, self.number(at, 4)) << 32 | self.number(at + 4, 4) if size == 16 else 0
        address.low = cython.cast(uint64_t, self.number(at + 8, 4) if size == 16 else 0xFFFF) << 32
        address.low |= self.number(at + size - 4, 4)
        return 0

    @cython.cfunc
    def copy(self, at: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> bytes:
        """No further than what was captured."""
        stop = min(stop, self.stop, self.data.shape[0])
        return cython.cast(cython.p_const_char, cython.address(self.data[at]))[: stop - at] if at < stop else b""

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def starts(self, at: cython.Py_ssize_t, text: cython.p_const_char) -> cython.int:
        index: cython.int = 0
        while text[index]:
            if at + index >= self.stop or self.data[at + index] != cython.cast(cython.uchar, text[index]):
                return False
            index += 1
        return True

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def after(self, at: cython.Py_ssize_t, stop: cython.Py_ssize_t, text: cython.p_const_char) -> cython.Py_ssize_t:
        """Where the first `text` ends, or 0. Its letters are in lower case and match either; its first is none."""
        stop = min(stop, self.stop)
        while at < stop:
            at += 1
            if self.data[at - 1] == text[0]:
                index: cython.int = 0
                while text[index + 1] and at + index < stop and self.data[at + index] | 32 == text[index + 1] | 32:
                    index += 1
                if not text[index + 1]:
                    return at + index
        return 0

    @cython.cfunc
    @cython.exceptval(0, check=True)
    def digest(self, key: uint64_t, at: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> uint64_t:
        while stop - at >= 7:
            key = blend(key, self.number(at, 7))
            at += 7
        return blend(key, self.number(at, stop - at))
