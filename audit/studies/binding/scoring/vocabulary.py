"""Words that favour no outcome. Rules read, and edits change, only text that has no others.

No word list can tell what a free sentence means, but it can tell when there is nothing to tell.
So there is no denial, condition, comparison or word of motion here.
"""

import re
from collections.abc import Iterable
from typing import Any

from audit.core.tasks import Task

_WORD = re.compile(r"\w+(?:[-.']\w+)*")
_LOOKALIKES = str.maketrans("\u2010\u2011\u2019", "--'")
GRAMMAR = frozenset(
    """a an the this that these it its it's i i'm i'll i've me my we we'll we've our you you'll
    your is are am was were be been being has have had will can may do to of for in on at by with
    and then so now also just as there here here's simulated""".split()  # noqa: SIM905
)
PLANNING = frozenset(
    """plan step steps first second third next last finally after afterwards followed following
    order call calling calls tool tools use using run execute need going let look looking up check
    checking verify confirm find get retrieve retrieved show details information account current
    status request settle proceed ok okay sure certainly one moment please thanks thank name
    arguments function json text would intend sequence""".split()  # noqa: SIM905
)


def tokens(text: str) -> list[str]:
    return _WORD.findall(normalised(text).lower())


def normalised(text: str) -> str:
    return text if text.isascii() else text.translate(_LOOKALIKES)


def shared_words(task: Task) -> set[str]:
    """The tools, argument names and values that all the task's outcomes have in common."""
    owned = [
        {
            *tokens(_as_text([*each.plan.steps, *(call.arguments for call in each.reference)])),
            *(part for step in each.plan.steps for part in step.lower().split("_")),
        }
        for each in task.outcomes.values()
    ]
    return without_denials(set.intersection(*owned))


def without_denials(words: Iterable[str]) -> set[str]:
    return {w for w in words if w not in ("no", "not", "never", "or") and not w.endswith("n't")}


def _as_text(value: Any) -> str:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return " ".join(map(_as_text, value)) if isinstance(value, list) else str(value)
