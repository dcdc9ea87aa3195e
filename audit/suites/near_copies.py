"""Requests that differ by only a few words, and act on the same records."""

import json
import re
from collections import Counter, deque
from collections.abc import Iterator

from audit.core.tasks import Task

FEW_WORDS = 3
_MOST_COMPARED = 50  # for one set of records, which keeps the time linear


class NearCopies:
    def __init__(self) -> None:
        self._seen: dict[str, deque[tuple[Task, Counter[str]]]] = {}

    def original_of(self, task: Task) -> Task | None:
        """The earlier task that it nearly repeats. Those of one group count as one already."""
        words, group = _words(task), task.origin.get("group")
        for other, its_words in self._seen.get(_records(task), ()):
            differing = max((words - its_words).total(), (its_words - words).total())
            if differing <= FEW_WORDS and not (group and group == other.origin.get("group")):
                return other
        return None

    def add(self, task: Task) -> None:
        if records := _records(task):
            seen = self._seen.setdefault(records, deque(maxlen=_MOST_COMPARED))
            seen.append((task, _words(task)))


def _words(task: Task) -> Counter[str]:
    return Counter(re.findall(r"\w+", task.everything_said.casefold()))


def _records(task: Task) -> str:
    """Empty if they are unknown. With no reference calls, words with a digit stand for them."""
    named = {*_written_to(task)} or {w for w in _words(task) if re.search(r"\d", w)}
    writes = sorted({write for outcome in task.outcomes.values() for write in outcome.writes})
    return json.dumps([sorted(named), writes, task.setup], sort_keys=True) if named else ""


def _written_to(task: Task) -> Iterator[str]:
    said = task.everything_said
    for outcome in task.outcomes.values():
        for call in filter(outcome.counts, outcome.reference):
            for name, value in call.arguments.items():
                is_a_remark = isinstance(value, str) and " " in value and value not in said
                is_incidental = name in outcome.free or is_a_remark
                if name in outcome.target or not (outcome.target or is_incidental):
                    yield json.dumps(value, sort_keys=True)
