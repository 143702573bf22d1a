"""The config's `[quarantine]` section."""

import re
from dataclasses import field
from typing import Annotated, Literal

from gateway.core.section import After, Before, Limits, OneOrMore, Seconds, Section
from gateway.detectors.registry import KINDS, KindName
from gateway.incidents.kind import Kind
from gateway.incidents.suppression import DeviceName

MOST_HELD = 256  # devices, by hand and automatically together


def _quarantinable(name: str) -> str:
    if all(kind.quarantine == "never" for kind in KINDS.values() if name in (kind.name, kind.family)):
        raise ValueError("this kind has no attacking device to quarantine")
    return name


Mode = Annotated[
    Literal["off", "dry-run", "enforce"], Before(lambda text: re.sub("[ _]", "-", str(text).strip().lower()))
]


class QuarantineSettings(Section):
    mode: Mode = "off"
    kinds: dict[Annotated[KindName, After(_quarantinable)], Mode] = field(default_factory=dict)
    duration: Seconds = 600
    max_devices: Annotated[int, Limits(ge=1, le=MOST_HELD // 2)] = 8
    allow: Annotated[tuple[DeviceName, ...], OneOrMore, Limits(max_length=1024)] = ()

    def mode_for(self, kind: Kind) -> Mode:
        """A kind's own setting comes before its family's, and that before `mode`."""
        if kind.quarantine == "never":
            return "off"
        usual = self.mode if kind.quarantine == "mode" else "off"
        return self.kinds.get(kind.name) or self.kinds.get(kind.family) or usual

    @property
    def modes(self) -> set[Mode]:
        """Those in use, but for `off`."""
        return {self.mode_for(kind) for kind in KINDS.values()} - {"off"}
