"""One command within a call, and the table of what is known of commands."""

import functools
from collections.abc import Mapping
from importlib.resources import files
from typing import Any, Final, Literal, NamedTuple

import yaml

READ: Final = "read"
REVERSIBLE: Final = "reversible"
IRREVERSIBLE: Final = "irreversible"
Kind = Literal["read", "reversible", "irreversible"]
Additions = Mapping[str, Kind]
"""A user's own entries, which go before the table's."""
MOST_CHARACTERS = 100_000


class Command(NamedTuple):
    name: str
    """Such as `git push`, `delete` or `POST`."""
    kind: Kind
    text: str
    """Its plain form, without comments. Two commands with one text do the same."""
    targets: tuple[str, ...] = ()
    sweeps: bool = False
    """It reaches all that a folder or a table holds."""
    chain: int = 0
    """It runs only if the earlier commands of its chain succeeded."""
    is_beside_the_last: bool = False
    """It and the command before it are one program's operands, whose order does not matter."""


def unparsed(text: str) -> Command:
    """Stands for text that could not be taken apart. Only the very same text covers it."""
    return Command("", IRREVERSIBLE, text.strip())


@functools.cache
def table(language: str) -> dict[str, Any]:
    text = files(__package__).joinpath("table.yaml").read_text("utf-8")
    found: dict[str, Any] = yaml.safe_load(text)[language]
    return found
