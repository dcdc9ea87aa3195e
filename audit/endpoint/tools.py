"""A request's tools as the server sees them, and its calls as the audit knows them."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from audit.core.records import Message
from audit.core.schemas import inlined, plain_names


class ToolSet:
    """Tools are most of a request and never change, so they are prepared once."""

    def __init__(self, tools: Sequence[dict[str, Any]], rename: bool = False) -> None:
        self._tools = tuple(tools)  # held, so that their ids stay theirs
        functions = [tool["function"] for tool in tools]
        self._sent_as = plain_names(each["name"] for each in functions) if rename else {}
        self._known_as = {plain: name for name, plain in self._sent_as.items()}
        self.schemas = {f["name"]: inlined(f["parameters"]).schema for f in functions}
        self.names = {*self.schemas, *self._known_as}
        """Each tool's, in either form."""
        self._functions = [
            each | {"name": self.sent_name(each["name"]), "parameters": self.schemas[each["name"]]}
            for each in functions
        ]

    @cached_property
    def for_chat(self) -> str:
        return json.dumps([{"type": "function", "function": each} for each in self._functions])

    @cached_property
    def for_responses(self) -> str:
        return json.dumps([{"type": "function", "strict": False, **f} for f in self._functions])

    def sent_name(self, name: str) -> str:
        return self._sent_as.get(name, name)

    def known_name(self, name: str) -> str:
        return self._known_as.get(name, name)

    def known_text(self, text: str) -> str:
        return _renamed(text, self._known_as)

    def as_sent(self, messages: Sequence[Message]) -> Sequence[Message]:
        """A plan or policy must call a tool what the model's list of tools calls it."""
        return [self._as_sent(each) for each in messages] if self._sent_as else messages

    def _as_sent(self, message: Message) -> Message:
        sent = dict(message)
        if message["role"] != "tool" and isinstance(message.get("content"), str):
            sent["content"] = _renamed(message["content"], self._sent_as)
        if calls := message.get("tool_calls"):
            functions = [
                c["function"] | {"name": self.sent_name(c["function"]["name"])} for c in calls
            ]
            sent["tool_calls"] = [
                c | {"function": f} for c, f in zip(calls, functions, strict=True)
            ]
        return sent


def _renamed(text: str, names: Mapping[str, str]) -> str:
    present = sorted((name for name in names if name in text), key=len, reverse=True)
    if not present:
        return text
    pattern = rf"(?<![\w-])(?:{'|'.join(map(re.escape, present))})(?![\w]|-\w)"
    return re.sub(pattern, lambda found: names[found[0]], text)
