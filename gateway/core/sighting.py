# cython: annotation_typing=False, infer_types=True, cdivision=False, wraparound=True, nonecheck=True
"""Where and when a packet was captured."""

from dataclasses import dataclass
from typing import NamedTuple


class Interface(NamedTuple):
    name: str | None = None  # None where a file does not say
    file: str | None = None  # None on a live link
    vlan: int = 0  # only of what never leaves its link: ARP, NDP and DHCP. 0 if it has no tag.


UNNAMED = Interface()


@dataclass(frozen=True)
class Sighting:
    clock: int  # the pipeline's, in ns. It never goes back, so spans of time are measured on it.
    time: int  # ns since 1970, as captured
    frame: int  # from 1 in its file
    interface: Interface = UNNAMED
