"""The daemon: one loop that reads the ring, runs the pipeline, and does the other threads' errands in between."""

import logging
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from gateway.config import Config
from gateway.core import places
from gateway.core.backlog import Backlog
from gateway.core.device import Activity, Device
from gateway.core.errors import UserError
from gateway.core.listen import OFF
from gateway.daemon import interfaces
from gateway.daemon.control import ControlServer, Message
from gateway.daemon.decisions import Decisions
from gateway.daemon.inbox import Inbox
from gateway.daemon.interfaces import Survey
from gateway.daemon.journal import Journal
from gateway.daemon.keeper import Keeper
from gateway.daemon.latency import Latency
from gateway.daemon.legibility import Legibility
from gateway.daemon.metrics_server import MetricsServer
from gateway.daemon.responder import Responder
from gateway.daemon.sources import NO_QUARANTINE, open_source, summary, verify
from gateway.daemon.systemd import Notifier
from gateway.daemon.tuning import release_start_up, tune_latency
from gateway.daemon.wall_clock import WallClock
from gateway.detectors.bundle import Bundle, load_bundle
from gateway.outputs import eve, prometheus
from gateway.outputs.eve_log import EveLog
from gateway.outputs.notify.secrets import hand_over
from gateway.outputs.snapshot import PAUSE, Rates, Snapshot
from gateway.pipeline import Pipeline

TICK_SECONDS = 0.5  # the longest between two batches, however silent the link
WAITING_SECONDS = 0.005  # the same, while an alert waits for its quarantine
GATHER_SECONDS = 150e-6  # the least between two: on a busy link, a batch for each packet would take the whole core
DRAIN_SECONDS = 1  # at the end, for what is still in the ring
SLOTS_A_STEP = 16  # of the table of devices

log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, load: Callable[[], Config], as_json: bool = False, socket_path: Path | None = None) -> None:
        """`load` gives the config, at the start and at each reload."""
        self._load, self._socket_path = load, socket_path
        self._inbox, self._notifier = Inbox(), Notifier()
        self._signals: set[int] = set()
        signal.set_wakeup_fd(self._inbox.bell)
        for number in signal.SIGHUP, signal.SIGTERM, signal.SIGINT:
            signal.signal(number, lambda number, _: self._signals.add(number))

        self.config = config = load()
        self._survey = interfaces.follow(lambda survey: self._inbox.call(lambda: self._resurvey(survey), None))
        verify(config, self._survey)
        self.pipeline = Pipeline(config, load_bundle(config.model), os.urandom(16), live=True)
        self._capture = open_source(config.capture)
        self._legibility = Legibility(self.pipeline.extractor.decoder)
        self._journal = Journal(self._eve_log(config), as_json)
        self._keeper = Keeper(self.pipeline)
        self._decisions = Decisions(self._keeper, self.pipeline.inventory, self._inbox, self._apply_decisions)
        self._responder = Responder(config, self.pipeline, self._problems)
        self._wall_clock = WallClock(self.pipeline.extractor.clock)
        self._latency, self._rates, self._seats = Latency(), Rates(), prometheus.DeviceSeats()
        self._census = self._inbox.start(self._take_census())
        self._metrics: MetricsServer | None = None
        self._networks: list[str] = []
        self._reload_error: str | None = None
        self._reloading, self._hangups = threading.Lock(), Backlog[None]("reload", self._reload_unasked, 2)
        self._started = time.monotonic()

    def run(self) -> None:
        """Until SIGTERM or SIGINT."""
        with ExitStack() as stack:
            stack.callback(self._responder.close)
            self._metrics = self._metrics_server(self.config)
            self._open_control(stack)
            self._resurvey(self._survey)
            self._keeper.start(self._journal.eve_log.path if self._journal.eve_log else None)
            stack.callback(self._keeper.close)
            for detector in self.pipeline.detectors:
                with suppress(UserError):  # it is reported if a packet needs that model
                    detector.warm_up()
            release_start_up()
            tune_latency()
            if self.config.capture.read:
                log.warning("%s", NO_QUARANTINE)
            self._tick()
            self._notifier.ready(self._summary())
            stack.callback(self._finish)
            self._loop()

    def _loop(self) -> None:
        source, errands = self._capture, self._inbox.readable
        polled: int | None = -1
        next_tick = 0.0
        while not self._signals or self._obey_signals():
            if polled != source.descriptor:
                poller, polled = select.poll(), source.descriptor
                for descriptor in filter(None, (errands, polled)):
                    poller.register(descriptor, select.POLLIN)
            patience = WAITING_SECONDS if self._responder.waiting else TICK_SECONDS
            ready = poller.poll(0 if source.behind else 1000 * patience)
            began = time.monotonic()
            self._step()
            for descriptor, happened in ready:
                if descriptor == errands:
                    self._inbox.work(time.monotonic() - began)
                elif happened & select.POLLERR:
                    self._capture.clear_error()
            if began >= next_tick:
                next_tick = began + TICK_SECONDS
                self._tick()
            if not source.behind and (rest := began + GATHER_SECONDS - time.monotonic()) > 0:
                time.sleep(rest)

    def _step(self) -> None:
        batch = self._capture.read(time.time_ns())
        self._wall_clock.follow(batch, self._capture.behind)
        events = self.pipeline.process(batch)
        if batch.due_count:
            self._latency.observe(batch, time.time_ns())
        if events := self._responder.process(batch, events):
            self._journal.report(events, self._keeper.note)

    def _tick(self) -> None:
        self._notifier.feed_watchdog()
        self._legibility.tick(time.monotonic())
        if self.config.capture.read:  # its state changes with no survey
            self._notifier.status(self._summary())
        self._responder.notifier.tick()
        self._announce_devices()
        self._keeper.tick()
        if self._census.done() and self._rates.due(time.monotonic()):
            self._census.result()  # raises what the last one did
            self._census = self._inbox.start(self._take_census())

    def _take_census(self) -> Iterator[None]:
        """Note the routers, and the counters from which rates are worked out."""
        now, decoder = time.monotonic(), self.pipeline.extractor.decoder
        once = decoder.frames - decoder.duplicates, decoder.bytes - decoder.duplicate_bytes
        counters: dict[str, tuple[int, ...]] = {"": (*once, self._capture.drops())}
        for activities in self._activities():
            self.pipeline.inventory.note_routers(activities)
            counters.update((activity.device.mac, activity[1:5]) for activity in activities)
            yield
        self._rates.sample(now, counters)

    def _activities(self) -> Iterator[list[Activity]]:
        extractor = self.pipeline.extractor
        slots = range(0, extractor.tables.devices_size, SLOTS_A_STEP)
        return (extractor.devices.listing(first, SLOTS_A_STEP) for first in slots)

    def _announce_devices(self, at_once: bool = False) -> None:
        for profile in self._keeper.arrivals.due(self.pipeline.extractor.clock.now, at_once):
            device = self.pipeline.inventory.named(Device(profile.mac, None, profile.addresses))
            self._journal.new_device(record := eve.new_device_record(device, profile.first_seen))
            self._responder.notifier.offer(record)

    def _apply_decisions(self) -> None:
        self.pipeline.configure(self.config, self.pipeline.bundle, self._networks)
        self._responder.resurvey(self._survey)
        self._responder.notifier.refresh()

    def _obey_signals(self) -> bool:
        """False when it is time to stop."""
        if self._signals.pop() != signal.SIGHUP:
            return False
        self._hangups.put(None)
        return True

    def _finish(self) -> None:
        self._notifier.stopping()
        deadline = time.monotonic() + DRAIN_SECONDS
        self._step()
        while self._capture.behind and time.monotonic() < deadline:
            self._step()
        self._journal.report(self._responder.finish(self.pipeline.finish()), self._keeper.note)
        self.pipeline.inventory.note_routers(self.pipeline.extractor.devices.listing())
        self._announce_devices(at_once=True)
        self._journal.write(eve.stats_record(self._stats(), time.time_ns()))
        self._journal.flush()

    def _resurvey(self, survey: Survey) -> None:
        self._survey = survey
        self.pipeline.extractor.devices.know_routers(survey.routers)
        self._responder.resurvey(survey)
        if (networks := self._local_networks(self.config)) != self._networks:
            self.pipeline.configure(self.config, self.pipeline.bundle, networks)
            self._networks = self._keeper.networks = networks
            log.info("local networks: %s", ", ".join(networks))
        self._capture.arrange(self.config.capture, survey)
        self._notifier.status(self._summary())

    def _local_networks(self, config: Config) -> list[str]:
        return list(map(str, config.local_networks)) or self._survey.local_networks(config.capture.interfaces)

    def _reload(self) -> Message:
        """Runs in another thread, where reading and checking the files holds up no packet."""
        with self._reloading:
            self._notifier.reloading()
            try:
                config = self._load()
                bundle = load_bundle(config.model, self.pipeline.bundle)
                self._inbox.call(lambda: self._configure(config, bundle))
            except (UserError, OSError, ValueError) as error:
                self._reload_error = str(error)
                log.error("not reloaded, so the old config and bundle stay: %s", error)
                raise UserError(self._reload_error) from error
            finally:
                self._notifier.ready(self._inbox.call(self._summary))
            self._reload_error = None
        log.info("reloaded; the model is %s", bundle.identity)
        return {"model": bundle.identity}

    def _reload_unasked(self, _: None) -> None:
        with suppress(UserError):
            self._reload()

    def _configure(self, config: Config, bundle: Bundle) -> None:
        """All of it or, on UserError, none."""
        if len({(each.table_scale, each.capture.ring_mib, each.capture.read) for each in (config, self.config)}) > 1:
            raise UserError("`table_scale`, `ring_mib` and `read` cannot change while it runs. Restart the daemon.")
        # Only on a change: closing the trial socket holds the loop up for 10 ms or more.
        if config.capture != self.config.capture or config.capture.read:
            verify(config, self._survey)
        eve_log = self._eve_log(config)
        with ExitStack() as undo:
            moved = config.metrics.listen != self.config.metrics.listen
            if metrics := self._metrics_server(config) if moved else None:
                undo.callback(metrics.close)
            respond = self._responder.prepare(config)
            self.pipeline.configure(config, bundle, self._local_networks(config))
            undo.pop_all()
        respond()
        if moved:
            if self._metrics:
                self._metrics.close()
            self._metrics = metrics
        self.config, self._journal.eve_log = config, eve_log
        self._resurvey(self._survey)

    @staticmethod
    def _eve_log(config: Config) -> EveLog | None:
        try:
            return EveLog(places.eve_file(config.eve.file), config.eve.max_mib << 20)
        except UserError as error:
            if config.eve.file:
                raise
            log.warning("running without an EVE file: %s", error)  # started by hand, without root
            return None

    def _metrics_server(self, config: Config) -> MetricsServer | None:
        if config.metrics.listen == OFF:
            return None
        return MetricsServer(
            config.metrics.listen, lambda: self._inbox.compose(self._scrape()), lambda: self._inbox.call(self._problems)
        )

    def _open_control(self, stack: ExitStack) -> None:
        try:
            stack.callback(ControlServer(self._socket_path or places.control_socket(), self._answer).close)
        except UserError as error:
            if self._socket_path:
                raise
            log.warning("running without a control socket: %s", error)  # started by hand, perhaps beside the service

    def _scrape(self) -> Iterator[str]:
        snapshot = yield from self._snapshot()
        yield from prometheus.lines(snapshot, self._seats, self.config.metrics.max_devices)
        yield from chain.from_iterable(self._responder.collect())

    def _status(self) -> Iterator[str]:
        snapshot = yield from self._snapshot()
        yield from snapshot.status()

    def _answer(self, request: Message) -> Message | bytearray:
        """Runs in a control client's thread."""
        match request.get("command"):
            case "status":
                return self._inbox.compose(self._status())
            case "reload":
                if request["by_root"]:
                    hand_over(request.get("secrets", {}))
                return self._reload()
            case "quarantine":
                if self.config.capture.read and request.get("action") == "add":
                    raise UserError(f"{NO_QUARANTINE}. Block the device on the router.")
                return self._inbox.call(lambda: self._responder.command(request))
            case "device" | "expect" | "save":
                return self._decisions.obey(request)
            case unknown:
                raise UserError(f"the daemon knows no command {unknown!r}. Restart it if it was upgraded.")

    def _summary(self) -> str:
        return summary(self._capture.watched())

    def _problems(self) -> list[str]:
        blind = [f"blind: {name} is {state}" for name, state, *_ in self._capture.watched() if state != "up"]
        blind += filter(None, [self._legibility.problem])
        unwritten = [f"cannot write to {output.name}" for output in self._journal.outputs if output.failing]
        return blind + unwritten + self.pipeline.problems() + self._responder.problems() + self._keeper.problems()

    def _stats(self) -> dict[str, Any]:
        decoder = self.pipeline.extractor.decoder
        return self.pipeline.stats() | {
            "packets": decoder.frames - decoder.duplicates,
            "bytes": decoder.bytes - decoder.duplicate_bytes,
            "kernel_drops": self._capture.drops(),
            "clock_steps": self._wall_clock.steps,
            "records_lost": {output.name: output.lost for output in (*self._journal.outputs, self._keeper.backlog)},
        }

    def _snapshot(self) -> Generator[str, None, Snapshot]:
        incidents = []
        for incident in list(self.pipeline.tracker.open):
            incidents.append(self._responder.mark(incident))
            yield PAUSE
        problems = self._problems()
        yield PAUSE
        now = time.monotonic()
        return Snapshot(
            time=time.time_ns(),
            uptime=now - self._started,
            stats=self._stats(),
            interfaces=self._capture.watched(),
            networks=self._networks,
            activities=self._activities(),
            inventory=self.pipeline.inventory,
            routers=self._survey.routers,
            incidents=incidents,
            alerts=dict(self.pipeline.tracker.alerts),
            latency=self._latency.histogram(),
            baseline=self._rates.baseline(now),
            reload_error=self._reload_error,
            problems=problems,
            undelivered=self._responder.notifier.undelivered(),
        )
