"""Reads a list as it is downloaded: plain, hosts, adblock, dnsmasq, CSV or JSON, perhaps packed."""

import csv
import gzip
import io
import json
import re
import zipfile
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cache, partial
from ipaddress import ip_address, ip_network
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple, TextIO
from urllib.parse import urlsplit

from gateway.core.errors import UserError
from gateway.detectors.listed.index import packed

MAX_CHARACTERS = 1 << 30  # of one list, unpacked
MAX_JSON = 64 << 20  # of one that is a single JSON document, which is held in memory whole
MAX_LINE = 1 << 16
MAX_LABEL = 60
BLOCK = 1 << 17  # characters that are read at once

# The columns or keys that hold the entry, and those that say why it is listed; each in order of preference.
VALUES = (
    *("ioc_value", "ioc", "indicator", "dst_ip", "dstip", "ip_address", "cidr", "url"),
    *("domain", "ip", "address", "network", "host", "hostname"),
)
LABELS = "malware_printable", "malware", "threat", "sblid"
# Some lists add the ranges that the internet does not route, for a firewall's WAN side. In a home they are ordinary.
UNROUTED = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
    *("192.168.0.0/16", "224.0.0.0/4", "240.0.0.0/4", "::/127", "fc00::/7", "fe80::/10", "ff00::/8"),
)
# Besides the widely used sites: a bad URL on one of these says nothing of the host's other visitors.
FILE_HOSTS = (
    *("githubusercontent.com", "googleusercontent.com", "dropboxusercontent.com", "discordapp.com", "discordapp.net"),
    *(
        "bitbucket.org",
        "pastebin.com",
        "mediafire.com",
        "sourceforge.net",
        "s3.amazonaws.com",
        "imgur.com",
        "wsimg.com",
    ),
)
WHOLE_HOST = {"", "important", "all", "document", "doc"}  # the adblock options that narrow nothing

DOMAIN = re.compile(r"(?:[a-z\d_][a-z\d_-]{0,62}\.){1,126}[a-z][a-z\d-]{1,62}")
# Nearly every line of the longest lists is one of these. They are found in a whole block, with the same result.
USUAL_LINES = tuple(
    re.compile(rf"^{before}({DOMAIN.pattern}){after}\n", re.ASCII | re.MULTILINE)
    for before, after in (
        (r"(?:(?:0\.0\.0\.0|127\.0\.0\.1)[ \t]+|\*\.)?", r"(?:[ \t]+(?:#[^#\n]{0,999})?)?"),
        (r"\|\|", r"\^"),
        ("(?:address|local)=/", r"/[\d.:]{0,15}#?"),
        ("server=/", "/"),
    )
)
USUAL_ADDRESS = re.compile(r"^(\d+\.\d+\.\d+\.\d+(?:/\d+)?)(?: ; SBL\d+)?\n", re.ASCII | re.MULTILINE)
WORD = re.compile(r"\w[\w.:/-]*")  # a line that has no comment, rule or separator
ADBLOCK = re.compile(r"(@@)?\|\|([^/^$|]+)\^?\|?(?:\$(.*))?")
DNSMASQ = re.compile(r"(?:address|local)=/(.+)/[^/]*|server=/(.+)/")
COMMENT = re.compile(r"(?:^|\s)(?:[#!]|//)")
SEPARATORS = re.compile(r"[\s,;\"']+")


class Name(NamedTuple):
    text: str
    subdomains: bool = True
    excepted: bool = False


class Span(NamedTuple):
    """Addresses, as `packed` gives them."""

    first: bytes
    last: bytes


Entry = tuple[Name | Span | list[str], str]  # with its label. A list is of many names, each with its subdomains.


def span_of(network: str) -> Span:
    address, _, length = network.partition("/")
    if length.isascii() and length.isdigit() and int(length) <= 32 and ":" not in address:  # ten times as fast
        number, hosts = int.from_bytes(packed(address)), (1 << 32 - int(length)) - 1
        return Span((number & ~hosts).to_bytes(16), (number | hosts).to_bytes(16))
    parsed = ip_network(network, strict=False)
    return Span(packed(str(parsed[0])), packed(str(parsed[-1])))


UNROUTED_SPANS = sorted(map(span_of, UNROUTED))  # none overlap


class ListFile:
    """Iterates over a file's entries, and counts the lines that give none."""

    def __init__(self, path: Path) -> None:
        self.path, self.skipped = path, 0

    def __iter__(self) -> Iterator[Entry]:
        found = False
        try:
            with ExitStack() as stack:
                for entry in self._entries(self._open(stack)):
                    found = True
                    yield entry
        except OSError as error:
            raise self._refusal(error.strerror or str(error), "Check its path, and that it is whole") from error
        except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, csv.Error) as error:
            raise self._refusal(f"it is damaged ({error})", "Download it again") from error
        if self.skipped and not found:
            raise self._refusal("it has no address, network or domain", "Give a list of them, saved as UTF-8")

    def _refusal(self, cause: str, cure: str) -> UserError:
        return UserError(f"cannot read the list {self.path}: {cause}. {cure}.")

    def _open(self, stack: ExitStack) -> TextIO:
        file: Any = stack.enter_context(self.path.open("rb"))
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = gzip.GzipFile(fileobj=file)
        elif file.peek(4).startswith(b"PK\3\4"):
            archive = zipfile.ZipFile(file)
            if len(archive.namelist()) != 1:
                raise self._refusal("the archive holds several files", "Unpack it, and name each list")
            file = archive.open(archive.namelist()[0])
        return io.TextIOWrapper(file, "utf-8-sig", "replace")

    def _entries(self, file: TextIO) -> Iterator[Entry]:
        first = ""
        while not first.strip() and (first := file.readline(MAX_LINE)):
            pass
        if first.lstrip().startswith("<"):
            raise self._refusal("it is a web page", "Download the list itself")
        if re.match(r'\s*(\{|\[\s*($|[{"\]]))', first):
            with suppress(ValueError):
                json.loads(first)
                lines = chain.from_iterable(map(lines_of, self._blocks(file)))
                return chain.from_iterable(map(self._json, chain([first], lines)))
            if len(text := first + file.read(MAX_JSON)) > MAX_JSON:
                raise self._refusal(f"it is over the limit of {MAX_JSON >> 20} MiB for JSON", "Download it as CSV")
            return self._json(text)
        return self._text(chain([first], self._blocks(file)))

    def _blocks(self, file: TextIO) -> Iterator[str]:
        """Of whole lines."""
        size = 0
        while block := file.read(BLOCK) + file.readline(MAX_LINE):
            if (size := size + len(block)) > MAX_CHARACTERS:
                raise self._refusal(f"it is over the limit of {MAX_CHARACTERS >> 30} GiB", "Use a shorter list")
            yield block

    def _json(self, text: str) -> Iterator[Entry]:
        waiting = [json.loads(text)]
        while waiting:
            item = waiting.pop()
            if isinstance(item, str):
                yield from self._counted([entry_of(item)])
            elif isinstance(item, list):
                waiting += item
            elif isinstance(item, dict):
                fields = {key.lower(): value for key, value in item.items() if value and isinstance(value, str)}
                if fields.keys() & VALUES:
                    yield from self._record(fields)
                else:
                    inner = [value for value in item.values() if isinstance(value, list | dict)]
                    waiting += inner
                    self.skipped += not inner and "type" not in item  # Spamhaus ends with a record of its own type

    def _record(self, fields: dict[str, str]) -> list[Entry]:
        value, label = next(filter(None, map(fields.get, VALUES)), ""), next(filter(None, map(fields.get, LABELS)), "")
        return self._counted([entry_of(value)], label)

    def _text(self, blocks: Iterable[str]) -> Iterator[Entry]:
        header, delimiter, begun = list[str](), "", False
        for block in blocks:
            if begun and not header and "localhost" not in block:
                for usual in USUAL_LINES:
                    if len(parts := usual.split(block)) > 1:
                        yield parts[1::2], ""
                        block = "".join(parts[::2])
                parts = USUAL_ADDRESS.split(block)
                spans, block = list(map(_addresses, parts[1::2])), "".join(parts[::2])
                self.skipped += spans.count(None)
                yield from zip(filter(None, spans), repeat(""))
            for line in lines_of(block):
                if not begun and (table := header_of(line)):
                    header, delimiter = table
                elif line.startswith(("#", ";", "!", "[Adblock")):
                    continue
                elif header and delimiter in line:
                    begun = True
                    if any(row := cells(line, delimiter)):
                        yield from self._record(dict(zip(header, row, strict=False)))
                elif entries := self._counted(line_entries(line)):
                    begun = True
                    yield from entries

    def _counted(self, entries: list[Name | Span | None], label: str = "") -> list[Entry]:
        found: list[Entry] = [(entry, label[:MAX_LABEL]) for entry in entries if entry]
        self.skipped += bool(entries) and not found
        return found


def lines_of(block: str) -> Iterator[str]:
    """Stripped, and not empty. One that is too long comes in pieces."""
    return filter(None, map(str.strip, iter(partial(io.StringIO(block).readline, MAX_LINE), "")))


def cells(line: str, delimiter: str) -> list[str]:
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if '"' in line else line.split(delimiter)
    return list(map(str.strip, row))


def header_of(line: str) -> tuple[list[str], str] | None:
    """A table's column names and delimiter. abuse.ch puts the header in a comment."""
    for delimiter in ",;\t":
        names = [name.replace(" ", "_") for name in cells(line.lstrip("# ").lower(), delimiter)]
        if len(names) > 1 and set(names) & set(VALUES):
            return names, delimiter
    return None


def line_entries(line: str) -> list[Name | Span | None]:
    if WORD.fullmatch(line):
        return [entry_of(line)]
    if line.startswith(("||", "@@")):
        rule = ADBLOCK.fullmatch(line)
        entry = entry_of(rule[2]) if rule and WHOLE_HOST.issuperset((rule[3] or "").split(",")) else None
        if line[0] == "@":
            return [entry._replace(excepted=True) if isinstance(entry, Name) else None]
        return [entry]
    if re.search(r"\S#[@?$%]*#", line):  # an adblock rule that hides part of a page
        return [None]
    if rule := DNSMASQ.fullmatch(line):
        return [*map(entry_of, (rule[1] or rule[2]).split("/"))]
    line = COMMENT.split(line, 1)[0].partition(" ;")[0]
    words = [word for word in SEPARATORS.split(line.replace(" - ", "-")) if word]
    if len(words) > 1 and is_sink(words[0]):
        return [entry_of(word) for word in words[1:] if "." in word and word != words[0] and "localhost" not in word]
    found: list[Name | Span | None] = []
    for word in words:
        found.append(entry_of(word))
        if not found[-1]:
            break
    return found


def is_sink(word: str) -> bool:
    """Whether this is where a hosts file sends the names that it blocks."""
    try:
        address = packed(word.partition("%")[0])
    except OSError:
        return word == "0"
    return any(span.first <= address <= span.last for span in UNROUTED_SPANS)


def entry_of(text: str) -> Name | Span | None:
    """Of an address, network, range, domain or URL, perhaps with a port, perhaps defanged."""
    text = text.strip().lower().replace("[.]", ".").replace("[:]", ":")
    if "://" not in text and (entry := _name(text) or _addresses(text)):
        return entry
    try:
        url = urlsplit(text if "://" in text else f"//{text}")
    except ValueError:
        return None
    entry = _name(url.hostname or "") or _addresses(url.hostname or "")
    if isinstance(entry, Name) and (url.path.strip("/") or url.query):
        return None if _is_shared(entry.text) else entry._replace(subdomains=False)
    return None if isinstance(entry, Span) and re.fullmatch(r"[^/]*/\d*", text) else entry  # a mistyped network


def _name(text: str) -> Name | None:
    text = text.removeprefix("*").strip(".")
    if not text.isascii():
        with suppress(UnicodeError):
            text = text.encode("idna").decode()
    return Name(text) if DOMAIN.fullmatch(text) else None


def _addresses(text: str) -> Span | None:
    if "/" not in text and "-" not in text:
        try:
            return Span(address := packed(text), address)
        except (OSError, ValueError):
            pass
    try:
        if "-" in text:
            low, high = map(ip_address, text.split("-"))
            span = Span(packed(str(low)), packed(str(high)))
        else:
            span = span_of(text)
    except (OSError, ValueError):
        return None
    following = bisect_left(UNROUTED_SPANS, (span.first,))
    too_wide = following < len(UNROUTED_SPANS) and UNROUTED_SPANS[following].last <= span.last
    return None if too_wide or span.first > span.last else span


def _is_shared(host: str) -> bool:
    return not _shared_hosts().isdisjoint([host.split(".", depth)[-1] for depth in range(host.count("."))])


@cache
def _shared_hosts() -> set[str]:
    from gateway.detectors.redirect.url_sites import sites  # it brings NumPy, which most lists do not need

    return {*sites().known, *sites().shorteners, *FILE_HOSTS}
