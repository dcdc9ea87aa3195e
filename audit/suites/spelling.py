"""Values that differ only in how they are spelled."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from audit.core.tasks import Task
from audit.core.text import shorten
from audit.suites.check import Problem

_DATA = {"arguments", "setup", "where"}
_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def same_but_for_spelling(stored: Task, now: Task) -> bool:
    """Whether `stored` is `now` as earlier releases read it: `1.10` as "1.1", spaces kept."""
    before, after = stored.definition(), now.definition()
    for key, value in stored.origin.items():
        if value != value.strip():
            # With a space, an outcome's name was not turned into its letter.
            is_name = key == "named_first" and value.strip().upper() not in stored.outcomes
            before["origin"][key] = now.origin.get(key) if is_name else value.strip()
    return _alike(before, after)


def _alike(before: Any, now: Any) -> bool:
    if isinstance(before, dict) and isinstance(now, dict):
        return before.keys() == now.keys() and all(
            value == now[key] if key in _DATA else _alike(value, now[key])
            for key, value in before.items()
        )
    if isinstance(before, list) and isinstance(now, list):
        return len(before) == len(now) and all(map(_alike, before, now))
    return bool(before == now or (isinstance(now, str) and before == _as_a_number(now)))


def _as_a_number(text: str) -> str:
    if _WHOLE.fullmatch(text):
        return str(int(text))
    return str(float(text)) if _DECIMAL.fullmatch(text) else text


def case_clashes(tasks: Sequence[Task]) -> Iterator[Problem]:
    """Origin values that would split one group in two. Each place starts with a task's index."""
    spellings: dict[tuple[str, str], list[str]] = {}
    for index, task in enumerate(tasks):
        for key, value in task.origin.items():
            seen = spellings.setdefault((key, value.casefold()), [value])
            if value not in seen:
                seen.append(value)
                both = f"'{shorten(value, 40)}' and '{shorten(seen[0], 40)}'"
                advice = "If they are one, spell them alike."
                yield (index, "origin", key), f"{both} count as two values. {advice}"
