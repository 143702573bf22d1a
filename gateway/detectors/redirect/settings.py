"""The config's `[redirects]` section."""

from typing import Annotated

from gateway.core.section import After, Limits
from gateway.detectors.detector import DetectorSettings


def _host(text: str) -> str:
    from gateway.detectors.redirect.url import parse  # most configs name no host, and every start reads the config

    url = parse(text.strip().removeprefix("*"))
    if not url.name or url.path.strip("/") or url.query or " " in url.host:
        raise ValueError("should be a host name or an address, such as example.com")
    return url.host


class RedirectSettings(DetectorSettings):
    threshold: Annotated[float, Limits(gt=0, le=1)] | None = None  # the bundle's by default
    allow: Annotated[tuple[Annotated[str, After(_host)], ...], Limits(max_length=1024)] = ()  # with their subdomains
