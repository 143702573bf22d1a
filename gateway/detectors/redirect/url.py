"""A URL's parts, and the features that the URL model reads. A URL is only ever a string here."""

import functools
import re
from collections.abc import Container, Sequence
from typing import NamedTuple
from urllib.parse import unquote, unquote_to_bytes

import numpy as np
from numpy.typing import NDArray

from gateway.core.domains import registered_domain
from gateway.detectors.redirect.url_text import block_size, describe, most_hashes

MAX_URL = 8192  # characters read of a URL
MAX_PART = 256  # bytes of each part that the model reads
MAX_UNICODE_HOST = 64  # characters
MAX_EMBEDDED = 8  # targets scored inside one URL

PARTS = ("subdomain", "name", "suffix", "directory", "file", "query")
SALTS = bytes([1, 2, 3, 4, 4, 5])  # a directory's words mean the same in a file's name
BLOCKS = bytes([0, 0, 0, 1, 1, 2])  # the host's, the path's and the query's hashes lie apart
HOST_HASHES = block_size()
HASHES = (max(BLOCKS) + 1) * block_size()
MEASURES = (
    *("length", "digits", "capitals", "vowels", "hyphens", "dots", "slashes", "symbols", "non_ascii", "words"),
    *("longest_word", "digit_switches", "case_switches", "consonant_run", "hex_run"),
)
LEXICAL = (*(f"{part}_{measure}" for part in PARTS for measure in MEASURES), "address", "port", "credentials")

# The scheme and `www.` tell which list a URL came from, and nothing of its malice. Browsers read \ as /.
URL = re.compile(
    r"(?:h(?:tt|xx)ps?:[/\\]*|[a-z][a-z0-9+-]{0,15}://|//|www\d?\.)*"
    r"(?P<credentials>[^/\\?#]*@)?(?:www\d?\.)*(?P<host>\[[^/\\?#\]]*\]|[^/\\?#:]*)(?::(?P<port>[^/\\?#]*))?"
    r"(?P<path>[^?#]*)[?#]?(?P<query>.*)",
    re.IGNORECASE | re.DOTALL,
)
ADDRESS = re.compile(r"\[.*\]|(?:(?:\d+|0x[0-9a-f]+)\.){0,3}(?:\d+|0x[0-9a-f]+)")
TARGET = re.compile(r"(?:https?:[/\\]|//|www\.)[/\\]*[^/\\\s]+\.", re.IGNORECASE)
MAY_EMBED = re.compile(r"/|\\|%2[f5]|%5c|www", re.IGNORECASE)


class Url(NamedTuple):
    """A URL without its scheme and `www.`. An address in place of a host is all `name`."""

    subdomain: str
    name: str
    suffix: str
    path: str
    query: str  # with the fragment
    address: bool
    port: bool  # other than the web's own
    credentials: bool

    @property
    def site(self) -> str:
        """The registered domain, or the address."""
        return f"{self.name}.{self.suffix}" if self.suffix else self.name

    @property
    def host(self) -> str:
        return f"{self.subdomain}.{self.site}" if self.subdomain else self.site

    def is_under(self, hosts: Container[str]) -> bool:
        """Whether its host is one of these, or a subdomain of one."""
        host = self.host
        while host and host not in hosts:
            host = host.partition(".")[2]
        return bool(host)


class UrlFeatures(NamedTuple):
    lexical: NDArray[np.float32]  # [urls, LEXICAL]
    grams: NDArray[np.int32]  # the hashes of every part of every URL, end to end
    counts: NDArray[np.int32]  # [urls, PARTS]: how many hashes each part has


def parse(text: str) -> Url:
    """Split any text as a browser would, with or without a scheme. A defanged `hxxp://a[.]b` reads as `http://a.b`."""
    credentials, host, port, path, query = _split(text)
    subdomain, name, suffix = "", host, ""
    address = ADDRESS.fullmatch(host) is not None
    if not address and "." in host:
        # A host that is itself a public suffix, as `github.io`, is its owner's site.
        site = host if ".." in host else registered_domain(host)
        subdomain = host[: -len(site) - 1]
        name, _, suffix = site.partition(".")
    unusual_port = port not in ("", "80", "443")
    return Url(subdomain, name, suffix, path.replace("\\", "/"), query, address, unusual_port, bool(credentials))


def bare_host(text: str) -> str:
    """`parse(text).host`, without the need of the public suffix list."""
    return _split(text)[1]


def embedded_targets(query: str) -> list[str]:
    """The URLs in a query's values, as an open redirect carries them, and those in theirs."""
    targets: list[str] = []
    queries = [query]
    while queries and len(targets) < MAX_EMBEDDED:
        query = queries.pop(0)
        for parameter in re.split("[&#]", query) if MAY_EMBED.search(query) else ():
            whole = unquote(parameter)
            value = whole if TARGET.match(whole) else whole.partition("=")[2]
            if not TARGET.match(value):
                value = unquote(value)  # encoded twice
            if TARGET.match(value):
                targets.append(value)
                queries.append(value.partition("?")[2])
    return targets[:MAX_EMBEDDED]


def extract(urls: Sequence[Url]) -> UrlFeatures:
    parts = []
    for url in urls:
        directory, _, file = _decoded(url.path).strip(b"/").rpartition(b"/")
        parts += [*map(_decoded, (url.subdomain, url.name, url.suffix)), directory, file, _decoded(url.query)]
    parts = [part[:MAX_PART] for part in parts]
    measures = np.empty((len(parts), len(MEASURES)), np.float32)
    grams = np.empty(most_hashes(sum(map(len, parts)), len(parts)), np.int32)
    counts = np.empty(len(parts), np.int32)
    describe(parts, SALTS, BLOCKS, measures, grams, counts)
    flags = np.array([(url.address, url.port, url.credentials) for url in urls], np.float32)
    lexical = np.hstack([measures.reshape(len(urls), -1), flags])
    return UrlFeatures(lexical, grams[: counts.sum()], counts.reshape(len(urls), -1))


def _split(text: str) -> tuple[str, str, str, str, str]:
    match = URL.match(text[:MAX_URL].strip().replace("&amp;", "&").replace("[.]", ".").replace("[:]", ":"))
    assert match  # every group may be empty
    credentials, host, port, path, query = match.groups("")
    host = unquote(host).strip(". ").lower()[-MAX_PART:]
    return credentials, host if host.isascii() else _punycode(host), port, path, query


@functools.lru_cache(16)
def _punycode(host: str) -> str:
    """Its cost is the square of the length, and no real name comes near the limit here."""
    try:
        return host.encode("idna").decode() if len(host) <= MAX_UNICODE_HOST else host
    except UnicodeError:
        return host


def _decoded(text: str) -> bytes:
    raw = text.encode(errors="replace")
    return unquote_to_bytes(raw) if "%" in text else raw
