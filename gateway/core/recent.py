"""A table with a cap and an expiry, as every table that packets fill must have."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Recent(Generic[Key, Value]):
    """Forgets an entry `lifetime` ns after it was last put, and the oldest one when there are more than `most`."""

    def __init__(self, most: int, lifetime: int) -> None:
        self._most, self._lifetime = most, lifetime
        self._entries: OrderedDict[Key, tuple[int, Value]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Key, clock: int) -> Value | None:
        entry = self._entries.get(key)
        return entry[1] if entry and clock - entry[0] < self._lifetime else None

    def put(self, key: Key, value: Value, clock: int) -> Value:
        self._entries[key] = clock, value
        self._entries.move_to_end(key)
        if len(self._entries) > self._most:
            self._entries.popitem(last=False)
        return value

    def shed(self, size: Callable[[Value], int], most: int) -> None:
        """Forget the oldest entries, until the sizes of the rest add up to no more than `most`."""
        excess = sum([size(value) for _, value in self._entries.values()]) - most
        while excess > 0:
            excess -= size(self._entries.popitem(last=False)[1][1])

    def discard(self, key: Key) -> None:
        self._entries.pop(key, None)

    def items(self, clock: int) -> Iterator[tuple[Key, Value]]:
        return ((key, value) for key, (put, value) in self._entries.items() if clock - put < self._lifetime)
