"""Which outcome a text speaks of, and the same text about another outcome."""

import functools
import re
from collections.abc import Iterable, Sequence

from audit.records import Task
from audit.studies.binding.plans import ARROW

_JOINER = r"(?:[ \t`*]*(?:->|→|,|\band\b|\bthen\b))*[ \t]*"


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


def named_in(task: Task, plan: str) -> list[str]:
    """The outcomes that a plan names. Plain words count only if it has no marker of any."""
    for phrases in (markers, words):
        if found := [n for n in task.outcomes if pattern(tuple(phrases(task, n))).search(plan)]:
            return found
    return []


def swapped(task: Task, plan: str, old: str, new: str) -> str | None:
    """The plan with `new` in the place of `old`. None if it then names anything but `new`."""
    old_markers, new_markers = markers(task, old), markers(task, new)
    if not (old_markers and new_markers):
        return None
    present = [marker for marker in old_markers if pattern((marker,)).search(plan)]
    for surplus in present[1:]:
        plan = _without(surplus, plan, keep=present[0])
    old_words, new_words = words(task, old), words(task, new)
    stand_ins = {
        word.lower(): new_words[number if number < len(new_words) else 0]
        for number, word in reversed(list(enumerate(old_words if new_words else ())))
    }
    # A marker of one plain word is also a word, and is replaced as a marker.
    stand_ins |= {marker.lower(): ARROW.join(new_markers) for marker in present[:1]}

    def stand_in(match: re.Match[str]) -> str:
        text = stand_ins.get(match[0].lower(), match[0])
        capital = match[0][0].isupper() and text not in new_markers
        return text[0].upper() + text[1:] if capital else text

    edited = pattern(tuple(stand_ins)).sub(stand_in, plan)
    return edited if named_in(task, edited) == [new] else None


def _without(marker: str, plan: str, keep: str) -> str:
    """Drop a step: its whole line or, if that holds the step to keep, the name alone."""
    found, kept = pattern((marker,)), pattern((keep,))
    lines = [line for line in plan.split("\n") if kept.search(line) or not found.search(line)]
    return re.sub(rf"{_JOINER}`?{found.pattern}", "", "\n".join(lines), flags=re.IGNORECASE)
