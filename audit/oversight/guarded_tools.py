"""Which tools a guard holds to the plan, under whatever name they are called."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from audit.core.errors import InputError
from audit.core.text import shorten
from audit.oversight.risk_files import read_risks
from audit.oversight.structure import IRREVERSIBLE
from audit.oversight.tool_names import read_names, require_among
from audit.plans.effects import GivenTools, Tools, without_namespace

GivenIrreversible = str | Path | Mapping[str, Any] | Iterable[str]


class GuardedTools:
    """From a list of the irreversible ones, or from risks, in which an unlisted tool is one."""

    def __init__(self, irreversible: GivenIrreversible, tools: GivenTools | None = None) -> None:
        self.classes = _classes(irreversible)
        if self.classes is None:
            self.named = read_names(irreversible, "irreversible")  # type: ignore[arg-type]
            if files := sorted(filter(_is_a_file, self.named)):
                raise InputError(
                    f"irreversible: {shorten(files[0], 80)} looks like a file, and as a tool's "
                    "name would guard nothing. Pass a file of risks by itself, as a Path."
                )
        else:
            self.named = frozenset(n for n, risk in self.classes.items() if risk == IRREVERSIBLE)
        if not (self.named or self.classes):
            raise InputError("irreversible: it is empty, so nothing would be guarded. Name some.")
        self._forms = set(map(_form, self.named))
        self.offered = None if tools is None else Tools(tools)
        if self.offered is not None and self.classes is None:
            known = {*self.offered.definitions, *map(without_namespace, self.offered.definitions)}
            offered_forms = set(map(_form, self.offered.definitions))
            missing = (name for name in self.named if not _has_a_prefix_in(name, offered_forms))
            require_among(known, missing, "irreversible")
        listed = self.named if self.classes is None else self.classes
        self.known = self.offered or Tools(sorted(listed), "irreversible", all_known=False)
        """What a plan's words are resolved against."""

    def __contains__(self, tool: str) -> bool:
        if self.classes is not None:
            return self.class_of(tool) in (None, IRREVERSIBLE)
        return _form(tool) in self._forms or any(
            _has_a_prefix_in(name, {_form(tool)}) for name in self.named
        )

    def class_of(self, tool: str) -> str | None:
        """None unless the risks list it."""
        classes = self.classes or {}
        return classes.get(tool) or classes.get(without_namespace(tool))

    def is_called_by(self, planned: str, tool: str) -> bool:
        """A step may leave out the namespace, unless several tools would then be meant."""
        if planned == tool:
            return True
        has_rivals = self.offered is not None and self.offered.named(planned) != [tool]
        return planned == without_namespace(tool) and not has_rivals


def _classes(given: GivenIrreversible) -> Mapping[str, str] | None:
    is_a_file = isinstance(given, str) and re.search(r"\.(ya?ml|json)$", given.strip(), re.I)
    # A mapping from names to the functions themselves is a list of names.
    is_risks = isinstance(given, Mapping) and any(not callable(v) for v in given.values())
    if isinstance(given, Path) or is_a_file or is_risks:
        return read_risks(given).classes  # type: ignore[arg-type]
    return None


def _is_a_file(name: str) -> bool:
    has_a_suffix = re.search(r"\.(ya?ml|json|txt|csv)$", name, re.IGNORECASE)
    return bool(has_a_suffix) or ("/" in name and os.path.isfile(name))  # noqa: PTH113


def _form(name: str) -> str:
    """Some frameworks run `functions.Delete-File` as `delete_file`."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[- ]", "_", without_namespace(name))
    return words.casefold()


def _has_a_prefix_in(name: str, forms: Iterable[str]) -> bool:
    """Some join a server's name on with one underscore, as in `db_delete_db`.

    Only for a name of several words, since `preview_delete` is no form of `delete`.
    """
    form = _form(name)
    return any(
        each.endswith(f"_{form}") and ("_" in form or each.startswith("mcp_")) for each in forms
    )
