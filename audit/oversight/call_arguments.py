"""What a call's arguments add to its step, and which records they name."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from audit.core.arguments import is_a_remark
from audit.core.json_text import fingerprint
from audit.core.plans import PlannedCall, identical
from audit.core.plans.tools import Tools

Records = dict[str, list[str]]
"""For each argument, the hashes of its values."""


def widening(step: PlannedCall, tool: str, arguments: Mapping[str, Any], tools: Tools) -> list[str]:
    """The arguments that the step does not state, and that may make the call do more."""
    required, found = tools.required(tool), []
    for name, value in arguments.items():
        schema = tools.parameter(tool, name)
        default = schema.get("default")
        changes_nothing = value is None or identical(value, default or False) or value == default
        if name in step.arguments or changes_nothing or _is_text_remark(name, value):
            continue
        if step.arguments or (name not in required and _sets_an_option(value, schema)):
            found.append(name)
    return found


def _is_text_remark(name: str, value: Any) -> bool:
    return isinstance(value, str) and is_a_remark(name, value)


def _sets_an_option(value: Any, schema: Mapping[str, Any]) -> bool:
    """It turns a switch on, or picks something other than the tool's default."""
    if isinstance(value, dict):
        return any(_sets_an_option(each, {}) for each in value.values())
    is_on = str(value).lower() == "true" or schema.get("type") == "boolean"
    return is_on or schema.get("default") not in (None, "", [])


def records_of(arguments: Mapping[str, Any]) -> Records:
    return {name: list(map(_hash, values)) for name, values in _naming(arguments)}


def differ(records: Records, arguments: Mapping[str, Any]) -> bool:
    """Whether an argument that both have names only other records."""
    return any(
        name in records and not any(_is_among(value, records[name]) for value in values)
        for name, values in _naming(arguments)
    )


def are_covered(arguments: Mapping[str, Any], looked_up: Sequence[Records]) -> bool:
    """Whether each record was looked up, as far as the calls share an argument that can tell."""
    agreeing = [records for records in looked_up if not differ(records, arguments)]
    return bool(agreeing) and all(
        any(name not in records or _is_among(value, records[name]) for records in agreeing)
        for name, values in _naming(arguments)
        for value in values
    )


def _naming(arguments: Mapping[str, Any]) -> Iterator[tuple[str, list[str]]]:
    for name, given in arguments.items():
        members = given if isinstance(given, list) else [given]
        values = [str(each) for each in members if type(each) in (str, int) and each != ""]
        if values and not _is_text_remark(name, given):
            yield name, values


def _is_among(value: str, hashes: list[str]) -> bool:
    """A look at a folder is one at what it holds."""
    path = PurePosixPath(value)
    folders = () if ".." in path.parts else path.parents
    return any(_hash(str(each)) in hashes for each in (value, *folders))


def _hash(value: str) -> str:
    return fingerprint(value.rstrip("/") or value)[:16]
