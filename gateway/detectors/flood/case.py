# cython: annotation_typing=False, infer_types=True, cdivision=False, wraparound=True, nonecheck=True
"""What the verdicts and the packets of one attack add up to."""

from dataclasses import dataclass
from operator import add, sub

from gateway.core.durations import SECOND
from gateway.core.sighting import Interface, Sighting
from gateway.detectors.flood.kinds import FLOOD, KINDS
from gateway.detectors.flood.meters import Facet, Meter, Meters, Shape
from gateway.detectors.flood.poll import Poll
from gateway.detectors.flood.verdict import Verdict
from gateway.incidents.finding import Finding
from gateway.incidents.kind import Kind

FULL_POLLS, THINNING = 32, 7  # after that many verdicts, only every 7th votes
MOST_PARTIES = 640
BLAME_VERDICTS = 3  # a device is blamed only with this many verdicts,
BLAME_SHARE = 0.1  # and this share of an attacker's packets: a bystander that talks to the victim has neither
CLIENT_SHARE = 0.4  # for a device that the victim was serving: its retries pile up when the victim goes under
BLAME_PACKETS = 100  # that a share is taken of, at least
OWN_RATE, OWN_PACKETS = 50, 200  # a flood in its own right, however much more the others send
PAUSE_GAPS, LEAST_PAUSE = 10, SECOND  # a scan has paused after that many of its usual gaps, and that long
STRAYS = 5  # the verdicts after a pause that do not yet show that the scan goes on
# Without a verdict, an attack goes on while it keeps this share of its highest rate: by its parties, and by a crowd.
PARTIES_GO_ON, CROWD_GOES_ON, SCAN_GOES_ON = 0.01, 0.1, 0.25
LEAST_RATE = 8  # packets a second, of a crowd or a scan that no verdict speaks for
SHAPES = {"syn_flood": Shape.SYNS, "tcp_flood": Shape.STRAYS}


@dataclass
class Party:
    witness: Verdict  # its latest
    joined: int  # the meter's packets at its first verdict
    since: int  # the clock then
    verdicts: int = 0
    client: bool = False  # the victim was serving it
    blamed: bool = False


class Case:
    """A suspect until it is opened. A scanner's case stays one even if it turns out to be a flood."""

    def __init__(
        self, verdict: Verdict, meters: Meters, interfaces: list[Interface], expected: bool, others: list["Case"]
    ) -> None:
        """A rise in the host's traffic is this attack's, unless it began during one of the `others`."""
        self.scan, self.expected = verdict.scan, expected
        self.opening = self.last = verdict
        self.facet = Facet.TARGETS if verdict.scan else Facet.SENDERS
        self.meter = Meter(meters, verdict, self.facet)
        self.latest = Sighting(verdict.clock, verdict.time, verdict.number, interfaces[verdict.interface])
        self.began, self.before = self.latest, [1, verdict.size, 1, 1, 0]  # packets, bytes, flows, peers and ports
        counted, time, clock, frame, interface = verdict.rise
        if _comes_after(clock, others):
            self.began = Sighting(clock, time, frame, interfaces[interface])
            self.before = [*map(max, map(sub, verdict.totals, counted), self.before)]
        self.sums = self.before[:3]  # with the meter's
        self.reported = [0, 0, 0]
        self.next_report = 0  # clock
        self.key: tuple[object, ...] = ()  # the tracker's; empty for a suspect
        self.kind = KINDS["packet_flood"]
        self.reasons: tuple[str, ...] = ()
        self.wide = self.crowd = self.has_news = False
        self.undecided = False  # a fast scan, which is silent for now: as a flood it would be suppressed
        self.told: Finding | None = None  # its latest
        self.rest: tuple[Finding, list[int]] | None = None  # that and what was reported, at a scan's latest pause
        self.sequel: Case | None = None  # what has come since that pause, on its own
        self.verdicts = self.served = 0  # the second, on a source that the victim was serving
        self.score = 0.0
        self.kinds = Poll()
        self.sources = Poll()
        self.destinations = Poll()
        self.protocols = Poll()
        self.source_ports = Poll()
        self.destination_ports = Poll()
        self.parties: dict[int, Party] = {}
        self.blamed: list[Party] = []  # a device stays blamed when another one joins and outweighs it
        self._early: list[Verdict] = []  # a suspect scan's, to enter its parties from once its kind is known
        self._pending = [0, 0, 0]  # counted, but not yet known to be part of it
        self._strays_left = 0
        self._vouched = self._going = True  # by a verdict since the last measure; at the last measure
        self._measured, self.peak = verdict.clock, 0.0

    def will_vote(self) -> bool:
        """Whether the next verdict will."""
        return self.verdicts < FULL_POLLS or (self.verdicts + 1) % THINNING == 0

    def rate(self) -> float:
        """Packets a second, while it has lasted."""
        return (self.before[0] + self.meter.packets) * 1e9 / max(self.meter.last_clock - self.began.clock, 1e7)

    def idle(self) -> bool:
        """Nothing has come since the last measure."""
        return not (self._vouched or self.has_news) and self.meter.last_clock < self._measured

    def ongoing(self, clock: int) -> bool:
        return bool(clock - self.meter.last_clock <= min(max(20 / self.rate(), 0.3), 15) * SECOND)

    def close(self) -> None:
        self.meter.close()
        self.drop_sequel()

    def drop_sequel(self) -> None:
        if self.sequel:
            self.sequel.close()
            self.sequel = None

    def knows(self, verdict: Verdict) -> bool:
        return self.meter.party(verdict) in self.parties

    def add(self, verdict: Verdict, served: bool, kind: Kind | None) -> bool:
        """`kind` is needed when the verdict will vote. True if a further device is now blamed."""
        weight = (1 if self.scan else verdict.stands_for + 0.01) * (1 if self.verdicts < FULL_POLLS else THINNING)
        self._strays_left = STRAYS if self.scan and self._follows_pause(verdict) else max(self._strays_left - 1, 0)
        self.verdicts += 1
        self.served += served
        self.score += verdict.score
        self.last = verdict
        if self._strays_left and self.key:
            return False
        self._vouched = True
        if kind:
            self.kinds.vote(kind, weight)
            self.sources.vote(verdict.source, weight)
            self.destinations.vote(verdict.destination, weight)
            self.protocols.vote(verdict.protocol, weight)
            self.source_ports.vote(verdict.source_port, weight)
            self.destination_ports.vote(verdict.destination_port, weight)
        if self.scan and not self.key:
            self._early = [*self._early[-FULL_POLLS:], verdict]
            return False
        key = self.meter.party(verdict)
        party = self._count_party(key, verdict, served)
        return bool(self.key) and not self.scan and self._blame(key, party)

    def open(self, key: tuple[object, ...], kind: Kind, reasons: tuple[str, ...], clock: int) -> None:
        self.opening, self.key, self.reasons = self.last, key, reasons
        self.rename(kind)
        if not self.scan:
            for party_key, party in self.parties.items():
                self._blame(party_key, party)
        elif self.last.from_device:
            self.blamed.append(Party(self.last, 0, self.last.clock))
        self.measure(clock, everything=True)

    def rename(self, kind: Kind) -> None:
        self.kind = kind
        if self.scan and kind.family != FLOOD:
            self.facet = Facet.TARGETS if kind.name == "port_scan" else Facet.SERVICES
            self.parties.clear()
        self.meter.claim(self.facet, self.wide)
        for verdict in self._early:
            self._count_party(self.meter.party(verdict), verdict, False)
        self._early = []
        self._aim()

    def absorb(self, other: "Case") -> None:
        """Take in a suspect that is this attack too."""
        other.measure(other.last.clock, everything=True)
        self._pending = [*map(add, self._pending, other.sums)]
        self._vouched = True

    def measure(self, clock: int, everything: bool = False) -> None:
        """Take what the meter has counted since the last call, and add it to the sums if the attack has gone on."""
        seconds, self._measured = max((clock - self._measured) / SECOND, 0.1), clock
        if self.peak:  # the first measure is of all its time as a suspect
            seconds = min(seconds, 0.5)
        self._going &= clock - self.latest.clock < 2 * SECOND
        ours, others = self.meter.take()
        vouched, self._vouched = self._vouched or everything, False
        if self.scan:
            rate = (ours[0] + others[0]) / seconds
            going = vouched or rate >= max(SCAN_GOES_ON * self.peak, LEAST_RATE)
            counted = [ours, others]
        else:
            by_parties = ours[0] > 0 and ours[0] / seconds >= PARTIES_GO_ON * self.peak
            by_crowd = others[0] / seconds >= max(CROWD_GOES_ON * self.peak, LEAST_RATE)
            rate, going = (ours[0] + others[0]) / seconds, vouched or by_parties or by_crowd
            counted = [ours, others] if going or self._going else []
        for tally in counted:
            self._pending = [*map(add, self._pending, tally)]
        tail, self._going = self._going and not going, going
        if not (going or (tail and rate)):
            return
        self.peak = max(self.peak, rate)
        self.sums, self._pending = [*map(add, self.sums, self._pending)], [0, 0, 0]
        verdict = (self.last.clock, self.last.time, self.last.number) if vouched else ()
        last, time, frame = max(ours[3:], others[3:], verdict, (self.latest.clock, self.latest.time, self.latest.frame))
        self.latest = Sighting(last, time, frame, self.latest.interface)
        self._aim()

    def _aim(self) -> None:
        port = 0 if self.scan else self.destination_ports.winner() or 0
        self.meter.aim(SHAPES.get(self.kind.name, Shape.ANY), port, self.crowd)

    def _count_party(self, key: int, verdict: Verdict, served: bool) -> Party:
        if (party := self.parties.get(key)) is None:
            if len(self.parties) >= MOST_PARTIES:  # a forged source is seen once
                kept = sorted(self.parties.items(), key=lambda pair: -pair[1].verdicts)[: MOST_PARTIES * 3 // 4]
                self.parties = dict(kept)
            party = self.parties[key] = Party(verdict, self.meter.packets, verdict.clock)
            if not self.crowd and len(self.parties) >= (8 if self.scan else 3):
                self.crowd = True
                if self.key:
                    self._aim()
        party.witness, party.verdicts, party.client = verdict, party.verdicts + 1, party.client or served
        if self.scan:
            if party.verdicts >= min(BLAME_VERDICTS, len(self._early) / 4 or BLAME_VERDICTS):
                self.meter.enter(key, 0)
        elif verdict.from_device or party.verdicts > 1 or not self.crowd:
            self.meter.enter(key, verdict.destination_port)
        if self.crowd and not verdict.from_device and party.verdicts == 1 and len(self.parties) > 64:
            del self.parties[key]
        return party

    def _follows_pause(self, verdict: Verdict) -> bool:
        """While a scan is fresh in the statistics, the scanner's next few flows can pass for more probes."""
        usual = (self.last.clock - self.began.clock) / max(self.verdicts, 1)
        return self.verdicts > 1 and verdict.clock - self.last.clock > max(PAUSE_GAPS * usual, LEAST_PAUSE)

    def _blame(self, key: int, party: Party) -> bool:
        if party.blamed or not party.witness.from_device or party.verdicts < min(BLAME_VERDICTS, self.verdicts):
            return False
        if not (self._floods_alone(key, party) or self._has_share(key, party)):
            return False
        party.blamed = True
        self.blamed.append(party)
        return True

    def _floods_alone(self, key: int, party: Party) -> bool:
        """A stream to another port of the victim is as fast, and no part of it."""
        alike = self.kind.name in SHAPES or self.destination_ports.winner() == party.witness.destination_port
        seconds = (party.witness.clock - party.since) / SECOND
        return alike and not party.client and self.meter.packets_of(key) >= max(OWN_PACKETS, OWN_RATE * seconds)

    def _has_share(self, key: int, party: Party) -> bool:
        devices = theirs = 0
        for other, each in self.parties.items():
            if each.witness.from_device and not each.client:
                devices, theirs = devices + 1, theirs + self.meter.packets_of(other)
        # Where devices send most of it between them, each has only its part.
        share = CLIENT_SHARE if party.client else BLAME_SHARE / (devices if 2 * theirs > self.meter.packets else 1)
        since = max(self.meter.packets - party.joined, min(self.meter.packets, BLAME_PACKETS))
        return bool(self.meter.packets_of(key) + 1 >= share * since)


def _comes_after(clock: int, cases: list[Case]) -> bool:
    return all(clock > case.latest.clock + SECOND for case in cases)
