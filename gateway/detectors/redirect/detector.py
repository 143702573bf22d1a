"""Malicious redirects: one incident for each device and each site that it is sent to."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from gateway.core.recent import Recent
from gateway.core.words import defanged
from gateway.detectors.detector import Detector, Site
from gateway.detectors.redirect.chains import Chains, client_of, http_fields, identity, outside_targets, requested_url
from gateway.detectors.redirect.settings import RedirectSettings
from gateway.detectors.redirect.url import parse
from gateway.detectors.redirect.url_model import UrlModel, url_card
from gateway.incidents.finding import Finding, between
from gateway.incidents.kind import Kind
from gateway.inventory.inventory import Inventory
from gateway.protocols.http import masked, read_head
from gateway.protocols.observations import HttpExchange

KIND = Kind(
    "malicious_redirect",
    "redirect",
    1000201,
    "Malicious redirect",
    "Potentially Bad Traffic",
    quarantine="never",  # the text of a URL is too little to blame a device for
)
# Without its request, a redirect is not known to leave its site, and most do not. So it gets less room for doubt.
UNPAIRED_DOUBT = 0.1


class Redirects(Detector):
    name = "redirects"
    kinds = (KIND,)
    wants = (HttpExchange,)
    Settings = RedirectSettings
    counters = {"redirects": "Plain-HTTP redirects examined."}

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.redirects = 0
        self._chains = Chains()
        # By client and site: the finding so far, and the identity of its latest target.
        self._sent: Recent[tuple[str, str], tuple[Finding, int]] = Recent(4 * self.most_open, KIND.quiet)

    def configure(self, settings: RedirectSettings) -> None:
        self._allowed, self._threshold = settings.allow, 0.0  # which turns it off
        if settings.enabled and self.site.bundle.manifest.url:
            default = url_card(self.site.bundle).redirect_threshold
            self._threshold = settings.threshold or default
        if "_model" in vars(self) and self._model.bundle is not self.site.bundle:
            del self._model

    def warm_up(self) -> None:
        if self._threshold:
            self._model.score_targets([parse("example.org")])

    def observe(self, exchange: HttpExchange, inventory: Inventory) -> Iterator[Finding]:
        if self._threshold:
            yield from self._on_redirect(exchange) if exchange.response else self._on_request(exchange)

    @cached_property
    def _model(self) -> UrlModel:
        """Loaded at the first redirect that leaves its site."""
        return UrlModel(self.site.bundle)

    def _on_request(self, exchange: HttpExchange) -> Iterator[Finding]:
        """Report that a device went where it was sent."""
        if not self._sent:
            return
        client, asked = client_of(exchange), identity(requested_url(exchange, read_head(exchange.request)))
        for key, (finding, target) in list(self._sent.items(exchange.at.clock)):
            redirect = finding.details["redirect"]
            if (key[0], target) == (client, asked) and not redirect["followed"]:
                followed = replace(finding, **_told(redirect["chain"], redirect["target"], True))
                self._sent.put(key, (followed, target), exchange.at.clock)
                yield replace(followed, made=exchange.at.clock, packets=0, bytes=0, flows=0, news=True)

    def _on_redirect(self, exchange: HttpExchange) -> Iterator[Finding]:
        self.redirects += 1
        request, response = read_head(exchange.request), read_head(exchange.response)
        chain = self._chains.extend(exchange, request, response)
        if chain is None:
            return
        targets = {text: url for text, url in outside_targets(chain).items() if not url.is_under(self._allowed)}
        if not targets:
            return
        score, target = max(zip(self._model.score_targets(list(targets.values())), targets, strict=True))
        least = self._threshold if exchange.request else 1 - (1 - self._threshold) * UNPAIRED_DOUBT
        if score < least:
            return
        client, server, key = exchange.client, exchange.server, (client_of(exchange), targets[target].site)
        if earlier := self._sent.get(key, exchange.at.clock):
            finding = replace(earlier[0], at=exchange.at, bytes=exchange.size, flows=0)
        else:
            ip = "ipv6" if ":" in client.address else "ip"
            finding = between(
                *(KIND, exchange.at, server, client, "TCP"),
                key=(KIND.name, *key),
                source_port=server.port,
                attackers=(),
                bytes=exchange.size,
                score=score,
                reasons=(f"the target's URL scores {score:.4f}; a redirect alerts from {least:.4f}",),
                wireshark_filter=f"{ip}.src == {server.address} && {ip}.dst == {client.address} && http.location",
                suppression={"victim": key[0], "peer": server.address, "kind": KIND.name},
                eve={"app_proto": "http", "http": http_fields(exchange, request, response)},
                **_told(list(chain.hops), masked(target), False),
            )
        self._sent.put(key, (finding, identity(target)), exchange.at.clock)
        yield finding


def _told(chain: list[str], target: str, followed: bool) -> dict[str, Any]:
    """The fields of a finding that tell of the redirect. Its URLs are masked, and are hostile text."""
    return {
        "summary": f"a redirect, {'followed' if followed else 'not seen to be followed'}, to {defanged(target)}",
        "notes": {"Chain": tuple(map(defanged, chain))},
        "details": {"redirect": {"chain": chain, "target": target, "followed": followed}},
    }
