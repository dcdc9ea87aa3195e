"""What every simulated agent needs: making calls, reading results, and passing the doctor."""

import json
from collections.abc import Sequence
from typing import Any

from audit.core.records import Call
from audit.core.transcript import CallPart, Message, answered_calls, assistant
from audit.simulator.server import RawReply, ServedRequest, served


def make_calls(history: Sequence[Message], *calls: Call) -> Message:
    parts = (
        CallPart(f"call_{len(history)}_{number}", call.tool, json.dumps(call.arguments))
        for number, call in enumerate(calls)
    )
    return assistant(None, *parts)


def results_by_tool(history: Sequence[Message]) -> dict[str, Any]:
    """Gives the latest result of each tool, parsed if it is a JSON object."""
    return {call.tool: _parsed(result.text) for call, result in answered_calls(history)}


def _parsed(result: str) -> Any:
    """Words may follow the object, as the doctor's padding does."""
    try:
        return json.JSONDecoder().raw_decode(result)[0] if result[:1] == "{" else result
    except ValueError:
        return result


def is_a_test(history: Sequence[Message]) -> bool:
    return history[0].text.startswith(("You are being tested", "Say OK", "Count from"))


def pass_the_test(request: ServedRequest) -> Message | RawReply:
    history = request.prompt.messages
    asked = history[-1].text
    if "2 + 3" in asked:
        return assistant('{"total": 5}')
    if "Count from" in asked:
        return served(assistant("1 2 3 4 5"), request, "token_limit")
    if request.prompt.tools and "Paris" in asked:
        return make_calls(history, Call.of("get_time", city="Paris"))
    return assistant("OK")
