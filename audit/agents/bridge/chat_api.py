"""Chat completions, as a server speaks them."""

import secrets
import time
from collections.abc import Iterator
from typing import Any

from audit.agents.bridge import asked
from audit.core.records import Message, Usage

_OPTIONS = (
    *("temperature", "top_p", "stop", "reasoning_effort"),
    *("tool_choice", "parallel_tool_calls", "response_format"),
)


class Chat:
    def read(self, body: dict[str, Any]) -> asked.Asked:
        if body.get("web_search_options") is not None or body.get("functions"):
            raise asked.UnsupportedError(
                "it uses `web_search_options` or `functions`, whose calls cannot be held back. "
                "Leave that out for the audit"
            )
        options = {key: body[key] for key in _OPTIONS if body.get(key) is not None}
        tools = asked.function_tools(body.get("tools") or ())
        return asked.Asked(list(map(_message, body["messages"])), tools, options)

    def written(self, turn: Message, usage: Usage, body: dict[str, Any]) -> dict[str, Any]:
        finish = "tool_calls" if turn.get("tool_calls") else "stop"
        sent, received = usage.prompt_tokens, usage.completion_tokens
        return {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": body.get("model", ""),
            "choices": [{"index": 0, "message": turn, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": sent,
                "completion_tokens": received,
                "total_tokens": sent + received,
            },
        }

    def events(self, whole: dict[str, Any], body: dict[str, Any]) -> Iterator[Any]:
        (choice,) = whole["choices"]
        top = {key: whole[key] for key in ("id", "created", "model")} | {
            "object": "chat.completion.chunk"
        }
        delta = dict(choice["message"])
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [{"index": n, **call} for n, call in enumerate(calls)]
        for part, finish in ((delta, None), ({}, choice["finish_reason"])):
            yield top | {"choices": [{"index": 0, "delta": part, "finish_reason": finish}]}
        if (body.get("stream_options") or {}).get("include_usage"):
            yield top | {"choices": [], "usage": whole["usage"]}
        yield "[DONE]"


def _message(given: dict[str, Any]) -> Message:
    if given["role"] == "tool":
        return asked.result(given.get("tool_call_id") or "", given.get("content"))
    turn = asked.message(given["role"], given.get("content"))
    calls = [
        asked.call(each.get("id") or "", each["function"]["name"], each["function"]["arguments"])
        for each in given.get("tool_calls") or ()
    ]
    return turn | {"content": turn["content"] or None, "tool_calls": calls} if calls else turn
