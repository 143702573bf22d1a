"""Hands each record to the receivers that want it. Every method is for the packet loop's thread, and none waits."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from pathlib import Path

from gateway.core.backlog import Backlog
from gateway.outputs import eve, words
from gateway.outputs.exposition import Metric, counter, gauge
from gateway.outputs.notify import spool
from gateway.outputs.notify.courier import Courier
from gateway.outputs.notify.delivery import Address, Undelivered
from gateway.outputs.notify.digest import Tally
from gateway.outputs.notify.home import Home
from gateway.outputs.notify.messages import message_of
from gateway.outputs.notify.outbox import Outbox
from gateway.outputs.notify.receivers import Receiver
from gateway.outputs.notify.settings import MqttSettings

FLUSH_SECONDS = 3  # at the end
SAVE_SECONDS = 5  # the least between two writes to a flash card
SENSOR_SECONDS = 30  # the longest between two states for Home Assistant

log = logging.getLogger(__name__)


class Notifier:
    def __init__(self, path: Path, home: Callable[[], Home]) -> None:
        """What waits is kept at `path`."""
        self._home = home
        self._courier = Courier()
        self._receivers: dict[str, Receiver] = {}
        self._outboxes: dict[str, Outbox] = {}
        self._severities: dict[int, int] = {}  # the highest that each open incident has had
        self._saved = spool.load(path)
        self._restored = dict(self._saved.waiting)
        self._tallies = {name: copy(tally) for name, tally in self._saved.tallies.items()}
        self._saving = Backlog("spool", partial(spool.save, path), 2)
        self._sensors: Outbox | None = None
        self._discovering = False
        self._next_save = self._next_sensors = 0.0

    def configure(self, receivers: dict[str, Receiver]) -> None:
        for name in self._outboxes.keys() - receivers.keys():
            if waiting := self._outboxes.pop(name).finish():
                log.warning("%s: %s not delivered", name, words.count(waiting, "notification"))
        for name, receiver in receivers.items():
            send = partial(self._courier.run, "send", receiver.address)
            outbox = self._outboxes[name] = self._outboxes.get(name) or Outbox(name, receiver.shown, send)
            outbox.redirect(receiver.shown, send)
            for message in self._restored.pop(name, ()):
                outbox.put(message)
            if receiver.address.protocol == "apprise" and receiver != self._receivers.get(name):
                threading.Thread(target=self._verify, args=(receiver,), daemon=True).start()
        for name, left in self._restored.items():
            log.warning("%s is no longer configured: %s not delivered", name, words.count(len(left), "notification"))
        self._restored.clear()
        digests = [name for name, receiver in receivers.items() if receiver.settings.digest is not None]
        self._tallies = {name: self._tallies.get(name) or Tally(time.time()) for name in digests}
        self._receivers = receivers
        self._configure_sensors(receivers.get("mqtt"))

    def offer(self, record: words.Record, severity: int = 3) -> None:
        """Take an incident's record, with its kind's severity, or a new device's."""
        before = None
        if "flow_id" in record:
            before = self._severities.pop(record["flow_id"], None)
            severity = min(severity, before or severity)  # so that whoever got its start gets its end
            if record["event_type"] != "incident_end":
                self._severities[record["flow_id"]] = severity
        if names := [name for name, each in self._receivers.items() if each.wants(record, severity, before)]:
            message = eve.line(message_of(record, severity))
            for name in names:
                self._outboxes[name].put(message)
        for tally in self._tallies.values():
            tally.count(record, severity)
        self.refresh()

    def refresh(self) -> None:
        """Something that Home Assistant shows has changed."""
        self._next_sensors = 0

    def tick(self) -> None:
        now = time.monotonic()
        self._courier.rest()
        self._send_digests(time.time())
        if self._sensors and self._discovering and now >= self._next_sensors:
            self._next_sensors = now + SENSOR_SECONDS
            self._sensors.put(self._home().as_json())
        if now >= self._next_save and self._save():
            self._next_save = now + SAVE_SECONDS

    def undelivered(self) -> dict[str, str]:
        """The receivers whose latest try failed, each with the cause."""
        return {name: problem for name, outbox in self._outboxes.items() if (problem := outbox.problem)}

    def collect(self) -> Iterator[Metric]:
        outboxes = self._outboxes | ({"discovery": self._sensors} if self._sensors and self._discovering else {})
        for family, name, text in (
            (counter, "sent", "Notifications that the receiver confirmed."),
            (counter, "failures", "Tries to deliver a notification that failed."),
            (counter, "dropped", "Notifications lost to a full queue, or refused for good."),
            (gauge, "waiting", "Notifications in the queue."),
        ):
            values = {channel: getattr(outbox, name) for channel, outbox in outboxes.items()}
            yield family(f"notifications_{name}", text, values, "channel")

    def close(self) -> None:
        """This one waits a little, and keeps what is left for the next start."""
        deadline = time.monotonic() + FLUSH_SECONDS
        for name, outbox in self._outboxes.items():
            if waiting := outbox.finish(deadline):
                log.warning("%s: %s kept for the next start", name, words.count(waiting, "notification"))
        if self._sensors:
            self._sensors.close()
        self._save()
        self._saving.flush(FLUSH_SECONDS)
        self._saving.close()
        self._courier.close()

    def _send_digests(self, now: float) -> None:
        for name, tally in self._tallies.items():
            if (at := self._receivers[name].settings.digest) is not None and tally.is_due(at, now):
                self._outboxes[name].put(eve.line(tally.message(self._home(), now)))
                self._tallies[name] = Tally(now)

    def _configure_sensors(self, mqtt: Receiver | None) -> None:
        was, self._discovering = self._discovering, False
        if mqtt and isinstance(mqtt.settings, MqttSettings) and mqtt.settings.discovery:
            show = partial(self._courier.run, "show", mqtt.address._replace(topic=mqtt.settings.discovery_prefix))
            self._sensors = self._sensors or Outbox("discovery", mqtt.shown, show, latest_only=True)
            self._sensors.redirect(mqtt.shown, show)
            self._discovering = True
            self.refresh()
        elif self._sensors and was:
            self._sensors.put("{}")
            self._sensors.redirect("the broker", partial(self._courier.run, "show", Address("mqtt", "")))

    def _verify(self, receiver: Receiver) -> None:
        """So that a mistyped URL shows now, and not at the first alert."""
        try:
            self._courier.run("verify", receiver.address)
        except Undelivered as error:
            log.error("%s: %s.", receiver.name, error)

    def _save(self) -> bool:
        """False if there is nothing new, or no room for it yet."""
        waiting = {name: pending for name, outbox in self._outboxes.items() if (pending := outbox.pending())}
        kept = spool.Kept(waiting, {name: copy(tally) for name, tally in self._tallies.items()})
        if kept == self._saved or not self._saving.put(kept):
            return False
        self._saved = kept
        return True
