"""Password guessing on any port, by refused logins. What the flow model finds of it joins the same incident."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from gateway.core.durations import MINUTE, SECOND
from gateway.core.recent import Recent
from gateway.core.words import count
from gateway.detectors.blame import who
from gateway.detectors.detector import Detector, Site
from gateway.detectors.flood.kinds import ADVICE, KINDS
from gateway.incidents.finding import Finding, between, direction_of
from gateway.inventory.inventory import Inventory
from gateway.protocols.observations import Login, Refusal

KIND = KINDS["password_guessing"]
WINDOW = 10 * MINUTE
SECRETS = 10  # different ones. A person who has forgotten a password tries fewer.
GUESSES = 12  # where they cannot be told apart, but do not come as one client's retries do
AT_ONCE = 4 * SECOND  # from a refusal to the next connection
ASKED_OF_A_PERSON = 3  # times in one connection
SHAPES = 3  # of connections, from which they are not those of a few stale logins
TORRENT = 120  # digests that hide whether the password changed
AT_A_TIME, ONE_BY_ONE = 2, 20  # of them a second, where most tries overlap and where they do not
PROOF = 30  # different passwords, or refusals unlike a retry, that it takes to cut a device off
TITLES = {"ssh": "SSH", "ftp": "FTP", "telnet": "Telnet", "http": "HTTP", "rtsp": "RTSP", "mqtt": "MQTT"}
MOST_PAIRS = 512


@dataclass(slots=True)
class Tries:
    """One client's refused logins at one host."""

    first: Login
    last: Login
    secrets: set[int] = field(default_factory=set)
    attempts: int = 0
    guesses: int = 0
    shapes: set[int] = field(default_factory=set)
    insistent: int = 0  # attempts that were many in one connection
    unlike: int = 0  # that had another shape than the one before, or overlapped it
    hurried: int = 0  # that came at once, and are guesses if the client has more than one thing to try
    digests: int = 0  # that may be of new passwords
    overlapping: int = 0  # of those
    reported: int = 0  # attempts

    def add(self, login: Login) -> None:
        refusal, before = login.refusal, self.last
        self.attempts += refusal.attempts
        if len(self.secrets) < PROOF and (refusal.legible or login.service != "ssh"):
            self.secrets.add(refusal.secret)
        if not refusal.legible:
            pause = login.began.clock - before.at.clock
            if login.service in ("ssh", "ftp"):
                self._add_unread(refusal, before.refusal, pause)
            else:
                self._add_digest(refusal, before.refusal, pause)
        self.last = login

    def _add_unread(self, refusal: Refusal, before: Refusal, pause: int) -> None:
        """A stale password always has the same sizes, however soon it is tried again.

        A host that polls with it in a few ways has two shapes, or tries that overlap. But it rests between its rounds.
        """
        if len(self.shapes) < SHAPES:
            self.shapes.add(refusal.secret)
        if len(self.shapes) < SHAPES and pause >= AT_ONCE:
            self.unlike = self.hurried = 0
        if refusal.of_passwords and refusal.attempts > ASKED_OF_A_PERSON:
            self.insistent += refusal.attempts
        elif refusal.secret != before.secret or pause < 0:
            self.unlike += refusal.attempts
        elif refusal.of_passwords and pause < AT_ONCE and not refusal.everyday:
            self.hurried += refusal.attempts
        self.guesses = max(self.guesses, self.insistent + self.unlike + self.hurried * (len(self.shapes) > 1))

    def _add_digest(self, refusal: Refusal, before: Refusal, pause: int) -> None:
        """Two digests of one challenge are equal just if their passwords are."""
        if not (refusal.digest and before.digest and refusal.digest[0] == before.digest[0]):
            self.digests += 1
            self.overlapping += pause < 0
        elif refusal.digest != before.digest and len(self.secrets) < PROOF:
            self.secrets.add(refusal.digest[1])

    @property
    def reason(self) -> str | None:
        if len(self.secrets) >= SECRETS:
            return f"at least {SECRETS} different passwords or users were refused"
        if self.guesses >= GUESSES:
            return f"{count(self.guesses, 'login')} in a row were refused, faster than a client retries"
        rate = AT_A_TIME if 3 * self.overlapping > 2 * self.digests else ONE_BY_ONE
        if self.digests >= max(TORRENT, rate * (self.last.at.clock - self.first.at.clock) / SECOND):
            manner = "several at a time" if rate == AT_A_TIME else "faster than a client retries"
            return f"{count(self.attempts, 'login')} were refused, {manner}"
        return None


class PasswordGuessing(Detector):
    name = "password_guessing"
    kinds = (KIND,)
    wants = (Login,)

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._pairs: Recent[tuple[str, str], Tries] = Recent(MOST_PAIRS, WINDOW)

    def observe(self, login: Login, inventory: Inventory) -> Iterator[Finding]:
        client, server, clock = login.client, login.server, login.at.clock
        pair = who(client), server.address
        tries = self._pairs.get(pair, clock)
        # What has alerted goes on while the incident does, and then has to show itself anew.
        if not tries or (
            clock - tries.last.at.clock > KIND.quiet if tries.reported else clock - tries.first.at.clock > WINDOW
        ):
            tries = Tries(login, login)
        self._pairs.put(pair, tries, clock).add(login)
        if not (reason := tries.reason):
            return
        fresh, tries.reported = tries.attempts - tries.reported, tries.attempts
        yield between(
            *(KIND, login.at, client, server, "TCP"),
            key=(KIND.name, server.address),
            began=tries.first.began,
            packets=fresh,
            flows=0,
            summary=f"{count(tries.attempts, f'{TITLES[login.service]} login')} refused",
            reasons=(reason,),
            proven=max(len(tries.secrets), tries.guesses) >= PROOF,
            advice=ADVICE.get(direction_of(client.local, server.local), ""),
            eve={"app_proto": login.service},
        )
