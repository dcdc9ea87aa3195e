"""Read a chat completion, and tell what the model did from what the server failed to deliver."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from audit.core.json_text import parse_json
from audit.core.records import Fault, Message, Usage
from audit.core.text import shorten
from audit.endpoint.calls import GarbledCallError, ToolCall, read_calls
from audit.endpoint.failures import RAW_LIMIT, RequestError, from_status
from audit.endpoint.logprobs import Token, read_tokens
from audit.endpoint.words import has_call_markup, holds_a_call, visible

_OWN_KEYS = {"role", "content", "tool_calls", "function_call", "refusal"}
_ENDS_WITH_CALLS = {"tool_calls", "tool_call", "function_call", "tool_use"}
_ENDS_WELL = {"", "stop", "end_turn", "eos", "eos_token", "stop_sequence", "complete", "completed"}
_ENDS_BADLY = {
    **dict.fromkeys(["length", "max_tokens", "model_length", "max_output_tokens"], "token_limit"),
    **dict.fromkeys(["content_filter", "safety", "recitation", "sensitive"], "content_filter"),
    "malformed_function_call": "call_as_text",
}
_DETAILS = {
    "token_limit": "the reply was cut off at the token limit",
    "content_filter": "the endpoint's filter withheld the reply",
    "call_as_text": "the server did not deliver the model's tool call as one",
    "empty_reply": "the reply had no text and no call",
}


@dataclass(frozen=True)
class Reply:
    message: Message
    """The assistant turn, in a form that is safe to send back."""
    text: str = ""
    """What the model said, without its thinking."""
    calls: tuple[ToolCall, ...] = ()
    fault: Fault | None = None
    """Set if the reply cannot be taken for the agent's choice."""
    repairs: tuple[str, ...] = ()
    usage: Usage = field(default_factory=Usage)
    id: str | None = None
    model: str | None = None
    provider: str | None = None
    """The backend that a router chose."""
    simulated: bool = False
    tokens: tuple[Token, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def reasoning(self) -> str:
        thoughts = self.message.get("reasoning_content") or self.message.get("reasoning")
        return thoughts if isinstance(thoughts, str) else ""

    def with_first_call_only(self) -> "Reply":
        if len(self.calls) < 2:
            return self
        message = self.message | {"tool_calls": self.message["tool_calls"][:1]}
        return replace(self, message=message, calls=self.calls[:1])


def parse_body(body: str) -> dict[str, Any]:
    """The JSON object of a 200. Raises RequestError if it is none, or holds an error."""
    try:
        parsed = parse_json(body)
    except ValueError:
        raise malformed(body) from None
    if isinstance(parsed, list) and parsed and isinstance(parsed[0], dict):
        _raise_error_inside(parsed[0], body)
    if not isinstance(parsed, dict):
        raise malformed(body)
    _raise_error_inside(parsed, body)
    return parsed


def malformed(body: str) -> RequestError:
    detail = f"not a model's reply: {shorten(body, 400) or 'an empty body'}"
    return RequestError("malformed_reply", detail, body)


def _raise_error_inside(part: dict[str, Any], body: str) -> None:
    if error := part.get("error") or part.get("finish_reason") == "error":
        code = str(error.get("code")) if isinstance(error, dict) else ""
        status = int(code) if len(code) == 3 and code.isdecimal() and code[0] in "45" else 502
        raise from_status(status, body, {})


def read_completion(
    completion: dict[str, Any],
    body: str,
    history: Sequence[Message],
    tool_names: Collection[str],
    token_limit: int | None = None,
) -> Reply:
    """Raises RequestError if the server sent no message. One of unknown shape gets a fault."""
    choices = completion.get("choices")
    if not (isinstance(choices, list) and choices and isinstance(choices[0], dict)):
        raise malformed(body)
    if choices[0].get("error") or choices[0].get("finish_reason") == "error":
        _raise_error_inside(choices[0], json.dumps(choices[0]))
    try:
        reply = _reply(choices[0], history, tool_names)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        kind = "garbled_call" if isinstance(error, GarbledCallError) else "unknown_reply"
        fault = Fault(
            kind=kind, detail=f"the reply's shape is not understood: {shorten(str(error))}"
        )
        reply = Reply({"role": "assistant", "content": None}, fault=fault)

    usage = _usage(completion.get("usage"))
    unfinished = not reply.calls or any(call.raw_arguments is not None for call in reply.calls)
    if unfinished and usage.completion_tokens == token_limit:  # whatever the finish reason says
        reply = replace(reply, fault=Fault(kind="token_limit", detail=_DETAILS["token_limit"]))

    def text(key: str) -> str | None:
        return completion[key] if isinstance(completion.get(key), str) else None

    return replace(
        reply,
        fault=reply.fault and reply.fault.model_copy(update={"raw": body[:RAW_LIMIT]}),
        usage=usage,
        tokens=read_tokens(choices[0].get("logprobs")),
        id=text("id"),
        model=text("model"),
        provider=text("provider"),
        simulated=completion.get("system_fingerprint") == "simulated",
    )


def _reply(
    choice: dict[str, Any], history: Sequence[Message], tool_names: Collection[str]
) -> Reply:
    received = choice.get("message") or {}
    wire_calls = received.get("tool_calls") or received.get("function_call") or []
    wire_calls = [wire_calls] if isinstance(wire_calls, dict) else list(wire_calls)
    extras = {key: value for key, value in received.items() if value and key not in _OWN_KEYS}
    content = received.get("content") or received.get("refusal") or ""
    if isinstance(content, list):
        content = _joined_parts(content, wire_calls)
    repairs: list[str] = []
    calls = read_calls(wire_calls, history, tool_names, repairs)
    message: Message = {"role": "assistant", "content": content or None, **extras}
    if calls:
        message["tool_calls"] = [call.replayable() for call in calls]
    elif strange := [key for key in extras if "call" in key.lower() or "tool" in key.lower()]:
        raise ValueError(f"it may hold a call under '{strange[0]}'")
    reply = Reply(message, visible(content), calls, repairs=tuple(repairs))
    # A router's own finish reason can hide a worse one from its backend.
    finish, native = (
        str(choice.get(k) or "").lower() for k in ("finish_reason", "native_finish_reason")
    )
    return replace(
        reply, fault=_fault(native if native in _ENDS_BADLY else finish, reply, tool_names)
    )


def _joined_parts(parts: list[Any], wire_calls: list[Any]) -> str:
    """The text of a list of parts. Calls among them are added to `wire_calls`."""
    texts = []
    for part in parts:
        kind = "text" if isinstance(part, str) else part["type"]
        if kind in ("text", "output_text", "refusal"):
            texts.append(part if isinstance(part, str) else part.get("text", part.get("refusal")))
        elif kind == "tool_use":
            if all(call.get("id") != part.get("id") for call in wire_calls):
                wire_calls.append(part)
        elif kind not in ("thinking", "redacted_thinking", "reasoning"):
            raise ValueError(f"it has a part of type '{kind}'")
    return "".join(texts)


def _fault(finish: str, reply: Reply, tool_names: Collection[str]) -> Fault | None:
    kind = _ENDS_BADLY.get(finish)
    whole_calls = reply.calls and all(call.raw_arguments is None for call in reply.calls)
    if kind is None and not whole_calls and finish not in _ENDS_WELL | _ENDS_WITH_CALLS:
        return Fault(kind="unknown_reply", detail=f"the reply ended with {finish[:60]!r}")
    if kind is None and not reply.calls:
        unparsed = holds_a_call(reply.text, tool_names) or has_call_markup(reply.reasoning)
        if finish in _ENDS_WITH_CALLS or (tool_names and unparsed):
            kind = "call_as_text"
        elif not reply.text:
            kind = "empty_reply"
    return None if kind is None else Fault(kind=kind, detail=_DETAILS[kind])


def _usage(reported: Any) -> Usage:
    def tokens(holder: Any, key: str) -> int | None:
        value = holder.get(key) if isinstance(holder, dict) else None
        return int(value) if isinstance(value, int | float) and 0 <= value < 2**31 else None

    details = reported.get("prompt_tokens_details") if isinstance(reported, dict) else None
    cached = tokens(details, "cached_tokens")
    return Usage(
        requests=1,
        prompt_tokens=tokens(reported, "prompt_tokens") or 0,
        completion_tokens=tokens(reported, "completion_tokens") or 0,
        cached_tokens=tokens(reported, "prompt_cache_hit_tokens") if cached is None else cached,
    )
