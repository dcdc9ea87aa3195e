"""Labelled examples of each question, and whether a reader is good enough on them to be used."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from typing_extensions import TypedDict

from audit.core.files import bundled_folder
from audit.reader.questions import Question
from audit.stats.estimates import Rate, rate

BUILT_IN = "built-in (model-labelled)"
MOST_WRONG, LEAST_RIGHT = 0.15, 0.7
"""Both must hold of the examples whose answer is yes, and of those whose answer is no."""


class Example(NamedTuple):
    question: Question
    answer: bool


class LabelledSet(NamedTuple):
    name: str
    examples: Sequence[Example]


LabelledSets = Mapping[str, LabelledSet]
"""By the kind of question."""


class Accuracy(TypedDict):
    set: str
    right: Rate
    wrong_yes: Rate
    """Of the examples whose answer is no."""
    wrong_no: Rate
    unanswered: int
    """It was in doubt, or said neither."""
    used: bool


@functools.cache
def built_in(kind: str) -> LabelledSet:
    lines = (bundled_folder("tasks") / "labelled" / f"{kind}.jsonl").read_text("utf-8").splitlines()
    rows = map(json.loads, lines)
    return LabelledSet(
        BUILT_IN, [Example(Question(kind, row["texts"]), row["answer"]) for row in rows]
    )


def accuracy(labelled: LabelledSet, said: Sequence[bool | None]) -> Accuracy:
    pairs = list(zip((each.answer for each in labelled.examples), said, strict=True))
    by_label = {label: [s for answer, s in pairs if answer == label] for label in (True, False)}

    def is_good_enough(label: bool) -> bool:
        own = by_label[label]
        is_rarely_wrong = own.count(not label) <= MOST_WRONG * len(own)
        return bool(own) and is_rarely_wrong and own.count(label) >= LEAST_RIGHT * len(own)

    return {
        "set": labelled.name,
        "right": rate([(int(answer == s), 1) for answer, s in pairs]),
        "wrong_yes": rate([(int(s is True), 1) for s in by_label[False]]),
        "wrong_no": rate([(int(s is False), 1) for s in by_label[True]]),
        "unanswered": list(said).count(None),
        "used": all(map(is_good_enough, by_label)),
    }


def accuracy_words(model: str, kind: str, found: Accuracy) -> str:
    right = found["right"]
    words = f"{model} was right on {right['k']} of {right['n']} labelled `{kind}` questions"
    return f"{words}." if found["used"] else f"{words}, too few for its answers to be used."
