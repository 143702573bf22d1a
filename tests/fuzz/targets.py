"""What the fuzzer and the property tests feed. Each target takes any bytes, and raises if the gateway mishandles them.

The stages get a copy of the bytes that ends where the last frame does, so that a read past it cannot go unnoticed.
"""

import functools
import gzip
import itertools
import json
import os
import struct
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np

from gateway.capture.decode import Decoder
from gateway.capture.files.captures import READERS, Captures
from gateway.capture.ring.reader import SLOT_BYTES, Ring
from gateway.config import Config
from gateway.core.batch import Batch
from gateway.core.errors import UserError
from gateway.core.section import validated
from gateway.core.sighting import Interface
from gateway.detectors.bundle import load_bundle
from gateway.detectors.redirect.url import parse
from gateway.detectors.redirect.url_model import UrlModel
from gateway.outputs import eve
from gateway.pipeline import Pipeline
from gateway.protocols.http import MAX_SHOWN, masked
from gateway.protocols.tap import Tap
from gateway.respond.evidence.cutter import Cutter
from gateway.track.extractor import Extractor
from gateway.track.schema import FEATURES
from tests.captures import START
from tests.fuzz import taps
from tests.fuzz.inputs import NEXT, batches, exact

LINKS = (1, 0, 9, 12, 14, 51, 101, 108, 113, 228, 229, 276, 105, 127, 239, 281, 282, 284, 285, 187)
BURST = struct.Struct("BBBBB")  # link, log2 of the gap in ns, repeats, which byte counts up, bytes not captured
DEVICE, ROUTER = bytes.fromhex("020000000040"), bytes.fromhex("020000000001")
INSIDE, OUTSIDE = bytes([192, 168, 1, 40]), bytes([203, 0, 113, 7])
# So that small inputs reach the alerts
EAGER = validated(Config, {"sensitivity": "high", "redirects": {"threshold": 0.001}})
FRAGMENTS = -1  # in place of a protocol
bundle = functools.cache(load_bundle)


@mock.patch("gateway.capture.files.captures.WINDOW_BYTES", 0)  # the smallest, so that inputs outgrow it
def files(data):
    """Capture files, merged if there are several. They are read or refused, alike in batches of any size."""
    contents = data.split(NEXT)[:3]
    frames, failed = _read(contents, 1024)
    assert all(time >= 0 and length >= len(frame) for time, _, length, frame in frames)
    if len(contents) == 1 and sum(data) % 8 == 0:  # of a sample, since it is slow
        assert _read(contents, 2) == (frames, failed)
        if data[:4] in READERS:
            assert _read([gzip.compress(data, 0)], 1024) == (frames, failed)


def frame(data):
    """One frame of any link type is decoded, counted by its reason, or counted as a piece of a mirror's datagram."""
    decoder = Decoder()
    link, missing = data[:2].ljust(2, b"\0")
    for batch in batches([(START, data[2:], len(data[2:]) + missing**4)], LINKS[link % len(LINKS)]):
        decoder.process(batch)
        assert batch.packet_count + decoder.duplicates + sum(decoder.undecoded.values()) == decoder.frames == 1


def packets(data):
    """Bursts of frames through a new pipeline, down to EVE and evidence. Every feature stays a finite number."""
    pipeline, cutter = _sensor(len(data) % 2 == 0)
    _play(data, 256, pipeline, cutter)
    _announce(pipeline.finish())
    pipeline.extractor.devices.listing()


def stream(data):
    """The same in short bursts, through one pipeline for all inputs. That is faster, and its tables fill up."""
    _play(data, 4, *_lasting_sensor())


def ring(data):
    """Frames as the kernel hands them over, on two interfaces. Each is passed on, or known as a second sight."""
    parts, slots = data.split(NEXT)[:16], b""
    for part in parts:
        kind, content = part[0] if part else 0, part[1 : 1 + SLOT_BYTES - 80]
        tagged, bare, outgoing, index = (kind >> bit & 1 for bit in range(4))
        header = 1 | tagged << 4, len(content), len(content), 80, 80 + 14 * (not bare), START // 10**9, 0, 7, 0x8100
        origin = 17, 0, index, 0xFFFE if bare else 1, 4 * outgoing
        slot = struct.pack("IIIHHIIHH4x", *header) + struct.pack("HHiHB", *origin)
        slots += (slot.ljust(80, b"\0") + content).ljust(SLOT_BYTES, b"\0")
    reader = Ring(-1, exact(slots), Batch([Interface("lan"), Interface("wan")]))
    reader.numbers = {0: 0, 1: 1}
    batch = reader.read(START)
    decoder = Decoder()
    decoder.process(batch)
    assert batch.packet_count + decoder.duplicates + sum(decoder.undecoded.values()) == len(parts)


def dhcp(data):
    """The options of a DHCP request, which name its device."""
    extractor = _extractor()
    request = (b"\x01\x01\x06".ljust(28, b"\0") + DEVICE).ljust(236, b"\0") + b"\x63\x82\x53\x63" + data[:1400]
    datagram = struct.pack("!HHHH", 68, 67, 8 + len(request), 0) + request
    for batch in batches([(START, _ipv4(True, 17, datagram))]):
        extractor.process(batch)
    [name] = [entry.device.name for entry in extractor.devices.listing() if entry.device.mac == DEVICE.hex(":")]
    assert len(name or "") < 64


def http(data):
    """Requests and responses in turn, on one connection."""
    pipeline, times = _web()
    start, frames = next(times), []
    for number, payload in enumerate(data.split(NEXT)[:24]):
        ports = (80, 40000) if number % 2 else (40000, 80)
        segment = struct.pack("!HH8xBB6x", *ports, 5 << 4, 0x18) + payload[:9000]
        frames.append((start + number * 10**8, _ipv4(number % 2 == 0, 6, segment)))
    for one in frames:
        for batch in batches([one]):
            _announce(pipeline.process(batch))
    _announce(pipeline.finish())


def dns(data):
    """Datagrams, fragments and segments of DNS."""
    _converse(data, [(17, 53), (6, 53), (FRAGMENTS, 53)])


def streams(data):
    """The segments of one connection, as of TLS, a login, JSON-RPC or a download."""
    _converse(data, [(6, 443), (6, 23)])


def local(data):
    """DHCP, DHCPv6, mDNS, SSDP, TFTP, pings and NDP."""
    _converse(data, [(17, 67), (17, 547), (17, 5353), (17, 1900), (17, 69), (1, 0), (58, 0)])


def url(data):
    """Any text has a score, and a short form for an alert."""
    text = data.decode(errors="surrogateescape")  # as the command line delivers it
    [found] = _url_model().score([parse(text)])
    assert 0 <= found.score <= 1
    assert len(masked(text)) <= MAX_SHOWN + 3


TARGETS = {target.__name__: target for target in (files, frame, packets, stream, ring, dhcp, http, url)}
TARGETS |= {target.__name__: target for target in (taps.sights, taps.pipe, taps.tzsp)}
TARGETS |= {target.__name__: target for target in (dns, streams, local)}


def _read(contents, batch_frames):
    """The frames, and whether a refusal followed them."""
    frames, decoder = [], Decoder()
    with ExitStack() as stack:
        paths = []
        for content in contents:
            file = stack.enter_context(os.fdopen(os.memfd_create("capture"), "wb", buffering=0))
            file.write(content)
            paths.append(f"/proc/self/fd/{file.fileno()}")
        try:
            for batch in stack.enter_context(Captures(paths, batch_frames)):
                decoder.process(batch)
                frames += map(batch.frame, range(batch.frame_count))
        except UserError:
            return frames, True
    return frames, False


def _sensor(payload=True):
    pipeline = Pipeline(EAGER, bundle())
    pipeline.extractor.statistics.select(FEATURES)
    return pipeline, Cutter(Path(), payload, lambda *_: True)


_lasting_sensor = functools.cache(_sensor)


def _play(data, longest, pipeline, cutter):
    extractor, time = pipeline.extractor, START
    count = extractor.decoder.frames
    for part in data.split(NEXT)[:32]:
        link, gap, repeats, counter, missing = BURST.unpack_from(part.ljust(BURST.size, b"\0"))
        content, frames = bytearray(part[BURST.size :]), []
        for _ in range(1 + repeats % longest):
            time = (time + 2 ** (gap % 64)) % (2**32 * 10**9)
            frames.append((time, bytes(content), len(content) + missing**4))
            if counter < len(content):
                content[counter] = (content[counter] + 1) % 256
        count += len(frames)
        for batch in batches(frames, LINKS[link % len(LINKS)]):
            _announce(cutter.process(batch, pipeline.process(batch), extractor.clock.now))
            for stage in extractor.statistics, extractor.context:
                assert np.isfinite(stage.rows[: batch.due_count]).all()
    assert extractor.decoder.frames == count


def _ipv4(outward, protocol, payload):
    macs, addresses = (ROUTER + DEVICE, INSIDE + OUTSIDE) if outward else (DEVICE + ROUTER, OUTSIDE + INSIDE)
    return macs + struct.pack("!HBxH4xBB2x", 0x0800, 0x45, 20 + len(payload), 64, protocol) + addresses + payload


def _converse(data, carriers):
    """A part's first byte gives its carrier, its direction and whether it is cut short."""
    (pipeline, times), tap, sent = _web(), _tap(), [0, 0]
    start, frames = next(times), []
    for number, part in enumerate(data.split(NEXT)[:24]):
        choice, payload = part[0] if part else 0, part[1:9000]
        (protocol, port), back = carriers[choice % 16 % len(carriers)], choice >> 4 & 1
        ports, six = (port, 40000) if back else (40000, port), protocol == 58 or port == 547
        if protocol == 6:
            flags, sequence = 0x18 if number else 0x1A if back else 0x02, sent[back] + (choice >> 5 & 1) * 100
            sent[back] += len(payload)
            payload = struct.pack("!HHI4xBB6x", *ports, sequence, 5 << 4, flags | choice >> 7) + payload
        elif protocol == 17:
            payload = struct.pack("!4H", *ports, 8 + len(payload), 0) + payload
        if protocol == FRAGMENTS:  # the payload starts with IP's flags and offset
            content = _ipv4(not back, 17, payload[2:])
            content = content[:20] + payload[:2].ljust(2, b"\0") + content[22:]
        else:
            content = _ipv6(not back, protocol, payload) if six else _ipv4(not back, protocol, payload)
        frames.append((start + number * 10**8, content[: 176 if choice & 64 else None], len(content)))
    clocks = []
    for one in frames:
        for batch in batches([one]):
            _announce(pipeline.process(batch))
            clocks += [each.at.clock for each in tap.process(batch, pipeline.extractor.clock.now)]
    assert clocks == sorted(clocks)


def _ipv6(outward, protocol, payload):
    addresses = [b"\xfd" + address.rjust(15, b"\0") for address in (INSIDE, OUTSIDE)][:: 1 if outward else -1]
    head = struct.pack("!HB3xHBB", 0x86DD, 0x60, len(payload), protocol, 255)
    return (ROUTER + DEVICE if outward else DEVICE + ROUTER) + head + b"".join(addresses) + payload


@functools.cache
def _tap():
    return Tap(_web()[0].extractor.tables)


def _announce(events):
    for event in events:
        json.loads(eve.line(eve.record(event)))


@functools.cache
def _extractor():
    return Extractor(FEATURES, every_packet=True)


@functools.cache
def _web():
    """One pipeline for all inputs, since it is slow to load the URL model. Its chains and budgets run out between."""
    return Pipeline(EAGER, bundle()), itertools.count(START, 40 * 10**9)


@functools.cache
def _url_model():
    return UrlModel(bundle())
