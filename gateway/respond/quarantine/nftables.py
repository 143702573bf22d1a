"""The quarantine's two nftables tables. Every change replaces both in one transaction, so a repair is the same step.

Frames are dropped in the forward and input hooks. Those come after the capture's tap on a bridge too, so the daemon
still sees whether an attack goes on. A drop is final, whereas an accept only hands on to the machine's own firewall.
"""

import json
import math
import os
import shutil
import subprocess
from collections.abc import Mapping

from gateway.core.errors import UserError

TABLE = "iot_gateway_ids"
NFT_SECONDS = 5
CURE = "The daemon needs CAP_NET_ADMIN: install the drop-in quarantine.conf (see docs/response.md), or run it as root"

_DHCP = "udp sport . udp dport { 68 . 67, 546 . 547 }"
# Under `bridge-nf-call-iptables`, bridged frames pass the `inet` forward hook too. None of these leaves the site.
_LOCAL_DHCP = f"ip daddr {{ 255.255.255.255, 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 }} {_DHCP}"
_LOCAL_DHCP6 = f"ip6 daddr {{ ff02::1:2, fe80::/10 }} {_DHCP}"
_NEIGHBOURS = "icmpv6 type { nd-router-solicit, nd-neighbor-solicit, nd-neighbor-advert }"  # ARP never reaches `inet`
_DNS = "meta l4proto { tcp, udp } th dport 53"
# By family and hook: what a held device may still send, each with an allowance of its own.
CHAINS: dict[str, dict[str, dict[str, str]]] = {
    "inet": {
        "forward": {"bridged_dhcp": _LOCAL_DHCP, "bridged_dhcp6": _LOCAL_DHCP6},
        "input": {"dhcp": _DHCP, "neighbours": _NEIGHBOURS, "dns": _DNS},
    },
    "bridge": {"forward": {"dhcp": _DHCP}},  # the DHCP server may be another host
}
ALLOWANCE = "limit rate 10/second burst 20 packets"
# A table must exist to be deleted: `destroy` needs Linux 6.3.
REMOVAL = "".join(f"table {family} {TABLE}\ndelete table {family} {TABLE}\n" for family in CHAINS)


def script(seconds_left: Mapping[str, float]) -> str:
    """Whole seconds, rounded up: a timeout that the kernel rounded to 0 would mean no timeout."""
    elements = ", ".join(f"{mac} timeout {max(math.ceil(left), 1)}s" for mac, left in seconds_left.items())
    lines = [REMOVAL]
    for family, chains in CHAINS.items():
        lines += [f"table {family} {TABLE} {{", "set held { type ether_addr; flags timeout; }"]
        for hook, kept in chains.items():
            lines += [f"set {name} {{ type ether_addr; flags dynamic; timeout 1m; size 1024; }}" for name in kept]
            lines += [
                f"chain {hook} {{ type filter hook {hook} priority -300; policy accept;",
                *(
                    f"ether saddr @held {match} update @{name} {{ ether saddr {ALLOWANCE} }} accept"
                    for name, match in kept.items()
                ),
                "ether saddr @held counter drop; }",
            ]
        lines += ["}", f"add element {family} {TABLE} held {{ {elements} }}" if elements else ""]
    return "\n".join(lines) + "\n"


def install(seconds_left: Mapping[str, float]) -> None:
    _nft("--file", "-", commands=script(seconds_left))


def remove() -> None:
    _nft("--file", "-", commands=REMOVAL)


def verify() -> None:
    """Have the kernel try the rules and undo them. Raises UserError if it would refuse."""
    _nft("--check", "--file", "-", commands=script({"02:00:00:00:00:00": 1}))


def is_intact(least: set[str], most: set[str]) -> bool:
    """Whether both tables have their rules in force, and hold these MACs. Some may just have run out."""
    for family, chains in CHAINS.items():
        try:  # one table a call: nft 1.0 finds only the last of several
            items = json.loads(_nft("--json", "list", "table", family, TABLE))["nftables"]
        except (UserError, ValueError):
            return False
        sets = {item["set"]["name"]: item["set"].get("elem", []) for item in items if "set" in item}
        held = {element if isinstance(element, str) else element["elem"]["val"] for element in sets.get("held", [])}
        rules = sum(len(kept) + 1 for kept in chains.values())
        # A dormant table lists its rules, but does not run them. nft 1.0 garbles the flag's name, and ours have none.
        dormant = any(item.get("table", {}).get("flags") for item in items)
        if dormant or sum("rule" in item for item in items) != rules or not least <= held <= most:
            return False
    return True


def nft_program() -> str | None:
    return shutil.which("nft", path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")


def _nft(*arguments: str, commands: str = "") -> str:
    if (program := nft_program()) is None:
        raise UserError("cannot quarantine: there is no `nft` program. Install nftables.")
    try:
        done = subprocess.run(
            [program, *arguments], input=commands, capture_output=True, text=True, timeout=NFT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"cannot quarantine: {error}.") from error
    if "not permitted" in done.stderr:
        raise UserError(f"cannot quarantine: permission denied. {CURE}.")
    if done.returncode:
        cause = done.stderr.partition("\n")[0].rpartition("Error: ")[2] or f"status {done.returncode}"
        raise UserError(f"cannot quarantine: nft says: {cause}. The kernel needs nftables' inet and bridge families.")
    return done.stdout
