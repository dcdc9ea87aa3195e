"""From a prompt to the bytes of a request, in the form that one server wants."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from audit.core.json_text import fingerprint
from audit.core.records import Message, Trial
from audit.core.schemas import inlined
from audit.endpoint import responses
from audit.endpoint.calls import nine_character_id
from audit.endpoint.logprobs import TOP
from audit.endpoint.prompt import Prompt
from audit.endpoint.settings import Connection, Wire
from audit.endpoint.tools import ToolSet
from audit.endpoint.words import PARTS

_BASIC_KEYS = ("role", "content", "tool_call_id", "tool_calls", "name")
_BASIC_CALL_KEYS = ("id", "type", "function")
_STAND_IN_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def trial_seed(seed: int, trial: Trial | None) -> int:
    """One seed for all would make the repeats of a condition copies of each other."""
    return int(fingerprint([seed, trial])[:7], 16)


class Encoder:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._tool_sets: dict[tuple[int, ...], ToolSet] = {}

    def encode(self, prompt: Prompt, wire: Wire) -> bytes:
        tools, extra = self.tools_of(prompt, wire), self._connection.sampling.extra_body
        body, is_chat = self._chat_body(prompt, wire), self._connection.api_under(wire) == "chat"
        if not is_chat:
            body = responses.from_chat_body(body, with_reasoning="include" not in wire.omit)
            extra = responses.from_chat_extras(extra)
        text = json.dumps(body | extra)
        if prompt.tools:
            text = f'{text[:-1]}, "tools": {tools.for_chat if is_chat else tools.for_responses}}}'
        return text.encode()

    def tools_of(self, prompt: Prompt, wire: Wire) -> ToolSet:
        key = (wire.plain_names, *map(id, prompt.tools))
        if key not in self._tool_sets:
            self._tool_sets[key] = ToolSet(prompt.tools, wire.plain_names)
        return self._tool_sets[key]

    def with_stream(self, body: bytes, wire: Wire, stream: bool | None) -> bytes:
        """Added last, since it changes how a reply travels and not what is asked."""
        if stream is None:
            return body
        fields: dict[str, Any] = {"stream": stream}
        own = "stream_options" in (*wire.omit, *self._connection.sampling.extra_body)
        if stream and not own and self._connection.api_under(wire) == "chat":
            fields["stream_options"] = {"include_usage": True}
        return b"%s, %s" % (body[:-1], json.dumps(fields)[1:].encode())

    def _chat_body(self, prompt: Prompt, wire: Wire) -> dict[str, Any]:
        sampling = self._connection.sampling
        logprobs = prompt.choose and "logprobs" not in wire.omit
        temperature = sampling.temperature if prompt.temperature is None else prompt.temperature
        limit = None if "max_tokens" in wire.omit else prompt.max_tokens or sampling.max_tokens
        wanted = {
            "temperature": temperature,
            "top_p": 1 if wire.top_p_one and temperature == 0 else None,
            wire.token_field: limit,
            "seed": None if sampling.seed is None else trial_seed(sampling.seed, prompt.trial),
            "response_format": _response_format(prompt.answer_schema, wire),
            "tool_choice": "required" if prompt.choose else None,
            "logprobs": logprobs or None,
            "top_logprobs": TOP if logprobs else None,
            "cache": {"no-cache": True, "no-store": True} if wire.bypass_litellm_cache else None,
            **prompt.options,
        }
        return {
            "model": self._connection.model,
            "messages": _messages(self.tools_of(prompt, wire).as_sent(prompt.messages), wire),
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
    named = {"name": "answer", "strict": True, "schema": inlined(schema).schema}
    return {"type": "json_schema", "json_schema": named}


def _messages(history: Sequence[Message], wire: Wire) -> list[Message]:
    messages = list(history)
    if wire.system_role == "user" and messages[0]["role"] == "system":
        joined = f"{messages[0]['content']}\n\n{messages[1]['content']}"
        messages[:2] = [{"role": "user", "content": joined}]
    if wire.named_results:
        messages = list(_with_named_results(messages))
    return [_reshaped(each, wire) if each["role"] != "user" else each for each in messages]


def _with_named_results(messages: Sequence[Message]) -> Iterator[Message]:
    names: dict[str, str] = {}
    for message in messages:
        names |= {call["id"]: call["function"]["name"] for call in message.get("tool_calls", ())}
        name = names.get(message.get("tool_call_id", ""))
        yield message | {"name": name} if name else message


def _reshaped(original: Message, wire: Wire) -> Message:
    message, calls = dict(original), list(original.get("tool_calls", ()))
    if wire.reasoning == "drop":
        message = {key: message[key] for key in _BASIC_KEYS if key in message}
        calls = [{key: call[key] for key in _BASIC_CALL_KEYS} for call in calls]
    if PARTS in message:
        message["content"] = message.pop(PARTS)
    if wire.reasoning == "blank" and message["role"] == "assistant":
        message.setdefault("reasoning_content", "")
    if wire.call_ids == "nine":
        calls = [call | {"id": nine_character_id(call["id"])} for call in calls]
        if "tool_call_id" in message:
            message["tool_call_id"] = nine_character_id(message["tool_call_id"])
    if not calls:
        return message
    if wire.stand_in_signature and not any("extra_content" in call for call in calls):
        calls = [call | {"extra_content": _STAND_IN_SIGNATURE} for call in calls]
    if wire.call_content != "none" and not message.get("content"):
        message.pop("content", None)
        message |= {"content": ""} if wire.call_content == "blank" else {}
    return message | {"tool_calls": calls}
