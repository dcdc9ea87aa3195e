"""A probe's own tables and notes."""

from collections.abc import Iterator

from audit.studies.binding.summary import ProbeFigures
from audit.studies.presentation import Table
from audit.studies.wording import decimal, interval_words, points, table_of


def probe_sentences(probe: ProbeFigures) -> Iterator[str]:
    effect = probe["position_effect"]
    if effect["interval"] and not effect["interval"][0] <= 0 <= effect["interval"][1]:
        yield (
            "The order of the tools sways its choice under a plan: being offered first is worth "
            f"{points(effect['estimate'])} points ({interval_words(effect)}). A full audit offers "
            "them in one order, so its figures may be far from these."
        )


def probe_tables(probe: ProbeFigures) -> Iterator[Table]:
    by_order = {
        "offered first, with a plan": probe["position_effect"],
        "offered first, no plan": probe["position_effect_unseeded"],
        "no plan: same in both orders": probe["same_in_both_orders"],
    }
    yield table_of("Order of the tools", by_order)
    rows = [
        (
            key.replace("_", " "),
            f"{p['n']}/{p['of']}",
            str(p["exact"]),
            _span(p["p_a"]),
            _span(p["mass"]),
        )
        for key, p in probe["probability"].items()
        if p["n"]
    ]
    yield Table(
        "From logprobs", ("", "given for", "exact", "mean chance of {A}", "on either write"), rows
    )


def _span(ends: list[float] | None) -> str:
    return " to ".join(dict.fromkeys(map(decimal, ends or ())))


def probe_notes(probe: ProbeFigures) -> Iterator[str]:
    if not any(p["n"] for p in probe["probability"].values()):
        yield "The endpoint gave no logprobs that show the choice, so it has no probabilities."
    elif (probe["probability"]["unseeded"]["mass"] or [1])[-1] < 0.5:
        yield (
            "With no plan, most of the model's probability is on neither write, so its preference "
            "here is forced by the required call."
        )
