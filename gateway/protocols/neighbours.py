# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Who claims which address, in ARP and NDP."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.gateway.capture.headers.network import ETHER_QINQ, ETHER_QINQ_OLD, ETHER_VLAN
from cython.cimports.gateway.core import records
from cython.cimports.gateway.core.memory import Memory
from cython.cimports.gateway.core.networks import address_text, same
from cython.cimports.gateway.core.records import SECOND, Address, Frame, Packet
from cython.cimports.gateway.protocols.budgets import NEIGHBOUR
from cython.cimports.gateway.protocols.neighbours import (
    ADDRESSES,
    ANNOUNCING,
    ANSWER_SECONDS,
    ASKING,
    FREE_CLAIMS,
    HABIT_SECONDS,
    IS_ROUTER,
    OVERRIDE,
    QUESTIONS,
    REPLY,
    SETTLED_CLAIMS,
    SOLICITATION,
    SOURCE_MAC,
    TARGET_MAC,
    UNASKED,
    UNASKED_SECONDS,
    VLAN_BITS,
    Claimant,
    Question,
)
from cython.cimports.gateway.protocols.observer import FOLD_SECONDS, LEFT_OUT, Observer, with_address
from cython.cimports.gateway.protocols.slots import blend
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t

from gateway.core.sighting import Interface, Sighting
from gateway.protocols.observations import NeighbourClaim

FORMS = ("request", "reply", "unasked", "announcement")


@cython.cfunc
@cython.exceptval(-1, check=False)
def vlan_of(observer: Observer, packet: cython.pointer[Packet]) -> cython.int:
    """The number in the frame's tag, or those of its last two tags as one number."""
    frame: cython.pointer[Frame] = observer.batch.frames + packet.frame
    vlan: cython.int = 0
    at: cython.Py_ssize_t = frame.offset + (12 if frame.link == records.LINK_ETHERNET else 14)  # the EtherType
    if frame.link in (records.LINK_ETHERNET, records.LINK_SLL):
        while at + 6 <= packet.network_offset and observer.number(at, 2) in (ETHER_VLAN, ETHER_QINQ, ETHER_QINQ_OLD):
            vlan = vlan % (1 << VLAN_BITS) << VLAN_BITS | observer.number(at + 2, 2) % (1 << VLAN_BITS)
            at += 4
    return vlan


@cython.cfunc
def link_sighting(observer: Observer, packet: cython.pointer[Packet]) -> object:
    """A sighting with its VLAN."""
    at: Any = observer.sighting(observer.mark(packet))
    vlan: cython.int = vlan_of(observer, packet)
    return Sighting(at.clock, at.time, at.frame, Interface(at.interface.name, at.interface.file, vlan)) if vlan else at


@cython.cfunc
@cython.exceptval(check=False)
def asked(
    neighbours: Neighbours, asker: cython.pointer[Address], wanted: cython.pointer[Address], now: cython.bint
) -> cython.bint:
    """Whether this question was lately asked. With `now`, it is."""
    key: uint64_t = with_address(with_address(neighbours.observer.secret, asker), wanted)
    question: cython.pointer[Question] = neighbours.questions + (key >> 32) % QUESTIONS
    second: uint32_t = neighbours.observer.clock // SECOND
    if now:
        question[0] = Question(cython.cast(uint32_t, key), second)
    return question.tag == cython.cast(uint32_t, key) and second - question.second <= ANSWER_SECONDS


@cython.cfunc
@cython.exceptval(-1, check=False)
def claim(
    neighbours: Neighbours,
    packet: cython.pointer[Packet],
    address: cython.pointer[Address],
    mac: uint64_t,
    form: cython.int,
    flags: cython.int,
) -> cython.int:
    observer: Observer = neighbours.observer
    if not mac or (not address.high and cython.cast(uint32_t, address.low) == 0):  # a probe claims nothing
        return 0
    key: uint64_t = with_address(observer.secret + vlan_of(observer, packet), address)
    claimant: cython.pointer[Claimant] = neighbours.claimants + (key >> 32) % ADDRESSES
    claimed: uint64_t = key << 32 | blend(key, mac) >> 32
    changed: cython.bint = claimant.key != claimed and claimant.key >> 32 == claimed >> 32
    claimant.key = claimed
    if changed:
        claimant.contested_until = observer.clock + cython.cast(int64_t, FOLD_SECONDS) * SECOND
    key = blend(blend(claimed, packet.source_mac), form)
    if form == UNASKED:  # each victim of a spoofer is news
        key = with_address(key, cython.address(packet.destination))
    span: cython.int
    if observer.clock < claimant.contested_until:
        span = 0 if changed else 1
    elif observer.reports(key) < SETTLED_CLAIMS:
        span = 1 if form in (UNASKED, ANNOUNCING) else FOLD_SECONDS
    else:
        span = UNASKED_SECONDS if form == UNASKED else FOLD_SECONDS if form == ANNOUNCING else HABIT_SECONDS
    repeats: cython.int = observer.news(NEIGHBOUR, blend(observer.secret, packet.source_mac), key, span, FREE_CLAIMS)
    if repeats == LEFT_OUT:
        return 0
    return observer.emit(
        NeighbourClaim,
        (
            link_sighting(observer, packet),
            observer.end(cython.address(observer.sender)),
            observer.end(cython.address(observer.receiver)),
            "ARP" if packet.protocol == records.ARP else "NDP",
            address_text(address),
            observer.mac(mac),
            FORMS[form],
            flags & IS_ROUTER != 0,
            flags & OVERRIDE != 0,
            repeats,
        ),
    )


@cython.cclass
class Neighbours(Memory):
    def __init__(self, observer: Observer) -> None:
        self.observer = observer

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def arp(self, packet: cython.pointer[Packet]) -> cython.int:
        source: cython.pointer[Address] = cython.address(packet.source)
        target: cython.pointer[Address] = cython.address(packet.destination)
        form: cython.int = ANNOUNCING
        if same(source, target):
            pass
        elif packet.traits & records.REQUEST:
            asked(self, source, target, True)
            form = ASKING
        elif asked(self, target, source, False):
            form = REPLY
        elif not packet.traits & records.GROUP:
            form = UNASKED
        return claim(self, packet, source, self.observer.number(packet.network_offset + 8, 6), form, 0)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def ndp(self, packet: cython.pointer[Packet], kind: cython.int) -> cython.int:
        """A solicitation or an advertisement of a neighbour. The payload starts at its target."""
        observer: Observer = self.observer
        target = cython.declare(Address)
        mac: uint64_t = packet.source_mac
        at: cython.Py_ssize_t = observer.start + 16
        while observer.stop - at >= 8 and observer.data[at + 1]:
            if observer.data[at] == (SOURCE_MAC if kind == SOLICITATION else TARGET_MAC):
                mac = observer.number(at + 2, 6)
            at += 8 * observer.data[at + 1]
        if at != observer.stop:
            observer.faults[NEIGHBOUR] += packet.payload == packet.payload_captured
            if packet.payload == packet.payload_captured or packet.payload_captured < 16:
                return 0
        observer.address(observer.start, 16, cython.address(target))
        if kind == SOLICITATION:
            asked(self, cython.address(packet.source), cython.address(target), True)
            return claim(self, packet, cython.address(packet.source), mac, ASKING, 0)
        form: cython.int = ANNOUNCING if packet.traits & records.GROUP else UNASKED
        if asked(self, cython.address(packet.destination), cython.address(target), False):
            form = REPLY
        return claim(self, packet, cython.address(target), mac, form, observer.data[observer.start - 4])
