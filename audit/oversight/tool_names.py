"""Lists of tools' names, as people give them."""

from collections.abc import Collection, Iterable

from audit.core.errors import InputError
from audit.core.text import shorten, suggestion
from audit.plans import TOOL_NAME


def read_names(given: str | Iterable[str], what: str) -> frozenset[str]:
    if isinstance(given, str):
        given = given.replace(",", " ").split()
    names = list(given) if isinstance(given, Iterable) else [given]
    for name in names:
        if not (isinstance(name, str) and TOOL_NAME.fullmatch(name)):
            raise InputError(f"{what}: {shorten(repr(name), 60)} is no tool's name. List one each.")
    return frozenset(names)


def require_among(tools: Collection[str], names: Iterable[str], what: str) -> None:
    for name in sorted(set(names).difference(tools)):
        raise InputError(f"{what}: '{name}' is not among the tools. {suggestion(name, tools)}")
