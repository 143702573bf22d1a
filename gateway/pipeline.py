"""The one pipeline behind replay, the daemon and the trainer's evaluation.

frames -> decode -> track -> observations -> inventory -> detectors -> findings -> tracker -> events
"""

from collections.abc import Sequence
from typing import Any, TypeVar

from gateway.config import Config
from gateway.core.batch import Batch
from gateway.core.networks import PRIVATE, Networks
from gateway.detectors.bundle import Bundle
from gateway.detectors.detector import Detector, Site
from gateway.detectors.faults import Faults
from gateway.detectors.registry import DETECTORS
from gateway.dispatcher import Dispatcher
from gateway.incidents.incident import Event
from gateway.incidents.suppression import Suppressions
from gateway.incidents.tracker import Tracker
from gateway.inventory.inventory import Inventory
from gateway.protocols.tap import Tap
from gateway.track.extractor import Extractor

Wanted = TypeVar("Wanted", bound=Detector)


class Pipeline:
    def __init__(self, config: Config, bundle: Bundle, key: bytes = b"", live: bool = False) -> None:
        """`key` keys the tables' hash: random on a live link, fixed in replay so that it repeats exactly."""
        self.extractor = Extractor(bundle.manifest.flow.features, key, config.table_scale)
        self.extractor.decoder.tunnels.guesses = not live
        self.tap = Tap(self.extractor.tables, key, config.table_scale)
        self.inventory = Inventory(config.table_scale)
        self.suppressions = Suppressions(self.inventory)
        self.tracker = Tracker(self.suppressions, self.inventory)
        self.site = Site(
            self.extractor, self.inventory, self.suppressions, bundle, Networks(), config.sensitivity, live
        )
        self.detectors = [detector(self.site) for detector in DETECTORS]
        self._faults = Faults(tolerated=live)
        self._dispatcher = Dispatcher(self.inventory, self.tracker, self._faults)
        self._apply(config, bundle, PRIVATE)

    def detector(self, wanted: type[Wanted]) -> Wanted:
        return next(detector for detector in self.detectors if isinstance(detector, wanted))

    def configure(self, config: Config, bundle: Bundle, default_networks: Sequence[object] = PRIVATE) -> None:
        """Change config and bundle between two batches. Statistics and incidents stay; on an error, all does."""
        before = self.config, self.bundle, self._default_networks
        try:
            self._apply(config, bundle, default_networks)
        except Exception:
            self._apply(*before)
            raise

    def process(self, batch: Batch) -> list[Event]:
        self.extractor.process(batch)
        clock = self.extractor.clock.now
        found = [(detector, finding) for detector in self._batch_readers for finding in detector.process(batch)]
        return self._dispatcher.process(self.tap.process(batch, clock), found, clock)

    def finish(self) -> list[Event]:
        """Close the open incidents."""
        return self._dispatcher.finish(self.tap.finish(), self.detectors)

    def stats(self) -> dict[str, Any]:
        """Counters since the start, as EVE's `stats`."""
        decoder = self.extractor.decoder
        return {
            "packets": decoder.frames,
            "bytes": decoder.bytes,
            "duplicates": decoder.duplicates,
            "undecoded": sum(decoder.undecoded.values()),
            "undecoded_by_reason": decoder.undecoded,
            **{name: value for detector in self.detectors for name, value in detector.stats().items()},
            "alerts": self.tracker.alerts.total(),
            "suppressed": self.tracker.suppressed.total(),
            "alerts_left_out": self.tracker.left_out + sum(detector.left_out for detector in self.detectors),
            **self.tap.stats(),
            "time_jumps": self.extractor.clock.jumps,
            "tables": self.extractor.tables.use,
            "inventory": self.inventory.stats(),
            "model": self.bundle.identity,
        }

    def problems(self) -> list[str]:
        return self._faults.problems() + [problem for detector in self.detectors for problem in detector.problems()]

    def _apply(self, config: Config, bundle: Bundle, default_networks: Sequence[object]) -> None:
        self.config, self.bundle, self._default_networks = config, bundle, default_networks
        networks = self.extractor.devices.networks = Networks(config.local_networks or default_networks)
        self.extractor.decoder.tunnels.configure(config.capture.mirrors, networks)
        self.tap.observer.use(networks)
        self.site.bundle, self.site.networks, self.site.sensitivity = bundle, networks, config.sensitivity
        self.inventory.configure(config.inventory, config.devices)
        self.suppressions.configured = config.suppress
        for detector in self.detectors:
            detector.configure(getattr(config, detector.name))
        enabled = [detector for detector in self.detectors if getattr(config, detector.name).enabled]
        self._batch_readers = [detector for detector in enabled if type(detector).process is not Detector.process]
        self._dispatcher.enable(enabled)
        self.site.on_wants = self._dispatcher.subscribe
