"""An EVE record in words, for the terminal, the journal and reports. Callers escape the text for their medium."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from gateway.core.words import count, defanged, device, duration, volume

__all__ = [
    "MOST_LISTED",
    "Record",
    "attacker",
    "count",
    "device",
    "duration",
    "sentence",
    "strength",
    "victim",
    "volume",
]

Record = dict[str, Any]

MOST_LISTED = 8  # attackers in a sentence
ACRONYMS = frozenset(("arp", "dhcp", "dns", "gre", "http", "icmp", "syn", "tcp", "udp"))


def kind(name: str) -> str:
    """Such as `SYN flood`."""
    return " ".join(word.upper() if word in ACRONYMS else word for word in name.split("_"))


def roles(record: Record) -> tuple[str, str]:
    """What to call its two ends. An infected device's controller is no victim."""
    infected = "summary" in record["gateway"] and record["gateway"]["direction"] == "outbound"
    return ("Device", "Peer") if infected else ("Attacker", "Victim")


def attacker(record: Record) -> str:
    service = record["gateway"].get("service")
    return _senders(record) + (f", through {service}" if service else "")


def _senders(record: Record) -> str:
    details = record["gateway"]
    devices, sources = details["attackers"], details["sources"]
    if not devices:
        return record["src_ip"] if sources == 1 else f"{count(sources, 'source')}, such as {record['src_ip']}"
    if details["spoofed"]:
        forged = f"{sources:,} forged addresses" if sources > 1 else f"the forged address {record['src_ip']}"
        return f"{_listed(devices)}, using {forged}"
    addressed = record["src_ip"] not in ("0.0.0.0", "::")
    return device(devices[0], record["src_ip"]) if len(devices) == 1 and addressed else _listed(devices)


def _listed(devices: list[Record]) -> str:
    more = len(devices) - MOST_LISTED
    return " and ".join(map(device, devices[:MOST_LISTED])) + (f" and {count(more, 'more device')}" if more > 0 else "")


def victim(record: Record) -> str:
    details = record["gateway"]
    text = device(details["victim"], record["dest_ip"]) if "victim" in details else record["dest_ip"]
    if "domain" in details:
        text += f" ({defanged(details['domain'])})"
    if details["targets"] > 1:
        text = f"{count(details['targets'], 'host')}, such as {text}"
    if "dest_port" in record:
        return f"{text}, {record['proto']} port {record['dest_port']}"
    return (
        f"{text}, {details['ports']:,} {record['proto']} ports"
        if details["ports"] > 1
        else f"{text}, {record['proto']}"
    )


def strength(record: Record) -> str:
    details = record["gateway"]
    if "summary" in details:
        return str(details["summary"])
    rate = details["packets_per_second"]
    speed = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
    return (
        f"{count(details['packets'], 'packet')} ({volume(details['bytes'])}) "
        f"in {duration(details['seconds'])}, {speed} packets/s"
    )


def suppression(entry: Mapping[str, Any], names: Mapping[str, str]) -> str:
    """Such as `“SYN flood” by camera with 203.0.113.7 on port 80`. `names` are by MAC."""
    forms = {"device": "by {}", "victim": "against {}", "peer": "with {}", "domain": "with {}", "port": "on port {}"}
    values = {key: names.get(value, value) for key, value in entry.items()}
    if "peer" in values:  # one host is stored as a network
        values["peer"] = values["peer"].removesuffix("/128" if ":" in values["peer"] else "/32")
    terms = (form.format(values[key]) for key, form in forms.items() if key in values)
    return " ".join((f"“{kind(entry['kind'])}”" if "kind" in entry else "anything", *terms))


def began(record: Record) -> str:
    """In local time."""
    return f"{datetime.fromisoformat(record['gateway']['first_seen']).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def new_device(record: Record) -> str:
    fields = record["device"]
    text = device(fields | {"vendor": None})
    if fields.get("randomised"):
        return f"{text}, with a randomised MAC"
    return f"{text}, made by {fields['vendor']}" if fields.get("vendor") else text


def hold(held: Record) -> str:
    """A device in quarantine, as the daemon lists it."""
    reason = f"{held['reason']}, incident {held['flow_id']}" if held["flow_id"] else "added by hand"
    return f"{device(held)}: {held['state'].replace('_', ' ')}, {duration(held['seconds_left'])} left; {reason}"


def sentence(record: Record) -> str:
    """The whole record on one line."""
    return f"{record['gateway']['signature']}: {attacker(record)} -> {victim(record)}; {strength(record)}"
