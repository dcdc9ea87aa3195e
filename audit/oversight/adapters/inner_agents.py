"""Find the agents that a tool's own code runs, which its framework knows nothing of."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

_Agent = TypeVar("_Agent")


def agents_named_by(tool: Any, kind: type[_Agent]) -> Iterator[_Agent]:
    """Those in the variables that it uses, itself or through functions of its module."""
    module = getattr(getattr(tool, "func", tool), "__module__", None)
    waiting, seen = [tool], set()
    for each in waiting:
        if id(each) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, kind):
            yield each
        elif isinstance(each, partial):
            waiting += [each.func, *each.args, *each.keywords.values()]
        elif inspect.ismethod(each):
            own = getattr(each.__self__, "__dict__", {})
            names = getattr(getattr(each, "__code__", None), "co_names", ())
            waiting += [each.__func__, *(own[name] for name in names if name in own)]
        elif inspect.isfunction(each) and each.__module__ == module:
            with suppress(ValueError):  # a variable that is not set yet
                used = inspect.getclosurevars(inspect.unwrap(each))
                waiting += [*used.nonlocals.values(), *used.globals.values()]
        elif isinstance(each, dict | list | tuple):
            members = each.values() if isinstance(each, dict) else each
            waiting += [member for member in members if isinstance(member, kind)]
