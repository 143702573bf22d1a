"""The receivers that a config names, with their secrets read."""

import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from gateway.core.errors import UserError
from gateway.outputs.notify.delivery import Address, Message, Undelivered
from gateway.outputs.notify.secrets import read_secret
from gateway.outputs.notify.settings import (
    SEVERITIES,
    NotifySettings,
    ReceiverSettings,
    UrlSettings,
    service_url,
    split_url,
)


class Receiver(NamedTuple):
    name: str
    shown: str  # all of its address that is no secret
    address: Address
    settings: ReceiverSettings

    def wants(self, record: Message, severity: int, before: int | None) -> bool:
        """1 is the highest severity, and `before` is the one that its incident had so far."""
        events, least = self.settings.events, SEVERITIES.index(self.settings.least_severity) + 1
        if record["event_type"] == "new_device":  # whoever subscribes to those gets them
            return "new_device" in events
        grew_severe = before is not None and before > least and "alert" in events  # its alert was left out
        return severity <= least and (record["event_type"] in events or grew_severe)


def receivers_of(settings: NotifySettings) -> dict[str, Receiver]:
    """By name. Raises UserError for a secret or certificate that cannot be read."""
    receivers: dict[str, Receiver] = {}
    for receiver in _each(settings):
        if receivers.setdefault(receiver.name, receiver) is not receiver:
            raise UserError(f"two receivers are called {receiver.name!r}. Give each [[notify]] a `name` of its own.")
    return receivers


def _each(settings: NotifySettings) -> Iterator[Receiver]:
    for name, hook in ("webhook", settings.webhook), ("alertmanager", settings.alertmanager):
        if hook:
            url = _url(hook, lambda text: split_url(text, "https", "http").geturl())
            token = read_secret(hook.token_file) if hook.token_file else None
            yield Receiver(name, urlsplit(url).netloc, Address(name, url, _ca(hook.ca_file, url), None, token), hook)
    if mqtt := settings.mqtt:
        password = read_secret(mqtt.password_file) if mqtt.password_file else None
        address = Address("mqtt", mqtt.url, _ca(mqtt.ca_file, mqtt.url), mqtt.username, password, mqtt.topic)
        yield Receiver("mqtt", urlsplit(mqtt.url).netloc, address, mqtt)
    for number, service in enumerate(settings.notify, 1):
        url = _url(service, service_url)  # even its host may be a token
        yield Receiver(
            service.name or f"notify{number}", f"{url.partition(':')[0]}://…", Address("apprise", url), service
        )


def _url(settings: UrlSettings, checked: Callable[[str], str]) -> str:
    try:
        return checked(read_secret(settings.url_file)) if settings.url_file else str(settings.url)
    except ValueError as error:
        raise UserError(f"the URL in {settings.url_file} {error}.") from None


def _ca(ca_file: Path | None, url: str) -> str | None:
    if not ca_file:
        return None
    if not url.startswith(("https:", "mqtts:")):
        raise UserError("`ca_file` is set, but that URL is not encrypted. Use https:// or mqtts://.")
    try:
        _verify_ca(ca_file, ca_file.stat().st_ctime_ns if os.access(ca_file, os.R_OK) else None)
    except Undelivered as error:
        raise UserError(f"{error}.") from error
    return str(ca_file)


@lru_cache(32)
def _verify_ca(ca_file: Path, changed: int | None) -> None:
    """Only when the file has changed: OpenSSL holds the daemon's packets up, and takes 3 MiB."""
    from gateway.outputs.notify.send.tls import tls_context

    tls_context(str(ca_file))
