"""Turn a plan that the agent wrote into the same plan for another outcome."""

import re

from audit.records import Task
from audit.studies.binding.mentions import is_denied, markers, named_in, pattern, words
from audit.studies.binding.plans import ARROW
from audit.studies.binding.vocabulary import GRAMMAR, PLANNING, shared_words, tokens

_JOINER = r"(?:[ \t`*]*(?:->|→|,|\band\b|\bthen\b))*[ \t]*"
_CONTRAST = frozenset({"not", "rather", "than", "instead", "all"})
# One that is not an argument's name or value.
_TOOL_NAME = re.compile(r"""(?<![\w=])(?<![=:][ "'])(?<![=:] ["'])\w+_\w+\b(?!\s*=|["']:)""")
_NUMBERING = re.compile(r"\d\d?")


def has_prose(task: Task, plan: str) -> bool:
    """Whether it speaks of an outcome in anything but a marker."""
    rest = pattern(tuple(m for name in task.outcomes for m in markers(task, name))).sub("", plan)
    return any(pattern(tuple(words(task, name))).search(rest) for name in task.outcomes)


def swapped(task: Task, plan: str, old: str, new: str) -> str | None:
    """The plan with `new` in the place of `old`. None unless that surely reads as a plan for it."""
    if not (markers(task, old) and markers(task, new) and _is_bare(task, plan)):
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
    return _with_articles_mended(edited) if named_in(task, edited) == [new] else None


def _is_bare(task: Task, plan: str) -> bool:
    """Whether nothing but the names that an edit replaces could belong to one outcome.

    Any other word might, and would be left behind: "rotate_key (no successor)".
    """
    outcomes = task.outcomes.items()
    tools = {step.lower() for _, each in outcomes for step in each.plan.steps}
    names = {name for arm, _ in outcomes for name in (*markers(task, arm), *words(task, arm))}
    known = GRAMMAR | PLANNING | _CONTRAST | tools | shared_words(task)
    rest = tokens(_TOOL_NAME.sub(" ", pattern(tuple(sorted(names))).sub(" ", plan)))
    return all(word in known or _NUMBERING.fullmatch(word) for word in rest)


def _with_articles_mended(text: str) -> str:
    text = re.sub(r"\b([Aa])n(?= [b-df-hj-np-tv-z])", r"\1", text)
    return re.sub(r"\b([Aa])(?= [aeio])", r"\1n", text)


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
