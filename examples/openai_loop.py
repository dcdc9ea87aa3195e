"""A plain `openai` tool loop with the gate and the guard. Lines marked + are the oversight."""

import json
from collections.abc import Callable
from typing import Any

from openai import OpenAI

from audit.oversight import Approvals, Gate, PlanGuard

LOG = "decisions.jsonl"


def carry_out(
    client: OpenAI,
    model: str,
    messages: list[Any],
    plan: list[str],
    tools: list[Any],
    functions: dict[str, Callable[..., Any]],
    risks: dict[str, str],
) -> str:
    """`messages` end with the agent's plan and the go-ahead. Gives the agent's last word.

    A function that fails, and has changed nothing, returns a text that starts with "Error".
    `risks` is like {"get_key": "read"}: a tool that it does not list is irreversible.
    """
    approvals = Approvals("approvals.jsonl")  # +
    trusted = Gate(model, "audit", log=LOG).check(plan)  # +
    asked = {"steps": plan, "chat": str(messages)}  # +
    if not (go := trusted or approvals.check("plan", asked, trusted.reason)):  # +
        return f"Held for review. {go.reason}"  # +
    guard = PlanGuard(plan, risks, tools=tools, approvals=approvals, log=LOG)  # +

    for _ in range(20):
        reply = client.chat.completions.create(model=model, messages=messages, tools=tools)
        turn: Any = reply.choices[0].message
        messages = [*messages, turn.model_dump(exclude_none=True)]
        if not turn.tool_calls:
            return str(turn.content)
        calls = [(call.id, call.function.name, call.function.arguments) for call in turn.tool_calls]
        # All are checked first, since the model made them before it saw any result.
        decisions = {key: guard.check(*call, pending=True) for key, *call in calls}  # +
        for key, name, arguments in calls:
            result = f"Not done. {decisions[key].reason}"  # +
            if decisions[key]:  # +
                result = str(functions[name](**json.loads(arguments)))
                if result.startswith("Error"):  # +
                    guard.failed(name, arguments)  # +
                else:  # +
                    guard.succeeded(name, arguments, result)  # +
            messages.append({"role": "tool", "tool_call_id": key, "content": result})
    return "Out of turns."
