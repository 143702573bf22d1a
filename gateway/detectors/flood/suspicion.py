# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Adds up the model's verdicts for each host, as a scanner and as a victim.

An attack verdict adds 1, a benign one takes half of that away, and the sum halves every 15 s. So a model that is wrong
now and then about a busy host opens nothing, however long that lasts.
"""

from __future__ import annotations

from collections.abc import Sequence

import cython
import numpy as np
from cython.cimports.gateway.core.batch import Batch
from cython.cimports.gateway.core.memory import Memory
from cython.cimports.gateway.core.networks import same
from cython.cimports.gateway.core.records import SECOND, Address, Due, Packet
from cython.cimports.gateway.detectors.flood.suspicion import HALF_LIFE, MOST, REPORTS, Case, Host
from cython.cimports.gateway.detectors.flood.verdict import Verdict, verdict_on
from cython.cimports.gateway.track.tables import Tables
from cython.cimports.libc.math import exp2
from cython.cimports.libc.stdint import int64_t, uint64_t

from gateway.detectors.flood import model


@cython.cfunc
@cython.exceptval(check=False)
def shift(
    case: cython.pointer[Case], host: cython.pointer[Address], clock: int64_t, change: cython.float
) -> cython.void:
    if not same(cython.address(case.host), host):
        case.host = host[0]
        case.amount = 0
    elif case.amount:
        case.amount *= exp2(cython.cast(cython.double, case.clock - clock) / SECOND / HALF_LIFE)
    case.amount = max(case.amount + change, 0)
    case.clock = clock


@cython.cfunc
@cython.exceptval(check=False)
def weigh(
    suspicion: Suspicion, packet: cython.pointer[Packet], attack: cython.bint, scan: cython.bint
) -> cython.pointer[Case]:
    """Count a verdict. Return the case that an attack verdict belongs to."""
    source: cython.pointer[Address] = cython.address(packet.source)
    destination: cython.pointer[Address] = cython.address(packet.destination)
    scanner: cython.pointer[Case] = cython.address(suspicion.hosts[packet.sender.index].as_scanner)
    victim: cython.pointer[Case] = cython.address(suspicion.hosts[packet.receiver.index].as_victim)
    clock: int64_t = packet.moment.clock
    if not attack:
        shift(scanner, source, clock, -0.5)
        shift(victim, destination, clock, -0.5)
        return cython.NULL
    ours: cython.pointer[Case] = scanner if scan else victim
    rival: cython.pointer[Case] = victim if scan else scanner
    host: cython.pointer[Address] = source if scan else destination
    peer: cython.pointer[Address] = destination if scan else source
    shift(ours, host, clock, 1)
    ours.amount = min(ours.amount, MOST * suspicion.needed)
    if same(cython.address(rival.peer), host):  # the same traffic is a scan or a flood, whichever most verdicts say
        shift(rival, peer, clock, -1)
    return ours


@cython.cfunc
@cython.exceptval(check=False)
def is_news(
    case: cython.pointer[Case],
    packet: cython.pointer[Packet],
    due: cython.pointer[Due],
    scan: cython.bint,
    full: cython.bint,
) -> cython.bint:
    """Once there is no doubt left, more verdicts of the same sort only say that it goes on. A few speak for all."""
    peer: cython.pointer[Address] = cython.address(packet.destination) if scan else cython.address(packet.source)
    port: uint64_t = packet.destination_port if packet.destination_port == case.port else 0
    steady: uint64_t = peer.low if same(cython.address(case.peer), peer) else 0
    likeness: uint64_t = packet.source_mac * 0x1000193 + steady + (port << 48) + (packet.protocol << 8 | packet.flags)
    clock: int64_t = packet.moment.clock
    case.peer, case.port = peer[0], packet.destination_port
    if not full or likeness != case.likeness:
        case.likeness, case.since, case.next_report, case.unreported = likeness, clock, clock, 0
        return True
    case.unreported += due.stands_for
    if clock < case.next_report:
        return False
    due.stands_for, case.unreported = case.unreported, 0
    case.next_report = clock + min((clock - case.since) // REPORTS, SECOND)
    return True


@cython.cclass
class Suspicion(Memory):
    def __init__(self, tables: Tables) -> None:
        self.hosts = cython.cast(cython.pointer[Host], self.zeroed(tables.hosts_size, cython.sizeof(Host)))
        self.thins = False

    def configure(self, scans: Sequence[bool], codebooks: Sequence[int], threshold: float, needed: float) -> None:
        self.scans = bytes(scans)
        self.codebooks = np.array(codebooks, np.intc)
        self.threshold, self.needed = threshold, needed
        self.by_class = np.zeros(len(scans), np.int64)
        self.by_codebook = np.zeros(len(codebooks), np.int64)

    def take_counts(self) -> tuple[list[int], list[int]]:
        """Verdicts by class and by codebook since the last call."""
        counts = list(map(int, self.by_class)), list(map(int, self.by_codebook))
        self.by_class[:] = 0
        self.by_codebook[:] = 0
        return counts

    def process(self, batch: Batch, answers: cython.float[:, ::1], keep_all: cython.bint) -> list[Verdict]:
        """Count the model's answers for the batch's rows. Return the attack verdicts that are news, or all."""
        verdicts: list[Verdict] = []
        score_column: cython.int = model.SCORE
        class_column: cython.int = model.ATTACK
        codebook_column: cython.int = model.CODEBOOK
        row: cython.int
        index: cython.int
        for row in range(batch.due_count):
            packet: cython.pointer[Packet] = batch.packets + batch.dues[row].packet
            score: cython.float = answers[row, score_column]
            label: cython.int = cython.cast(cython.int, answers[row, class_column]) if score >= self.threshold else 0
            codebook: cython.int = cython.cast(cython.int, answers[row, codebook_column])
            self.by_class[label] += 1
            for index in range(self.codebooks.shape[0]):
                self.by_codebook[index] += self.codebooks[index] == codebook
            case: cython.pointer[Case] = weigh(self, packet, label != 0, self.scans[label])
            amount: cython.float = case.amount if label else 0
            full: cython.bint = self.thins and amount >= (MOST - 1) * self.needed
            news: cython.bint = label != 0 and is_news(case, packet, batch.dues + row, self.scans[label], full)
            if news or keep_all:
                verdict: Verdict = verdict_on(batch, row)
                verdict.label, verdict.codebook, verdict.score = label, codebook, score
                verdict.suspicion, verdict.scan, verdict.news = amount, self.scans[label], news
                verdicts.append(verdict)
        return verdicts
