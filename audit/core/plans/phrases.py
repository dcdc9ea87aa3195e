"""Resolve prose with no model, by the words that a team says its agent uses for each tool."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, RootModel

from audit.core.errors import InputError
from audit.core.plans.model import PlannedCall
from audit.core.plans.reading import Answers
from audit.core.plans.tools import Tools
from audit.core.plans.wording import is_denied
from audit.core.text import suggestion, user_path
from audit.core.yaml_files import Document, Name, read_yaml, validate

_Phrases = Annotated[
    list[Name],
    BeforeValidator(lambda v: v.split(",") if isinstance(v, str) else v),
    Field(min_length=1),
]
_BETWEEN = r"\W+(?:\w+\W+){0,3}?"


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
                not is_denied(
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


def _pattern(phrase: str) -> str:
    return _BETWEEN.join(
        re.escape(word.rstrip("*")) + r"\w*" * word.endswith("*") for word in phrase.split()
    )
