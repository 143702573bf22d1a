"""Keeps the store up to date. The packet loop only hands things over; a thread of its own does the writing."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from ipaddress import ip_address, ip_network
from pathlib import Path
from socket import IPPROTO_TCP, IPPROTO_UDP

import orjson

from gateway.core import places
from gateway.core.backlog import Backlog
from gateway.core.domains import suffix_rules
from gateway.core.durations import SECOND
from gateway.core.errors import UserError
from gateway.core.section import validated
from gateway.detectors.registry import SEVERITIES
from gateway.incidents.suppression import Suppression
from gateway.inventory.arrivals import Arrivals
from gateway.inventory.changes import Changes
from gateway.inventory.leases import Lease, LeaseFiles
from gateway.inventory.store.file import StoreFile
from gateway.inventory.store.reader import Store
from gateway.inventory.store.restore import restore
from gateway.inventory.store.writer import Record, Writer
from gateway.outputs.history import EveFiles
from gateway.pipeline import Pipeline

SAVE_SECONDS = 285  # so that the write has ended within five minutes
EARLY_SECONDS = 2  # between two early saves, which hold only incidents and what is known of the devices themselves
EARLY_SAVES = 16  # for devices alone, between two full ones
LEASE_SECONDS = 5
LEASES_A_TICK = 32
MAX_INCIDENTS = 512  # that wait to be written
MAX_JOBS = 1024
LOG_TAIL = 512 << 10  # bytes
FLUSH_SECONDS = 5
UNHEALTHY_SECONDS = 86400  # after a store was set aside, unless its file is removed before

log = logging.getLogger(__name__)

Job = Callable[[Writer], object]
Expected = dict[int, tuple[Suppression, str | None, int]]  # by incident: with its device's MAC, and when it was added


class Keeper:
    def __init__(self, pipeline: Pipeline, path: Path | None = None) -> None:
        self._pipeline, self._inventory = pipeline, pipeline.inventory
        self.expected: Expected = {}
        self.networks: Sequence[str] = ()  # the local ones. A lease of another is not of this network's.
        self.file: StoreFile | None = None
        self._refusal: str | None = None
        self._incidents: dict[int, Record] = {}
        self._urgent = False
        self._written = threading.Event()
        self._written.set()
        self._saved_clock = pipeline.extractor.clock.now
        self._saved = self._saved_early = self._leases_read = time.monotonic()
        self._early_saves = 0
        self._set_aside: tuple[Path | None, float] = None, 0
        self._lease_files = LeaseFiles()
        self._lease_networks: Sequence[str] = ()
        self._leases: list[Lease] = []  # still to apply
        self._holders: set[str | None] = set()  # of leases, as last read
        self._applied_holders = self._holders
        suffix_rules()
        self._open(path or places.store_file())
        self.arrivals = Arrivals(self._inventory, self._saved_clock)
        self.backlog = Backlog[Job]("store", self.file.write if self.file else lambda _: None, MAX_JOBS)
        self._lease_reader = Backlog[None]("leases", lambda _: self._read_leases(), 1)

    def start(self, eve_file: Path | None) -> None:
        """Call it once `networks` is set."""
        self._read_leases()
        self._apply_leases(len(self._leases))
        if self.file:
            self.backlog.put(partial(_take_in, eve_file))
            self._hand_over()

    def note(self, record: Record) -> None:
        """An incident's record. Updates wait for the next full save."""
        if self.file and (len(self._incidents) < MAX_INCIDENTS or record["flow_id"] in self._incidents):
            self._incidents[record["flow_id"]] = record
            self._urgent |= record["event_type"] != "incident_update"
        elif self.file:
            self.backlog.lost += 1

    def tick(self) -> None:
        now, changes = time.monotonic(), self._inventory.changes
        if now - self._leases_read >= LEASE_SECONDS:
            self._leases_read = now
            self._lease_reader.put(None)
        self._apply_leases(LEASES_A_TICK)
        if not (self.file and changes and self._written.is_set()):  # changes gather while the disk refuses
            return
        if self.file.set_aside != self._set_aside[0]:
            self._set_aside = self.file.set_aside, now
            self._inventory.restate()
            self.expect(self.expected)
            self._hand_over()
        elif max(now - self._saved, (self._pipeline.extractor.clock.now - self._saved_clock) / 1e9) >= SAVE_SECONDS:
            self._hand_over()
        elif now - self._saved_early >= EARLY_SECONDS and (
            self._urgent or (changes.urgent and self._early_saves < EARLY_SAVES)
        ):
            self._hand_over(early=True)

    def save(self) -> threading.Event:
        """Have all that has changed written. The event says when it is on the disk."""
        if not self.file:
            raise UserError(f"the daemon runs without a store: {self._refusal}")
        if self.backlog.failing or self.backlog.flush(0) > MAX_JOBS // 2:
            raise UserError(f"the daemon cannot write to {self.file.path} now. See `journalctl -u gateway`.")
        return self._hand_over()

    def expect(self, expected: Expected) -> None:
        self._apply_expected(expected)
        rows = [(key, orjson.dumps(entry.given()).decode(), *rest) for key, (entry, *rest) in expected.items()]
        self.backlog.put(partial(Writer.put_expected, rows=rows))  # type: ignore[arg-type]

    def erase(self, job: Job) -> None:
        """Do a job that deletes something, and leave no trace of that in the file."""
        assert self.file
        self.backlog.put(job)
        self.backlog.put(self.file.scrub)

    def close(self) -> None:
        self._lease_reader.close()
        if self.file:
            self._hand_over()
            if self.backlog.flush(FLUSH_SECONDS):
                log.error("the latest changes never reached %s", self.file.path)
            else:
                self.file.close()
            self.file = None
        self.backlog.close()

    def problems(self) -> list[str]:
        found = [f"the store is not in use: {self._refusal}"] if self._refusal and self._faulty else []
        aside, when = self._set_aside
        if aside and time.monotonic() - when < UNHEALTHY_SECONDS and aside.exists():
            found.append(f"the store was damaged, and is set aside as {aside}. Move that file away to clear this")
        return found + ["cannot write to the store"] * self.backlog.failing

    def _apply_expected(self, expected: Expected) -> None:
        self.expected = expected
        self._pipeline.suppressions.expected = [entry for entry, *_ in expected.values()]

    def _open(self, path: Path) -> None:
        self._faulty = False
        try:
            self.file = StoreFile(path)  # refused if started by hand: without root, or beside the service
            self._faulty = True
            self.file.read(self._load)
        except (UserError, OSError) as error:
            if self.file:
                self.file.close()
            self.file, self._refusal = None, str(error)
            log.warning("running without a store: %s", error)
        if self.file:
            self._inventory.record()
        self._pipeline.configure(self._pipeline.config, self._pipeline.bundle)
        history, protocols = self._pipeline.extractor.history, {"TCP": IPPROTO_TCP, "UDP": IPPROTO_UDP}
        for profile in self._inventory.profiles.values():
            for service in profile.services.values():
                for address in profile.addresses if service.protocol in protocols and not service.suspect else ():
                    if (":" in address) == (":" in service.address):
                        history.remember(address, service.address, protocols[service.protocol], service.port)

    def _load(self, store: Store) -> None:
        try:
            restore(store, self._inventory)
            expected = {
                incident: (validated(Suppression, orjson.loads(entry)), mac, added)
                for incident, entry, mac, added in store.db.execute("SELECT * FROM expected")
            }
        except Exception:
            self._inventory.clear()
            raise
        self._apply_expected(expected)

    def _hand_over(self, early: bool = False) -> threading.Event:
        inventory, clock = self._inventory, self._pipeline.extractor.clock.now
        now, self._saved_early = inventory.now(clock), time.monotonic()
        self._early_saves = self._early_saves + 1 if early else 0
        if not early:
            self._saved, self._saved_clock = self._saved_early, clock
            inventory.expire(now)
        changes, records = inventory.take_changes(devices_only=early), list(self._incidents.values())
        self._incidents, self._urgent = {}, False
        self.backlog.put(partial(write, changes, records, now // SECOND))
        if changes.exempted:
            self.erase(lambda writer: [*map(writer.erase_history, changes.exempted)])
        written = self._written = threading.Event()
        self.backlog.put(lambda _: written.set())
        return written

    def _read_leases(self) -> None:
        if self.networks != self._lease_networks:
            self._lease_networks = self.networks
            self._lease_files.reread()
        if (leases := self._lease_files.changed(self._inventory.settings.leases)) is not None:
            networks = [ip_network(network) for network in self.networks]
            addresses = ((lease, ip_address(lease.address)) for lease in leases)
            local = [lease for lease, each in addresses if each.version == 6 or any(each in net for net in networks)]
            self._holders = {lease.mac for lease in local}
            self._leases = sorted(local, key=lambda lease: ":" not in lease.address)

    def _apply_leases(self, most: int) -> None:
        leases = self._leases
        if self._holders is not self._applied_holders:
            self._applied_holders = self._holders
            self._inventory.end_leases(self._applied_holders)
        for _ in range(min(most, len(leases))):
            self._inventory.lease(*leases.pop()[:3])


def write(changes: Changes, records: Iterable[Record], now: int, writer: Writer) -> None:
    writer.save(changes, now)
    writer.put_incidents(records, SEVERITIES)
    writer.tidy(now)


def _take_in(eve_file: Path | None, writer: Writer) -> None:
    """The log's incidents: once all of them, and at later starts those that a crash may have kept from the store."""
    store = Store(writer.db)
    taken, latest = store.state("eve_taken"), store.state("latest_incident") or 0
    unended = {number for (number,) in writer.db.execute("SELECT id FROM incidents WHERE NOT ended")}
    records = (record for record, _ in EveFiles(eve_file, LOG_TAIL if taken else None)) if eve_file else ()
    try:
        missing = (each for each in records if not taken or each["flow_id"] > latest or each["flow_id"] in unended)
        writer.put_incidents(missing, SEVERITIES)
    except UserError as error:
        log.warning("earlier incidents are not taken into the store: %s", error)
    else:
        if not taken:
            writer.prune_incidents()
            writer.keep("eve_taken", True)
