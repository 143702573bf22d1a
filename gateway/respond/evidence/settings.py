"""The config's `[evidence]` section."""

from pathlib import Path
from typing import Annotated

from gateway.core.section import Limits, Section


class EvidenceSettings(Section):
    enabled: bool = True
    directory: Path | None = None  # `evidence` by default; a relative one is in the state directory
    payload: bool = False
    max_mib: Annotated[int, Limits(ge=2, le=4096)] = 32
