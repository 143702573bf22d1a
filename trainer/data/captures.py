"""Labelled captures: the `captures.csv` that lists them, and their rows as the gateway's own extractor makes them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateway.capture.bpf import Filter
from gateway.capture.files.captures import Captures
from gateway.capture.links import require_packets
from gateway.core.errors import UserError
from gateway.detectors.bundle import BENIGN
from gateway.detectors.flood.kinds import FLOOD, SCAN, SLOW
from gateway.track.extractor import Extractor
from gateway.track.schema import CONTEXT
from trainer.data.tables import open_table

INDEX = "captures.csv"
SUFFIXES = (".pcap", ".pcapng", ".cap", ".pcap.gz", ".pcapng.gz", ".cap.gz")
CLASSES = (BENIGN, FLOOD, SCAN, SLOW)
REQUIRED = ("file", "kind")
OPTIONAL = (
    "network",
    "address",
    "attack_filter",
    "attack_start",
    "category",
    "most_alerts",
    "hours",
    "scenario",
    "licence",
)
UNKNOWN = -1  # the label of a row that is neither surely an attack nor surely benign
# Real networks are full of short odd bursts. So an attack's start is taught as benign up to the first size, and is not
# taught at all up to the second.
HARMLESS, DOUBTFUL = 24, 36
ROUND_TRIP = 0.04  # seconds for which any fast datagram flow may go unanswered
MOST_IN_FLIGHT = 4000  # datagrams in that time
# How many of these prove as much as one unanswered packet:
DATAGRAMS = 2.5  # of a flood, each in a flow of its own
QUERIES = 8  # of DNS
REVERSE_QUERIES = 150  # a hub may ask for the name of every address of its LAN
STREAMED = 10  # datagrams of one flow, unanswered or amplified
IGNORED = 20  # datagrams since a flow's last reply
NUMBERED = 120  # datagrams of one flow that count up: a key frame has thousands
REQUESTS = 12  # on connections that are open already
GROUP = 4  # times as many again, if they go to a group
LEISURELY = 2.5  # attempts that are spread over seconds, or that become connections
NEIGHBOURS = 1.4  # hosts side by side elsewhere, or asked for by ARP
SCATTERED = 2.5  # probes of hosts all over the Internet

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Capture:
    path: Path
    kind: str = BENIGN  # one of CLASSES, or "benign-iot" or "benign-other"
    network: str = ""
    address: str = ""  # the scanner, or else the victim
    attack_filter: str = ""
    attack_start: float = 0
    category: str = ""  # what an alert's category should contain
    most_alerts: int = 1
    hours: float | None = None
    scenario: str = ""  # the kind, if generated; then all but the attack is known to be benign
    licence: str = ""

    @property
    def benign(self) -> bool:
        return self.kind.startswith(BENIGN)


def holds_captures(path: Path) -> bool:
    if path.is_dir():
        return (path / INDEX).exists() or any(file.name.lower().endswith(SUFFIXES) for file in path.rglob("*"))
    return path.name.lower().endswith((INDEX, *SUFFIXES))


def find_captures(paths: Iterable[Path]) -> list[Capture]:
    """What each `captures.csv`, or folder with one, lists. Any other capture is taken to be benign."""
    found = []
    for path in paths:
        if (path / INDEX).exists() or path.name.lower().endswith(INDEX):
            found += read_index(path / INDEX if path.is_dir() else path)
        elif any(path.rglob(INDEX)):
            found += find_captures(sorted(child for child in path.iterdir() if holds_captures(child)))
        else:
            files = sorted(file for file in path.rglob("*") if file.name.lower().endswith(SUFFIXES))
            found += [Capture(file, network=path.name) for file in (files if path.is_dir() else [path])]
    if not found:
        raise UserError(f"no captures found. Name pcap files, or a folder with a {INDEX}.")
    return found


def read_index(path: Path) -> list[Capture]:
    table = open_table(path, (*REQUIRED, *OPTIONAL))
    rows = table.read([*REQUIRED, *(name for name in OPTIONAL if name in table)]).to_pylist()
    return [_capture(path, dict.fromkeys(OPTIONAL, "") | row) for row in rows]


def _capture(index: Path, row: dict[str, str]) -> Capture:
    kind, file = row["kind"].lower(), row["file"].replace("\\", "/")
    if kind not in (*CLASSES, "benign-iot", "benign-other"):
        raise UserError(f"{index}: {file}: unknown kind {row['kind']!r}. Use {', '.join(CLASSES)}.")
    if not kind.startswith(BENIGN) and not row["address"]:
        raise UserError(f"{index}: {file}: no address. Give the scanner's, or else the victim's.")
    try:
        address = row["address"] and str(ip_address(row["address"]))
        start, hours, most = (_number(name, row[name]) for name in ("attack_start", "hours", "most_alerts"))
    except ValueError as error:
        raise UserError(f"{index}: {file}: {error}. Correct that cell.") from error
    return Capture(
        path=index.parent / file,
        kind=kind,
        network=row["network"] or index.resolve().parent.name,
        address=address,
        attack_filter=row["attack_filter"] or f"{'src' if kind == SCAN else 'dst'} host {address}",
        attack_start=start,
        category=row["category"].lower(),
        most_alerts=int(most) or 1,
        hours=hours if row["hours"] else None,
        scenario=row["scenario"],
        licence=row["licence"],
    )


def _number(column: str, cell: str) -> float:
    if not re.fullmatch(r"\d*[.,]?\d*([eE]-\d+)?", cell, re.ASCII):  # 1.6E+09 has lost the seconds
        raise ValueError(f"{column} should be a plain number, not {cell!r}")
    return float(cell.replace(",", ".") or 0)


def labelled_rows(
    capture: Capture, features: Sequence[str], to_learn: bool = False
) -> Iterable[tuple[NDArray[np.float32], NDArray[np.int8]]]:
    """Batch by batch, the rows that the gateway would score, and their index in CLASSES or UNKNOWN.

    Rows `to_learn` are not thinned at a steady pace: a model must know its later minutes as well as its first.
    """
    extractor = Extractor(features)
    extractor.schedule.thins_steady = not to_learn
    attack = None if capture.benign else Filter(capture.attack_filter)
    scanner = Filter(f"src host {capture.address}") if capture.kind == SCAN else None
    start, seen = round(capture.attack_start * 1e6) * 1000 - 1000, 0
    with Captures([capture.path]) as batches:
        for batch in batches:
            rows = extractor.process(batch)
            labels = np.zeros(len(rows), np.int8)
            if attack:
                matches = np.frombuffer(attack.matches(batch), bool) & (np.array(batch.times()) >= start)
                ranks = seen + np.cumsum(matches)
                seen, due = ranks[-1], batch.due_frames()
                # In a real capture the rest includes the victim's replies, and whatever the filter missed.
                labels[:] = 0 if capture.scenario else UNKNOWN
                if scanner:  # whose ARP requests, say, are part of its sweep
                    labels[np.frombuffer(scanner.matches(batch), bool)[due] & (ranks[due] > HARMLESS)] = UNKNOWN
                size = _size(extractor.context.rows[: len(rows)], ranks[due], capture.kind)
                labels[matches[due] & (size > HARMLESS)] = UNKNOWN
                labels[matches[due] & (size > DOUBTFUL)] = CLASSES.index(capture.kind)
            yield rows.copy(), labels
    require_packets(extractor.decoder, batches.names)


def _size(context: NDArray[np.float32], ranks: NDArray[np.int64], kind: str) -> NDArray[np.float64]:
    """How far an attack has come at each row: its unanswered packets, counting less those that prove less."""
    column = dict(zip(CONTEXT, context.T, strict=True))
    column["datagram"] = column["tcp"] + column["icmp"] + column["arp"] == 0
    if kind == SCAN:
        return _scan_size(column, ranks)
    return np.asarray(np.minimum(_flood_size(column, ranks, kind), _pressure(column)))


def _pressure(column: Columns) -> NDArray[np.float64]:
    """The most that a victim's counts prove. Attempts prove less when they come slowly, succeed, or go to a group."""
    completed = np.minimum(column["destination_confirmed_L0.1"] / np.maximum(column["destination_flows_L0.1"], 1), 1)
    fast = column["destination_unanswered_L1"] * (1 - completed * (1 - 1 / LEISURELY))
    lasting = column["destination_unanswered_L0.01"] / np.where(column["to_login_port"], 1, LEISURELY)
    attempts = np.maximum(fast, lasting) / np.where(column["to_group"], GROUP * DATAGRAMS, 1)
    inside = column["flow_packets"] * column["flow_answered"] * (column["tcp"] == 0)
    return np.asarray(np.maximum(attempts, np.maximum(inside, column["pair_turns_L0.1"] / REQUESTS)))


def _scan_size(column: Columns, ranks: NDArray[np.int64]) -> NDArray[np.float64]:
    peers, ports = column["source_peers_L0.01"], column["source_ports_L0.01"]
    probes = np.minimum(np.maximum(column["source_unanswered_L0.01"] - column["flow_packets"], 0), ranks)
    sweep = ports < peers
    # A monitor asks as many hosts as a sweep does, and they answer.
    silent = np.maximum(peers - (column["icmp"] + column["arp"]) * column["source_answered_L0.01"], 0)
    far = column["source_neighbours_L0.01"] < peers / 10
    guessed = column["datagram"] & (column["payload"] > 0) & (column["to_service_port"] == 0)
    swept = np.minimum(probes, silent) / np.where(column["to_login_port"], 1, np.where(far, SCATTERED, NEIGHBOURS))
    swept = np.where(column["pair_nearby"] > column["arp"], np.minimum(probes, 1.5 * silent), swept)
    return np.asarray(np.where(sweep, swept, np.where(guessed, np.minimum(probes, ports) / 2, probes)))


def _flood_size(column: Columns, ranks: NDArray[np.int64], kind: str) -> NDArray[np.float64]:
    own = np.minimum(column["flow_packets"], ranks)
    unanswered = column["destination_unanswered_L0.01"]
    others = np.minimum(np.maximum(unanswered - own, 0), ranks)
    ignored = column["flow_streak"] / IGNORED * column["flow_answered"] * (column["tcp"] == 0)
    requests = column["pair_turns_L0.1"] / REQUESTS
    plain = others + np.maximum(np.minimum(own, unanswered) / 3, np.maximum(requests, ignored))

    reverse = column["pair_reverse_L0.1"] > column["pair_flows_L0.1"] / 2
    per_flow = np.where(column["to_dns_port"], np.where(reverse, REVERSE_QUERIES, QUERIES), DATAGRAMS)
    flows = np.minimum(column["destination_flows_L0.01"], others) / (per_flow if kind == FLOOD else 1)
    streamed = np.where(column["flow_answered"], ignored, (own + others * (1 - column["to_dns_port"])) / STREAMED)
    streamed = np.where(column["flow_counting"] > 0.5, own / NUMBERED, streamed)
    streamed = np.maximum(streamed, own / STREAMED * (column["flow_gain"] > 4)) / np.where(column["to_group"], GROUP, 1)
    overdue = (column["flow_age"] > ROUND_TRIP) | (own + others > MOST_IN_FLIGHT)
    overdue |= column["destination_peers_L0.1"] > 4  # no slow answer explains so many senders at once
    return np.asarray(np.where(column["datagram"], np.maximum(flows, streamed * overdue), plain))
