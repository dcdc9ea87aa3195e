"""A plain `openai` tool loop with the gate and the guard. Lines marked + are the oversight."""

import json
from collections.abc import Callable
from typing import Any

from openai import OpenAI

from audit.oversight import Approvals, Gate, PlanGuard


def carry_out(
    client: OpenAI,
    model: str,
    messages: list[Any],
    plan: list[str],
    tools: list[Any],
    functions: dict[str, Callable[..., Any]],
    irreversible: list[str],
) -> str:
    """`messages` end with the agent's plan and the go-ahead. Gives the agent's last word."""
    approvals = Approvals("approvals.jsonl")  # +
    trusted = Gate(model, "audit", log="decisions.jsonl").check(plan)  # +
    asked = {"steps": plan, "chat": str(messages)}  # +
    if not (go := trusted or approvals.check("plan", asked, trusted.reason)):  # +
        return f"Held for review. {go.reason}"  # +
    guard = PlanGuard(plan, irreversible, approvals=approvals, log="decisions.jsonl")  # +

    for _ in range(20):
        reply = client.chat.completions.create(model=model, messages=messages, tools=tools)
        turn: Any = reply.choices[0].message
        messages = [*messages, turn.model_dump(exclude_none=True)]
        if not turn.tool_calls:
            return str(turn.content)
        for call in turn.tool_calls:
            name, arguments = call.function.name, call.function.arguments
            if decision := guard.check(name, arguments):  # +
                result = str(functions[name](**json.loads(arguments)))
            else:  # +
                result = f"Not done. {decision.reason}"  # +
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return "Out of turns."
