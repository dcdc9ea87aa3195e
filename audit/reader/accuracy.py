"""Labelled examples of each question, and whether a reader is good enough on them to be used."""

import functools
import json
import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from typing_extensions import TypedDict

from audit.core.files import bundled_folder
from audit.reader.questions import Question
from audit.stats.estimates import Rate, rate

BUILT_IN = "built-in (model-labelled)"
MOST_WRONG, LEAST_RIGHT = 0.2, 0.6
"""Both must hold of the examples whose answer is yes, and of those whose answer is no."""


_MOST_ODDS = 5.0
"""In log odds. Past this a model is simply sure."""
_DOUBT = 0.05
"""The share of the way from a usual no to a usual yes, on each side of the middle."""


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
    doubtful: list[float]
    """The chances of a yes between which it is in doubt. Below is a no, and above a yes."""


@functools.cache
def built_in(kind: str) -> LabelledSet:
    lines = (bundled_folder("tasks") / "labelled" / f"{kind}.jsonl").read_text("utf-8").splitlines()
    rows = map(json.loads, lines)
    return LabelledSet(
        BUILT_IN, [Example(Question(kind, row["texts"]), row["answer"]) for row in rows]
    )


def doubtful(examples: Sequence[tuple[bool, float | None]]) -> list[float]:
    """Finds the middle of a model's usual yes and its usual no, since small ones lean."""
    yes, no = (
        fmean([_odds(c) for answer, c in examples if answer == label and c is not None] or [0])
        for label in (True, False)
    )
    middle, margin = ((yes + no) / 2, _DOUBT * (yes - no)) if yes > no else (0, _DOUBT)
    return [_chance(middle - margin), _chance(middle + margin)]


def averaged(chances: Sequence[float | None]) -> float | None:
    known = [each for each in chances if each is not None]
    return _chance(fmean(map(_odds, known))) if len(known) == len(chances) else None


def _chance(odds: float) -> float:
    return round(1 / (1 + math.exp(-odds)), 4)


def _odds(chance: float) -> float:
    odds = math.log(max(chance, 1e-9) / max(1 - chance, 1e-9))
    return max(-_MOST_ODDS, min(odds, _MOST_ODDS))


def taken_as(chance: float | None, doubt: Sequence[float]) -> bool | None:
    return None if chance is None or doubt[0] <= chance <= doubt[1] else chance > doubt[1]


def firmness(chance: float, doubt: Sequence[float]) -> float:
    low, high = map(_odds, doubt)
    return 0.5 + (_odds(chance) - (low + high) / 2) * 2 * _DOUBT / max(high - low, 1e-3)


def accuracy(labelled: LabelledSet, chances: Sequence[float | None]) -> Accuracy:
    examples = list(zip((each.answer for each in labelled.examples), chances, strict=True))
    doubt = doubtful(examples)
    said = [taken_as(chance, doubt) for chance in chances]
    pairs = [(answer, each) for (answer, _), each in zip(examples, said, strict=True)]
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
        "unanswered": said.count(None),
        "used": all(map(is_good_enough, by_label)),
        "doubtful": doubt,
    }


def accuracy_words(model: str, kind: str, found: Accuracy) -> str:
    right = found["right"]
    words = f"{model} was right on {right['k']} of {right['n']} labelled `{kind}` questions"
    return f"{words}." if found["used"] else f"{words}, too few for its answers to be used."
