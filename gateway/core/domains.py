# cython: annotation_typing=False, infer_types=True, cdivision=False, wraparound=True, nonecheck=True
"""Registered domains, by the Public Suffix List.

The list is the one that `publicsuffixlist` ships. Its own parser keeps 2 MiB of strings; the rules' hashes take 90 kB.
"""

from array import array
from bisect import bisect_left
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

KNOWN, RULE, WILDCARD, EXCEPTION = 1, 2, 4, 8  # what the list says of a suffix. KNOWN: a rule ends with it.
FLAGS = 15
MARKS = {"*": WILDCARD, "!": EXCEPTION}


@cache
def suffix_rules() -> "array[int]":
    """For each rule, its suffix's hash with flags in the lowest bits; sorted. The first call takes 10 ms."""
    package = find_spec("publicsuffixlist")
    assert package and package.origin
    entries, parents = [], set()
    with Path(package.origin).with_name("public_suffix_list.dat").open(encoding="utf-8") as lines:
        for line in lines:
            if line[0] != "/" and (suffix := line.strip().lstrip("*.!")):
                entries.append(hash(suffix) & ~FLAGS | MARKS.get(line[0], RULE))
                while (suffix := suffix.partition(".")[2]) and suffix not in parents:
                    parents.add(suffix)
    entries += (hash(parent) & ~FLAGS | KNOWN for parent in parents)
    entries.sort()
    return array("q", entries)


@lru_cache(128)
def registered_domain(name: str) -> str:
    """`example.co.uk` for `a.b.example.co.uk`. `name` is in lower case. A public suffix is its own domain."""
    labels = name.split(".")
    suffix, public, flags = "", 1, 0  # `public` counts labels
    for count, label in enumerate(reversed(labels), 1):
        label = _unicode(label)
        suffix = f"{label}.{suffix}" if suffix else label
        above, flags = flags, _flags_of(suffix)
        if (flags & (RULE | WILDCARD) or above & WILDCARD) and not flags & EXCEPTION:
            public = count
        if not flags:
            break
    return ".".join(labels[-public - 1 :])


def is_public(name: str) -> bool:
    """Whether it is below a top-level domain of the internet, as `printer.lan` and `printer` are not."""
    parent, _, top = name.rpartition(".")
    return bool(parent and _flags_of(_unicode(top)))


@lru_cache(128)
def _flags_of(suffix: str) -> int:
    rules, wanted, flags = suffix_rules(), hash(suffix) & ~FLAGS, 0
    index = bisect_left(rules, wanted)
    while index < len(rules) and rules[index] & ~FLAGS == wanted:
        flags, index = flags | rules[index] & FLAGS, index + 1
    return flags


def _unicode(label: str) -> str:
    try:
        return label[4:].encode().decode("punycode") if label.startswith("xn--") else label
    except UnicodeError:
        return label
