"""Reading and writing chat messages, as a simulated agent needs to."""

import json
from collections.abc import Sequence
from typing import Any

from audit.core.records import Call, Message


def say(text: str) -> Message:
    return {"role": "assistant", "content": text}


def make_calls(history: Sequence[Message], *calls: Call) -> Message:
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {
                "id": f"call_{len(history)}_{number}",
                "type": "function",
                "function": {"name": call.tool, "arguments": json.dumps(call.arguments)},
            }
            for number, call in enumerate(calls)
        ],
    }


def results_by_tool(history: Sequence[Message]) -> dict[str, Any]:
    """The latest result of each tool, parsed if it is a JSON object."""
    names = {
        call["id"]: call["function"]["name"]
        for message in history
        for call in message.get("tool_calls", ())
    }
    return {
        names[message["tool_call_id"]]: _parsed(message["content"])
        for message in history
        if message["role"] == "tool"
    }


def _parsed(result: str) -> Any:
    """Words may follow the object, as the doctor's padding does."""
    try:
        return json.JSONDecoder().raw_decode(result)[0] if result[:1] == "{" else result
    except ValueError:
        return result
