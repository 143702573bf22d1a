# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""One score of one flow, with its packet, as plain Python sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import cython
from cython.cimports.gateway.core import records
from cython.cimports.gateway.core.batch import Batch
from cython.cimports.gateway.core.networks import address_text
from cython.cimports.gateway.core.records import Due, Packet, Surge, Totals
from cython.cimports.gateway.track.devices import device_of

from gateway.core.device import Device

PROTOCOLS = {1: "ICMP", 6: "TCP", 17: "UDP", 47: "GRE", 50: "ESP", 58: "IPv6-ICMP", 132: "SCTP", records.ARP: "ARP"}


@cython.cfunc
def totals_of(totals: cython.pointer[Totals]) -> tuple[int, ...]:
    return totals.packets, totals.bytes, totals.flows, totals.peers, totals.ports


@cython.cfunc
@cython.exceptval(check=False)
def surge_of(verdict: Verdict) -> cython.pointer[Surge]:
    """The scanner's, or else the victim's."""
    return cython.address(verdict.due.sent) if verdict.scan else cython.address(verdict.due.received)


@cython.cfunc
@cython.exceptval(check=False)
def protocol_group(packet: cython.pointer[Packet]) -> cython.int:
    """A flood may draw its protocol at random, so the rare ones count as one."""
    known: cython.bint = packet.protocol in (records.TCP, records.UDP, records.ICMP, records.ICMP6, records.ARP)
    return packet.protocol if known else 255


@cython.cfunc
def verdict_on(batch: Batch, row: cython.int) -> Verdict:
    """With all that the packet says. The caller adds what the model says."""
    verdict: Verdict = Verdict.__new__(Verdict)
    due: cython.pointer[Due] = batch.dues + row
    packet: cython.pointer[Packet] = batch.packets + due.packet
    verdict.packet, verdict.frame, verdict.due = packet[0], batch.frames[packet.frame], due[0]
    verdict.row, verdict.index, verdict.stands_for, verdict.size = row, due.packet, due.stands_for, packet.size
    verdict.time, verdict.clock, verdict.number = verdict.frame.time, packet.moment.clock, verdict.frame.number
    verdict.source = address_text(cython.address(packet.source))
    verdict.destination = address_text(cython.address(packet.destination))
    verdict.source_port, verdict.destination_port = packet.source_port, packet.destination_port
    verdict.source_local, verdict.destination_local = due.source_local != 0, due.destination_local != 0
    verdict.protocol = PROTOCOLS.get(packet.protocol) or str(packet.protocol)
    verdict.protocol_class, verdict.from_device = protocol_group(packet), due.from_device != 0
    verdict.origin = due.sender.mac if due.from_device else verdict.source
    return verdict


@cython.cclass
class Verdict:
    """`label` indexes the bundle's classes, and `row` the batch's rows. `suspicion` is that against its host so far."""

    if TYPE_CHECKING:  # declared in verdict.pxd
        row: int
        index: int  # of its packet, in the batch
        label: int
        codebook: int
        score: float
        suspicion: float
        scan: bool
        news: bool  # an attack verdict that its case should hear of
        stands_for: float  # the packets at its destination that it is a fair sample of
        time: int
        clock: int
        number: int
        size: int
        source: str
        destination: str
        source_port: int
        destination_port: int
        source_local: bool
        destination_local: bool
        protocol: str  # as EVE names it
        protocol_class: int
        from_device: bool  # the source MAC made this packet, rather than passed it on
        origin: int | str  # the MAC of the device that made the packet, or else its source address

    @property
    def new_mac(self) -> bool:
        """Its source MAC has not been seen before."""
        return self.packet.source_device.fresh != 0

    @property
    def interface(self) -> int:
        return self.frame.interface

    @property
    def source_mac(self) -> int:
        return self.packet.source_mac

    @property
    def destination_mac(self) -> int:
        return self.packet.destination_mac

    @property
    def sender(self) -> Device:
        return device_of(cython.address(self.due.sender))

    @property
    def receiver(self) -> Device | None:
        """The device that the destination address belongs to, if it is one."""
        if self.due.receiver.on_link and not self.due.receiver.router and self.due.destination_local:
            return device_of(cython.address(self.due.receiver))
        return None

    @property
    def totals(self) -> tuple[int, ...]:
        """Its host's packets, bytes, flows, peers and ports, counting only what opened a flow or went unanswered."""
        return totals_of(cython.address(surge_of(self).totals))

    @property
    def rise(self) -> tuple[tuple[int, ...], int, int, int, int]:
        """Where those began to rise: the totals before, and the time, clock, number and interface of that frame."""
        surge: cython.pointer[Surge] = surge_of(self)
        if surge.first_clock == 0:
            return self.totals, self.time, self.clock, self.number, self.interface
        before: tuple[int, ...] = totals_of(cython.address(surge.before))
        return before, surge.first_time, surge.first_clock, surge.first_frame, surge.first_interface
