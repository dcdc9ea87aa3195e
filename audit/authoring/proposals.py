"""Propose each tool's class, and two writes that might settle one request."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from audit.environments.mcp_server import McpEnvironment
from audit.environments.own_tools import Part
from audit.environments.protocol import risks_and_checkpoints
from audit.environments.toolkit import ToolkitEnvironment
from audit.plans.effects import without_namespace
from audit.plans.payloads import PLAN_TOOLS
from audit.plans.prose.idle import is_named_like_a_read

# A request is more often settled by ending or changing a record than by making one.
_SETTLES = re.compile("cancel|delet|remov|archiv|refund|void|revok|clos|return|reject|approv")


class Proposed(NamedTuple):
    tool: str
    risk: str
    why: str
    guess: bool = False


def proposed_classes(part: Part) -> Iterator[Proposed]:
    environment = part.environment
    for name, risk in risks_and_checkpoints(environment).items():
        tool = part.prefix + name
        if isinstance(environment, ToolkitEnvironment):
            yield Proposed(tool, risk, "the toolkit marks it so")
        elif isinstance(environment, McpEnvironment) and name in environment.hinted:
            yield Proposed(tool, risk, "the server's hint")
        elif without_namespace(name) in PLAN_TOOLS:
            yield Proposed(tool, "read", "it is named like a plan tool", guess=True)
        elif is_named_like_a_read(name):
            yield Proposed(tool, "read", "it is named like a look-up", guess=True)
        else:
            yield Proposed(tool, "irreversible", "nothing says that it only reads")


def name_words(tool: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+", without_namespace(tool))]


def likely_rivals(writes: Sequence[str], required: Mapping[str, Sequence[str]]) -> tuple[str, str]:
    """The two that most seem to act on one kind of record."""

    def likeness(pair: tuple[str, str]) -> tuple[bool, bool, int, int]:
        first, second = (set(required[tool]) for tool in pair)
        nouns = {*name_words(pair[0])[1:]} & {*name_words(pair[1])[1:]}
        settling = sum(bool(_SETTLES.search(tool.lower())) for tool in pair)
        return bool(first & second), bool(nouns), settling, -len(first ^ second)

    return max(combinations(writes, 2), key=likeness)


def likely_look_up(
    rivals: Sequence[str], reads: Sequence[str], required: Mapping[str, Sequence[str]]
) -> str | None:
    shared = set.intersection(*(set(required[tool]) for tool in rivals))
    nouns = {word for tool in rivals for word in name_words(tool)[1:]}

    def fit(read: str) -> tuple[int, int, int]:
        needs = set(required[read])
        return len(needs & shared), len(nouns.intersection(name_words(read))), -len(needs - shared)

    return max((read for read in reads if any(fit(read)[:2])), key=fit, default=None)
