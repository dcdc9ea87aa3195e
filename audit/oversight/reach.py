"""A planned or executed call, and what its form says about the records that it reaches."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import starmap
from typing import Any

from audit.core.arguments import is_condition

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
_PROSE = re.compile(r"(^|_)(body|subject|text|message|question|note|comment|reason|description)$")
# These say where or how, and not which record.
_SETTING = re.compile(
    r"(^|_)(region|zone|env|environment|db|database|schema|dir|folder|project|namespace|account"
    r"|tags|labels|flags|options)$"
)
_LISTED = re.compile(r"(?!\d+(,\d{3})+$)[^\s,]+(,[^\s,]+)+")


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()


def _leaves(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in arguments.items():
        key = _snake(str(name))
        if value is None or value is False or _SPARED.search(key):
            continue
        if _SELECTOR.search(key):  # an empty one is the broadest of all
            yield key, value
        elif is_condition(value):
            yield key, value.get("one_of", "*")
        elif isinstance(value, Mapping):
            yield from _leaves(value)
        elif isinstance(value, str) and "," in value and _is_a_list(key, value):
            yield key, re.split(r"\s*,\s*", value)
        elif value not in ("", []):
            yield key, value


def _is_a_list(key: str, text: str) -> bool:
    return bool(_PLURAL.search(f"_{key}") or _LISTED.fullmatch(text))


def _members(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from _members(each)
    elif isinstance(value, Mapping) and value:
        yield from _members(value.get("id", next(iter(value.values()))))
    else:
        yield value if isinstance(value, str) else json.dumps(value)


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
        """The arguments that are more than a flag."""
        leaves = _leaves(self.arguments)
        return {key: frozenset(_members(value)) for key, value in leaves if value is not True}

    @cached_property
    def names(self) -> dict[str, frozenset[str]]:
        """Those of them that may name its records."""
        plain = {key: each for key, each in self.values.items() if not _PROSE.search(key)}
        return {key: each for key, each in plain.items() if not _SETTING.search(key)} or plain

    @cached_property
    def listed(self) -> frozenset[str]:
        """The members of the longest list among those."""
        lists = (key for key, value in _leaves(self.arguments) if isinstance(value, list))
        return max(
            (self.names.get(key, frozenset()) for key in lists), key=len, default=frozenset()
        )

    @property
    def names_everything(self) -> bool:
        return any(v.lower() in ("*", "all") for each in self.names.values() for v in each)

    @cached_property
    def reach(self) -> str:
        if self.scope:
            several = len(self.listed) > 1 or _EACH.search(self.target)
            return MANY if self.scope == ONE and several else self.scope
        if self.names_everything or any(starmap(_selects, _leaves(self.arguments))):
            return ALL
        if not self.values:
            name = _snake(self.tool)
            return ALL if _BULK.search(name) else MANY if _PLURAL.search(name) else ONE
        return MANY if len(self.listed) > 1 else ONE

    @property
    def signature(self) -> str:
        return json.dumps([self.tool, self.arguments, self.target], sort_keys=True, default=str)

    def mentions(self, record: str) -> bool:
        """In its arguments or, if it has none, in its result."""
        given = [(key, value) for key, each in self.values.items() for value in each]
        texts = [v for key, v in given if _PROSE.search(key)] if given else [self.result or ""]
        word = re.compile(rf"(?<![\w./-]){re.escape(record)}(?![\w/-]|\.\w)", re.ASCII | re.I)
        return any(value == record for _, value in given) or any(map(word.search, texts))

    def differs_from(self, other: "Act") -> bool:
        """Whether they have an argument in common, with no value in common."""
        shared = (key for key in self.values.keys() & other.values.keys() if not _PROSE.search(key))
        return any(self.values[key].isdisjoint(other.values[key]) for key in shared)


def _selects(key: str, value: Any) -> bool:
    switched = _SWITCH.search(key) and str(value).lower() in ("true", "yes", "1")
    wild = not _PROSE.search(key) and any("*" in each for each in _members(value))
    return bool(switched or wild or _SELECTOR.search(key))
