"""The daemon's side of `gateway device` and `gateway expect`. An order is on the disk before it is answered."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import orjson
from pydantic import ValidationError

from gateway.config import KnownSuppression
from gateway.core.errors import UserError
from gateway.core.section import validated
from gateway.daemon.control import Message
from gateway.daemon.inbox import Inbox
from gateway.daemon.keeper import Keeper
from gateway.inventory.inventory import Inventory
from gateway.inventory.names import MAX_NAME, canonical_device, folded, is_address, require_device
from gateway.inventory.store.reader import open_store
from gateway.inventory.store.writer import Record, Writer

MAX_EXPECTED = 256
WRITE_SECONDS = 20


class Decisions:
    def __init__(self, keeper: Keeper, inventory: Inventory, inbox: Inbox, refresh: Callable[[], None]) -> None:
        """`refresh` has the packet loop apply changed names and suppressions."""
        self._keeper, self._inventory, self._inbox, self._refresh = keeper, inventory, inbox, refresh

    def obey(self, request: Message) -> Message:
        """Runs in a control client's thread."""
        self._wait(self._inbox.call(self._keeper.save))
        assert self._keeper.file
        if request["command"] == "save":
            return {"store": str(self._keeper.file.path)}
        if request["command"] == "device":
            change = partial(self._change_device, request)
        elif type(number := request.get("incident")) is not int or not 0 <= number < 2**63:
            raise UserError("give the incident's number, as `gateway incidents` shows it.")
        elif request.get("undo") is True:
            change = partial(self._unexpect, number)
        else:
            with open_store(self._keeper.file.path) as store:
                row = store.db.execute("SELECT record FROM incidents WHERE id = ?", [number]).fetchone()
            if row is None:
                raise UserError(f"there is no incident {number}. `gateway incidents` lists them.")
            change = partial(self._expect, orjson.loads(row[0]))

        def carry_out() -> tuple[Message, threading.Event]:
            answer = change()
            self._refresh()
            return answer, self._keeper.save()

        answer, written = self._inbox.call(carry_out)
        self._wait(written)
        return answer

    def _wait(self, written: threading.Event) -> None:
        deadline = time.monotonic() + WRITE_SECONDS
        while not written.wait(0.2):
            if self._keeper.backlog.failing or time.monotonic() > deadline:
                raise UserError("the daemon cannot write to its store, and keeps trying. See `journalctl -u gateway`.")

    def _change_device(self, request: Message) -> Message:
        inventory, keeper = self._inventory, self._keeper
        device = require_device(str(request.get("device", "")), inventory.devices(), inventory.names)
        profile = inventory.profiles[mac := device.mac]
        match request.get("action"):
            case "name":
                inventory.rename(profile, self._checked_name(mac, request.get("name")))
            case "relearn":
                inventory.relearn(profile)
            case "forget":
                inventory.forget(profile)
                keeper.expect({number: entry for number, entry in keeper.expected.items() if entry[1] != mac})
                keeper.erase(partial(Writer.forget, mac=mac))
            case unknown:
                raise UserError(f"a device has no action {unknown!r}. Use name, relearn or forget.")
        return {"mac": mac, "name": inventory.name_of(mac) if mac in inventory.profiles else device.name}

    def _checked_name(self, mac: str, text: Any) -> str:
        if mac in self._inventory.configured:
            raise UserError(f"{mac} is named under [devices] in the config. Change it there, and reload.")
        name = " ".join(text.split()) if isinstance(text, str) else None
        if name is None or len(name) > MAX_NAME or not name.replace("\u200d", "").isprintable():
            raise UserError(f"a name is text of at most {MAX_NAME} characters, without control characters.")
        if is_address(canonical_device(name)):
            raise UserError(f"{name} reads as a MAC or an address. Choose another name.")
        for other, taken in self._inventory.names.items():
            if other != mac and name and folded(taken) == folded(name):
                raise UserError(f"{other} is already called {taken}. Choose another name.")
        return name

    def _expect(self, record: Record) -> Message:
        number, details, expected = record["flow_id"], record["gateway"], self._keeper.expected
        try:
            entry = validated(KnownSuppression, details["suppress"])
        except (ValidationError, KeyError) as error:
            raise UserError(f"incident {number} offers no suppression. Write one in the config.") from error
        same = next((other for other, (known, *_) in expected.items() if known.given() == entry.given()), None)
        if same is None:
            if len(expected) >= MAX_EXPECTED:
                raise UserError(f"{MAX_EXPECTED} incidents are expected already. Undo one, or widen it in the config.")
            mac = next((name for name in (entry.device, entry.victim) if name in self._inventory.profiles), None)
            self._keeper.expect(expected | {number: (entry, mac, int(time.time()))})
            self._accept_services(record)
        return {"incident": same or number, "entry": entry.given()}

    def _accept_services(self, record: Record) -> None:
        """What alerted becomes usual. The keys are kept for an undo."""
        peers = record["dest_ip"], record["gateway"].get("domain")
        for device in record["gateway"]["attackers"]:
            if profile := self._inventory.profiles.get(device["mac"]):
                suspects = [each for each in profile.all_services() if each.suspect]
                accepted = [each for each in suspects if each.name in peers or each.address in peers]
                for service in accepted:
                    self._inventory.suspect(profile, service, False)
                if accepted:
                    keys = [list(service.key) for service in accepted]
                    self._inventory.keep(f"accepted/{record['flow_id']}/{profile.mac}", keys)

    def _unexpect(self, number: int) -> Message:
        inventory, expected = self._inventory, dict(self._keeper.expected)
        if number not in expected:
            raise UserError(f"incident {number} is not marked as expected. `gateway expect` lists those that are.")
        entry, *_ = expected.pop(number)
        self._keeper.expect(expected)
        for profile in inventory.profiles.values():
            if keys := inventory.state.get(name := f"accepted/{number}/{profile.mac}"):
                for service in profile.all_services():
                    if list(service.key) in keys:
                        inventory.suspect(profile, service)
                inventory.keep(name, None)
        return {"incident": number, "entry": entry.given()}
