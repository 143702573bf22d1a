"""Notifications through Apprise, which speaks to ntfy, Slack, Discord, Telegram, mail and a hundred more."""

import logging
import time
from contextvars import ContextVar
from typing import Any

import requests
from apprise import Apprise, AppriseAsset

from gateway.outputs.notify.delivery import Address, Message, Undelivered
from gateway.outputs.notify.send.webhook import refusal

TYPES = {"high": "failure", "medium": "warning", "low": "info"}
PAUSES, PATIENCE = (1, 2, 4, 8), 30  # seconds, for the targets of a URL that fail while its others do not
# No image, since the phone would fetch it from Apprise's site.
ASSET = AppriseAsset(
    app_id="IoT gateway",
    app_desc="IoT gateway",
    app_url="",
    image_url_mask="",
    image_url_logo="",
    async_mode=False,
    http_redirects=False,
    service_timeout=0,
)

_troubles: ContextVar[list[Undelivered]] = ContextVar("troubles")
_plain_send = requests.Session.send


def _watched_send(session: requests.Session, request: requests.PreparedRequest, **options: Any) -> requests.Response:
    """Apprise says only that it failed. Whether and when to try again is in the answer that it got."""
    try:
        response = _plain_send(session, request, **options)
    except requests.RequestException as error:  # its text quotes the URL
        _troubles.get([]).append(Undelivered(f"no answer ({type(error).__name__})"))
        raise
    if response.status_code >= 300:
        _troubles.get([]).append(refusal(response.status_code, response.headers.get("Retry-After", "")))
    if response.status_code == 429:
        raise requests.HTTPError  # or some services would sleep here, for as long as they are told
    return response


requests.Session.send = _watched_send  # type: ignore[method-assign, assignment]
logging.disable()  # Apprise's messages may quote a secret


def service(address: Address) -> Apprise:
    found = Apprise(asset=ASSET)
    if not found.add([address.url]):
        raise Undelivered("Apprise cannot read its URL. Compare it with the service's page at appriseit.com")
    return found


def send(address: Address, message: Message) -> None:
    """A URL may have several targets. Once one has the message, only the others are tried again, and not for long."""
    reached: set[object] = set()
    deadline = time.monotonic() + PATIENCE
    for pause in *PAUSES, PATIENCE:
        trouble = _try(address, message, reached)
        if trouble is None:
            return
        if not reached:
            raise trouble
        wait = max(pause, trouble.wait)
        if trouble.final or time.monotonic() + wait >= deadline:
            raise Undelivered(f"only some of its targets took it ({trouble})", final=True)
        time.sleep(wait)


def _try(address: Address, message: Message, reached: set[object]) -> Undelivered | None:
    troubles: list[Undelivered] = []
    _troubles.set(troubles)
    found, earlier = service(address), frozenset(reached)
    for plugin in found:  # each asks and tells through these, but Apprise forgets the answers after a call
        plugin.is_delivered = lambda key, *_, **__: repr(key) in earlier  # type: ignore[method-assign]
        plugin.mark_delivered = lambda key, *_, **__: reached.add(repr(key))  # type: ignore[method-assign]
    kind = "success" if message["event_type"] == "incident_end" else TYPES[message["severity"]]
    title = f"{message['title']} ({message['host']})"
    if found.notify(message["message"], title, kind, body_format="text"):
        return None
    return min(
        reversed(troubles), key=lambda trouble: trouble.final, default=Undelivered("the service did not take it")
    )
