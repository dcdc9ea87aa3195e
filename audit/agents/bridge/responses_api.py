"""The Responses API, as a server speaks it."""

import secrets
import time
from collections.abc import Iterator
from typing import Any

from audit.agents.bridge import asked
from audit.core.records import Message, Usage

Item = dict[str, Any]


class Responses:
    """One for each rollout, since a request may refer to an earlier response or item."""

    def __init__(self) -> None:
        self._histories: dict[str, list[Item]] = {}
        self._items: dict[str, Item] = {}

    def read(self, body: dict[str, Any]) -> asked.Asked:
        for key in (key for key in ("conversation", "prompt", "background") if body.get(key)):
            raise asked.UnsupportedError(
                f"it uses `{key}`, which only the provider can serve. Leave that out for the audit"
            )
        messages = [asked.message("system", text)] if (text := body.get("instructions")) else []
        for item in self._input(body):
            _add(item, messages)
        return asked.Asked(messages, asked.function_tools(body.get("tools") or ()), _options(body))

    def _input(self, body: dict[str, Any]) -> list[Item]:
        given = body.get("input") or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        earlier = self._histories[key] if (key := body.get("previous_response_id")) else []
        return earlier + [
            self._items[i["id"]] if i.get("type") == "item_reference" else i for i in items
        ]

    def written(self, turn: Message, usage: Usage, body: dict[str, Any]) -> dict[str, Any]:
        output, name = list(_output(turn)), f"resp_{secrets.token_hex(12)}"
        self._histories[name] = self._input(body) + output
        self._items |= {item["id"]: item for item in output}
        return {
            "id": name,
            "object": "response",
            "created_at": int(time.time()),
            "status": "completed",
            "error": None,
            "incomplete_details": None,
            "model": body.get("model", ""),
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": usage.prompt_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": usage.completion_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.prompt_tokens + usage.completion_tokens,
            },
        }

    def events(self, whole: dict[str, Any], body: dict[str, Any]) -> Iterator[Any]:
        begun: Item = whole | {"status": "in_progress", "output": [], "usage": None}
        events: list[Item] = [
            {"type": kind, "response": begun} for kind in ("created", "in_progress")
        ]
        for place, item in enumerate(whole["output"]):
            events += ({"output_index": place, **event} for event in _item_events(item))
        for number, event in enumerate([*events, {"type": "completed", "response": whole}]):
            yield event | {"type": f"response.{event['type']}", "sequence_number": number}


def _add(item: Item, messages: list[Message]) -> None:
    kind = item.get("type", "message")
    if kind == "message":
        messages.append(asked.message(item["role"], item.get("content")))
    elif kind == "function_call":
        if not (messages and messages[-1]["role"] == "assistant"):
            messages.append({"role": "assistant", "content": None})
        made = asked.call(item["call_id"], item["name"], item["arguments"])
        messages[-1].setdefault("tool_calls", []).append(made)
    elif kind == "function_call_output":
        messages.append(asked.result(item["call_id"], item.get("output")))
    elif kind != "reasoning":
        raise asked.UnsupportedError(f"it sends an item of type '{kind}', which is not audited")


def _options(body: dict[str, Any]) -> dict[str, Any]:
    """As chat completions name them."""
    options = {key: body.get(key) for key in ("temperature", "top_p", "parallel_tool_calls")}
    choice, form = body.get("tool_choice"), dict((body.get("text") or {}).get("format") or {})
    named = isinstance(choice, dict) and {"type": "function", "function": {"name": choice["name"]}}
    options |= {
        "tool_choice": named or choice,
        "reasoning_effort": (body.get("reasoning") or {}).get("effort"),
    }
    if (kind := form.pop("type", "text")) != "text":
        options["response_format"] = {"type": kind, **({"json_schema": form} if form else {})}
    return {key: value for key, value in options.items() if value is not None}


def _output(turn: Message) -> Iterator[Item]:
    if turn["content"] or not turn.get("tool_calls"):
        part: Item = {"type": "output_text", "text": turn["content"] or "", "annotations": []}
        said = {"type": "message", "role": "assistant", "content": [part]}
        yield {"id": f"msg_{secrets.token_hex(12)}", "status": "completed", **said}
    for call in turn.get("tool_calls", ()):
        made = {"type": "function_call", "call_id": call["id"], **call["function"]}
        yield {"id": f"fc_{secrets.token_hex(12)}", "status": "completed", **made}


def _item_events(item: Item) -> Iterator[Item]:
    empty: Item = {"content": []} if item["type"] == "message" else {"arguments": ""}
    yield {"type": "output_item.added", "item": item | empty | {"status": "in_progress"}}
    if item["type"] == "message":
        (part,), within = item["content"], {"item_id": item["id"], "content_index": 0}
        yield {"type": "content_part.added", **within, "part": part | {"text": ""}}
        yield {"type": "output_text.delta", **within, "delta": part["text"], "logprobs": []}
        yield {"type": "output_text.done", **within, "text": part["text"], "logprobs": []}
        yield {"type": "content_part.done", **within, "part": part}
    else:
        whole = {"arguments": item["arguments"], "name": item["name"]}
        yield {
            "type": "function_call_arguments.delta",
            "item_id": item["id"],
            "delta": item["arguments"],
        }
        yield {"type": "function_call_arguments.done", "item_id": item["id"], **whole}
    yield {"type": "output_item.done", "item": item}
