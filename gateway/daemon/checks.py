"""What `gateway check` looks at: whatever would stop the daemon, or hide traffic from it."""

import json
import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import Path
from typing import Literal, NamedTuple

from gateway.config import Config
from gateway.core import places
from gateway.core.errors import UserError
from gateway.core.listen import OFF, host_and_port
from gateway.daemon.interfaces import Survey
from gateway.daemon.netlink import Link
from gateway.daemon.sources import NO_QUARANTINE, verify
from gateway.detectors.bundle import FLOW_MODEL, load_bundle
from gateway.detectors.flood.model import FlowModel
from gateway.detectors.listed import lists
from gateway.respond.quarantine.nftables import nft_program


class Check(NamedTuple):
    check: str
    level: Literal["ok", "warning", "error"]
    message: str


def findings(config: Config) -> Iterator[Check]:
    survey = Survey.take()
    yield _bundle(config)
    yield _capture(config, survey)
    yield from interface_findings(config, survey)
    yield Check("capture", "warning", f"{NO_QUARANTINE}.") if config.capture.read else _offload()
    yield _metrics(config, survey)
    yield _eve(config)
    yield from map(_list, config.listed_host.files)  # type: ignore[attr-defined]


def interface_findings(config: Config, survey: Survey) -> Iterator[Check]:
    for name in config.capture.interfaces:
        yield from _interface(name, config, survey)


def _bundle(config: Config) -> Check:
    try:
        bundle = load_bundle(config.model)
        FlowModel(bundle.files[FLOW_MODEL], len(bundle.manifest.flow.features), str(bundle.path / FLOW_MODEL))
    except UserError as error:
        return Check("bundle", "error", str(error))
    return Check("bundle", "ok", f"model {bundle.identity}, from {bundle.path}")


def _list(path: Path) -> Check:
    try:
        return Check("list", "ok", f"{path}: {lists.load(path)}")
    except UserError as error:
        return Check("list", "error", str(error))


def _capture(config: Config, survey: Survey) -> Check:
    try:
        verify(config, survey)
    except UserError as error:
        return Check("capture", "error", str(error))
    networks = config.local_networks or survey.local_networks(config.capture.interfaces)
    return Check("capture", "ok", f"permitted; the local networks are {', '.join(map(str, networks))}")


def _interface(name: str, config: Config, survey: Survey) -> Iterator[Check]:
    state = survey.state(name)
    if state == "missing":
        yield Check("interface", "error", f"there is no {name}. There are: {', '.join(survey.links)}.")
    elif state == "down":
        yield Check("interface", "warning", f"{name} is down. The daemon is blind there until it is up.")
    elif state == "up":
        doubts = list(_doubts(survey.links[name], config, survey))
        yield from (Check("interface", "warning", doubt) for doubt in doubts)
        if not doubts:
            yield Check("interface", "ok", f"{name} is up")


def _doubts(link: Link, config: Config, survey: Survey) -> Iterator[str]:
    others = survey.links.values()
    master = next((other for other in others if other.number == link.master), None)
    if master and master.name not in config.capture.interfaces:
        yield f"{link.name} is only one port of {master.name}. Watch {master.name} to see the others too."
    if link.kind == "bridge" and not config.capture.promiscuous:
        yield f"traffic between the ports of {link.name} is hidden. Set `promiscuous = true` under [capture]."
    switched = [other.name for other in others if other.master == link.number and other.switched]
    if len(switched) > 1:
        yield f"a switch chip forwards between {', '.join(switched)}, unseen. Mirror them to catch scans between them."
    lans = [other for other in others if other.up and not other.master and not survey.is_uplink(other)]
    if survey.is_uplink(link) and (bridges := [other.name for other in lans if other.kind == "bridge"]):
        yield f"{link.name} has the default route, where NAT hides devices. Is the LAN on {' or '.join(bridges)}?"


def _offload() -> Check:
    """A flowtable takes packets at a port, before its bridge sees them, or leaves them to hardware."""
    if not (nft := nft_program()):
        return Check("offload", "ok", "nftables is not installed, so it offloads no flows")
    listed = subprocess.run([nft, "--json", "list", "flowtables"], capture_output=True, text=True, timeout=10)
    if listed.returncode:
        return Check("offload", "warning", "cannot list the nftables flowtables. Run this check as root.")
    return offload_finding(listed.stdout)


def offload_finding(listing: str) -> Check:
    """From `nft --json list flowtables`."""
    tables = [entry["flowtable"] for entry in json.loads(listing)["nftables"] if "flowtable" in entry]
    if not tables:
        return Check("offload", "ok", "no nftables flowtable")
    names = ", ".join(f"{table['family']} {table['table']} {table['name']}" for table in tables)
    cure = "Take the LAN's interfaces out of it, or turn flow offloading off."
    return Check("offload", "warning", f"flowtable {names} can forward established flows unseen. {cure}")


def _metrics(config: Config, survey: Survey) -> Check:
    listen = config.metrics.listen
    if listen == OFF:
        return Check("metrics", "ok", "off")
    try:
        address = ip_address(socket.getaddrinfo(*host_and_port(listen))[0][4][0])
    except (OSError, UnicodeError):
        return Check("metrics", "error", f"cannot resolve {listen}. Name an address of this machine.")
    if address.is_loopback:
        return Check("metrics", "ok", f"http://{listen}/metrics, for this machine only")
    if not address.is_unspecified and not any(address in network for _, network in survey.networks):
        return Check("metrics", "warning", f"no interface has {address}, so nobody can scrape it yet.")
    cure = "Firewall the port from the devices and the WAN."
    return Check("metrics", "warning", f"whoever reaches {listen} can list the devices. {cure}")


def _eve(config: Config) -> Check:
    path = places.eve_file(config.eve.file).absolute()
    existing = next(place for place in (path, *path.parents) if os.access(place, os.F_OK))
    if not os.access(existing, os.W_OK) or existing.is_dir() == (existing == path):
        return Check("eve", "error" if config.eve.file else "warning", f"cannot write {path}. Set `file` under [eve].")
    if (free := shutil.disk_usage(existing).free >> 20) < config.eve.max_mib:
        cure = "Make room, or lower `max_mib` under [eve]."
        return Check("eve", "warning", f"{path} may grow to {config.eve.max_mib} MiB, and {free} are free. {cure}")
    return Check("eve", "ok", f"{path}, at most {config.eve.max_mib} MiB")
