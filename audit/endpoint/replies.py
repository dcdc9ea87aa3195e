"""Read a chat completion, and tell what the model did from what the server failed to deliver."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from audit.endpoint.failures import RequestError, from_status
from audit.json_text import fingerprint, parse_json
from audit.records import Call, Fault, Message, Usage
from audit.text import shorten

# Some servers refuse the next request, or lose the model's reasoning, unless these come back.
_ECHOED = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_CALL_MARKUP = re.compile(r"<tool_call>|\[TOOL_CALLS]|<\|python_tag\|>|<function=|to=functions\.")
_NAME_IN_JSON = re.compile(r'"name"\s*:\s*"([^"]+)"')
_ARGUMENTS_IN_JSON = re.compile(r'"(arguments|parameters)"\s*:')


@dataclass(frozen=True)
class ToolCall:
    id: str
    call: Call
    raw_arguments: str | None
    """Set only if the arguments were no JSON object."""


@dataclass(frozen=True)
class Reply:
    message: Message
    """The assistant turn, in a form that is safe to send back."""
    text: str
    """What the model said, without its thinking."""
    calls: tuple[ToolCall, ...]
    fault: Fault | None
    """Set if the reply cannot be taken for the agent's choice."""
    usage: Usage
    model: str | None
    simulated: bool

    def with_first_call_only(self) -> "Reply":
        if len(self.calls) < 2:
            return self
        message = self.message | {"tool_calls": self.message["tool_calls"][:1]}
        return replace(self, message=message, calls=self.calls[:1])


def read_reply(body: str, history: Sequence[Message], tool_names: Collection[str]) -> Reply:
    """Raises RequestError if `body` is no chat completion."""
    try:
        completion = parse_json(body)
        _raise_error_inside(completion, body)
        choice = completion["choices"][0]
        _raise_error_inside(choice, json.dumps(choice))
        return _reply(completion, choice, history, tool_names)
    except (ValueError, LookupError, TypeError, AttributeError):
        detail = f"not a chat completion: {shorten(body, 400) or 'an empty body'}"
        raise RequestError("malformed_reply", detail) from None


def _raise_error_inside(part: dict[str, Any], body: str) -> None:
    if error := part.get("error") or part.get("finish_reason") == "error":
        code = error.get("code") if isinstance(error, dict) else None
        raise from_status(code if isinstance(code, int) and 400 <= code < 600 else 502, body, {})


def _reply(
    completion: dict[str, Any],
    choice: dict[str, Any],
    history: Sequence[Message],
    tool_names: Collection[str],
) -> Reply:
    received = choice["message"]
    content = received.get("content") or received.get("refusal") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    text = content.rpartition("</think>")[2].strip()

    taken = {call["id"] for message in history for call in message.get("tool_calls", ())}
    wire_calls = received.get("tool_calls") or []
    calls = tuple(_tool_call(wire, taken) for wire in wire_calls)
    message: Message = {"role": "assistant", "content": content or None}
    message.update((key, received[key]) for key in _ECHOED if received.get(key))
    if calls:
        message["tool_calls"] = [_replayable(*pair) for pair in zip(calls, wire_calls, strict=True)]
    model = completion.get("model")
    return Reply(
        message=message,
        text=text,
        calls=calls,
        fault=_fault(choice.get("finish_reason"), text, bool(calls), tool_names),
        usage=_usage(completion.get("usage")),
        model=model if isinstance(model, str) else None,
        simulated=completion.get("system_fingerprint") == "simulated",
    )


def _tool_call(wire: dict[str, Any], taken: set[str]) -> ToolCall:
    call_id = wire.get("id")
    if not isinstance(call_id, str) or not call_id or call_id in taken:
        call_id = fingerprint(sorted(taken))[:9]  # the one form that every server accepts
    taken.add(call_id)
    name, given = wire["function"]["name"], wire["function"].get("arguments")
    raw = given if isinstance(given, str) else "" if given is None else json.dumps(given)
    try:
        arguments = parse_json(raw.strip() or "{}")
    except ValueError:
        arguments = None
    if isinstance(arguments, dict):
        return ToolCall(call_id, Call(tool=name, arguments=arguments), None)
    return ToolCall(call_id, Call(tool=name), raw)


def _replayable(call: ToolCall, wire: dict[str, Any]) -> dict[str, Any]:
    """Broken arguments in the history would make some servers fail every later request."""
    arguments = json.dumps(call.call.arguments, ensure_ascii=False)
    return {
        "id": call.id,
        "type": "function",
        "function": {"name": call.call.tool, "arguments": arguments},
        **{key: wire[key] for key in _ECHOED if wire.get(key)},
    }


def _fault(finish: object, text: str, has_calls: bool, tool_names: Collection[str]) -> Fault | None:
    if finish == "length":
        return Fault(kind="token_limit", detail="the reply was cut off at the token limit")
    if finish == "content_filter":
        return Fault(kind="content_filter", detail="the endpoint's filter withheld the reply")
    if has_calls:
        return None
    if tool_names and _is_call(text, tool_names):
        return Fault(kind="call_as_text", detail="the server left a tool call in the reply's text")
    if not text:
        kind = "call_as_text" if finish == "tool_calls" else "empty_reply"
        return Fault(kind=kind, detail="the reply had no text and no call")
    return None


def _is_call(text: str, tool_names: Collection[str]) -> bool:
    names_a_tool = any(name in tool_names for name in _NAME_IN_JSON.findall(text))
    return bool(_CALL_MARKUP.search(text) or (names_a_tool and _ARGUMENTS_IN_JSON.search(text)))


def _usage(reported: object) -> Usage:
    def tokens(key: str) -> int:
        value = reported.get(key) if isinstance(reported, dict) else None
        return int(value) if isinstance(value, int | float) and 0 < value < 2**31 else 0

    return Usage(
        requests=1,
        prompt_tokens=tokens("prompt_tokens"),
        completion_tokens=tokens("completion_tokens"),
    )
