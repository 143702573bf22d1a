"""Fills the inventory from the store, at the daemon's start."""

import json
from sys import intern
from typing import Any

from gateway.core.durations import SECOND
from gateway.inventory.inventory import Inventory
from gateway.inventory.profile import LASTING_MINUTES, Profile, Service
from gateway.inventory.store import lately
from gateway.inventory.store.lately import ADDRESS, ANSWERED, DAYS, FLAGS, LAST, MINUTES, SUSPECT, USUAL
from gateway.inventory.store.reader import Store

COPIED = ("lease_name", "dhcp_name", "mdns_name", "strikes")
FLAGGED = ("router", "learning", "steady", "announced", "recorded")


def restore(store: Store, inventory: Inventory) -> None:
    sights, rows = lately.sights(store.db), store.db.execute("SELECT * FROM devices")
    columns = [column[0] for column in rows.description]
    for values in rows:
        row = dict(zip(columns, values, strict=True))
        profile = inventory.profiles[row["mac"]] = Profile(row["mac"])
        for name in COPIED:
            setattr(profile, name, row[name])
        for name in FLAGGED:
            setattr(profile, name, bool(row[name]))
        last_seen, watched, profile.growth, profile.peak_sent = sights.get(profile.mac, values[-4:])
        profile.first_seen, profile.last_seen = row["first_seen"] * SECOND, last_seen * SECOND
        profile.watched, profile.next_review = watched * SECOND, row["next_review"] * SECOND
        profile.addresses, profile.stored = tuple(row["addresses"].split()), True
        if row["chosen_name"]:
            inventory.chosen[profile.mac] = row["chosen_name"]
    for mac, totals in store.totals():
        for (name, protocol, port), total in sorted(totals.items(), key=_worth, reverse=True):
            if total[DAYS]:  # or else it was only named, and never contacted
                flags, key = total[FLAGS], (name, intern(protocol), port)
                service = Service(key, total[ADDRESS], total[0] * SECOND, bool(flags & USUAL))
                service.last_seen = total[1] * SECOND
                service.flows, service.sent, service.received, service.minutes, service.days = total[2:FLAGS]
                service.answered, service.suspect, service.stored = bool(flags & ANSWERED), bool(flags & SUSPECT), True
                inventory.restore(inventory.profiles[mac], service)
        if totals:
            inventory.make_room()
    inventory.state = {name: json.loads(value) for name, value in store.db.execute("SELECT * FROM state")}


def _worth(item: tuple[Any, list[Any]]) -> tuple[Any, ...]:
    """Only so many fit in memory."""
    _, total = item
    return total[FLAGS] & SUSPECT, total[FLAGS] & USUAL, total[MINUTES] >= LASTING_MINUTES, total[LAST]
