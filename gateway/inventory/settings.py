"""The config's `[inventory]`."""

from typing import Annotated

from gateway.core.section import File, Limits, OneOrMore, Seconds, Section
from gateway.inventory.names import canonical_device


class InventorySettings(Section):
    learning: Seconds = 2 * 86400
    leases: Annotated[tuple[File, ...], OneOrMore, Limits(max_length=16)] | None = None  # None: the usual places
    unrecorded: Annotated[tuple[str, ...], OneOrMore, Limits(max_length=256)] = ()  # MACs, or the owner's names

    @property
    def exempt(self) -> set[str]:
        return set(map(canonical_device, self.unrecorded))
