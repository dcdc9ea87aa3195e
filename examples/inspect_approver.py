"""The guard as an Inspect approver.

Use it as `eval(task, approval=[ApprovalPolicy(plan_guard([...]), "*")])`.
Each sample gives its approved steps as `metadata["plan"]`.
"""

from typing import Any

from inspect_ai.approval import Approval, ApprovalDecision, Approver, approver
from inspect_ai.model import ChatMessage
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
def plan_guard(irreversible: list[str]) -> Approver:
    guards: dict[str, PlanGuard] = {}  # one a sample, since each keeps count of its calls

    async def approve(
        message: str, call: ToolCall, view: ToolCallView, history: list[ChatMessage]
    ) -> Approval:
        plan: dict[str, Any] = store().get("plan", {"sample": "", "steps": []})
        guard = guards.setdefault(plan["sample"], PlanGuard(plan["steps"], irreversible))
        decision = guard.check(call.function, call.arguments)
        return Approval(decision=DECISIONS[decision.action], explanation=decision.reason)

    return approve
