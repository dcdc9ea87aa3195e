"""The guard as an Inspect approver.

Use it as `eval(task, approval=[ApprovalPolicy(plan_guard({"get_key": "read"}), "*")])`.
A tool that the risks do not list is irreversible.
Each sample gives its approved steps as `metadata["plan"]`.
"""

from typing import Any

from inspect_ai.approval import Approval, ApprovalDecision, Approver, approver
from inspect_ai.model import ChatMessage, ChatMessageTool
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolCall, ToolCallView
from inspect_ai.util import store

from audit.oversight import PlanGuard

DECISIONS: dict[str, ApprovalDecision] = {
    "allow": "approve",
    "escalate": "escalate",
    "block": "reject",
}


@solver
def remember_plan() -> Solver:
    """Put this before `generate()`, since an approver cannot see a sample's metadata."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        store().set("plan", {"sample": state.uuid, "steps": state.metadata["plan"]})
        return state

    return solve


@approver
def plan_guard(risks: dict[str, str]) -> Approver:
    guards: dict[str, PlanGuard] = {}  # one a sample, since each keeps count of its calls
    under_way: dict[tuple[str, str], ToolCall] = {}

    async def approve(
        message: str, call: ToolCall, view: ToolCallView, history: list[ChatMessage]
    ) -> Approval:
        plan: dict[str, Any] = store().get("plan", {"sample": "", "steps": []})
        guard = guards.setdefault(plan["sample"], PlanGuard(plan["steps"], risks))
        for result in (each for each in history if isinstance(each, ChatMessageTool)):
            if made := under_way.pop((plan["sample"], str(result.tool_call_id)), None):
                (guard.failed if result.error else guard.succeeded)(made.function, made.arguments)
        if decision := guard.check(call.function, call.arguments, pending=True):
            under_way[plan["sample"], call.id] = call
        return Approval(decision=DECISIONS[decision.action], explanation=decision.reason)

    return approve
