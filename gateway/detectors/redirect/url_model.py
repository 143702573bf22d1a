"""Scores URLs with a bundle's URL model."""

from collections.abc import Sequence
from typing import NamedTuple

from gateway.core.errors import UserError
from gateway.detectors.bundle import URL_MODEL, Bundle, UrlCard
from gateway.detectors.redirect.url import LEXICAL, Url, UrlFeatures, embedded_targets, extract, parse
from gateway.detectors.redirect.url_sites import is_known, is_local, is_machine_made
from gateway.detectors.runtime import load_interpreter

MAX_URLS = 32  # per call, which bounds the runtime's working memory
# Phishing copies the login pages of known sites, and a short link is random letters: text cannot convict either.
KNOWN_FACTOR = 0.4


class UrlScore(NamedTuple):
    score: float  # 0 to 1: the highest of the URL's own and its embedded targets'
    targets: dict[str, float]  # the URLs embedded in its query


def url_card(bundle: Bundle) -> UrlCard:
    """The card of a URL model that this gateway can run."""
    card = bundle.manifest.url
    if card is None:
        raise UserError(f"bundle {bundle.path} has no URL model. Add one with `trainer url`.")
    if tuple(card.features) != LEXICAL:
        raise UserError(f"bundle {bundle.path}: the URL model reads other features. Retrain it with `trainer url`.")
    return card


class UrlModel:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.card = bundle, url_card(bundle)
        self._interpreter = load_interpreter(bundle.files[URL_MODEL], f"{bundle.path / URL_MODEL}")
        inputs = {found["name"]: found["index"] for found in self._interpreter.get_input_details()}
        if set(inputs) != set(UrlFeatures._fields):
            raise UserError(f"{bundle.path / URL_MODEL} is not a URL model. Retrain it with `trainer url`.")
        self._inputs = [inputs[name] for name in UrlFeatures._fields]
        self._output = self._interpreter.get_output_details()[0]["index"]

    def score(self, urls: Sequence[Url]) -> list[UrlScore]:
        """Score each URL, and the targets that its query carries."""
        embedded = [embedded_targets(url.query) for url in urls]
        scores = self.score_alone([*urls, *(parse(target) for targets in embedded for target in targets)])
        of_targets = iter(scores[len(urls) :])
        results = []
        for own, targets in zip(scores, embedded, strict=False):
            found = {target: next(of_targets) for target in targets}
            results.append(UrlScore(max([own, *found.values()]), found))
        return results

    def score_targets(self, urls: Sequence[Url]) -> list[float]:
        """As the targets of redirects. CDNs and radio stations send devices to addresses and machine-made names all
        day, so such a target scores 0 unless the rest of it would be malicious on a plain host too."""
        plain = self.score_alone([_on_plain_host(url) for url in urls if is_machine_made(url)])
        rest = iter(plain)
        return [
            0.0 if is_machine_made(url) and next(rest) < self.card.threshold else score
            for url, score in zip(urls, self.score_alone(urls), strict=True)
        ]

    def score_alone(self, urls: Sequence[Url]) -> list[float]:
        """Each URL's own score, whatever it embeds."""
        scores: list[float] = []
        for start in range(0, len(urls), MAX_URLS):
            arrays = list(zip(self._inputs, extract(urls[start : start + MAX_URLS]), strict=True))
            for index, array in arrays:
                self._interpreter.resize_tensor_input(index, array.shape)
            self._interpreter.allocate_tensors()
            for index, array in arrays:
                self._interpreter.set_tensor(index, array)
            self._interpreter.invoke()
            scores += self._interpreter.get_tensor(self._output).tolist()
        return [score * _factor(url) for url, score in zip(urls, scores, strict=True)]


def _factor(url: Url) -> float:
    return 0 if is_local(url) else KNOWN_FACTOR if is_known(url) else 1


def _on_plain_host(url: Url) -> Url:
    return url._replace(subdomain="", name="example", suffix="com", address=False, port=False)
