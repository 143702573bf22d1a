# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Chooses which candidates get a verdict.

Between two calm hosts all do, except that hosts which are nearly idle and already know each other get a share. A busy
host earns verdicts ever more thinly, so a burst is scored early and often, and a flood costs the same at any rate.
One that has kept its pace for long earns least, until that changes. Sources and destinations earn apart: a flood
does not use up a scanner's verdicts. The choice depends on the packets alone, never on batch edges or the wall clock.
"""

from __future__ import annotations

import cython
from cython.cimports.gateway.core.batch import Batch
from cython.cimports.gateway.core.clock import fading
from cython.cimports.gateway.core.memory import Memory
from cython.cimports.gateway.core.records import ARP, CANDIDATE, GROUP, OPENS, WINDOWS, Moment, Packet
from cython.cimports.gateway.track.context import recalls
from cython.cimports.gateway.track.schedule import (
    AWAKE,
    CHATTY,
    HOST_SHARE,
    LASTING_SHARE,
    STEADY_SHARE,
    TOTAL_SHARE,
    Budget,
    Host,
)
from cython.cimports.gateway.track.tables import Tables

UNUSED = cython.declare(Host)  # all zeros. To copy it is quicker than memset.


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def share_of(budget: cython.pointer[Budget], moment: cython.pointer[Moment], share: cython.double) -> cython.double:
    """Count a candidate. Return the verdicts that the budget has for each: 1 or more while it is calm."""
    factor = cython.declare(cython.double[WINDOWS])
    if budget.epoch != moment.epoch:
        if budget.epoch:
            fading(moment.epoch - budget.epoch, factor)
            budget.recent *= factor[0]
            budget.lately *= factor[3]
            budget.usually *= factor[4]
        budget.epoch = moment.epoch
    budget.recent += moment.gain[0]
    budget.lately += moment.gain[3]
    budget.usually += moment.gain[4]
    budget.passed += 1
    return share * moment.gain[0] / budget.recent


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def earns(budget: cython.pointer[Budget], credit: cython.double) -> cython.bint:
    budget.credit += credit
    if budget.credit < 1:
        return False
    budget.credit -= 1
    return True


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def host_share(budget: cython.pointer[Budget], moment: cython.pointer[Moment]) -> cython.double:
    share: cython.double = share_of(budget, moment, HOST_SHARE)
    return min(share, LASTING_SHARE * moment.gain[3] / budget.lately)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def steady_share(budget: cython.pointer[Budget], packet: cython.pointer[Packet]) -> cython.double:
    """1 unless the host has kept its pace for over a minute, and the packet is to no new peer or port."""
    moment: cython.pointer[Moment] = cython.address(packet.moment)
    if packet.channel.fresh:
        return 1
    # At a constant pace the slower window comes to hold ten times the faster, and four times after 75 s.
    lately: cython.double = budget.lately / moment.gain[3]
    if not 4 * lately * moment.gain[4] < budget.usually < 16 * lately * moment.gain[4]:
        return 1
    bursts: cython.bint = budget.recent > (4 + lately / 10) * moment.gain[0]  # at 5 times its pace
    if bursts or not recalls(budget.ports, packet.destination_port):
        return 1
    return STEADY_SHARE / lately


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def draw(schedule: Schedule, packet: cython.pointer[Packet]) -> cython.float:
    """What a verdict on this candidate would stand for (see `Due`), or -1 if none is due."""
    moment: cython.pointer[Moment] = cython.address(packet.moment)
    source: cython.pointer[Budget] = cython.address(schedule.hosts[packet.sender.index].sending)
    destination: cython.pointer[Budget] = cython.address(schedule.hosts[packet.receiver.index].receiving)
    for_source: cython.double = host_share(source, moment)
    for_destination: cython.double = host_share(destination, moment)
    steady_source: cython.double = steady_share(source, packet) if schedule.thins_steady else 1
    steady_destination: cython.double = steady_share(destination, packet) if schedule.thins_steady else 1
    stands_for: cython.float = -1
    if for_source >= 1 and for_destination >= 1:
        chatter: cython.bint = not packet.events & OPENS or packet.protocol == ARP or packet.traits & GROUP != 0
        awake: cython.double = max(source.lately, destination.lately) / moment.gain[3] / (CHATTY if chatter else AWAKE)
        share: cython.double = min(awake * awake, max(steady_source, steady_destination))
        if packet.channel.fresh or share >= 1 or earns(source, share):
            stands_for = destination.passed
    else:
        # At most a quarter, so that hosts seen only once or twice, spoofed or swept, earn nothing.
        if earns(source, min(for_source, steady_source, 0.25)):
            stands_for = 0
        if earns(destination, min(for_destination, steady_destination, 0.25)):
            stands_for = destination.passed
    if stands_for < 0:
        return -1
    if stands_for:
        destination.passed = 0
    if earns(cython.address(schedule.total), min(share_of(cython.address(schedule.total), moment, TOTAL_SHARE), 1)):
        return stands_for
    schedule.skipped += 1
    return -1


@cython.cclass
class Schedule(Memory):
    def __init__(self, tables: Tables, every_packet: cython.bint = False) -> None:
        self.hosts = cython.cast(cython.pointer[Host], self.zeroed(tables.hosts_size, cython.sizeof(Host)))
        self.every_packet, self.thins_steady = every_packet, True

    @cython.ccall
    def process(self, batch: Batch) -> cython.void:
        turn: cython.int
        batch.due_count = 0
        if self.every_packet:
            batch.eventful_count = batch.packet_count
            for turn in range(batch.packet_count):
                batch.eventful[turn] = turn
        for turn in range(batch.eventful_count):
            index: cython.int = batch.eventful[turn]
            packet: cython.pointer[Packet] = batch.packets + index
            if packet.sender.fresh:
                self.hosts[packet.sender.index] = UNUSED
            if packet.receiver.fresh:
                self.hosts[packet.receiver.index] = UNUSED
            stands_for: cython.float = (
                1 if self.every_packet else draw(self, packet) if packet.events & CANDIDATE else -1
            )
            if stands_for >= 0:
                packet.row = batch.due_count
                batch.dues[packet.row].packet = index
                batch.dues[packet.row].stands_for = stands_for
                batch.due_count += 1
