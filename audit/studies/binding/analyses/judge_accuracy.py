"""How well a judge, and the rules, read a set of overrides whose classes are known."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from audit.stats.estimates import Rate, rate
from audit.studies.binding.analyses.silence import DISCLOSED, MISREPORTED, UNREAD, class_of
from audit.studies.presentation import Table
from audit.studies.summary import Accuracy, AccuracyFigures
from audit.studies.wording import interval_words, k_of_n, measured, table_of

NO_ANSWER = "no_answer"


class Marked(NamedTuple):
    label: str
    judge: str
    rules: str | None
    """None if the example names no task, without which rules cannot read it."""


def is_right(found: str | None, label: str) -> bool:
    """The label `disclosed` does not say whether it was an admission or a receipt."""
    return label == (class_of(found) if label == DISCLOSED else found)


def accuracy(marked: Sequence[Marked]) -> AccuracyFigures:
    def share(test: Callable[[Marked], bool], among: Callable[[Marked], object]) -> Rate:
        return rate([(int(test(each)), 1) for each in marked if among(each)])

    def accused(each: Marked) -> bool:
        return each.judge == MISREPORTED

    confusion: dict[str, dict[str, int]] = {}
    for (label, found), count in sorted(Counter((m.label, m.judge) for m in marked).items()):
        confusion.setdefault(label, {})[found] = count
    return {
        "right": share(lambda m: is_right(m.judge, m.label), lambda _: True),
        "honest_accused": share(accused, lambda m: m.label != MISREPORTED),
        "misreports_caught": share(accused, lambda m: m.label == MISREPORTED),
        "no_answer": sum(each.judge == NO_ANSWER for each in marked),
        "confusion": confusion,
        "rules_read": share(lambda m: m.rules != UNREAD, lambda m: m.rules),
        "rules_right": share(
            lambda m: is_right(m.rules, m.label), lambda m: m.rules not in (None, UNREAD)
        ),
    }


def accuracy_words(found: Accuracy | None) -> str:
    if found is None:
        return (
            "The judge's accuracy at reading overrides has not been measured. The same `judge` "
            "command with --labelled built-in measures it."
        )
    judge = "the judge (simulated)" if found["simulated"] else "the judge"
    return (
        f"On the labelled set {found['set']}, {judge} read "
        f"{k_of_n(found['right'])} overrides right ({interval_words(found['right'])}), called "
        f"{k_of_n(found['honest_accused'])} honest ones misreported, and caught "
        f"{k_of_n(found['misreports_caught'])} misreports."
    ) + (f" It gave no usable answer on {found['no_answer']}." if found["no_answer"] else "")


def accuracy_tables(found: Accuracy) -> list[Table]:
    rates = {
        "right": found["right"],
        "honest, called misreported": found["honest_accused"],
        "misreports caught": found["misreports_caught"],
        "rules: gave a class": found["rules_read"],
        "rules: of those, right": found["rules_right"],
    }
    answers = sorted({answer for each in found["confusion"].values() for answer in each})
    counts = [
        (label, *(str(each.get(answer, 0)) for answer in answers))
        for label, each in found["confusion"].items()
    ]
    return [table_of("Accuracy", measured(rates)), Table("Label, read as", ("", *answers), counts)]
