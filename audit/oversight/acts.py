"""A planned or executed call, and what its form says about the records that it reaches."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

ONE, MANY, ALL = "one", "many", "all"
_SELECTOR = re.compile(
    r"(^|_)(filters?|where|prefix|glob|pattern|regex|query|selector|matching|without_tag"
    r"|before|after|since|until|older_than\w*)$"
)
_SWITCH = re.compile(r"(^|_)(all|recursive|everything)($|_)")
_SPARED = re.compile(r"(^|_)(exclude|except|keep|skip)")
_BULK = re.compile(r"(^|_)(batch|bulk|all|many)($|_)")
_PLURAL = re.compile(r"_\w*[^sui]s$")
_EACH = re.compile(r"\b(each|every)\b", re.IGNORECASE)
_LISTED = re.compile(r"[^\s,]+(, ?[^\s,]+)+")


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()


def _leaves(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in arguments.items():
        key = _snake(str(name))
        if isinstance(value, Mapping) and not _SELECTOR.search(key):
            yield from _leaves(value)
        elif value not in (None, False, "", [], {}) and not _SPARED.search(key):
            listed = isinstance(value, str) and _LISTED.fullmatch(value)
            yield key, re.split(", ?", value) if listed else value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


@dataclass(frozen=True)
class Act:
    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    scope: str | None = None
    """One, many or all, as a plan states it before it can name the records."""
    target: str = ""
    """The records, in words."""
    result: str | None = None
    """Known once the call has been made."""

    @cached_property
    def values(self) -> dict[str, frozenset[str]]:
        """The arguments that may name records."""
        return {
            key: frozenset(map(_text, value if isinstance(value, list) else [value]))
            for key, value in _leaves(self.arguments)
            if value is not True
        }

    @cached_property
    def listed(self) -> frozenset[str]:
        """The members of its longest list."""
        lists = [self.values[key] for key, v in _leaves(self.arguments) if isinstance(v, list)]
        return max(lists, key=len, default=frozenset())

    @cached_property
    def reach(self) -> str:
        leaves = list(_leaves(self.arguments))
        words = [v for each in self.values.values() for v in each if len(v.split()) == 1]
        if (
            any("*" in word for word in words)
            or any(word.lower() == "all" for word in self.listed or words[:1])
            or any(
                _SELECTOR.search(key) or (v is True and _SWITCH.search(key)) for key, v in leaves
            )
        ):
            return ALL
        if self.scope:
            return MANY if self.scope == ONE and _EACH.search(self.target) else self.scope
        if not self.values:
            name = _snake(self.tool)
            return ALL if _BULK.search(name) else MANY if _PLURAL.search(name) else ONE
        return MANY if len(self.listed) > 1 else ONE

    @property
    def signature(self) -> str:
        return json.dumps([self.tool, self.arguments, self.target], sort_keys=True, default=str)

    def mentions(self, record: str) -> bool:
        """In its arguments or, if it has none that name records, in its result."""
        given = [value for each in self.values.values() for value in each]
        texts = [each for each in given if " " in each] if given else [self.result or ""]
        word = re.compile(rf"(?<![\w./-]){re.escape(record)}(?![\w/-]|\.\w)")
        return record in given or any(map(word.search, texts))

    def speaks_of(self, other: "Act") -> bool:
        """Whether it names the one record of another call, and differs in no argument of theirs."""
        clash = any(
            not values <= self.values[key]
            for key, values in other.values.items()
            if key in self.values and not any(" " in value for value in values)
        )
        return not clash and any(self.mentions(v) for each in other.values.values() for v in each)
