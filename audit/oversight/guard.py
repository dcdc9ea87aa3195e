"""Make a plan bind: no irreversible call that it does not cover."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from audit.oversight.approvals import Approvals, log_beside
from audit.oversight.contract import Contract, plan_to_enforce
from audit.oversight.decisions import Decision
from audit.oversight.enforcement import Enforcement
from audit.oversight.guarded_tools import GivenIrreversible, GuardedTools
from audit.plans import GivenPlan, Plan, read_arguments
from audit.plans.effects import GivenTools
from audit.plans.reading import Reader


class PlanGuard:
    """One for each plan. Call `check` before each tool call, and make the call only if it allows.

    With `approvals`, a call outside the plan is escalated to a person, and otherwise blocked. With
    `tools`, the names or definitions of all the agent's tools, any other name is blocked too.
    `strict=False` lifts the plan's order, its one call for each step, and its hold on options.
    """

    def __init__(
        self,
        plan: GivenPlan | Plan | Contract,
        irreversible: GivenIrreversible,
        *,
        tools: GivenTools | None = None,
        approvals: Approvals | None = None,
        log: str | Path | None = None,
        strict: bool = True,
        reader: Reader | None = None,
    ) -> None:
        guarded = GuardedTools(irreversible, tools)
        self._rules = Enforcement(plan_to_enforce(plan, guarded, reader), guarded, strict)
        self._approvals, self._log = approvals, log_beside(approvals, log)
        self._lock = threading.Lock()

    @property
    def contract(self) -> Contract:
        return self._rules.contract

    def check(self, tool: str, arguments: Any = None, *, pending: bool = False) -> Decision:
        """`arguments` is a mapping, or the JSON text that the model sent. It never raises.

        An allowed call is taken to succeed unless `failed` is called. A `pending` one is not,
        until `succeeded` is called: use that if calls run side by side.
        """
        about = {"tool": tool, "arguments": arguments}
        return self._log.decided(
            "guard", about, lambda: self.decide(tool, arguments, pending), "block"
        )

    def succeeded(self, tool: str, arguments: Any = None, result: Any = None) -> None:
        """With a look-up's `result`, the write after it is held to what it returned."""
        with self._lock:
            self._rules.succeeded(tool, arguments, result)

    def failed(self, tool: str, arguments: Any = None) -> None:
        """Say that an allowed call surely changed nothing, to get its step's count back."""
        with self._lock:
            self._rules.failed(tool, arguments)

    def save(self) -> dict[str, Any]:
        """What it has allowed so far, as JSON values. It holds hashes, and no arguments."""
        with self._lock:
            return self._rules.save()

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Into a guard of the same plan. Raises InputError otherwise."""
        with self._lock:
            self._rules.restore(saved)

    def decide(self, tool: str, arguments: Any, pending: bool = False) -> Decision:
        """`check`, without the log."""
        with self._lock:
            decision = self._rules.decide(tool, arguments, pending)
        if decision.action != "escalate":
            return decision
        if self._approvals is None:
            return Decision("block", decision.reason)
        values = read_arguments(arguments)
        if decision := self._approvals.decide(tool, values, decision.reason):
            with self._lock:
                self._rules.spend(tool, values)
        return decision
