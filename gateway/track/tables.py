# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Gives each packet its slots in fixed-size tables. The later stages keep their records in arrays of the same sizes.

A key is a keyed 64-bit hash, and lives in one set of 8 ways. Each packet raises a record's *standing*, which doubles
how long it is kept; a full set gives up the record whose time ends first. So the one-packet sources of a spoofed flood
replace each other, and not the established devices.
"""

from __future__ import annotations

import hashlib
import struct

import cython
from cython.cimports.gateway.core.batch import Batch
from cython.cimports.gateway.core.memory import Memory
from cython.cimports.gateway.core.records import AHEAD, BATCH, GROUP, SPARE, Address, Packet, Slot, prefetch
from cython.cimports.gateway.track.tables import (
    GHOSTS,
    RETURNING,
    SHORTCUT_BITS,
    STANDING_MASK,
    STORM,
    STORM_BITS,
    TOP_STANDING,
    VOUCHED,
    WAYS,
    Entry,
    Keys,
    Shortcut,
    Table,
    lowest_bit,
    mix,
)
from cython.cimports.libc.stdint import int64_t, uint16_t, uint64_t


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def address_key(tables: Tables, address: cython.pointer[Address]) -> uint64_t:
    return mix(address.low ^ (mix(address.high ^ tables.secret[0]) if address.high else tables.secret[1]))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def set_number(table: cython.pointer[Table], key: uint64_t) -> uint64_t:
    return (key >> 32) * table.set_count >> 32


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def make_keys(tables: Tables, packet: cython.pointer[Packet], keys: cython.pointer[Keys]) -> cython.void:
    """Both directions of a channel or a flow share a key, and differ in their side."""
    keys.sender = address_key(tables, cython.address(packet.source))
    keys.receiver = address_key(tables, cython.address(packet.destination))
    packet.channel.side = keys.sender > keys.receiver
    here: uint64_t = keys.sender ^ packet.source_port * tables.secret[3]
    there: uint64_t = keys.receiver ^ packet.destination_port * tables.secret[3]
    keys.flow = mix(here) + mix(there) + packet.protocol * tables.secret[0]
    packet.flow.side = here > there


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def keep(entry: cython.pointer[Entry], clock: int64_t, standing: int64_t) -> cython.void:
    grace: int64_t = cython.cast(int64_t, standing > 1) << (28 + standing)
    entry.kept_until = (clock + grace) & ~cython.cast(int64_t, STANDING_MASK) | standing


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def tag_of(key: uint64_t) -> uint64_t:
    """Never 0, which an empty way has."""
    return key >> 24 & 0x7F | 0x80


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def find(table: cython.pointer[Table], key: uint64_t, clock: int64_t, slot: cython.pointer[Slot]) -> cython.int:
    """The key's new standing, or 0 if it is not in the table."""
    number: uint64_t = set_number(table, key)
    ones: uint64_t = cython.cast(uint64_t, 0x0101010101010101)
    differences: uint64_t = table.tags[number] ^ tag_of(key) * ones
    alike: uint64_t = (differences - ones) & ~differences & ones << 7  # a bit for each byte that may be 0
    while alike:
        index: uint64_t = number * WAYS + (lowest_bit(alike) >> 3)
        entry: cython.pointer[Entry] = table.entries + index
        if entry.key == key:
            standing: cython.int = min((entry.kept_until & STANDING_MASK) + 1, TOP_STANDING)
            keep(entry, clock, standing)
            slot.index = index
            slot.fresh = False
            return standing
        alike &= alike - 1
    return 0


@cython.cfunc
@cython.exceptval(check=False)
def admit(
    table: cython.pointer[Table],
    key: uint64_t,
    clock: int64_t,
    slot: cython.pointer[Slot],
    standing: cython.int,
    spared: uint64_t,
) -> cython.void:
    """Make room for a key, but not at the cost of `spared`, which this packet also uses."""
    number: uint64_t = set_number(table, key)
    ways: cython.pointer[Entry] = table.entries + number * WAYS
    least: uint64_t = ~cython.cast(uint64_t, 0)
    way: cython.int
    for way in range(WAYS):  # the way rides in the lowest bits, so that this is a plain minimum
        rank: uint64_t = ways[way].kept_until & ~cython.cast(int64_t, WAYS - 1) | way
        least = min(least, rank | -cython.cast(uint64_t, ways[way].key == spared))
    way = least & (WAYS - 1)
    table.evictions += least >= WAYS
    table.used += least < WAYS
    table.upheavals += ways[way].kept_until & STANDING_MASK == TOP_STANDING
    table.tags[number] = table.tags[number] & ~(cython.cast(uint64_t, 0xFF) << 8 * way) | tag_of(key) << 8 * way
    ways[way].key = key
    keep(ways + way, clock, standing)
    slot.index = number * WAYS + way
    slot.fresh = True


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def place(
    table: cython.pointer[Table],
    key: uint64_t,
    clock: int64_t,
    slot: cython.pointer[Slot],
    standing: cython.int,
    spared: uint64_t,
) -> cython.int:
    """Return the key's standing, or 0 if it is new."""
    found: cython.int = find(table, key, clock, slot)
    if not found:
        admit(table, key, clock, slot, standing, spared)
    return found


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def in_storm(tables: Tables, clock: int64_t) -> cython.bint:
    """Count a new source."""
    if clock >> STORM_BITS != tables.storm_span:
        tables.storm_span, tables.strangers = clock >> STORM_BITS, 0
    tables.strangers += 1
    if tables.strangers == STORM:
        tables.storm_until = tables.storm_span + 2 << STORM_BITS
    return clock < tables.storm_until


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def place_sender(tables: Tables, key: uint64_t, clock: int64_t, slot: cython.pointer[Slot]) -> cython.int:
    """Return the sender's standing, or 0 if it gets only the spare record.

    In a fast flood a newcomer is evicted before its second packet. It leaves a 16-bit ghost, by which a source that
    really keeps sending, such as a scanner, is known again and kept. So in such a storm a newcomer gets no record
    of its own, which would only push out another.
    """
    standing: cython.int = find(cython.address(tables.hosts), key, clock, slot)
    if not standing:
        ghost: cython.pointer[uint16_t] = tables.ghosts + (key >> 16) % GHOSTS
        standing = RETURNING if ghost[0] == cython.cast(uint16_t, key) else 1
        ghost[0] = cython.cast(uint16_t, key)
        if standing == 1 and in_storm(tables, clock):
            slot.index, slot.fresh = tables.hosts_size - 1, SPARE
            return 0
        admit(cython.address(tables.hosts), key, clock, slot, standing, key)
    return standing


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def macs_of(tables: Tables, packet: cython.pointer[Packet]) -> uint64_t:
    """The same for a flow's packets both ways."""
    first: uint64_t = packet.destination_mac if packet.flow.side else packet.source_mac
    return first * tables.secret[2] + (packet.source_mac ^ packet.destination_mac)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def upheavals_of(tables: Tables) -> cython.uint:
    return tables.hosts.upheavals + tables.channels.upheavals + tables.devices.upheavals


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def take_shortcut(tables: Tables, packet: cython.pointer[Packet]) -> cython.bint:
    shortcut: cython.pointer[Shortcut] = tables.shortcuts + packet.flow.index
    side: cython.int = packet.flow.side
    if packet.moment.clock >= shortcut.until or shortcut.upheavals != upheavals_of(tables):
        return False
    if shortcut.macs != macs_of(tables, packet):
        return False
    packet.sender.index, packet.receiver.index = shortcut.hosts[side], shortcut.hosts[1 - side]
    packet.source_device.index, packet.destination_device.index = shortcut.devices[side], shortcut.devices[1 - side]
    packet.channel.index = shortcut.channel
    packet.sender.fresh = packet.receiver.fresh = packet.channel.fresh = False
    packet.source_device.fresh = packet.destination_device.fresh = False
    return True


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def note_shortcut(tables: Tables, packet: cython.pointer[Packet], settled: cython.bint) -> cython.void:
    """Only records at the top standing are `settled`: the eviction of any such record ends every shortcut."""
    shortcut: cython.pointer[Shortcut] = tables.shortcuts + packet.flow.index
    side: cython.int = packet.flow.side
    shortcut.until = packet.moment.clock + (cython.cast(int64_t, 1) << SHORTCUT_BITS) if settled else 0
    shortcut.macs, shortcut.upheavals, shortcut.channel = (
        macs_of(tables, packet),
        upheavals_of(tables),
        packet.channel.index,
    )
    shortcut.hosts[side], shortcut.hosts[1 - side] = packet.sender.index, packet.receiver.index
    shortcut.devices[side], shortcut.devices[1 - side] = packet.source_device.index, packet.destination_device.index


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def place_packet(tables: Tables, packet: cython.pointer[Packet], keys: cython.pointer[Keys]) -> cython.void:
    clock: int64_t = packet.moment.clock
    known: cython.int = find(cython.address(tables.flows), keys.flow, clock, cython.address(packet.flow))
    if known > VOUCHED + 1 and not tables.keeps_links and take_shortcut(tables, packet):
        return
    sender: cython.int = place_sender(tables, keys.sender, clock, cython.address(packet.sender))
    start: cython.int = VOUCHED if sender > 3 else 1
    least: cython.int = min(
        sender,
        place(cython.address(tables.hosts), keys.receiver, clock, cython.address(packet.receiver), 1, keys.sender),
    )
    key: uint64_t = keys.sender + keys.receiver
    if sender:
        least = min(
            least, place(cython.address(tables.channels), key, clock, cython.address(packet.channel), start, key)
        )
    else:
        packet.channel.index, packet.channel.fresh = tables.channels_size - 1, SPARE
    if not known:
        admit(cython.address(tables.flows), keys.flow, clock, cython.address(packet.flow), start, keys.flow)
    devices: cython.pointer[Table] = cython.address(tables.devices)
    source: uint64_t = (packet.source_mac + 1) * tables.secret[2]
    least = min(least, place(devices, source, clock, cython.address(packet.source_device), 1, source))
    key = (packet.destination_mac + 1) * tables.secret[2]
    least = min(least, place(devices, key, clock, cython.address(packet.destination_device), 1, source))
    if tables.keeps_links:
        key = keys.sender + source + (packet.traits & GROUP) * tables.secret[3]
        place(cython.address(tables.links), key, clock, cython.address(packet.link), start, key)
    if known > 1:  # each flow passes here before it can take a shortcut, so none is left from the slot's last flow
        note_shortcut(tables, packet, least == TOP_STANDING)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def fetch_sets(tables: Tables, keys: cython.pointer[Keys]) -> cython.void:
    ways: cython.pointer[Entry] = tables.flows.entries + set_number(cython.address(tables.flows), keys.flow) * WAYS
    prefetch(ways)
    prefetch(ways + WAYS // 2)
    prefetch(tables.ghosts + (keys.sender >> 16) % GHOSTS)


@cython.cfunc
def occupancy(table: cython.pointer[Table]) -> dict[str, int]:
    return {"size": table.set_count * WAYS, "used": table.used, "evictions": table.evictions}


@cython.cclass
class Tables(Memory):
    def __init__(self, key: bytes = b"", scale: cython.int = 1) -> None:
        self.secret = [word | 1 for word in struct.unpack("<4Q", hashlib.sha256(key).digest())]
        self.devices_size = self.allot(cython.address(self.devices), 2048 * scale)
        self.hosts_size = self.allot(cython.address(self.hosts), 4096 * scale) + 1  # the last is the spare one
        self.links_size = self.allot(cython.address(self.links), 4096 * scale)
        self.channels_size = self.allot(cython.address(self.channels), 4096 * scale) + 1
        self.flows_size = self.allot(cython.address(self.flows), 12288 * scale)
        self.keys = cython.cast(cython.pointer[Keys], self.zeroed(BATCH, cython.sizeof(Keys)))
        self.shortcuts = cython.cast(cython.pointer[Shortcut], self.zeroed(self.flows_size, cython.sizeof(Shortcut)))
        self.ghosts = cython.cast(cython.pointer[uint16_t], self.zeroed(GHOSTS, cython.sizeof(uint16_t)))

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def allot(self, table: cython.pointer[Table], size: cython.int) -> cython.int:
        table.set_count = size // WAYS
        table.entries = cython.cast(cython.pointer[Entry], self.zeroed(size, cython.sizeof(Entry)))
        table.tags = cython.cast(cython.pointer[uint64_t], self.zeroed(table.set_count, cython.sizeof(uint64_t)))
        return size

    @property
    def use(self) -> dict[str, dict[str, int]]:
        """Per table: `size`, `used` and `evictions`."""
        return {
            "devices": occupancy(cython.address(self.devices)),
            "hosts": occupancy(cython.address(self.hosts)),
            "links": occupancy(cython.address(self.links)),
            "channels": occupancy(cython.address(self.channels)),
            "flows": occupancy(cython.address(self.flows)),
        }

    @cython.ccall
    def process(self, batch: Batch) -> cython.void:
        index: cython.int
        for index in range(batch.packet_count):
            make_keys(self, batch.packets + index, self.keys + index)
        for index in range(batch.packet_count):
            if index and batch.packets[index - 1].flow.fresh and index + AHEAD < batch.packet_count:
                fetch_sets(self, self.keys + index + AHEAD)  # new flows come in floods, and are not in the cache
            place_packet(self, batch.packets + index, self.keys + index)
