"""A bot that looks for its controller under made-up domains: a burst of different ones that do not exist."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from gateway.core.domains import is_public, registered_domain
from gateway.core.durations import HOUR
from gateway.core.recent import Recent
from gateway.core.sighting import Sighting
from gateway.core.words import count, defanged
from gateway.detectors.blame import INFECTED, is_outsider, may_forward, who
from gateway.detectors.detector import Detector, DetectorSettings, Site
from gateway.detectors.name_model import GENERATED, NameModel
from gateway.detectors.owners import cloud_of
from gateway.incidents.finding import Finding, between
from gateway.incidents.kind import Kind
from gateway.inventory.inventory import Inventory
from gateway.protocols.observations import NO_SUCH_NAME, DnsExchange

KIND = Kind(
    "generated_domains",
    "infection",
    1000302,
    "Lookups of made-up domains",
    "A Network Trojan was detected",
    severity=1,
    quiet=6 * HOUR,
    update_every=HOUR,
    focus="attacker",
    advice=f"Malware looks for its controller in this way. {INFECTED}",
)
WINDOW = HOUR
FEWEST = 10  # different failing domains that look generated
LEAST_SHARE = 0.5  # of all failing domains
MANY, LEAST_SHARE_OF_MANY = 60, 0.2  # for families that join real words, which look generated less often
MOST_CLIENTS = 64


@dataclass(slots=True)
class Failures:
    """One client's domains that do not exist, oldest first."""

    latest: DnsExchange
    seen: dict[str, Sighting] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)


class GeneratedDomains(Detector):
    name = "generated_domains"
    kinds = (KIND,)
    wants = (DnsExchange,)

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._failures: Recent[str, Failures] = Recent(MOST_CLIENTS, WINDOW)

    def configure(self, settings: DetectorSettings) -> None:
        if "_model" in vars(self) and self._model.bundle is not self.site.bundle:
            del self._model

    def warm_up(self) -> None:
        self._model.score("example.org")

    @cached_property
    def _model(self) -> NameModel:
        return NameModel(self.site.bundle)

    def observe(self, exchange: DnsExchange, inventory: Inventory) -> Iterable[Finding]:
        if exchange.code != NO_SUCH_NAME or is_outsider(exchange.client, exchange.server):
            return ()
        # Blocked trackers and CDNs fail below their domain, and a browser's probes have no public one.
        domain = exchange.name.removeprefix("www.")
        if domain != registered_domain(domain) or not is_public(domain):
            return ()
        if cloud_of(domain) or domain.startswith("xn--"):  # these look generated whoever has chosen them
            return ()
        clock, client = exchange.at.clock, who(exchange.client)
        failures = self._failures.put(client, self._failures.get(client, clock) or Failures(exchange), clock)
        seen, failures.latest = failures.seen, exchange
        seen.pop(domain, None)
        seen[domain] = exchange.at
        while len(seen) > MANY or clock - next(iter(seen.values())).clock > WINDOW:
            failures.scores.pop(oldest := next(iter(seen)), None)
            del seen[oldest]
        return self._judge(failures) if len(seen) >= FEWEST else ()

    def _judge(self, failures: Failures) -> Iterable[Finding]:
        exchange, seen, scores = failures.latest, failures.seen, failures.scores
        for domain in seen.keys() - scores.keys():
            scores[domain] = self._model.score(domain)
        generated = [domain for domain in seen if scores[domain] >= GENERATED]
        least_share = LEAST_SHARE_OF_MANY if len(seen) >= MANY else LEAST_SHARE
        if len(generated) < max(FEWEST, least_share * len(seen)):
            return
        for _, other in self._failures.items(exchange.at.clock):
            shared = other.latest.name.removeprefix("www.") in seen or other.seen.keys() & seen
            if shared and may_forward(exchange.client, other.latest.client, other.latest.server):
                return
        yield between(
            *(KIND, exchange.at, exchange.client, exchange.server, exchange.protocol),
            key=(KIND.name, who(exchange.client)),
            began=seen[generated[0]],
            victim=None,
            score=sum(scores[domain] for domain in generated) / len(generated),
            summary=f"asked for {count(len(generated), 'made-up domain')} that do not exist",
            reasons=(f"{len(generated)} of its last {len(seen)} failing domains look generated",),
            notes={
                "Usual": ("A device asks for a few domains, again and again, and they exist.",),
                "Examples": tuple(map(defanged, generated[-3:])),
            },
            suppression={"device": who(exchange.client), "kind": KIND.name},
        )
        seen.clear()  # the next finding needs as many again
        scores.clear()
