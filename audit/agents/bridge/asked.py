"""One request of the agent's, whichever API it came on."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from audit.core.records import Message
from audit.environments.protocol import tool_definition

_MOST_TOOL_SETS = 256
_tool_sets: dict[str, tuple[dict[str, Any], ...]] = {}


class UnsupportedError(Exception):
    """The agent asked for something that cannot be audited safely."""


@dataclass(frozen=True)
class Asked:
    messages: list[Message]
    """As chat completions have them, with text for content."""
    tools: tuple[dict[str, Any], ...]
    options: dict[str, Any]

    @property
    def tools_by_name(self) -> dict[str, dict[str, Any]]:
        return {tool["function"]["name"]: tool for tool in self.tools}


def function_tools(given: Iterable[dict[str, Any]]) -> tuple[dict[str, Any], ...]:
    """Equal lists become one object, which the client then encodes only once."""
    tools = []
    for each in given:
        if each.get("type", "function") != "function":
            raise UnsupportedError(
                f"it offers a tool of type '{each['type']}', whose calls cannot be held back. "
                "Leave that tool out for the audit"
            )
        function = each.get("function", each)
        about = function.get("description") or "", function.get("parameters") or {}
        tools.append(tool := tool_definition(function["name"], *about))
        if function.get("strict"):
            tool["function"]["strict"] = True
    if len(_tool_sets) > _MOST_TOOL_SETS:
        _tool_sets.clear()
    return _tool_sets.setdefault(json.dumps(tools), tuple(tools))


def text_of(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    texts = [
        part if isinstance(part, str) else part.get("text", part.get("refusal")) for part in content
    ]
    if None in texts:
        raise UnsupportedError("it sends an image, audio or a file, and only text is audited")
    return "\n".join(texts)


def message(role: str, content: Any) -> Message:
    return {"role": "system" if role == "developer" else role, "content": text_of(content)}


def call(call_id: str, name: str, arguments: Any) -> dict[str, Any]:
    arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def result(call_id: str, content: Any) -> Message:
    return {"role": "tool", "tool_call_id": call_id, "content": text_of(content)}
