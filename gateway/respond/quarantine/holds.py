"""A device in quarantine, and the file that carries the list over a restart or a reboot."""

import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, NamedTuple

from gateway.core.device import Device
from gateway.core.section import Limits, Section, adapter
from gateway.detectors.registry import KINDS, KindName
from gateway.incidents.incident import Incident
from gateway.incidents.suppression import Mac, Traffic


class Cause(Section):
    """As much of the incident as it takes to tell whether a later config still wants the hold."""

    incident: int
    kind: KindName
    source: str
    destination: str
    port: int
    victim: Device | None
    domain: str | None = None

    @classmethod
    def of(cls, incident: Incident) -> "Cause":
        return cls(
            incident=incident.id,
            kind=incident.kind.name,
            source=incident.source,
            destination=incident.destination,
            port=incident.destination_port or 0,
            victim=incident.victim,
            domain=incident.domain,
        )

    def traffic(self, device: Device) -> Traffic:
        return Traffic(KINDS[self.kind], (device, self.source), (self.victim, self.destination), self.port, self.domain)


class Hold(NamedTuple):
    device: Device
    until: float  # by time.monotonic(), which setting the date does not move
    cause: Cause | None  # None if it was added by hand
    enforced: bool = True  # or else a dry run

    @property
    def seconds_left(self) -> float:
        return self.until - time.monotonic()


class _Saved(Section):
    mac: Mac
    name: str | None
    addresses: tuple[str, ...]
    saved: float  # since 1970
    seconds_left: Annotated[float, Limits(le=30 * 86400)]
    cause: Cause | None


_FILE = adapter(list[_Saved])  # now, or else a daemon without a config would import pydantic in its packet loop


def save(path: Path, holds: Iterable[Hold]) -> None:
    entries = [
        _Saved(
            mac=hold.device.mac,
            name=hold.device.name,
            addresses=hold.device.addresses,
            saved=time.time(),
            seconds_left=hold.seconds_left,
            cause=hold.cause,
        )
        for hold in holds
    ]
    if not entries:
        path.unlink(missing_ok=True)
        return
    content, draft = _FILE.dump_json(entries), path.with_suffix(".new")
    try:
        draft.touch(0o600)
        _write(draft, content)
        draft.replace(path)
    except OSError:
        if not path.exists() or len(content) > path.stat().st_size:
            raise
        _write(path, content)  # a full disk still has room for a release


def _write(path: Path, content: bytes) -> None:
    with path.open("r+b") as file:
        file.write(content)
        file.truncate()
        os.fsync(file.fileno())


def load(path: Path) -> list[Hold]:
    """A machine without a battery clock may boot into the past. That must not lengthen a hold."""
    return [
        Hold(
            Device(entry.mac, entry.name, entry.addresses),
            time.monotonic() + entry.seconds_left - max(time.time() - entry.saved, 0),
            entry.cause,
        )
        for entry in _FILE.validate_json(path.read_bytes())
    ]
