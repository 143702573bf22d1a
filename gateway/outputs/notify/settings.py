"""The config's sections for notifications."""

import re
from dataclasses import field
from datetime import time
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import SplitResult, urlsplit

from gateway.core.section import After, Before, File, Limits, OneOrMore, Section

SEVERITIES = ("high", "medium", "low")  # EVE's 1, 2 and 3
MAX_SERVICES = 16


def split_url(text: str, *schemes: str) -> SplitResult:
    """Its errors never quote the URL, which may be a secret."""
    try:
        url = urlsplit(text)
        sound = url.scheme in schemes and url.hostname and url.port != 0 and url.hostname.encode("idna")
    except ValueError:
        sound = False
    if not sound or not re.fullmatch("[!-~]+", text):
        raise ValueError(f"should be {' or '.join(f'{scheme}://HOST' for scheme in schemes)}, in ASCII without spaces")
    if url.username is not None:
        raise ValueError("should hold no user name or password. Keep the secret in a file of its own")
    return url


def _topic(text: str) -> str:
    if not 0 < len(text) <= 256 or not text.isprintable() or set(text) & set("#+"):
        raise ValueError("should be a topic without wildcards, such as home/ids")
    return text


def service_url(text: str) -> str:
    """Apprise knows the rest of each service's rules."""
    if not re.fullmatch(r"[a-zA-Z][a-zA-Z0-9+-]{1,31}://\S.*", text := text.strip()):
        raise ValueError("should be a URL of Apprise's, such as ntfys://HOST/TOPIC")
    return text


def _time_of_day(value: object) -> object:
    if not isinstance(value, time) and not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", str(value).strip()):
        raise ValueError('should be a time of day, such as "08:00"')
    return value if isinstance(value, time) else str(value).strip().zfill(5)


def _severity(value: object) -> object:
    return {str(number): name for number, name in enumerate(SEVERITIES, 1)}.get(str(value), str(value).lower())


Events = Annotated[tuple[Literal["alert", "incident_update", "incident_end", "new_device"], ...], OneOrMore]
WebUrl = Annotated[str, After(lambda text: split_url(text.strip(), "https", "http").geturl())]
Topic = Annotated[str, After(_topic)]


class ReceiverSettings(Section):
    events: Events = ("alert",)
    least_severity: Annotated[Literal["high", "medium", "low"], Before(_severity)] = "low"
    digest: Annotated[time, Before(_time_of_day)] | None = None  # local time

    def __post_init__(self) -> None:
        if not (self.events or self.digest is not None or getattr(self, "discovery", False)):
            raise ValueError("with no `events` it would get nothing. Name some, or set `digest`")


class UrlSettings(ReceiverSettings):
    url: str | None = field(default=None, repr=False)
    url_file: File | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.url is None) == (self.url_file is None):
            raise ValueError("give either `url` or `url_file`")


class ServiceSettings(UrlSettings):
    url: Annotated[str, After(service_url)] | None = field(default=None, repr=False)
    name: Annotated[str, Limits(pattern=r"^[\w -]{1,32}$")] | None = None  # in logs and metrics


class WebhookSettings(UrlSettings):
    url: WebUrl | None = field(default=None, repr=False)
    token_file: File | None = None
    ca_file: File | None = None  # instead of the system's certificates


class AlertmanagerSettings(WebhookSettings):
    events: Events = ("alert", "incident_update", "incident_end")


class MqttSettings(ReceiverSettings):
    url: Annotated[str, After(lambda text: split_url(text.strip(), "mqtts", "mqtt").geturl())]
    topic: Topic = "iot-gateway-ids/events"
    username: Annotated[str, Limits(max_length=256)] | None = None
    password_file: File | None = None
    ca_file: File | None = None
    discovery: bool = False  # Home Assistant's
    discovery_prefix: Topic = "homeassistant"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.password_file and not self.username:
            raise ValueError("`password_file` needs a `username`")
        if urlsplit(self.url).path.strip("/"):
            raise ValueError("`url` takes no path. Set `topic` instead")


class NotifySettings(Section):
    """The sections of the config that name receivers."""

    notify: Annotated[
        tuple[ServiceSettings, ...],
        Before(lambda one: [one] if isinstance(one, dict) else one),
        Limits(max_length=MAX_SERVICES),
    ] = ()
    webhook: WebhookSettings | None = None
    alertmanager: AlertmanagerSettings | None = None
    mqtt: MqttSettings | None = None

    def secret_files(self) -> list[Path]:
        sections = *self.notify, self.webhook, self.alertmanager, self.mqtt
        keys = "url_file", "token_file", "password_file"
        return [path for section in sections for key in keys if (path := getattr(section, key, None))]
