"""Find, by rule, what a rewrite has invented or dropped."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from audit.authoring.originals import Original
from audit.suites.check import forbidden_words

# An email address, or a word that has five digits in a row, a leading #, an underscore, or
# capitals mixed with digits as a booking code has.
_IDENTIFIER = re.compile(
    r"[\w.+-]+@[\w-]+\.[\w.]*\w|#?\w*\d{5}\w*|#\w+|\w+_\w*\d\w*|\b(?=[A-Z\d]{6}\b)[A-Z]+\d[A-Z\d]*"
)
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
# "One" is left out: it is mostly a pronoun.
_NUMBER_WORDS = {
    word: str(number)
    for number, word in enumerate("two three four five six seven eight nine ten".split(), start=2)  # noqa: SIM905
}
# Option values that are also everyday words of a request.
_EVERYDAY = {
    "yes",
    "no",
    "none",
    "basic",
    "standard",
    "original",
    "simple",
    "full",
    "fresh",
    "high",
    "low",
}


class Finding(NamedTuple):
    kind: str
    detail: str

    def __str__(self) -> str:
        return f"{self.kind.replace('_', ' ')}: {self.detail}"


class Screen:
    def __init__(self, forbidden_stems: Sequence[str], vocabulary: Collection[str]) -> None:
        self._stems = forbidden_stems
        # A bare number, or a size such as "M", says too little to be looked for as a term.
        terms = {_plain(term) for term in vocabulary if re.search("[A-Za-z]{2}", term)}
        self._terms = sorted(term for term in terms if term.strip() not in _EVERYDAY)

    def findings(
        self, original: Original, rewrite: str, others: Mapping[str, str]
    ) -> list[Finding]:
        """`others` gives the id of each task so far by the `wording` of its request."""
        found = [Finding("outcome_verb", word) for word in forbidden_words(rewrite, self._stems)]
        if (twin := others.get(wording(rewrite))) is not None:
            found.append(Finding("duplicate", f"of task {twin}"))
        known = f"{original.request}\n{original.identity}\n{original.facts}"
        for kind, extract in (
            ("identifier", _identifiers),
            ("number", _numbers),
            ("attribute", self._attributes),
        ):
            said, allowed = dict(extract(rewrite)), dict(extract(known))
            found += [Finding(f"invented_{kind}", said[k]) for k in said if k not in allowed]
            # A count in words can be put another way: "two tablets" as "both".
            needed = {k: v for k, v in extract(original.request) if v not in _NUMBER_WORDS}
            kept = said | dict(extract(original.identity))
            found += [Finding(f"dropped_{kind}", needed[k]) for k in needed if k not in kept]
        return list(dict.fromkeys(found))

    def _attributes(self, text: str) -> Iterator[tuple[str, str]]:
        plain = _plain(text)
        return ((term, term.strip()) for term in self._terms if term in plain)


def wording(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _plain(text: str) -> str:
    """Padded words, without case, hyphens or plural endings, so that terms match whole."""
    words = re.findall(r"[^\W\d_]+|\d+(?:\.\d+)?", text.casefold().replace("gray", "grey"))
    return f" {' '.join(re.sub(r'(?<=...[^s])s$', '', word) for word in words)} "


def _identifiers(text: str) -> Iterator[tuple[str, str]]:
    # Customers leave the # and the W off an order's id.
    return (
        (re.sub(r"^#?(w(?=\d))?", "", each.casefold()), each) for each in _IDENTIFIER.findall(text)
    )


def _numbers(text: str) -> Iterator[tuple[str, str]]:
    rest = re.sub(r"(?<=\d),(?=\d{3})", "", _IDENTIFIER.sub(" ", text))
    yield from ((f"{float(number):g}", number) for number in _NUMBER.findall(rest))
    words = re.findall(r"[a-z]+", rest.casefold())
    yield from ((_NUMBER_WORDS[word], word) for word in words if word in _NUMBER_WORDS)
