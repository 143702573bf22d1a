"""The config's `[metrics]` and `[eve]` sections."""

from pathlib import Path
from typing import Annotated

from gateway.core.listen import listen_address
from gateway.core.section import After, Limits, Section


class MetricsSettings(Section):
    listen: Annotated[str, After(listen_address)] = "127.0.0.1:9477"
    max_devices: Annotated[int, Limits(ge=0, le=4096)] = 256  # that get series of their own


class EveSettings(Section):
    file: Path | None = None  # eve.json in the logs directory by default
    max_mib: Annotated[int, Limits(ge=1, le=65536)] = 64  # of the file and its predecessors together
