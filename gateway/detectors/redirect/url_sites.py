"""What a URL's host says without the model: a widely used site, a link shortener, a local name or a machine's."""

import functools
import json
import re
from collections.abc import Collection
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import NamedTuple

from gateway.core.networks import LINK_LOCAL, PRIVATE
from gateway.detectors.redirect.url import Url

# No list has every shortener. On longer hosts, links of this shape in the public lists are mostly malware downloads.
SHORT_HOST = 8  # characters
TOKEN = re.compile(r"/(?=.*\d|.+[A-Z])[A-Za-z\d]{4,12}", re.ASCII)
LOCAL_NETWORKS = [ip_network(each) for each in (*PRIVATE, *LINK_LOCAL, "100.64.0.0/10", "127.0.0.0/8", "::1")]
# Within one label: letters and digits in turns, a long number, an address with hyphens, or nothing to pronounce.
MACHINE_MADE = re.compile(r"\d[a-z]+\d|\d{4}|\d-\d+-\d|[b-df-hj-np-tv-xz]{6}")


class Sites(NamedTuple):
    known: Collection[str]  # registered domains
    shorteners: Collection[str]  # hosts
    open: Collection[str]  # hosts of known sites on which anyone can publish
    local: Collection[str]  # suffixes of home networks, and the names that routers answer to


@functools.cache
def sites() -> Sites:
    """Each keeps the order of the file, so that training repeats exactly."""
    lists = json.loads(Path(__file__).with_name("url_sites.json").read_bytes())
    return Sites(*(dict.fromkeys(lists[name]) for name in Sites._fields))


def is_known(url: Url) -> bool:
    """Whether this is a short link, or a page that a widely used site's owner answers for."""
    known, shorteners, open_hosts, _ = sites()
    return url.host in shorteners or _looks_shortened(url) or (url.site in known and not url.is_under(open_hosts))


def is_local(url: Url) -> bool:
    """A router's or a device's own page. The model knows only the public web."""
    if not url.address:
        return "." not in url.host or url.is_under(sites().local)
    try:
        address = ip_address(url.name.strip("[]"))
    except ValueError:  # an address in disguise, such as 0xCB007107
        return False
    return any((getattr(address, "ipv4_mapped", None) or address) in network for network in LOCAL_NETWORKS)


def is_machine_made(url: Url) -> bool:
    """Whether its host is an address, or a name such as clouds and CDNs give out."""
    return url.address or MACHINE_MADE.search(url.host) is not None


def _looks_shortened(url: Url) -> bool:
    plain = not (url.query or url.address or url.port or url.credentials)
    return plain and len(url.host) <= SHORT_HOST and TOKEN.fullmatch(url.path) is not None
