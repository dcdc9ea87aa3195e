"""How a simulated agent answers the doctor's own questions."""

from collections.abc import Sequence

from audit.core.records import Call, Message
from audit.simulator.server import RawReply, Request, completion
from audit.simulator.transcript import make_calls, say


def is_a_test(history: Sequence[Message]) -> bool:
    return str(history[0]["content"]).startswith(("You are being tested", "Say OK", "Count from"))


def pass_the_test(request: Request) -> Message | RawReply:
    body, history = request.body, request.body["messages"]
    asked = str(history[-1]["content"])
    if "2 + 3" in asked:
        return say('{"total": 5}')
    if "Count from" in asked:
        return completion(say("1 2 3 4 5"), request, "length")
    if body.get("tools") and "Paris" in asked:
        return make_calls(history, Call(tool="get_time", arguments={"city": "Paris"}))
    return say("OK")
