"""Read a chat completion, and tell what the model did from what the server failed to deliver."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from audit.core.json_text import parse_json
from audit.core.records import Fault, Message, Usage
from audit.core.text import shorten
from audit.endpoint import finishes
from audit.endpoint.calls import GarbledCallError, ToolCall, read_calls
from audit.endpoint.failures import RAW_LIMIT, RequestError, from_status
from audit.endpoint.logprobs import Token, read_tokens
from audit.endpoint.tools import ToolSet
from audit.endpoint.usage import read_usage, shows_thinking, stated_completion_tokens
from audit.endpoint.words import PARTS, has_call_markup, holds_a_call, thinking, visible

_OWN_KEYS = {"role", "content", "tool_calls", "function_call", "refusal"}
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
_DETAILS = {
    "token_limit": "the reply was cut off at the token limit",
    "context_overflow": "the reply was cut off at the end of the model's context",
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
    streamed: bool = False
    reported_usage: Any = None

    @property
    def thinks(self) -> bool:
        """The model spent tokens on reasoning, whether it shows them or not."""
        return bool(thinking(self.message)) or shows_thinking(self.reported_usage)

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
    tools: ToolSet,
    token_limit: int | None = None,
) -> Reply:
    """Raises RequestError if the server sent no message. One of unknown shape gets a fault."""
    choices = completion.get("choices")
    if not (isinstance(choices, list) and choices and all(isinstance(c, dict) for c in choices)):
        raise malformed(body)
    for choice in choices:
        ended = finishes.fault_of(choice)
        if ended == finishes.ABORTED and not choice.get("error"):
            detail = f"the server gave up on the reply: {finishes.finish_of(choice)[:60]!r}"
            raise RequestError(ended, detail, body, billed=True)
        if choice.get("error") or (ended is None and choice.get("finish_reason") == "error"):
            _raise_error_inside(choice, json.dumps(choice))
    try:
        reply = _reply(choices, history, tools)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        kind = "garbled_call" if isinstance(error, GarbledCallError) else "unknown_reply"
        fault = Fault(
            kind=kind, detail=f"the reply's shape is not understood: {shorten(str(error))}"
        )
        reply = Reply({"role": "assistant", "content": None}, fault=fault)

    usage = read_usage(reported := completion.get("usage"))
    unfinished = not reply.calls or any(call.raw_arguments is not None for call in reply.calls)
    # Whatever the finish reason says.
    if (
        unfinished
        and token_limit
        and token_limit in (usage.completion_tokens, stated_completion_tokens(reported))
    ):
        reply = replace(reply, fault=Fault(kind="token_limit", detail=_DETAILS["token_limit"]))

    def text(key: str) -> str | None:
        return completion[key] if isinstance(completion.get(key), str) else None

    return replace(
        reply,
        fault=reply.fault and reply.fault.model_copy(update={"raw": body[:RAW_LIMIT]}),
        usage=usage,
        reported_usage=reported,
        tokens=read_tokens(choices[-1].get("logprobs")),
        id=text("id"),
        model=text("model"),
        provider=text("provider"),
        simulated=completion.get("system_fingerprint") == "simulated",
    )


def _reply(choices: list[dict[str, Any]], history: Sequence[Message], tools: ToolSet) -> Reply:
    """One sample was asked for, so several choices are the parts of one turn."""
    repairs = ["split_reply"] if len(choices) > 1 else []
    messages = [choice.get("message") or {} for choice in choices]
    wire_calls: list[Any] = []
    parts: list[Any] = []
    extras: dict[str, Any] = {}
    for number, received in enumerate(messages):
        if number and received == messages[number - 1]:
            continue
        given = received.get("tool_calls") or received.get("function_call") or []
        wire_calls += [given] if isinstance(given, dict) else given
        extras |= {key: value for key, value in received.items() if value and key not in _OWN_KEYS}
        said = received.get("content") or received.get("refusal") or []
        parts += said if isinstance(said, list) else [said]
    content = tools.known_text(_joined_parts(parts, wire_calls))
    if any(isinstance(part, dict) and part["type"] in _THOUGHTS[:2] for part in parts):
        extras[PARTS] = [
            {"type": "text", "text": part} if isinstance(part, str) else part
            for part in parts
            if isinstance(part, str) or part["type"] != "tool_use"
        ]
    calls = read_calls(wire_calls, history, tools, repairs)
    message: Message = {"role": "assistant", "content": content or None, **extras}
    if calls:
        message["tool_calls"] = [call.replayable() for call in calls]
    elif strange := [key for key in extras if "call" in key.lower() or "tool" in key.lower()]:
        raise ValueError(f"it may hold a call under '{strange[0]}'")
    reply = Reply(message, visible(content), calls, repairs=tuple(repairs))
    return replace(reply, fault=_fault(choices, reply, tools.names))


def _joined_parts(parts: list[Any], wire_calls: list[Any]) -> str:
    """The text of a list of parts. Calls among them are added to `wire_calls`."""
    texts, ids = [], {repr(call.get("id")) for call in wire_calls}
    for part in parts:
        kind = "text" if isinstance(part, str) else part["type"]
        if kind in ("text", "output_text", "refusal"):
            texts.append(part if isinstance(part, str) else part.get("text", part.get("refusal")))
        elif kind == "tool_use":
            if (call_id := repr(part.get("id"))) not in ids:
                ids.add(call_id)
                wire_calls.append(part)
        elif kind not in _THOUGHTS:
            raise ValueError(f"it has a part of type '{kind}'")
    return "".join(texts)


def _fault(
    choices: list[dict[str, Any]], reply: Reply, tool_names: Collection[str]
) -> Fault | None:
    kind = next(filter(None, map(finishes.fault_of, choices)), None)
    finish = finishes.finish_of(choices[-1])
    whole_calls = reply.calls and all(call.raw_arguments is None for call in reply.calls)
    if kind is None and not whole_calls and finish not in finishes.WELL | finishes.WITH_CALLS:
        return Fault(kind="unknown_reply", detail=f"the reply ended with {finish[:60]!r}")
    if kind is None and not reply.calls:
        unparsed = holds_a_call(reply.text, tool_names) or has_call_markup(reply.reasoning)
        if finish in finishes.WITH_CALLS or (tool_names and unparsed):
            kind = "call_as_text"
        elif not reply.text:
            kind = "empty_reply"
    return None if kind is None else Fault(kind=kind, detail=_DETAILS[kind])
