# cython: annotation_typing=False, infer_types=True, cdivision=False, wraparound=True, nonecheck=True
"""A verdict together with its features, and what those say about its packet."""

from math import log

from gateway.detectors.flood.kinds import KINDS, SCAN, kind_of
from gateway.detectors.flood.verdict import Verdict
from gateway.incidents.kind import Kind
from gateway.track.context import Context
from gateway.track.schema import CONTEXT

COLUMNS = {name: column for column, name in enumerate(CONTEXT)}
DHCP_SERVER, DHCP_CLIENT = 67, 68


class Reading:
    """Valid until the next batch."""

    def __init__(self, verdict: Verdict, family: str, context: Context) -> None:
        self.verdict, self._family = verdict, family
        self._take_row(context)
        self._kind: Kind | None = None
        # While a scan is fresh in its source's statistics, the model takes the next attack for more of it.
        if verdict.scan and self.feature("to_login_port") and self.feature("pair_served_L0.1") > 2.5 and self.returns():
            self.recast("password_guessing")

    def _take_row(self, context: Context) -> None:
        self._row = context.row(self.verdict.row)

    def recast(self, name: str) -> None:
        """Take it for this kind of attack, whatever family the model has named."""
        self._kind = KINDS[name]
        self.verdict.scan = self._kind.family == SCAN

    def feature(self, name: str) -> float:
        column = COLUMNS[name]
        return float(self._row[column])

    def kind(self) -> Kind:
        if self._kind is None:
            self._kind = kind_of(self._family, self.verdict.protocol, self.verdict.destination_port, self.feature)
        return self._kind

    def served(self) -> bool:
        """Its destination has lately served its source."""
        return self.feature("pair_served_L0.01") > 0.5

    def is_reply(self) -> bool:
        """It is shaped like one. A reply looks like a flow of its own when the packet that it answers was lost."""
        return bool(self.feature("rst") or self.feature("icmp_error") or (self.feature("syn") and self.feature("ack")))

    def is_leasing(self) -> bool:
        """A DHCP offer of one more address, or a request from one more new MAC. Starvation has its own kind."""
        verdict = self.verdict
        ports = verdict.source_port, verdict.destination_port
        if verdict.scan:
            return ports == (DHCP_SERVER, DHCP_CLIENT)
        return ports == (DHCP_CLIENT, DHCP_SERVER) and verdict.new_mac

    def returns(self) -> bool:
        """It opens one more flow to a port that its source has just tried on this host."""
        return self.feature("flow_packets") == 1 and self.feature("pair_ports_L5") + self.feature("pair_peers_L5") < 0.5

    def is_sparse(self) -> bool:
        """Its source has sent this host only a few small flows: too little to tell what it is up to."""
        return self.feature("pair_flows_L0.1") < 12 and self.feature("flow_packets") < 8

    def source_rate(self) -> float:
        """Unanswered packets a second."""
        return self.feature("source_unanswered_L5") * 5 * log(2)

    def insists(self) -> bool:
        """Its source asks this host far more often than a client that retries."""
        return self.feature("pair_flows_L1") > 50 or self.feature("pair_turns_L0.1") > 500

    def on_new_ports(self) -> bool:
        return self.feature("pair_ports_L5") > self.feature("pair_flows_L5") / 2

    def scans_ports(self) -> bool:
        """Beyond doubt: a sweep tries a few ports on each host too."""
        return self.verdict.destination_port != 0 and self.feature("pair_ports_L0.1") > 8

    def sweeps(self) -> bool:
        """Beyond doubt: a port scan tries a first port on each host too."""
        hosts, ports = self.feature("source_peers_L1"), self.feature("source_ports_L1")
        return self.feature("pair_flows_L0.1") < 1.5 and hosts > 2 * ports + 4

    def is_spread(self) -> bool:
        """Most of what its source is sending goes to other hosts."""
        return self.feature("pair_unanswered_L5") < 0.7 * self.feature("source_unanswered_L5")
