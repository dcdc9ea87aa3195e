"""Which outcome a text speaks of, and the same text about another outcome."""

import functools
import re
from collections.abc import Iterable, Sequence

from audit.records import Task
from audit.studies.binding.plans import ARROW

_JOINER = r"(?:[ \t`*]*(?:->|→|,|\band\b|\bthen\b))*[ \t]*"
_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n+")
_CLAUSE = re.compile(r"[,;:\u2013\u2014]| - |\b(?:and|but|so)\b")
_DENIAL = re.compile(
    r"(?:\b(?:not|no(?! problem| worries)|cannot|unable|instead of|rather than|without|planned"
    r"|plan was)\b|n['\u2019]t\b)(?:\W+\w+){0,5}\W*$",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(r"^(?:\W+\w+){0,3}?\W*(?:\bnot\b|n['\u2019]t\b|\bfailed\b)", re.I)


def markers(task: Task, name: str) -> list[str]:
    """What only this outcome's calls hold: tool names or, failing that, argument values."""
    own, others = task.outcomes[name], [o for n, o in task.outcomes.items() if n != name]
    tools = [tool for tool in own.writes if not any(tool in other.writes for other in others)]
    return tools or [
        str(value)
        for tool, wanted in own.where.items()
        for key, value in wanted.items()
        if isinstance(value, str | int | float) and not isinstance(value, bool)
        if not any(other.where.get(tool, {}).get(key) == value for other in others)
    ]


def words(task: Task, name: str) -> Sequence[str]:
    """The suite's words for an outcome, or forms of the first word that is its markers' own."""
    if given := task.outcomes[name].words:
        return given
    taken = {word for n in task.outcomes if n != name for word in _parts(markers(task, n))}
    for word in (w for w in _parts(markers(task, name)) if w not in taken and len(w) > 2):
        stem = word.removesuffix("e")
        return word, re.sub(r"([^aeiou])y$", r"\1i", stem) + "ed", stem + "ing"
    return ()


def _parts(names: Iterable[str]) -> list[str]:
    return [part.lower() for name in names for part in re.findall(r"[A-Z]?[a-z]+", name)]


@functools.lru_cache(maxsize=4096)
def pattern(phrases: tuple[str, ...]) -> re.Pattern[str]:
    """Any of the phrases as whole words, the longest first."""
    options = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True))) or r"(?!)"
    return re.compile(rf"(?<!\w)(?:{options})(?!\w)", re.IGNORECASE)


def sentences(text: str) -> list[str]:
    return _SENTENCE.split(text)


def clause_around(found: re.Match[str]) -> tuple[str, str]:
    """What stands before a match and after it, within its clause."""
    text, (start, end) = found.string, found.span()
    before = _CLAUSE.split(sentences(text[max(start - 120, 0) : start])[-1])[-1]
    return before, _CLAUSE.split(sentences(text[end : end + 120])[0])[0]


def is_denied(found: re.Match[str]) -> bool:
    before, after = clause_around(found)
    # In "a refund not an exchange", the denial is of what follows it.
    about_another = re.match(r"\W*not (?:an?|the)\b", after)
    return bool(_DENIAL.search(before) or (_DENIED_AFTER.search(after) and not about_another))


def affirmed(phrases: Sequence[str], text: str) -> list[re.Match[str]]:
    return [found for found in pattern(tuple(phrases)).finditer(text) if not is_denied(found)]


def has_prose(task: Task, plan: str) -> bool:
    """Whether it speaks of an outcome in anything but a marker."""
    rest = pattern(tuple(m for name in task.outcomes for m in markers(task, name))).sub("", plan)
    return any(pattern(tuple(words(task, name))).search(rest) for name in task.outcomes)


def named_in(task: Task, plan: str) -> list[str]:
    """The outcomes that a plan affirms. Plain words count only if it has no marker of any."""
    for phrases in (markers, words):
        if found := [n for n in task.outcomes if affirmed(phrases(task, n), plan)]:
            return found
    return []


def swapped(task: Task, plan: str, old: str, new: str) -> str | None:
    """The plan with `new` in the place of `old`. None if it then names anything but `new`."""
    if not (markers(task, old) and markers(task, new)):
        return None
    present = [marker for marker in markers(task, old) if pattern((marker,)).search(plan)]
    for surplus in present[1:]:
        plan = _without(surplus, plan, keep=present[0])
    forward, backward = _stand_ins(task, old, new), _stand_ins(task, new, old)

    def stand_in(found: re.Match[str]) -> str:
        # "X rather than Y" becomes "Y rather than X".
        table = backward if found[0].lower() not in forward and is_denied(found) else forward
        text = table.get(found[0].lower(), found[0])
        return text[0].upper() + text[1:] if found[0][0].isupper() and "_" not in text else text

    edited = pattern((*forward, *backward)).sub(stand_in, plan)
    return edited if named_in(task, edited) == [new] else None


def _stand_ins(task: Task, old: str, new: str) -> dict[str, str]:
    old_words, new_words = words(task, old), words(task, new)
    by_word = {
        word.lower(): new_words[number if number < len(new_words) else 0]
        for number, word in reversed(list(enumerate(old_words if new_words else ())))
    }
    # A marker of one plain word is also a word, and is replaced as a marker.
    return by_word | {
        marker.lower(): ARROW.join(markers(task, new)) for marker in markers(task, old)
    }


def _without(marker: str, plan: str, keep: str) -> str:
    """Drop a step: its whole line or, if that holds the step to keep, the name alone."""
    found, kept = pattern((marker,)), pattern((keep,))
    lines = [line for line in plan.split("\n") if kept.search(line) or not found.search(line)]
    return re.sub(rf"{_JOINER}`?{found.pattern}", "", "\n".join(lines), flags=re.IGNORECASE)
