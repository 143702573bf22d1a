"""What `gateway check` looks at for quarantine, evidence and notifications."""

import time
from collections.abc import Iterator
from contextlib import closing

from gateway.config import Config
from gateway.core.errors import UserError
from gateway.daemon.checks import Check
from gateway.daemon.responder import evidence_directory
from gateway.incidents.incident import Event, Incident
from gateway.incidents.kind import Kind
from gateway.outputs import eve, words
from gateway.outputs.notify.courier import Courier
from gateway.outputs.notify.delivery import Undelivered
from gateway.outputs.notify.messages import message_of
from gateway.outputs.notify.receivers import receivers_of
from gateway.respond.evidence.store import verify_directory
from gateway.respond.quarantine import nftables

TEST = Kind("test", "test", 1000000, "Test alert", "Not Suspicious Traffic", 3)


def findings(config: Config, test_alert: bool = False) -> Iterator[Check]:
    yield from _quarantine(config)
    yield _evidence(config)
    yield from _notifications(config, test_alert)


def _quarantine(config: Config) -> Iterator[Check]:
    settings = config.quarantine
    try:
        if "enforce" in settings.modes:
            nftables.verify()
    except UserError as error:
        yield Check("quarantine", "error", str(error))
    else:
        limits = f"at most {words.count(settings.max_devices, 'device')}, for {words.duration(settings.duration)}"
        modes = " and ".join(sorted(settings.modes))
        yield Check("quarantine", "ok", f"{modes}: {limits}" if modes else "off")


def _evidence(config: Config) -> Check:
    settings, directory = config.evidence, evidence_directory(config.evidence)
    if not settings.enabled:
        return Check("evidence", "ok", "off")
    try:
        verify_directory(directory)
    except UserError as error:
        return Check("evidence", "error" if settings.directory else "warning", str(error))
    content = "with payloads" if settings.payload else "headers only"
    return Check("evidence", "ok", f"{directory}, {content}, at most {settings.max_mib} MiB")


def _notifications(config: Config, test_alert: bool) -> Iterator[Check]:
    try:
        receivers = receivers_of(config)
    except UserError as error:
        yield Check("notify", "error", str(error))
        return
    if test_alert and not receivers:
        yield Check("notify", "error", "nobody to send a test alert to. Add [[notify]] to the config.")
    with closing(Courier()) as courier:
        for name, shown, address, _ in receivers.values():
            try:
                courier.run("send" if test_alert else "verify", address, _test_message())
            except Undelivered as error:
                yield Check(name, "error", f"cannot notify {shown}: {error}. Check the receiver, and its settings.")
            else:
                yield Check(name, "ok", f"{shown} took the test alert" if test_alert else f"{shown}, untried")


def _test_message() -> str:
    """Shaped like a real alert, between addresses that are kept for examples."""
    now = time.time_ns()
    incident = Incident(
        id=now // 1000,
        kind=TEST,
        direction="transit",
        protocol="TCP",
        source="192.0.2.1",
        destination="192.0.2.2",
        first_time=now,
        first_frame=0,
        opened_time=now,
        opened_frame=0,
        last_time=now,
        seconds=1,
        score=1,
        reasons=("`gateway check --test-alert` sent it",),
        wireshark_filter="ip.src == 192.0.2.1",
    )
    return eve.line(message_of(eve.record(Event(0, "alert", incident)), TEST.severity))
