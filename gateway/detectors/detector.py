"""What a detector is. docs/architecture.md shows how to add one."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from gateway.core.batch import Batch
from gateway.core.networks import Networks
from gateway.core.section import Section
from gateway.detectors.bundle import Bundle
from gateway.incidents.finding import Finding
from gateway.incidents.kind import Kind
from gateway.incidents.suppression import Suppressions
from gateway.inventory.inventory import Inventory
from gateway.track.extractor import Extractor

DETECTORS: list[type["Detector"]] = []


class DetectorSettings(Section):
    enabled: bool = True


@dataclass
class Site:
    """What all detectors share. A reload may replace bundle, networks and sensitivity before it configures them."""

    extractor: Extractor
    inventory: Inventory
    suppressions: Suppressions
    bundle: Bundle
    networks: Networks
    sensitivity: str
    live: bool = False  # packets do not wait, so slow work belongs in the background
    on_wants: Callable[[], None] = lambda: None  # tells the pipeline that a detector's have changed


class Detector:
    """A subclass that has a `name` is registered, and gets a section of the config under that name."""

    name: ClassVar[str]
    kinds: ClassVar[tuple[Kind, ...]]
    wants: tuple[type, ...] = ()  # the types of observation that `observe` gets
    Settings: ClassVar[type[DetectorSettings]] = DetectorSettings
    counters: ClassVar[Mapping[str, str]] = {}  # attributes that are counted in `stats` and metrics, with their help
    most_open: ClassVar[int] = 64  # incidents. Each lasts a minute at least, so this also bounds a minute's alerts.

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            DETECTORS.append(cls)

    def __init__(self, site: Site) -> None:
        self.site = site

    @property
    def left_out(self) -> int:
        """Attacks that it had no room to report."""
        return 0

    def configure(self, settings: Any) -> None:
        """Called at the start and at each reload. A UserError refuses the config."""
        self.settings = settings

    def want(self, observations: type, wanted: bool = True) -> None:
        """Get a type of observation from the next one on, or stop getting it. Each one that is given costs time."""
        if wanted != (observations in self.wants):
            self.wants = (*self.wants, observations) if wanted else tuple(set(self.wants) - {observations})
            self.site.on_wants()

    def warm_up(self) -> None:
        """Load what is otherwise loaded at its first use. The daemon calls it once, before its first packet."""

    def observe(self, observation: Any, inventory: Inventory) -> Iterable[Finding]:
        return ()

    def tick(self, clock: int) -> Iterable[Finding]:
        """Called at the end of each minute of packet time that had an observation. Give findings `made=clock`."""
        return ()

    def process(self, batch: Batch) -> Iterable[Finding]:
        """For a detector with compiled code of its own: each batch, once it is tracked."""
        return ()

    def finish(self) -> Iterable[Finding]:
        """What is still unreported when the packets end."""
        return ()

    def stats(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.counters}

    def problems(self) -> list[str]:
        """What keeps it from working. The daemon is unhealthy while there are any."""
        return []
