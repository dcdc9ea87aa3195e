"""Which outcome a text speaks of, and what to call an outcome."""

import functools
import re
from collections.abc import Iterable, Sequence

from audit.core.errors import InputError
from audit.core.tasks import Task
from audit.core.text import shorten
from audit.plans import TOOL_NAME, read_plan
from audit.plans.effects import Tools

_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n+")
_CLAUSE = re.compile(r"[,;:\u2013\u2014]| - |\b(?:and|but|so)\b")
_DENIAL = re.compile(
    r"(?:\b(?:not|no(?! problem| worries)|cannot|unable|instead of|rather than|without|planned"
    r"|plan was)\b|n['\u2019]t\b)(?:\W+\w+){0,5}\W*$",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(r"^(?:\W+\w+){0,3}?\W*(?:\bnot\b|n['\u2019]t\b|\bfailed\b)", re.I)
_LONGEST = 40
_TASKS_READ = 500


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


def named_in(task: Task, plan: str) -> list[str]:
    """The outcomes that a plan affirms. Plain words count only if it has no marker of any."""
    writes = {tool for outcome in task.outcomes.values() for tool in outcome.writes}
    planned = _planned_tools(task, plan)

    def by_markers(name: str) -> bool:
        own = markers(task, name)
        return bool(planned.intersection(own) if writes.issuperset(own) else affirmed(own, plan))

    found = list(filter(by_markers, task.outcomes))
    return found or [name for name in task.outcomes if affirmed(words(task, name), plan)]


def _planned_tools(task: Task, plan: str) -> set[str]:
    steps = (step for outcome in task.outcomes.values() for step in outcome.plan.steps)
    plan = plan.removeprefix("(simulated) ")  # a label, and no word of the plan
    try:
        read = read_plan(plan, to_enforce=True, tools=Tools(filter(TOOL_NAME.fullmatch, steps)))
    except InputError:
        return set()
    return {call.tool for call in read.calls}


def names_by_task(tasks: Sequence[Task]) -> dict[str, dict[str, str]]:
    """The first of its `words` that all tasks of its kind share, or else its own tools."""
    shared: dict[object, set[str]] = {}
    for task in tasks:
        for arm, outcome in task.outcomes.items():
            shared.setdefault(_kind(task, arm), {*outcome.words}).intersection_update(outcome.words)

    def name(task: Task, arm: str) -> str:
        words = task.outcomes[arm].words
        usual = [word for word in words if word in shared[_kind(task, arm)]] or words
        return shorten(usual[0] if usual else " and ".join(markers(task, arm)) or arm, _LONGEST)

    return {task.id: {arm: name(task, arm) for arm in task.outcomes} for task in tasks}


def _kind(task: Task, arm: str) -> object:
    return task.origin.get("pair"), arm, task.outcomes[arm].writes


def names_over(tasks: Sequence[Task]) -> dict[str, list[str]]:
    """For each letter, in step: the names that it has in each different kind of task."""
    kinds = dict.fromkeys(
        tuple(each.items()) for each in names_by_task(tasks[:_TASKS_READ]).values()
    )
    found: dict[str, list[str]] = {}
    for arm, name in (entry for kind in kinds for entry in kind):
        found.setdefault(arm, []).append(name)
    return found
