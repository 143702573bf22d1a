"""The heads of plain-HTTP messages. Every value in them is hostile text."""

import re
from typing import NamedTuple

from gateway.protocols.observations import Refusal

MASK = "***"
MAX_SHOWN = 512  # characters of a URL or a header in an alert
MAX_PARAMETERS = 64
# Whatever stands before an @ in the host, or after a slash if it holds a colon. It runs in linear time.
CREDENTIALS = re.compile(r"(?<=[/\\]{2})[^/\\]+@|(?<![^/\\])[^/\\:]*:[^/\\]*@")
PASSWORD_FIELD = re.compile(rb"(?:passw(?:or)?d|pwd|pass)\"? ?[=:] ?([^&,}\s]*)", re.IGNORECASE)
DIGEST_FIELD = re.compile(r"\bresponse=\"?(\w+)", re.IGNORECASE)
USER_FIELD = re.compile(rb"(?:user(?:name)?|login|email)\"? ?[=:] ?([^&,}\s]*)", re.IGNORECASE)


class Head(NamedTuple):
    start: list[str]  # the first line's words
    headers: dict[str, str]  # by name in lower case; the first of a repeated one
    cut: str | None  # the name of the header that it is cut off in


def read_head(content: bytes) -> Head:
    text, *body = re.split(r"\n\r?\n", content.decode(errors="backslashreplace"), maxsplit=1)
    start, *lines = text.split("\n")
    headers: dict[str, str] = {}
    name = None
    for line in lines:
        name, _, value = line.partition(":")
        name = name.lower()
        headers.setdefault(name, value.strip(" \t\r"))
    return Head(start.split(), headers, None if body else name)


def asked_for(request: bytes) -> tuple[str | None, str | None, str | None]:
    """The host without its port, the path and the User-Agent."""
    head = read_head(request)
    host = re.sub(r":\d*$", "", head.headers.get("host", "")).strip("[].").lower()
    return host or None, next(iter(head.start[1:]), None), head.headers.get("user-agent")


def credentials(request: bytes) -> Refusal | None:
    """What a refused request has tried, if that is a password. A token is none, and a digest hides which."""
    head = read_head(request)
    scheme, _, value = head.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        return Refusal(hash(value), True, 1, False)
    if scheme.lower() == "digest":
        response = DIGEST_FIELD.search(value) if head.cut != "authorization" else None
        digest = (hash((head.start[0], DIGEST_FIELD.sub("", value))), hash(response[1])) if response else None
        return Refusal(hash(tuple(USER_FIELD.findall(value.encode()))), False, 1, False, digest=digest)
    form = request.partition(b"\n")[0] + request.partition(b"\r\n\r\n")[2]
    passwords = PASSWORD_FIELD.findall(form)
    return Refusal(hash((*USER_FIELD.findall(form), *passwords)), True, 1, False) if passwords else None


def masked(url: str) -> str:
    """A URL as an alert may show it: without its credentials, and without the values of its parameters."""
    place, *rest = re.split(r"([?#])", url, maxsplit=1)
    place = CREDENTIALS.sub(f"{MASK}@", place)[: 2 * MAX_SHOWN]
    place = re.sub(r"=[^/;&]+", f"={MASK}", place)
    if rest:
        place += rest[0] + "&".join(map(_masked_parameter, rest[1].split("&")[:MAX_PARAMETERS]))
    return place if len(place) <= MAX_SHOWN else place[:MAX_SHOWN] + "..."


def _masked_parameter(parameter: str) -> str:
    """Only what is plainly a name stays: a token may stand alone, and base64 ends in `=`."""
    named = re.match(r"[\w.\[\]-]{1,32}=(?=[^=])", parameter)
    return parameter and (named[0] if named else "") + MASK
