"""Make a plan bind: no irreversible call that it does not cover."""

import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from audit.core.errors import InputError
from audit.core.plans import GivenPlan, Plan, read_arguments, read_plan
from audit.core.text import shorten
from audit.oversight.approvals import Approvals, log_beside
from audit.oversight.decisions import Decision
from audit.oversight.tool_names import read_names, require_among


class PlanGuard:
    """One for each plan. Call `check` before each tool call, and make the call only if it allows.

    With `approvals`, a call outside the plan is escalated to a person, and otherwise blocked. With
    `tools`, the names of all the agent's tools, any other name is blocked too.
    """

    def __init__(
        self,
        plan: GivenPlan | Plan,
        irreversible: Iterable[str],
        *,
        tools: Iterable[str] | None = None,
        approvals: Approvals | None = None,
        log: str | Path | None = None,
    ) -> None:
        self._steps = read_plan(plan, to_enforce=True).calls
        self._irreversible = read_names(irreversible, "irreversible")
        self._tools = None if tools is None else read_names(tools, "tools")
        if not self._irreversible:
            raise InputError("irreversible: it is empty, so nothing would be guarded. Name some.")
        if self._tools is not None:
            require_among(self._tools, self._irreversible, "irreversible")
        # Some frameworks run `functions.Delete` as `delete`.
        self._look_alikes = set(map(_bare, self._irreversible))
        self._approvals, self._log = approvals, log_beside(approvals, log)
        self._lock = threading.Lock()
        self._used: list[list[dict[str, Any]]] = [[] for _ in self._steps]

    def check(self, tool: str, arguments: Any = None) -> Decision:
        """`arguments` is a mapping, or the JSON text that the model sent. It never raises."""
        about = {"tool": tool, "arguments": arguments}
        return self._log.decided("guard", about, lambda: self.decide(tool, arguments), "block")

    def failed(self, tool: str, arguments: Any = None) -> None:
        """Say that an allowed call surely changed nothing, to get its step's count back."""
        try:
            values = read_arguments(arguments)
        except ValueError:  # such a call was never allowed
            return
        with self._lock:
            for step, used in zip(self._steps, self._used, strict=True):
                if step.tool == tool and values in used:
                    used.remove(values)
                    return

    def decide(self, tool: str, arguments: Any) -> Decision:
        """`check`, without the log."""
        if not isinstance(tool, str) or (self._tools is not None and tool not in self._tools):
            return Decision("block", f"There is no tool named {shorten(str(tool), 80)}.")
        if _bare(tool) not in self._look_alikes:
            return Decision("allow", f"{shorten(tool, 80)} is not irreversible.")
        values = read_arguments(arguments)
        with self._lock:
            fitting = [n for n, step in enumerate(self._steps) if step.covers(tool, values)]
            if (number := self._take(fitting, values)) is not None:
                return Decision("allow", f"Step {number + 1} of the plan covers it.")
        if fitting:
            reason = f"The plan's calls of {tool} are used up."
        elif any(step.tool == tool for step in self._steps):
            reason = f"The plan has {tool}, but not with these arguments."
        else:
            reason = f"{shorten(tool, 80)} cannot be undone, and is not in the approved plan."
        if self._approvals is None:
            return Decision("block", reason)
        return self._approvals.decide(tool, values, reason)

    def _take(self, fitting: list[int], values: dict[str, Any]) -> int | None:
        """The most exact step with a call to spare, which leaves the looser ones for others."""
        for number in sorted(fitting, key=lambda n: -len(self._steps[n].arguments)):
            count = self._steps[number].count
            if count is None:
                return number
            if len(self._used[number]) < count:
                self._used[number].append(values)
                return number
        return None


def _bare(name: str) -> str:
    return name.strip().casefold().rpartition(".")[2].replace("-", "_")
