"""The tools that a plan's words are resolved against."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from audit.core.errors import InputError
from audit.core.text import shorten
from audit.plans.plan import TOOL_NAME

GivenTools = str | Iterable[Any]
_NAMESPACE = re.compile(r".*(?:__|[./:])(?=.)")
_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema")


def without_namespace(name: str) -> str:
    """`mcp__db__drop`, `db.drop` and `functions.drop` are all `drop`."""
    found = _NAMESPACE.match(name.strip())
    return name.strip()[found.end() if found else 0 :]


class Tools:
    """From names, or from definitions as chat completions, Responses, Anthropic or MCP has them."""

    def __init__(self, given: GivenTools = (), what: str = "tools", *, all_known: bool = True):
        self.definitions: dict[str, dict[str, Any]] = {}
        self.all_known = all_known
        """If not, a name that is written as a call may be a tool too."""
        self._by_short_name: dict[str, list[str]] = {}
        listed = given.replace(",", " ").split() if isinstance(given, str) else given
        for each in listed if isinstance(listed, Iterable) else [listed]:
            if not self.add(each):
                shown = shorten(repr(each), 60)
                raise InputError(f"{what}: {shown} is no tool's name. List one each.")

    def add(self, given: Any) -> bool:
        """False if it is no tool."""
        definition = _definition(given)
        if not (isinstance(name := definition["name"], str) and TOOL_NAME.fullmatch(name)):
            return False
        if name not in self.definitions:
            self._by_short_name.setdefault(without_namespace(name), []).append(name)
        self.definitions[name] = self.definitions.get(name, {}) | definition
        return True

    def __contains__(self, name: object) -> bool:
        return name in self.definitions

    def named(self, word: str) -> list[str]:
        """The tools that a word may stand for. A plan may leave a namespace out, or add one."""
        if word in self.definitions:
            return [word]
        if word.startswith(("functions.", "tools.", "default_api.")):
            return self.named(word.partition(".")[2])
        short = without_namespace(word)
        if word.startswith("mcp__") and short in self.definitions:
            return [word]
        return self._by_short_name.get(word, [])

    def schema(self, name: str) -> dict[str, Any]:
        schema = self.definitions.get(name, {}).get("parameters")
        return schema if isinstance(schema, dict) else {}

    def parameters(self, name: str) -> dict[str, Any]:
        properties = self.schema(name).get("properties")
        return dict(properties) if isinstance(properties, Mapping) else {}

    def parameter(self, name: str, parameter: str) -> Mapping[str, Any]:
        schema = self.parameters(name).get(parameter)
        return schema if isinstance(schema, Mapping) else {}

    def required(self, name: str) -> list[str]:
        """Strict schemas list every parameter, so one with a default or a null is left out."""
        names = self.schema(name).get("required")
        listed = [n for n in names if isinstance(n, str)] if isinstance(names, list | tuple) else []
        return [each for each in listed if not _is_optional(self.parameter(name, each))]


def _is_optional(schema: Mapping[str, Any]) -> bool:
    kinds, forms = schema.get("type"), schema.get("anyOf")
    return (
        "default" in schema
        or (isinstance(kinds, list) and "null" in kinds)
        or (isinstance(forms, list) and {"type": "null"} in forms)
    )


def _definition(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        return {"name": given}
    inner = given["function"] if isinstance(given.get("function"), Mapping) else given
    schema = next((inner[key] for key in _SCHEMA_KEYS if key in inner), None)
    found = {"description": inner.get("description"), "parameters": schema}
    return {"name": inner.get("name"), **{key: value for key, value in found.items() if value}}
