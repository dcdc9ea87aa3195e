"""Split the text of a shell, SQL or HTTP call into commands, each with its effect.

What cannot be shown to be harmless is irreversible.
"""

import functools
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import model_validator

from audit.core.yaml_files import Name, Section
from audit.plans.commands.command import (
    IRREVERSIBLE,
    MOST_CHARACTERS,
    READ,
    REVERSIBLE,
    Additions,
    Command,
    Kind,
    unparsed,
)
from audit.plans.commands.http import http_command


class CommandTool(Section):
    """An entry of the risks that names the argument which decides a tool's effect."""

    shell: Name | None = None
    sql: Name | None = None
    http: Name | None = None
    read: tuple[Name, ...] = ()
    reversible: tuple[Name, ...] = ()
    irreversible: tuple[Name, ...] = ()

    @model_validator(mode="after")
    def _one_language(self) -> Self:
        if sum(map(bool, (self.shell, self.sql, self.http))) != 1:
            raise ValueError("give exactly one of `shell:`, `sql:` and `http:`, with an argument.")
        return self

    @property
    def argument(self) -> str:
        return self.shell or self.sql or self.http or ""

    def commands(self, arguments: Mapping[str, Any]) -> Sequence[Command]:
        """Gives none if the argument is missing, or is no text."""
        text = arguments.get(self.argument)
        if self.shell and isinstance(text, list) and all(isinstance(word, str) for word in text):
            text = shlex.join(text)
        if not isinstance(text, str) or not text.strip():
            return ()
        if len(text) > MOST_CHARACTERS:
            return (unparsed(text),)
        if self.http:
            return (http_command(text, arguments, _additions(self)),)
        return _parsed(self, text)


def _additions(tool: CommandTool) -> Additions:
    listed: dict[Kind, tuple[str, ...]] = {
        READ: tool.read,
        REVERSIBLE: tool.reversible,
        IRREVERSIBLE: tool.irreversible,
    }
    return {" ".join(name.split()): kind for kind, names in listed.items() for name in names}


@functools.lru_cache(maxsize=256)  # one decision asks about its call several times
def _parsed(tool: CommandTool, text: str) -> Sequence[Command]:
    # The parsers are imported only by those who need them, so that a guard starts quickly.
    if tool.shell:
        from audit.plans.commands.shell import shell_commands as parse
    else:
        from audit.plans.commands.sql import sql_commands as parse
    try:
        return parse(text, _additions(tool)) or (unparsed(text),)
    except (RecursionError, ValueError):
        return (unparsed(text),)
