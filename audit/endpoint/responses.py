"""The Responses API, translated to and from chat completions, which the audit speaks."""

from collections.abc import Iterator
from typing import Any

from audit.core.records import Message

# A turn keeps the items that it came as, since reasoning must go back exactly as it was received.
_ITEMS = "response_items"
_ALIKE = ("temperature", "top_p", "tool_choice", "parallel_tool_calls", "cache")


def from_chat_body(chat: dict[str, Any], with_reasoning: bool) -> dict[str, Any]:
    body = {
        "model": chat["model"],
        "input": [item for message in chat["messages"] for item in _items(message)],
        # Nothing is kept on the server, so reasoning has to travel with each request.
        "store": False,
        **({"include": ["reasoning.encrypted_content"]} if with_reasoning else {}),
    }
    body |= {key: chat[key] for key in _ALIKE if key in chat}
    if isinstance(named := chat.get("tool_choice"), dict) and "function" in named:
        body["tool_choice"] = {"type": "function", **named["function"]}
    if effort := chat.get("reasoning_effort"):
        body["reasoning"] = {"effort": effort}
    if limit := chat.get("max_tokens") or chat.get("max_completion_tokens"):
        body["max_output_tokens"] = limit
    if wanted := chat.get("response_format"):
        body["text"] = {"format": {"type": wanted["type"], **wanted.get("json_schema", {})}}
    return body


def from_chat_extras(extra: dict[str, Any]) -> dict[str, Any]:
    """A config that was written for chat completions still holds after a move."""
    if "reasoning_effort" not in extra:
        return extra
    rest = {key: value for key, value in extra.items() if key != "reasoning_effort"}
    return {"reasoning": {"effort": extra["reasoning_effort"]}} | rest


def _items(message: Message) -> Iterator[dict[str, Any]]:
    if message["role"] == "tool":
        output = message["content"]
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": output}
        return
    calls = (
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls", ())
    )
    if _ITEMS not in message and message.get("content"):
        yield {"role": message["role"], "content": message["content"]}
    for item in message.get(_ITEMS, ()):
        if item["type"] != "function_call":
            yield item
        elif (repaired := next(calls, None)) is not None:
            yield item | repaired
    yield from calls


def as_chat_completion(response: dict[str, Any]) -> dict[str, Any]:
    """Without `choices` if this is no response at all."""
    items = response.get("output")
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return {}
    calls, parts = [], []
    for item in items:
        if item.get("type") == "function_call":
            function = {"name": item.get("name"), "arguments": item.get("arguments")}
            calls.append({"id": item.get("call_id"), "function": function})
        elif item.get("type") == "message" and isinstance(item.get("content"), list):
            parts += item["content"]
        else:
            parts.append({"type": item.get("type")})  # reasoning, or else reported as unknown
    details = response.get("incomplete_details")
    finish = details.get("reason") if isinstance(details, dict) else response.get("status")
    message = {"content": parts, "tool_calls": calls, _ITEMS: items}
    return {
        **{key: response.get(key) for key in ("id", "model", "provider", "system_fingerprint")},
        "choices": [{"message": message, "finish_reason": finish}],
        "usage": response.get("usage"),
    }
