"""Writes capture files byte by byte, and reads them back through the gateway's stages."""

import struct

import numpy as np

from gateway.capture.files.captures import Captures
from gateway.config import Config
from gateway.core.batch import MAX_FRAMES
from gateway.core.section import validated
from gateway.detectors.bundle import load_bundle
from gateway.detectors.flood.model import OUTPUTS
from gateway.detectors.flood.suspicion import Suspicion
from gateway.outputs import eve
from gateway.pipeline import Pipeline
from gateway.protocols.tap import Tap
from gateway.track.extractor import Extractor
from gateway.track.schema import CONTEXT, FEATURES, NBAIOT

START = 1_700_000_000 * 10**9


def pcap(frames, link=1, order="<", nano=False):
    """`frames` are (ns, bytes) or (ns, bytes, length on the wire)."""
    parts = [struct.pack(order + "IHHiIII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, 0, 0, 262144, link)]
    for time, data, *length in frames:
        data, (seconds, rest) = bytes(data), divmod(time, 10**9)
        head = seconds, rest if nano else rest // 1000, len(data), *(length or [len(data)])
        parts += [struct.pack(order + "IIII", *head), data]
    return b"".join(parts)


def timed(packets, gap=0.001):
    return [(START + round(number * gap * 1e9), packet) for number, packet in enumerate(packets)]


def save(folder, content, name="capture.pcap"):
    (folder / name).write_bytes(content)
    return folder / name


def frames_of(*paths, batch_frames=MAX_FRAMES):
    """(ns, link type, length on the wire, bytes) of each frame."""
    with Captures(paths, batch_frames) as captures:
        return [batch.frame(index) for batch in captures for index in range(batch.frame_count)]


def packets_of(path):
    """Each decoded packet as a verdict and a dict of its features, and the extractor that they went through."""
    extractor = Extractor(FEATURES, scale=4, every_packet=True)
    suspicion = Suspicion(extractor.tables)
    suspicion.configure([False], [1], 0.5, 1)
    found = []
    with Captures([path]) as captures:
        for batch in captures:
            count = len(extractor.process(batch))
            rows = np.hstack([extractor.statistics.rows[:count], extractor.context.rows[:count]]).tolist()
            verdicts = suspicion.process(batch, np.zeros((count, OUTPUTS), np.float32), True)
            found += [(v, dict(zip(NBAIOT + CONTEXT, row, strict=True))) for v, row in zip(verdicts, rows, strict=True)]
    return found, extractor


def replayed(path, config=None, bundle=None, batch_frames=MAX_FRAMES):
    """The EVE records of a capture, and the pipeline that made them."""
    pipeline = Pipeline(validated(Config, config or {}), bundle or load_bundle())
    with Captures([path], batch_frames) as captures:
        found = [event for batch in captures for event in pipeline.process(batch)]
    return [eve.record(event) for event in found + pipeline.finish()], pipeline


def alerts_of(path, config=None, bundle=None):
    return [record for record in replayed(path, config, bundle)[0] if record["event_type"] == "alert"]


def observed(path, batch_frames=MAX_FRAMES):
    """The observations of a capture, and the tap's counters."""
    extractor = Extractor(CONTEXT)
    tap, found = Tap(extractor.tables), []
    with Captures([path], batch_frames) as captures:
        for batch in captures:
            extractor.process(batch)
            found += tap.process(batch, extractor.clock.now)
    return found + tap.finish(), tap.stats()
