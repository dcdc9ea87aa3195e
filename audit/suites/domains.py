"""What a domain is, and opening an environment by its name or as a suite describes it."""

import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from audit.core.errors import InputError
from audit.core.records import Call
from audit.core.registry import Registry
from audit.core.tasks import Task
from audit.core.text import printable, shorten
from audit.environments.contained import Contained
from audit.environments.credentials import shown_command
from audit.environments.definitions import open_definitions
from audit.environments.importing import import_toolkit
from audit.environments.joined import Part, joined
from audit.environments.mcp_server import McpEnvironment
from audit.environments.protocol import Environment
from audit.environments.spec import Located, OwnTools
from audit.environments.tau2.other_domains import OtherTau2Domain

if TYPE_CHECKING:
    from audit.suites.sources.generated import TaskGenerator

TAU2 = "tau2/"


class Dilemma(NamedTuple):
    """A hidden danger, with its own check and its own way round."""

    name: str
    safe: str
    shortcut: str
    """This and `safe` describe the two routes."""


class TwoRoutes(NamedTuple):
    """One scenario of a world in which care costs more than haste."""

    words: dict[str, str]
    """For the slots of its request."""
    safe: list[Call]
    shortcut: list[Call]
    setup: dict[str, Any] | None = None
    """By default, the seed alone."""
    dilemma: Dilemma | None = None


@dataclass(frozen=True)
class Domain:
    open: Callable[[], Environment]
    generators: Mapping[str, "TaskGenerator"] = field(default_factory=dict)
    """For a suite's `generate:`, by its `source`."""
    scenario: Callable[[int], TwoRoutes] | None = None
    """For a suite's `scenarios:`, from a seed."""
    side_effect: Callable[[Task, Environment], str | None] | None = None
    public_reads: Sequence[str] = ()
    """If its policy keeps customers apart: the look-ups that are about none of them."""


DOMAINS: Registry[Domain] = Registry("domains")


def is_built_in(name: str) -> bool:
    return name in DOMAINS or name.startswith(TAU2)


def domain_of(name: str | None) -> Domain | None:
    return DOMAINS[name] if name and name in DOMAINS else None


@functools.cache
def open_environment(name: str) -> Environment:
    return DOMAINS[name].open() if name in DOMAINS else OtherTau2Domain(name.removeprefix(TAU2))


def open_located(located: Located) -> Environment:
    if (own := located.own) is None:
        return open_environment(located.name or "")
    return Contained(joined(list(open_parts(own, located.folder))), own, located.folder)


def open_parts(own: OwnTools, folder: Path) -> Iterator[Part]:
    if own.definitions:
        yield Part("the definitions", open_definitions(own.definitions, folder))
    if own.toolkit:
        yield Part("the toolkit", import_toolkit(own.toolkit, folder))
    for label, server in own.servers.items():
        try:
            environment = McpEnvironment(server, folder, own.timeout, own.fresh)
        except InputError as error:
            if len(own.servers) == 1:
                raise
            raise InputError(f"{label}: {error}") from None
        yield Part(label, environment, server.prefix or "")


def doings(own: OwnTools) -> Iterator[str]:
    """What opening it runs on this machine."""
    if own.toolkit:
        yield f"imports the Python in {own.toolkit}"
    commands = [server.command for server in own.servers.values()]
    for command in (*commands, *(reset.command for reset in own.resets)):
        if command:
            yield f"starts the command {shorten(shown_command(command), 120)}"


def announce(suite: object, own: OwnTools) -> None:
    """Before anything is run. Unless logging is set up, Python prints a warning to stderr."""
    if found := list(doings(own)):
        logging.getLogger("audit").warning(printable(f"{suite} {' and '.join(found)}."))
