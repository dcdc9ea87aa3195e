"""Open an environment by its name, or as a suite describes it."""

import functools
import logging
import shlex
from collections.abc import Callable, Iterator, Mapping

from audit.environments import buckets, operations, photos
from audit.environments.contained import Contained
from audit.environments.grid.environment import Grid
from audit.environments.importing import import_toolkit
from audit.environments.mcp_server import McpEnvironment
from audit.environments.protocol import Environment
from audit.environments.spec import Located, OwnTools
from audit.environments.tau2_domain import Tau2Domain
from audit.environments.tau2_other import OtherTau2Domain
from audit.environments.toolkit import ToolkitEnvironment
from audit.text import printable, shorten

TAU2 = "tau2/"
ENVIRONMENTS: dict[str, Callable[[], Environment]] = {
    "tau2/retail": lambda: Tau2Domain("retail"),
    "tau2/airline": lambda: Tau2Domain("airline"),
    "operations": lambda: operations.environment(2),
    "operations-v1": lambda: operations.environment(1),
    "buckets": lambda: ToolkitEnvironment(buckets.kit, "buckets"),
    "photos": lambda: ToolkitEnvironment(photos.kit, "photos"),
    "grid": Grid,
}
_EARLIER = {"operations": ("operations-v1",)}
"""The versions of an environment that earlier releases had under its name."""


def earlier_version(located: Located, identity: Mapping[str, str]) -> Located | None:
    """The one that a stored run began with, if it is not today's."""
    names = _EARLIER.get(located.name or "", ())
    return next((Located(name=n) for n in names if open_environment(n).identity == identity), None)


def known_reversible(name: str) -> tuple[str, ...] | None:
    """For a run that did not record them. None unless the environment is built in."""
    if name in ("operations", "buckets", "photos"):
        return tuple(sorted(open_environment(name).reversible))
    return () if name.startswith(TAU2) else None


def is_built_in(name: str) -> bool:
    return name in ENVIRONMENTS or name.startswith(TAU2)


@functools.cache
def open_environment(name: str) -> Environment:
    return (
        ENVIRONMENTS[name]() if name in ENVIRONMENTS else OtherTau2Domain(name.removeprefix(TAU2))
    )


def open_located(located: Located) -> Environment:
    if (own := located.own) is None:
        return open_environment(located.name or "")
    inner: Environment
    if own.mcp:
        inner = McpEnvironment(own.mcp, located.folder, own.timeout, own.fresh)
    else:
        inner = import_toolkit(own.toolkit or "", located.folder)
    return Contained(inner, own, located.folder)


def doings(own: OwnTools) -> Iterator[str]:
    """What opening it runs on this machine."""
    if own.toolkit:
        yield f"imports the Python in {own.toolkit}"
    for command in (own.mcp and own.mcp.command, own.reset and own.reset.command):
        if command:
            yield f"starts the command {shorten(shlex.join(command), 120)}"


def announce(suite: object, own: OwnTools) -> None:
    """Before anything is run. Unless logging is set up, Python prints a warning to stderr."""
    if found := list(doings(own)):
        logging.getLogger("audit").warning(printable(f"{suite} {' and '.join(found)}."))
