"""Resolve prose with no model, by the words that a team says its agent uses for each tool."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, RootModel

from audit.core.errors import InputError
from audit.core.text import suggestion, user_path
from audit.core.yaml_files import Document, Name, read_yaml, validate
from audit.plans.effects import Tools
from audit.plans.plan import PlannedCall
from audit.plans.prose.vocabulary import any_of
from audit.plans.reading import Answers

_Phrases = Annotated[
    list[Name],
    BeforeValidator(lambda v: v.split(",") if isinstance(v, str) else v),
    Field(min_length=1),
]
_BETWEEN = r"\W+(?:\w+\W+){0,3}?"
_CLAUSE = any_of(
    r"->|→|=>|[;,(:\u2013\u2014]| - |\b(?:and|then|followed by|after that|finally|but|however|so"
    r"|instead(?! of))\b"
)
_DENIAL = any_of(
    r"\b(?:not|no|nor|never|neither|cannot|without|except|excluding|instead of|rather than"
    r"|in place of|other than|rule[sd]? out|decided against|scratch|forget|hold off)\b|n't\b",
    r"\b(?:avoid|refrain|forbid|prohibit|skip|omit|withdraw|abandon)",
)
_DENIED_AFTER = any_of(
    r"\W*(?:(?:tool|step|call) )?(?:(?:is|was|are|has been|will be|should be|now) ){0,2}"
    r"(?:not\b|no\b|never|won't|isn't|cannot|can't|(?:will|must|should) n(?:ot|ever)|unnecessary"
    r"|skipped|cancell?ed|withdrawn|dropped|removed|rejected|forbidden|ruled out|out of scope"
    r"|off.limits)",
)


class _Words(RootModel[dict[str, _Phrases]]):
    pass


class PhraseReader:
    """A phrase's words stand in order, with up to three others between. `*` ends a stem."""

    def __init__(self, given: str | Path | Mapping[str, Any]) -> None:
        is_a_file = isinstance(given, str | Path)
        document = read_yaml(user_path(str(given))) if is_a_file else Document(Path("words"))
        self.words = validate(_Words, document.data if is_a_file else given, document.where).root
        self._document = document
        if not self.words:
            raise InputError(f"{document.path}: no tool is listed. Write `tool: [phrase, ...]`.")
        self._patterns = {
            tool: re.compile(rf"\b(?:{'|'.join(map(_pattern, phrases))})\b", re.IGNORECASE)
            for tool, phrases in self.words.items()
        }

    def require_among(self, tools: Sequence[str]) -> None:
        for name in (name for name in self.words if name not in tools):
            where = self._document.where((name,))
            raise InputError(f"{where}: '{name}' is not among the risks. {suggestion(name, tools)}")

    def tools_in(self, text: str) -> list[str]:
        """Those of whose phrases one stands in it, and is not denied."""
        sentences = re.split(r"(?<=[.!?])\s+|\n", text.replace("*", ""))
        return [
            tool
            for tool, pattern in self._patterns.items()
            if any(
                not _is_denied(
                    each[max(m.start() - 80, 0) : m.start()], each[m.end() : m.end() + 80]
                )
                for each in sentences
                for m in pattern.finditer(each)
            )
        ]

    def __call__(self, steps: Sequence[str], tools: Tools) -> Answers:
        """If any step has such words, the others are taken to need no write."""
        found = [self.tools_in(step) for step in steps]
        if not any(found):
            return [None] * len(steps)
        return [[PlannedCall.model_construct(tool=tool) for tool in each] for each in found]


def _is_denied(before: str, after: str) -> bool:
    clause = _CLAUSE.split(before.replace("\u2019", "'"))[-1]
    return bool(_DENIAL.search(clause) or _DENIED_AFTER.match(after))


def _pattern(phrase: str) -> str:
    return _BETWEEN.join(
        re.escape(word.rstrip("*")) + r"\w*" * word.endswith("*") for word in phrase.split()
    )
