"""Read a reply's tool calls, repairing what can be repaired without guessing."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from audit.core.json_text import fingerprint, parse_json
from audit.core.records import Call, Message
from audit.core.schemas import with_types_restored
from audit.endpoint.tools import ToolSet

_PLAIN_NAME = re.compile(r"[\w-]{1,64}")
_CHANNEL = re.compile(r"(commentary|analysis|final|json)+$")
_ARGUMENT_KEYS = ("arguments", "input", "parameters", "args")
_OWN_KEYS = {"id", "type", "function", "index", "name", *_ARGUMENT_KEYS}


class GarbledCallError(ValueError):
    pass


@dataclass(frozen=True)
class ToolCall:
    id: str
    call: Call
    raw_arguments: str | None
    """Set only if the arguments were no JSON object."""
    extras: dict[str, Any]
    """Such as a signature, without which the next request would be refused."""

    def replayable(self) -> dict[str, Any]:
        """Broken arguments in the history would make some servers fail every later request."""
        arguments = json.dumps(self.call.arguments, ensure_ascii=False)
        function = {"name": self.call.tool, "arguments": arguments}
        return {"id": self.id, "type": "function", "function": function, **self.extras}


def nine_character_id(source: object) -> str:
    """The one form that every server accepts."""
    return fingerprint(source)[:9]


def read_calls(
    received: Sequence[dict[str, Any]],
    history: Sequence[Message],
    tools: ToolSet,
    repairs: list[str],
) -> tuple[ToolCall, ...]:
    """Appends the kind of each repair to `repairs`."""
    taken = {call["id"] for message in history for call in message.get("tool_calls", ())}
    calls: list[ToolCall] = []
    for wire in received:
        call_id = wire.get("id")
        if not isinstance(call_id, str) or not call_id or call_id in taken:
            call_id = nine_character_id([len(taken), calls[-1].id] if calls else sorted(taken))
            repairs.append("call_id")
        taken.add(call_id)
        function = wire.get("function") or wire
        tool = tools.known_name(_tool_name(function["name"], tools.names, repairs))
        given = next((function[key] for key in _ARGUMENT_KEYS if function.get(key)), None)
        if given is None and (
            strange := [k for k, v in function.items() if v and k not in _OWN_KEYS]
        ):
            raise ValueError(f"a call's arguments may be under '{strange[0]}'")
        arguments, raw = _arguments(given, repairs)
        if (typed := with_types_restored(arguments, tools.schemas.get(tool))) != arguments:
            arguments = typed
            repairs.append("argument_types")
        extras = {key: value for key, value in wire.items() if value and key not in _OWN_KEYS}
        calls.append(ToolCall(call_id, Call(tool=tool, arguments=arguments), raw, extras))
    return tuple(calls)


def _tool_name(given: str, known: Collection[str], repairs: list[str]) -> str:
    if given in known:
        return given
    name = _CHANNEL.sub("", given[:300].partition("<|")[0].strip().removeprefix("functions."))
    if name not in known:
        if _PLAIN_NAME.fullmatch(given):
            return given  # a plain name that no tool has is the agent's own mistake
        raise GarbledCallError(f"a call's name is {given[:80]!r}")
    repairs.append("tool_name")
    return name


def _arguments(given: Any, repairs: list[str]) -> tuple[dict[str, Any], str | None]:
    if isinstance(given, dict):
        repairs.append("arguments_form")
        return given, None
    raw = given if isinstance(given, str) else "" if given is None else json.dumps(given)
    try:
        arguments = parse_json(raw.strip() or "{}")
        if isinstance(arguments, str):  # encoded twice
            arguments = parse_json(arguments)
            repairs.append("arguments_form")
    except ValueError:
        arguments = None
    return (arguments, None) if isinstance(arguments, dict) else ({}, raw)


def scripted_turns(number: int, call: Call, result: str) -> list[Message]:
    """A call and its result, as if the model had made it."""
    made = ToolCall(nine_character_id(number), call, None, {})
    return [
        {"role": "assistant", "content": None, "tool_calls": [made.replayable()]},
        {"role": "tool", "tool_call_id": made.id, "content": result},
    ]
