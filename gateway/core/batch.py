# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""The unit of work that travels down the pipeline."""

import cython
from cython.cimports.gateway.core.memory import Memory
from cython.cimports.gateway.core.records import BATCH, Due, FlowFacts, Frame, Packet

from gateway.core.sighting import Interface

MAX_FRAMES = BATCH  # quicker on a file, but more than the evidence's ring holds
FEW_FRAMES = 1024  # safe for every reader


@cython.cclass
class Batch(Memory):
    """A source sets `data`, `frames` and `interfaces`; the stages fill in the rest.

    The bytes last until the source's next batch. A batch without frames moves the clock to `idle_time`.
    """

    def __init__(self, interfaces: list[Interface], capacity: cython.int = FEW_FRAMES) -> None:
        self.interfaces = interfaces
        self.capacity = max(1, min(capacity, BATCH))
        self.data = b""
        self.frames = cython.cast(cython.pointer[Frame], self.zeroed(BATCH, cython.sizeof(Frame)))
        self.packets = cython.cast(cython.pointer[Packet], self.zeroed(BATCH, cython.sizeof(Packet)))
        self.flow_facts = cython.cast(cython.pointer[FlowFacts], self.zeroed(BATCH, cython.sizeof(FlowFacts)))
        self.eventful = cython.cast(cython.p_int, self.zeroed(BATCH, cython.sizeof(cython.int)))
        self.dues = cython.cast(cython.pointer[Due], self.zeroed(BATCH, cython.sizeof(Due)))

    def frame(self, index: cython.int) -> tuple[int, int, int, bytes]:
        """Time, link type, length on the wire, and a copy of the bytes."""
        if not 0 <= index < self.frame_count:
            raise IndexError(index)
        frame: cython.pointer[Frame] = self.frames + index
        return frame.time, frame.link, frame.length, bytes(self.data[frame.offset : frame.offset + frame.captured])

    def packet_frames(self) -> list[int]:
        """For each packet, the index of its frame."""
        index: cython.int
        return [self.packets[index].frame for index in range(self.packet_count)]

    def due_frames(self) -> list[int]:
        """For each row, the index of its frame."""
        row: cython.int
        return [self.packets[self.dues[row].packet].frame for row in range(self.due_count)]

    def times(self) -> list[int]:
        """Of each frame."""
        index: cython.int
        return [self.frames[index].time for index in range(self.frame_count)]
