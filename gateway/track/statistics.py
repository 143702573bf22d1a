# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""N-BaIoT's 115 damped statistics. docs/features.md defines them. Only what the chosen columns need is kept."""

from __future__ import annotations

from collections.abc import Sequence

import cython
import numpy as np
from cython.cimports.gateway.core.batch import Batch
from cython.cimports.gateway.core.clock import fading
from cython.cimports.gateway.core.memory import Memory
from cython.cimports.gateway.core.records import AHEAD, BATCH, SPARE, WINDOWS, Moment, Packet, Slot, prefetch
from cython.cimports.gateway.track.statistics import (
    COLUMNS,
    COVARIANCE,
    FULL_FRAME,
    HH,
    HH_JIT,
    HPHP,
    MI_DIR,
    MOMENTS,
    NOTHING,
    WEIGHTS,
    Cross,
    Group,
    H,
    Stream,
    Value,
)
from cython.cimports.gateway.track.tables import Tables
from cython.cimports.libc.math import fabs, sqrt
from cython.cimports.libc.stdint import int64_t

from gateway.track.schema import GROUPS as NAMES
from gateway.track.schema import NBAIOT

DEPTHS = {"weight": WEIGHTS, "covariance": COVARIANCE, "pcc": COVARIANCE}  # the other columns need MOMENTS


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def stream_at(group: cython.pointer[Group], index: cython.size_t) -> cython.pointer[Stream]:
    return cython.cast(cython.pointer[Stream], group.streams + index * group.stride)


@cython.cfunc
@cython.exceptval(check=False)
def renew(stream: cython.pointer[Stream], epoch: int64_t, moments: cython.bint) -> cython.void:
    factor = cython.declare(cython.double[WINDOWS])
    window: cython.int
    fading(epoch - stream.epoch, factor)
    for window in range(WINDOWS):
        stream.weight[window] *= factor[window]
    for window in range(WINDOWS * moments):
        stream.total[window] *= factor[window]
        stream.squares[window] *= factor[window]
    stream.epoch = epoch


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def begin(
    stream: cython.pointer[Stream], value: Value, moment: cython.pointer[Moment], moments: cython.bint
) -> cython.void:
    window: cython.int
    stream.epoch = moment.epoch
    for window in range(WINDOWS):
        stream.weight[window] = moment.gain[window] * value.count
        if moments:
            stream.total[window] = moment.gain[window] * value.total
            stream.squares[window] = moment.gain[window] * value.squares


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def fetch_stream(group: cython.pointer[Group], slot: cython.pointer[Slot]) -> cython.void:
    """Of a two-way group."""
    start: cython.p_char = cython.cast(cython.p_char, stream_at(group, 2 * slot.index + slot.side))
    prefetch(start)
    prefetch(start + group.stride - 1)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def add(
    group: cython.pointer[Group], index: cython.size_t, value: Value, moment: cython.pointer[Moment]
) -> cython.pointer[Stream]:
    stream: cython.pointer[Stream] = stream_at(group, index)
    gain: cython.double[WINDOWS] = moment.gain  # a copy, which the compiler knows that the sums do not overlap
    window: cython.int
    if stream.epoch != moment.epoch:
        if stream.epoch == 0:
            begin(stream, value, moment, group.depth >= MOMENTS)
            return stream
        renew(stream, moment.epoch, group.depth >= MOMENTS)
    for window in range(WINDOWS):
        stream.weight[window] += gain[window] * value.count
    if group.depth >= MOMENTS:
        for window in range(WINDOWS):
            stream.total[window] += gain[window] * value.total
        for window in range(WINDOWS):
            stream.squares[window] += gain[window] * value.squares
    return stream


@cython.cfunc
@cython.exceptval(check=False)
def add_product(
    group: cython.pointer[Group], slot: cython.pointer[Slot], value: Value, moment: cython.pointer[Moment]
) -> cython.void:
    factor = cython.declare(cython.double[WINDOWS])
    window: cython.int
    cross: cython.pointer[Cross] = group.crosses + slot.index
    stream: cython.pointer[Stream] = stream_at(group, 2 * slot.index + slot.side)
    ours: cython.p_double = cross.residuals[slot.side]
    if slot.fresh:
        cross.epoch = 0
    for window in range(WINDOWS):
        ours[window] = value.total / value.count - stream.total[window] / stream.weight[window]
    if stream_at(group, 2 * slot.index + 1 - slot.side).epoch == 0:
        return
    if cross.epoch != moment.epoch:
        fading(moment.epoch - cross.epoch, factor)
        for window in range(WINDOWS):
            cross.products[window] = cross.products[window] * factor[window] if cross.epoch else 0
        cross.epoch = moment.epoch
    for window in range(WINDOWS):
        weight: cython.double = moment.gain[window] * value.count
        cross.products[window] += weight * ours[window] * cross.residuals[1 - slot.side][window]


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def add_two_way(
    group: cython.pointer[Group], slot: cython.pointer[Slot], value: Value, moment: cython.pointer[Moment]
) -> cython.void:
    if slot.fresh:
        stream_at(group, 2 * slot.index).epoch = stream_at(group, 2 * slot.index + 1).epoch = 0
    add(group, 2 * slot.index + slot.side, value, moment)
    if group.depth == COVARIANCE:
        add_product(group, slot, value, moment)


@cython.cfunc
@cython.exceptval(check=False)
def add_one_way(statistics: Statistics, packet: cython.pointer[Packet], size: Value) -> cython.void:
    moment: cython.pointer[Moment] = cython.address(packet.moment)
    group: cython.pointer[Group] = statistics.groups + MI_DIR
    if group.depth:
        if packet.link.fresh:
            stream_at(group, packet.link.index).epoch = 0
        add(group, packet.link.index, size, moment)
    group = statistics.groups + H
    if group.depth:
        if packet.sender.fresh:
            stream_at(group, packet.sender.index).epoch = 0
        if packet.receiver.fresh:
            stream_at(group, packet.receiver.index).epoch = 0
        add(group, packet.sender.index, size, moment)
    group = statistics.groups + HH_JIT
    if group.depth:
        index: cython.size_t = 2 * packet.channel.index + packet.channel.side
        if packet.channel.fresh:
            stream_at(group, index).epoch = stream_at(group, index ^ 1).epoch = 0
        gap: cython.double = 1e-9 * (moment.clock - statistics.lasts[index]) if stream_at(group, index).epoch else 0
        statistics.lasts[index] = moment.clock
        add(group, index, Value(size.count, gap, gap * gap), moment)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def variance_of(stream: cython.pointer[Stream], window: cython.int, mean: cython.double) -> cython.double:
    """What is below the rounding error of the sums is 0, or a constant stream would correlate by noise."""
    variance: cython.double = fabs(stream.squares[window] / stream.weight[window] - mean * mean)
    return variance if variance > 1e-12 * mean * mean else 0


@cython.cfunc
@cython.exceptval(check=False)
def write_one_way(
    row: cython.p_double, group: cython.pointer[Group], index: cython.size_t, moment: cython.pointer[Moment]
) -> cython.void:
    stream: cython.pointer[Stream] = stream_at(group, index)
    window: cython.int
    for window in range(WINDOWS if group.depth else 0):
        out: cython.p_double = row + group.column + 3 * window
        out[0] = stream.weight[window] / moment.gain[window]
        if group.depth >= MOMENTS:
            out[1] = stream.total[window] / stream.weight[window]
            out[2] = variance_of(stream, window, out[1])


@cython.cfunc
@cython.exceptval(check=False)
def write_two_way(
    row: cython.p_double, group: cython.pointer[Group], slot: cython.pointer[Slot], moment: cython.pointer[Moment]
) -> cython.void:
    ours: cython.pointer[Stream] = stream_at(group, 2 * slot.index + slot.side)
    theirs: cython.pointer[Stream] = stream_at(group, 2 * slot.index + 1 - slot.side)
    factor: cython.double[WINDOWS] = [1, 1, 1, 1, 1]
    window: cython.int
    if group.depth == COVARIANCE and 0 != theirs.epoch != moment.epoch:
        fading(moment.epoch - theirs.epoch, factor)
    for window in range(WINDOWS if group.depth else 0):
        out: cython.p_double = row + group.column + 7 * window
        out[0] = ours.weight[window] / moment.gain[window]
        if group.depth < MOMENTS:
            continue
        mean: cython.double = ours.total[window] / ours.weight[window]
        variance: cython.double = variance_of(ours, window, mean)
        out[1] = mean
        out[2] = sqrt(variance)
        out[3], out[4], out[5], out[6] = mean, variance, 0, 0  # magnitude, radius, covariance, pcc
        if not theirs.epoch:
            continue
        their_mean: cython.double = theirs.total[window] / theirs.weight[window]
        their_variance: cython.double = variance_of(theirs, window, their_mean)
        out[3] = sqrt(mean * mean + their_mean * their_mean)
        out[4] = sqrt(variance * variance + their_variance * their_variance)
        if group.depth == COVARIANCE:
            weights: cython.double = ours.weight[window] + theirs.weight[window] * factor[window]
            out[5] = 2 * group.crosses[slot.index].products[window] / weights
            if variance * their_variance > 0:
                out[6] = out[5] / sqrt(variance * their_variance)


@cython.cclass
class Statistics(Memory):
    def __init__(self, tables: Tables) -> None:
        self.tables, self.memories = tables, [Memory() for _ in NAMES]
        self.lasts = cython.cast(cython.pointer[int64_t], self.zeroed(2 * tables.channels_size, cython.sizeof(int64_t)))
        self.rows = np.zeros((BATCH, COLUMNS))
        view: cython.double[:, ::1] = self.rows
        self.values = cython.address(view[0, 0])

    def select(self, columns: Sequence[str]) -> None:
        """Keep these of the rows' columns right from now on. A group that is kept to another depth starts over."""
        tables: Tables = self.tables
        slots = tables.links_size, tables.hosts_size, tables.channels_size, tables.channels_size, tables.flows_size
        number: cython.int
        for number, name in enumerate(NAMES):
            group: cython.pointer[Group] = self.groups + number
            wanted = [column.rpartition("_")[2] for column in columns if column.startswith(f"{name}_L")]
            depth: cython.int = max([DEPTHS.get(statistic, MOMENTS) for statistic in wanted], default=NOTHING)
            if depth != group.depth:
                memory: Memory = Memory()
                self.memories[number] = memory
                group.depth, group.column = depth, NBAIOT.index(f"{name}_L5_weight")
                group.stride = cython.sizeof(Stream) if depth > WEIGHTS else 8 + cython.sizeof(cython.double) * WINDOWS
                streams: cython.int = slots[number] * (2 if number >= HH else 1)
                group.streams = cython.cast(cython.p_char, memory.zeroed(streams, group.stride))
                group.crosses = cython.cast(cython.pointer[Cross], memory.zeroed(slots[number], cython.sizeof(Cross)))
        tables.keeps_links = self.groups[MI_DIR].depth != NOTHING

    @cython.ccall
    def process(self, batch: Batch) -> cython.void:
        """Count every packet, and write a row for each that is due."""
        index: cython.int
        groups: cython.pointer[Group] = self.groups
        one_way: cython.bint = groups[MI_DIR].depth + groups[H].depth + groups[HH_JIT].depth != NOTHING
        for index in range(batch.packet_count):
            packet: cython.pointer[Packet] = batch.packets + index
            if index + AHEAD < batch.packet_count:
                fetch_stream(groups + HH, cython.address(packet[AHEAD].channel))
                fetch_stream(groups + HPHP, cython.address(packet[AHEAD].flow))
            moment: cython.pointer[Moment] = cython.address(packet.moment)
            full: cython.double = (packet.segments - 1) * cython.cast(cython.double, FULL_FRAME)
            last: cython.double = packet.size
            size: Value = Value(packet.segments, full + last, full * FULL_FRAME + last * last)
            if groups[HH].depth and (packet.channel.fresh != SPARE or packet.row >= 0):
                add_two_way(groups + HH, cython.address(packet.channel), size, moment)
            if groups[HPHP].depth:
                add_two_way(groups + HPHP, cython.address(packet.flow), size, moment)
            if one_way:
                add_one_way(self, packet, size)
            if packet.row >= 0:
                row: cython.p_double = self.values + packet.row * COLUMNS
                write_one_way(row, groups + MI_DIR, packet.link.index, moment)
                write_one_way(row, groups + H, packet.sender.index, moment)
                write_two_way(row, groups + HH, cython.address(packet.channel), moment)
                write_one_way(row, groups + HH_JIT, 2 * packet.channel.index + packet.channel.side, moment)
                write_two_way(row, groups + HPHP, cython.address(packet.flow), moment)
