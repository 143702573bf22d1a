# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""How many sources, targets and ports an attack has, in a few kilobytes however many there are."""

import cython
from cython.cimports.gateway.core.records import Address, Packet
from cython.cimports.gateway.detectors.flood.spread import (
    FIRST_CHECK,
    LAST_RANK,
    LEAST_RANGE,
    PORTS,
    REGISTERS,
    SECOND_CHECK,
    Sketch,
    Spread,
    address_key,
    bits_set,
    lowest_bit,
)
from cython.cimports.gateway.track.tables import mix
from cython.cimports.libc.math import expm1, ldexp, llround, log
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.stdlib import calloc


@cython.cfunc
@cython.exceptval(check=False)
def subnet_key(address: cython.pointer[Address]) -> uint64_t:
    """Of its /24 or /64."""
    return mix(~(address.high or address.low >> 8))


@cython.cfunc
@cython.exceptval(check=False)
def difference(one: cython.pointer[Address], other: cython.pointer[Address]) -> uint64_t:
    if one.high != other.high:
        return ~cython.cast(uint64_t, 0)
    return 0 if one.high else one.low ^ other.low


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def note(sketch: cython.pointer[Sketch], key: uint64_t) -> cython.void:
    rank: cython.int = lowest_bit(key // REGISTERS | cython.cast(uint64_t, 1) << LAST_RANK - 1) + 1
    if rank > sketch.registers[key % REGISTERS]:
        sketch.registers[key % REGISTERS] = rank


@cython.cfunc
@cython.exceptval(check=False)
def estimate(sketch: cython.pointer[Sketch]) -> int64_t:
    total: int64_t = 0
    empty: cython.int = 0
    index: cython.int
    for index in range(REGISTERS):
        total += cython.cast(int64_t, 1) << LAST_RANK - sketch.registers[index]
        empty += sketch.registers[index] == 0
    size: cython.double = REGISTERS
    many: cython.double = 0.72 * size * size / ldexp(total, -LAST_RANK)
    return llround(size * log(size / empty) if empty and many < 2.5 * size else many)


@cython.cfunc
@cython.exceptval(check=False)
def check_chance(spread: cython.pointer[Spread]) -> cython.void:
    """Ports that are drawn at random repeat as birthdays do: ever more often. A scan retries a steady share."""
    choices: cython.double = max(spread.highest_port - spread.lowest_port + 1, LEAST_RANGE)
    by_chance: cython.double = spread.packets + choices * expm1(-spread.packets / choices)
    repeats: cython.int = spread.packets - spread.port_count
    spread.chance_checks += repeats > 4 * spread.first_repeats and (repeats - by_chance) ** 2 < 16 * by_chance
    spread.first_repeats = repeats


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def note_port(spread: cython.pointer[Spread], port: cython.int) -> cython.void:
    if not spread.port_bits:
        if port == spread.first_port:
            return
        spread.port_bits = cython.cast(cython.pointer[uint64_t], calloc(PORTS // 64, 8))
        if not spread.port_bits:
            return
        spread.port_bits[spread.first_port // 64] = cython.cast(uint64_t, 1) << spread.first_port % 64
        spread.port_count = 1
        spread.lowest_port = spread.highest_port = spread.first_port
    bit: uint64_t = cython.cast(uint64_t, 1) << port % 64
    spread.port_count += spread.port_bits[port // 64] & bit == 0
    spread.port_bits[port // 64] |= bit
    spread.lowest_port, spread.highest_port = min(spread.lowest_port, port), max(spread.highest_port, port)
    if spread.packets in (FIRST_CHECK, SECOND_CHECK):
        check_chance(spread)


@cython.cfunc
@cython.exceptval(check=False)
def widen(spread: cython.pointer[Spread], packet: cython.pointer[Packet]) -> cython.void:
    """Take in a packet."""
    target: cython.pointer[Address] = cython.address(packet.destination)
    key: uint64_t = address_key(target)
    if spread.packets == 0:
        spread.first_target, spread.first_port = target[0], packet.destination_port
    spread.packets += 1
    spread.differing |= difference(target, cython.address(spread.first_target))
    spread.last_bytes[target.low >> 6 & 3] |= cython.cast(uint64_t, 1) << (target.low & 63)
    note(cython.address(spread.sources), address_key(cython.address(packet.source)))
    note(cython.address(spread.targets), key)
    note(cython.address(spread.services), mix(key + packet.destination_port))
    note_port(spread, packet.destination_port)


@cython.cfunc
@cython.exceptval(check=False)
def count_targets(spread: cython.pointer[Spread]) -> int64_t:
    """Exact within one /24."""
    if spread.differing >> 8 or spread.first_target.high:
        return estimate(cython.address(spread.targets))
    bits: cython.pointer[uint64_t] = spread.last_bytes
    return bits_set(bits[0]) + bits_set(bits[1]) + bits_set(bits[2]) + bits_set(bits[3])
