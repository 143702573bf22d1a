# cython: annotation_typing=False, infer_types=True, cdivision=False, wraparound=True, nonecheck=True
"""Sorts attack verdicts into cases, one for each attack, and follows each open case while its packets come."""

import heapq
from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import count
from operator import sub

from gateway.core.addresses import subnet_of
from gateway.core.batch import Batch
from gateway.core.durations import MINUTE, SECOND
from gateway.detectors.flood import account, revision
from gateway.detectors.flood.case import Case
from gateway.detectors.flood.kinds import FLOOD, SCAN
from gateway.detectors.flood.meters import Meters
from gateway.detectors.flood.reading import Reading
from gateway.detectors.flood.verdict import Verdict
from gateway.incidents.finding import Finding
from gateway.incidents.kind import Kind
from gateway.incidents.suppression import Suppressions, Traffic

QUIET = MINUTE  # without a packet, after which a case is forgotten
BEAT = SECOND // 2  # between two findings on a case
SLOW, SLOW_BEAT = 100, 3 * SECOND  # the same, below so many packets a second
NEWS = SECOND // 20  # until a further attacker is reported: those that join together share an update
TOGETHER = 5 * SECOND  # within which floods at neighbours begin, if they are one
MAX_SUSPECTS = 256
MAX_OPEN = 320  # more than the tracker takes
KEEPS_OPEN = 1.5  # the least suspicion that does: more than one stray verdict
# While one attack is fresh in a host's statistics, its ordinary flows look like more. So a second one needs:
BESIDE = 3  # times the verdicts,
SHADOW = 8  # or this many times beside a suppressed scan, whose host is known to be busy,
SECOND_FLOOD = 50  # and as a flood, this many packets, and as many a second
LEAST_PROBES = 5  # different ones, in a scan
PAUSE = SECOND  # after which a scanner may be up to something else
RETRYING = 10 * SECOND  # for which a victim's clients may, after the attack
FOREVER = 2**62
NONE: list[Case] = []


class Cases:
    def __init__(self, suppressions: Suppressions, reasons: Callable[[Reading], tuple[str, ...]]) -> None:
        self.needed = 1.0  # the suspicion that opens a case
        self.left_out = 0  # cases that would have opened, past MAX_OPEN
        self._suppressions, self._reasons = suppressions, reasons
        self._meters = Meters()
        self._suspects: dict[Hashable, Case] = {}  # in order of their last verdict
        self._suspects_until = 0  # none has been quiet for long enough before this clock
        self._anchors: dict[Case, list[Hashable]] = {}  # of the open ones
        self._open: dict[Hashable, list[Case]] = {}  # by victim or subnet, or by ("scanner", address or MAC)
        self._wide = 0  # how many are at a whole subnet
        self._beats: list[tuple[int, int, Case, bool]] = []  # a heap: when, and whether it is the regular one
        self._order = count()

    def __bool__(self) -> bool:
        return bool(self._anchors or self._suspects)

    def process(self, batch: Batch, readings: list[Reading], clock: int) -> list[Finding]:
        """Take a batch with its attack verdicts, and move on to `clock`."""
        found: list[Finding] = []
        self._meters.rewind()
        for reading in readings:
            self._run(batch, reading.verdict.index + 1, reading.verdict.clock, found)
            self._add(batch, reading, found)
        self._run(batch, batch.packet_count, clock, found)
        return found

    def finish(self, clock: int) -> list[Finding]:
        found: list[Finding] = []
        for case in list(self._anchors):
            case.next_report = 0
            self._report(case, clock, found, last=True)
        for case in list(self._anchors):
            self._forget(case)
        return found

    def reconsider(self) -> None:
        """The suppressions may have changed."""
        for case in self._anchors:
            self._rename(case, case.kind)

    def _run(self, batch: Batch, end: int, clock: int, found: list[Finding]) -> None:
        while self._beats and self._beats[0][0] <= clock:
            when, _, case, regular = heapq.heappop(self._beats)
            if case not in self._anchors:
                continue
            self._meters.advance(batch, end, when)
            if not case.idle() or case.reported != case.sums or case.undecided:
                self._report(case, when, found)
            if case not in self._anchors:
                continue
            if case.kind.family == SCAN and when - case.latest.clock >= PAUSE:
                self._pause(case, when)
            if when - case.latest.clock >= QUIET:
                self._forget(case)
            elif regular:
                heapq.heappush(self._beats, (when + BEAT, next(self._order), case, True))
        if clock >= self._suspects_until:
            self._expire_suspects(clock)
        self._meters.advance(batch, end, FOREVER)

    def _expire_suspects(self, clock: int) -> None:
        self._suspects_until = clock + QUIET
        for key, suspect in list(self._suspects.items()):
            if suspect.last.clock + QUIET > clock:
                self._suspects_until = suspect.last.clock + QUIET
                return
            self._drop_suspect(key)

    def _pause(self, scan: Case, clock: int) -> None:
        if scan.sequel and clock - scan.sequel.last.clock < PAUSE:
            return
        scan.drop_sequel()
        scan.rest = (scan.told, scan.reported) if scan.told else None

    def _split(self, scan: Case, flood: Case, kind: Kind, clock: int, found: list[Finding]) -> None:
        """What followed the scan's pause is a flood. The scan takes back what it has reported of that."""
        assert scan.rest
        told, reported = scan.rest
        packets, size, flows = map(sub, reported, scan.reported)
        found.append(replace(told, made=clock, packets=packets, bytes=size, flows=flows))
        self._forget(scan)
        flood.expected, flood.crowd = self._is_expected(flood.last, kind), flood.crowd or flood.scan
        self._open_case(flood, kind, scan.reasons, clock, found)

    def _report(self, case: Case, clock: int, found: list[Finding], last: bool = False) -> None:
        kind = revision.better_kind(case)
        if kind and kind.family == FLOOD and case.sequel:
            flood, case.sequel = case.sequel, None
            self._split(case, flood, kind, clock, found)
            return
        if case.undecided and (last or not case.ongoing(clock) or clock - case.began.clock > QUIET):
            case.undecided, kind = False, kind or case.kind
        if kind:
            self._rename(case, kind)
        case.measure(clock, everything=kind is not None)
        if kind or case.has_news or (case.reported != case.sums and clock >= case.next_report):
            case.has_news, case.next_report = False, clock + (SLOW_BEAT if case.rate() < SLOW else 0)
            found.append(account.finding_of(case, clock))

    def _rename(self, case: Case, kind: Kind) -> None:
        if kind != case.kind:
            case.rename(kind)
        case.undecided &= kind.family == SCAN
        if (expected := self._expects(case, case.opening)) != case.expected:
            case.expected, case.reported = expected, [0, 0, 0]  # to the tracker it is a new incident
            case.rest = None
            case.drop_sequel()

    def _add(self, batch: Batch, reading: Reading, found: list[Finding]) -> None:
        verdict = reading.verdict
        at_victim = self._open.get(verdict.destination, NONE)
        if self._wide:
            at_victim = at_victim + self._open.get(subnet_of(verdict.destination), NONE)
        if at_victim and not verdict.scan and _is_aside(at_victim, verdict):
            if reading.scans_ports() and reading.on_new_ports():
                reading.recast("port_scan")
            elif (reading.is_sparse() or reading.on_new_ports()) and reading.kind().family == FLOOD:
                return
        of_scanner = self._open.get(("scanner", verdict.origin)) or self._open.get(("scanner", verdict.source), NONE)
        ours, theirs = (of_scanner, at_victim) if verdict.scan else (at_victim, of_scanner)
        for case in theirs:
            if revision.is_same_traffic(case, verdict):
                return
        for case in reversed(ours):
            if revision.explains(case, reading) and self._expects(case, verdict) == case.expected:
                probe = not (case.kind.name == "port_scan" and reading.returns())
                if probe and verdict.suspicion >= min(KEEPS_OPEN, self.needed):
                    self._continue(batch, case, reading)
                return
        attacked = verdict.source in self._open or ("scanner", verdict.destination) in self._open
        if (attacked and reading.is_reply()) or reading.is_leasing():
            return
        recent = not verdict.scan and _is_recent(ours, verdict)
        if recent and reading.served() and reading.kind().name != "password_guessing" and not reading.insists():
            return  # a client of the victim, which keeps trying

        # Suppressed traffic is a case of its own, so that it hides nothing else that involves the same host.
        expected = self._is_expected(verdict, reading.kind())
        key = (verdict.origin, expected) if verdict.scan else (verdict.destination, verdict.protocol_class, expected)
        if (suspect := self._suspects.get(key)) and not verdict.scan:
            if revision.is_bystander(suspect, reading):
                return
            if revision.began_with_bystander(suspect, reading):
                self._drop_suspect(key)
        if key not in self._suspects:
            self._suspects[key] = Case(verdict, self._meters, batch.interfaces, expected, ours + theirs)
        case = self._suspects.pop(key)
        case.add(verdict, reading.served(), reading.kind())
        if ours and verdict.scan:  # or else the open scan may claim all of its packets
            case.meter.enter(case.meter.party(verdict), verdict.destination_port)
        if verdict.suspicion >= self.needed and self._is_enough(case, reading, ours, theirs):
            self._begin(case, reading, ours, theirs, found)
            return
        self._suspects[key] = case
        if len(self._suspects) > MAX_SUSPECTS:
            self._drop_suspect(next(iter(self._suspects)))

    def _continue(self, batch: Batch, case: Case, reading: Reading) -> None:
        if case.rest and case.kind.family == SCAN:
            if not case.sequel:
                case.sequel = Case(reading.verdict, self._meters, batch.interfaces, case.expected, [case])
                case.sequel.meter.watch()
            case.sequel.add(reading.verdict, reading.served(), reading.kind() if case.sequel.will_vote() else None)
        if (
            case.add(reading.verdict, reading.served(), reading.kind() if case.will_vote() else None)
            and not case.has_news
        ):
            case.has_news = True
            heapq.heappush(self._beats, (reading.verdict.clock + NEWS, next(self._order), case, False))

    def _is_enough(self, case: Case, reading: Reading, ours: list[Case], theirs: list[Case]) -> bool:
        if case.verdicts < self.needed:
            return False
        if case.scan:
            if case.meter.services + sum(case.before[3:]) < LEAST_PROBES:  # whatever the model calls it
                return False
            shadowed = any(other.expected > case.expected for other in ours)
            heavy = case.rate() >= revision.FAST and case.meter.packets >= SECOND_FLOOD
            times = 1 if not ours or heavy or case.kinds.leader.name == "port_scan" else BESIDE
            return case.verdicts >= self.needed * (SHADOW if shadowed and not reading.scans_ports() else times)
        # What was opened as a scan stays one, unless more verdicts call its traffic to this victim a flood.
        clock, victim = reading.verdict.clock, reading.verdict.destination
        scans = [
            scan.destinations.votes.get(victim, 0) for scan in theirs if scan.ongoing(clock) and reading.on_new_ports()
        ]
        shadowed = bool(ours) and (reading.kind().name != "password_guessing" or reading.is_sparse())
        if case.verdicts < self.needed * (BESIDE if shadowed else 1) + max(scans, default=0):
            return False
        return not ours or case.kinds.leader.family != FLOOD or min(case.meter.packets, case.rate()) >= SECOND_FLOOD

    def _begin(self, case: Case, reading: Reading, ours: list[Case], theirs: list[Case], found: list[Finding]) -> None:
        verdict, kind = reading.verdict, case.kinds.leader
        whole = self._whole_of(case, reading, ours if case.scan else theirs)
        if whole and whole.rest and kind.family == FLOOD:
            if whole.sequel and whole.sequel.began.clock < case.began.clock:
                case, whole.sequel = whole.sequel, case
            self._split(whole, case, kind, verdict.clock, found)
        elif whole:
            case.close()
            self._merge(whole, case, reading)
            found.append(account.finding_of(whole, verdict.clock))
        elif len(self._anchors) >= MAX_OPEN:
            case.close()
            self.left_out += 1
        else:
            if not case.scan:
                self._clear_scanner(verdict)
            elif not case.expected and case.rate() >= revision.STEADY:
                case.expected = case.undecided = self._is_expected(verdict, revision.as_flood(case))
            self._open_case(case, kind, self._reasons(reading), verdict.clock, found)

    def _open_case(self, case: Case, kind: Kind, reasons: tuple[str, ...], clock: int, found: list[Finding]) -> None:
        verdict, key = case.last, _key_of(case, kind)
        beside = self._open.get(("scanner", verdict.origin), [])
        if kind.family == FLOOD or any(other.key == key and other.expected == case.expected for other in beside):
            key += (verdict.clock,)
        case.open(key, kind, reasons, clock)
        scanner = ("scanner", verdict.origin), ("scanner", verdict.source)
        self._anchor(case, *(dict.fromkeys(scanner) if case.scan else [verdict.destination]))
        heapq.heappush(self._beats, (clock + BEAT, next(self._order), case, True))
        found.append(account.finding_of(case, clock))

    def _clear_scanner(self, verdict: Verdict) -> None:
        """A flood's first packets may have passed for a scan. A later scan must not begin with them."""
        for key in (verdict.origin, False), (verdict.origin, True):
            if (suspect := self._suspects.get(key)) and suspect.destinations.winner() == verdict.destination:
                self._drop_suspect(key)

    def _whole_of(self, part: Case, reading: Reading, scans: list[Case]) -> Case | None:
        """The open case that this suspect turns out to be more of."""
        verdict = reading.verdict
        for scan in scans:
            alike = scan.undecided or scan.expected == part.expected
            if alike and scan.ongoing(verdict.clock) and revision.becomes(scan, part, reading):
                return scan
        if not part.meter.one_subnet:
            return None
        return next((flood for flood in self._anchors if _next_door(flood, part) and reading.is_spread()), None)

    def _merge(self, whole: Case, part: Case, reading: Reading) -> None:
        if whole.scan:
            whole.crowd = True
            whole.reasons = self._reasons(reading)
            self._rename(whole, part.kinds.leader)
            return
        whole.absorb(part)
        if not whole.wide:
            for key, other in list(self._suspects.items()):
                if not other.scan and _next_door(whole, other):
                    whole.absorb(self._drop_suspect(key))
            whole.wide = True
            self._wide += 1
            whole.rename(whole.kind)
            self._anchor(whole, subnet_of(reading.verdict.destination))

    def _anchor(self, case: Case, *anchors: Hashable) -> None:
        self._anchors.setdefault(case, []).extend(anchors)
        for anchor in anchors:
            self._open.setdefault(anchor, []).append(case)

    def _drop_suspect(self, key: Hashable) -> Case:
        suspect = self._suspects.pop(key)
        suspect.close()
        return suspect

    def _forget(self, case: Case) -> None:
        case.close()
        self._wide -= case.wide
        for anchor in self._anchors.pop(case):
            self._open[anchor].remove(case)
            if not self._open[anchor]:
                del self._open[anchor]

    def _expects(self, case: Case, verdict: Verdict) -> bool:
        return self._is_expected(verdict, revision.as_flood(case) if case.undecided else case.kind)

    def _is_expected(self, verdict: Verdict, kind: Kind) -> bool:
        if not self._suppressions:
            return False
        source, target = (verdict.sender if verdict.from_device else None), verdict.receiver
        ends = (source, verdict.source), (target, verdict.destination)
        return self._suppressions.match(Traffic(kind, *ends, verdict.destination_port))


def _is_aside(cases: list[Case], verdict: Verdict) -> bool:
    return all(revision.is_aside(case, verdict) for case in cases)


def _is_recent(cases: list[Case], verdict: Verdict) -> bool:
    return any(verdict.clock - case.latest.clock < RETRYING for case in cases)


def _next_door(flood: Case, part: Case) -> bool:
    """One source began both at about the same time, at neighbours: as on Mirai's subnet targets."""
    first, verdict = flood.opening, part.last
    return (
        not flood.scan
        and (flood.expected, first.origin) == (part.expected, verdict.origin)
        and flood.meter.same_protocol(verdict)
        and abs(verdict.clock - first.clock) < TOGETHER
        and first.destination != verdict.destination
        and subnet_of(first.destination) == subnet_of(verdict.destination)
    )


def _key_of(case: Case, kind: Kind) -> tuple[object, ...]:
    """Equal for a scan that is run again, so that the tracker counts it to the same incident."""
    verdict = case.last
    if kind.family != SCAN:
        return kind.name, verdict.destination
    if kind.name == "port_scan":
        return kind.name, verdict.origin, case.destinations.winner()
    return "sweep", verdict.origin, verdict.destination_local
