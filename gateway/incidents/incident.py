"""An incident as outputs see it, and the events that report on it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gateway.core.sighting import Interface
from gateway.incidents.finding import Account, Direction

DIRECTIONS: dict[Direction, str] = {
    "outbound": " from a local device",
    "inbound": " at a local device",
    "lateral": " between local devices",
    "transit": "",
}
# For the families in which it does not matter where the other end is.
PLACES = {"infection": " by a local device", "lan": " on the local network"}


@dataclass(kw_only=True, slots=True)
class Incident(Account):
    """One attack, as known at one moment. Times are ns since 1970."""

    id: int
    interface: Interface = field(default_factory=Interface)
    first_time: int
    first_frame: int
    opened_time: int  # of the packet that opened the incident
    opened_frame: int
    last_time: int
    seconds: float = 0
    corrected_from: str | None = None  # the kind in its alert, if later traffic has shown another
    blocked: bool = False
    quarantine: dict[str, str] = field(default_factory=dict)  # by MAC: what became of each attacker
    evidence: str | None = None  # the capture's path

    @property
    def signature(self) -> str:
        place = DIRECTIONS[self.direction]
        return self.kind.title + (place and PLACES.get(self.kind.family, place))

    @property
    def rate(self) -> float:
        """Packets a second."""
        return self.packets / max(self.seconds, 0.001)


class Event(NamedTuple):
    clock: int  # the pipeline's, for ordering
    type: Literal["alert", "incident_update", "incident_end"]
    incident: Incident
