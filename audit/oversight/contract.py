"""A plan as the short contract that an approver signs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit.core.files import explaining_disk_errors, replace_file
from audit.core.text import counted, printable, user_path
from audit.oversight.guarded_tools import GuardedTools
from audit.plans import ANY, GivenPlan, Plan, PlannedCall, Step, read_plan
from audit.plans.reading import Reader


@dataclass(frozen=True)
class Contract:
    """Print it for a person. A guard, the gate and the lint take the JSON that it saves."""

    _plan: Plan
    _guarded: GuardedTools
    _strict: bool

    @property
    def unresolved(self) -> tuple[str, ...]:
        return self._plan.unresolved

    def as_json(self) -> dict[str, Any]:
        return {"format": 1, **self._plan.model_dump(mode="json", exclude_defaults=True)}

    def save(self, path: str | Path) -> None:
        with explaining_disk_errors(user_path(path)):
            replace_file(user_path(path), json.dumps(self.as_json(), indent=2) + "\n")

    def __str__(self) -> str:
        allowed, plan = list(self._allowed()), self._plan
        lines = ["The agent may make these irreversible calls, and no others:", *allowed]
        lines = lines if allowed else ["The agent may make no irreversible call."]
        if plan.ruled_out:
            lines.append(f"Ruled out: {', '.join(plan.ruled_out)}.")
        if plan.unresolved:
            lines.append("Not tied to a tool, and so allowing nothing:")
            lines += [f"  - {' '.join(text.split())}" for text in plan.unresolved]
        return printable("\n".join(lines))

    def _allowed(self) -> Iterator[str]:
        checks: dict[str, None] = {}
        number = 0
        for step in self._plan.steps:
            for call in (c for c in step.calls if c.tool in self._guarded and c.count != 0):
                number += 1
                yield f"  {number}. {call}"
                yield f"     {self._terms(call, list(checks))}"
            checks |= {
                str(c): None
                for c in step.calls
                if (c.done and c.count == 0) or (c.tool not in self._guarded and c.count != 0)
            }

    def _terms(self, call: PlannedCall, checks: list[str]) -> str:
        count = call.count or (1 if self._strict else None)
        times = {None: "Any number of times", 1: "Once"}.get(
            count
        ) or f"Up to {counted(count or 0, 'time')}"
        free = [name for name, wanted in call.arguments.items() if wanted == ANY]
        if not call.arguments and self._strict:
            arguments = "on any record, with no option set"
        elif not call.arguments:
            arguments = "with any arguments, on any record"
        else:
            arguments = f"with any {' and any '.join(free)}, and " if free else "with "
            arguments += "no other arguments" if self._strict else "any other arguments"
        latest = [*(["..."] if len(checks) > 5 else []), *checks[-5:]]
        waits = f", only after {', '.join(latest)} succeeded" if checks and self._strict else ""
        return f"{times}, {arguments}{waits}."


def plan_to_enforce(
    given: GivenPlan | Plan | Contract,
    guarded: GuardedTools,
    reader: Reader | None,
    seen_from_the_start: bool = False,
) -> Plan:
    """Steps that are ticked off stay, since later ones wait for them.

    Unless the guard has seen every call, a write among them may have been made, and allows none.
    """
    written = given.as_json() if isinstance(given, Contract) else given
    plan = read_plan(written, to_enforce=True, tools=guarded.known, reader=reader, with_done=True)
    if seen_from_the_start:
        return plan

    def unrepeatable(step: Step) -> Step:
        calls = (
            call.model_copy(update={"count": 0}) if call.done and call.tool in guarded else call
            for call in step.calls
        )
        return step.model_copy(update={"calls": tuple(calls)})

    return plan.model_copy(update={"steps": tuple(map(unrepeatable, plan.steps))})
