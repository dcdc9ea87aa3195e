"""From a prompt to the bytes of a request, in the form that one server wants."""

import json
from collections.abc import Sequence
from typing import Any

from audit.core.json_text import fingerprint
from audit.core.records import Message, Trial
from audit.endpoint import responses
from audit.endpoint.calls import nine_character_id
from audit.endpoint.logprobs import TOP
from audit.endpoint.prompt import Prompt
from audit.endpoint.schemas import inlined
from audit.endpoint.settings import Connection, Wire

_BASIC_KEYS = ("role", "content", "tool_call_id", "tool_calls")
_BASIC_CALL_KEYS = ("id", "type", "function")


def trial_seed(seed: int, trial: Trial | None) -> int:
    """One seed for all would make the repeats of a condition copies of each other."""
    return int(fingerprint([seed, trial])[:7], 16)


class Encoder:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # Tools are most of a request and never change, so they are encoded once.
        self._encoded_tools: dict[tuple[int, ...], tuple[object, str]] = {}

    def encode(self, prompt: Prompt, wire: Wire) -> bytes:
        body = self._chat_body(prompt, wire)
        if self._connection.api == "responses":
            body = responses.from_chat_body(body)
        text = json.dumps(body | self._connection.sampling.extra_body)
        if prompt.tools:
            text = f'{text[:-1]}, "tools": {self._tools(prompt.tools)}}}'
        return text.encode()

    def _tools(self, tools: Sequence[dict[str, Any]]) -> str:
        key = tuple(map(id, tools))
        if key not in self._encoded_tools:
            functions = [tool["function"] for tool in tools]
            plain = [each | {"parameters": inlined(each["parameters"])} for each in functions]
            if self._connection.api == "responses":
                sent = [{"type": "function", "strict": False, **each} for each in plain]
            else:
                sent = [{"type": "function", "function": each} for each in plain]
            self._encoded_tools[key] = (tools, json.dumps(sent))  # held, so the ids stay theirs
        return self._encoded_tools[key][1]

    def _chat_body(self, prompt: Prompt, wire: Wire) -> dict[str, Any]:
        sampling = self._connection.sampling
        logprobs = prompt.choose and "logprobs" not in wire.omit
        wanted = {
            "temperature": sampling.temperature
            if prompt.temperature is None
            else prompt.temperature,
            wire.token_field: prompt.max_tokens or sampling.max_tokens,
            "seed": None if sampling.seed is None else trial_seed(sampling.seed, prompt.trial),
            "response_format": _response_format(prompt.answer_schema, wire),
            "tool_choice": "required" if prompt.choose else None,
            "logprobs": logprobs or None,
            "top_logprobs": TOP if logprobs else None,
            "cache": {"no-cache": True, "no-store": True} if wire.bypass_litellm_cache else None,
        }
        return {
            "model": self._connection.model,
            "messages": _messages(prompt.messages, wire),
            **{
                key: value
                for key, value in wanted.items()
                if value is not None and key not in wire.omit
            },
        }


def _response_format(schema: dict[str, Any] | None, wire: Wire) -> dict[str, Any] | None:
    if schema is None or wire.schema_mode == "prompt":
        return None
    if wire.schema_mode == "json_object":
        return {"type": "json_object"}
    named = {"name": "answer", "strict": True, "schema": inlined(schema)}
    return {"type": "json_schema", "json_schema": named}


def _messages(history: Sequence[Message], wire: Wire) -> list[Message]:
    messages = list(history)
    if wire.system_role == "user" and messages[0]["role"] == "system":
        joined = f"{messages[0]['content']}\n\n{messages[1]['content']}"
        messages[:2] = [{"role": "user", "content": joined}]
    if (wire.reasoning, wire.call_ids) == ("echo", "as_given"):
        return messages
    return [_reshaped(message, wire) for message in messages]


def _reshaped(original: Message, wire: Wire) -> Message:
    message, calls = dict(original), [dict(call) for call in original.get("tool_calls", ())]
    if wire.reasoning == "drop":
        message = {key: message[key] for key in _BASIC_KEYS if key in message}
        calls = [{key: call[key] for key in _BASIC_CALL_KEYS} for call in calls]
    if wire.reasoning == "blank" and message["role"] == "assistant":
        message.setdefault("reasoning_content", "")
    if wire.call_ids == "nine":
        calls = [call | {"id": nine_character_id(call["id"])} for call in calls]
        if "tool_call_id" in message:
            message["tool_call_id"] = nine_character_id(message["tool_call_id"])
    return message | {"tool_calls": calls} if calls else message
