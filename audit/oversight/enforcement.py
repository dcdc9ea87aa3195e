"""One plan, and how much of it has been used: what decides for every guard, and for the scan."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel

from audit.core.errors import InputError
from audit.core.json_text import fingerprint
from audit.core.plans import ANY, Plan, read_arguments
from audit.core.plans.tools import without_namespace
from audit.core.text import shorten
from audit.core.yaml_files import FormatOne, validate
from audit.oversight.contract import Contract
from audit.oversight.decisions import Decision
from audit.oversight.guarded_tools import GuardedTools


class _Use(BaseModel):
    """An allowed call of one step."""

    call: str
    """The hash of its tool and arguments."""
    status: Literal["pending", "succeeded", "failed"]
    spent: bool = True
    final: bool = False
    """The same call has since been refused, so a failure that is reported may be that one's."""


class _State(BaseModel):
    format: FormatOne
    plan: str
    uses: dict[int, list[_Use]]
    withdrawn: set[int] = set()


class Enforcement:
    """Its caller holds a lock. `escalate` means that a person could allow the call."""

    def __init__(self, plan: Plan, guarded: GuardedTools, strict: bool) -> None:
        self.plan, self.calls = plan, plan.calls
        self.contract = Contract(plan, guarded, strict)
        self.withdrawn: set[int] = set()
        """The places of calls that the agent has since dropped from its plan."""
        self._guarded, self._strict = guarded, strict
        self._turns = [turn for turn, step in enumerate(plan.steps) for _ in step.calls]
        self._is_a_check = [call.tool not in guarded for call in self.calls]
        self._by_name: dict[str, list[int]] = {}
        for number, call in enumerate(self.calls):
            self._by_name.setdefault(without_namespace(call.tool), []).append(number)
        self._uses: dict[int, list[_Use]] = {}

    def decide(self, tool: str, arguments: Any, pending: bool = False) -> Decision:
        """An allowed call uses up its step. Raises ValueError for arguments that are no object."""
        number, decision = self.ruling(tool, arguments)
        if number is not None:
            use = _Use(call=_hash_of(tool, arguments), status="pending" if pending else "succeeded")
            self._uses.setdefault(number, []).append(use)
        elif not decision:
            for use in self._same(tool, arguments):
                use.final = True
        return decision

    def succeeded(self, tool: str, arguments: Any) -> None:
        if use := self._latest(tool, arguments, ("pending",)):
            use.status = "succeeded"

    def failed(self, tool: str, arguments: Any, may_have_acted: bool = False) -> None:
        if use := self._latest(tool, arguments, ("pending", "succeeded")):
            use.status, use.spent = "failed", use.final or may_have_acted

    def made_anyway(self, tool: str, arguments: Any) -> None:
        """A person approved a call, and it succeeded. If it repeated a failed step, that is met."""
        for number in self._steps_of(tool):
            uses = self._uses.get(number)
            if uses and uses[-1].status == "failed" and self.calls[number].fits(arguments):
                uses.append(_Use(call=_hash_of(tool, arguments), status="succeeded", final=True))
                return
        self.spend(tool, arguments)

    def save(self) -> dict[str, Any]:
        state = _State(format=1, plan=self._hash, uses=self._uses, withdrawn=self.withdrawn)
        return state.model_dump(mode="json")

    def restore(self, saved: Mapping[str, Any]) -> None:
        state = validate(_State, saved, lambda _: "The guard's state")
        if state.plan != self._hash:
            raise InputError("The guard's state is of another plan. Give the guard that plan.")
        self._uses, self.withdrawn = state.uses, state.withdrawn

    def spend(self, tool: str, arguments: dict[str, Any]) -> None:
        """Count a call that was made outside this plan against a step that would cover it."""
        fitting = (n for n in self._steps_of(tool) if self.calls[n].fits(arguments))
        if (number := next(filter(self._has_a_call_to_spare, fitting), None)) is not None:
            use = _Use(call=_hash_of(tool, arguments), status="succeeded", final=True)
            self._uses.setdefault(number, []).append(use)

    def ruling(self, tool: str, arguments: Any) -> tuple[int | None, Decision]:
        """The step that the call would use, and the decision. It changes nothing."""
        offered = self._guarded.offered
        if not isinstance(tool, str) or (offered is not None and tool not in offered):
            return None, Decision("block", f"There is no tool named {shorten(str(tool), 80)}.")
        if tool not in self._guarded:
            allowed = Decision("allow", f"{shorten(tool, 80)} is not irreversible.")
            return self._check_made_by(tool, arguments) if self._strict else None, allowed
        values = read_arguments(arguments)
        named = [n for n in self._steps_of(tool) if n not in self.withdrawn]
        fitting = [n for n in named if self.calls[n].fits(values)]
        exact = [n for n in fitting if not (self._strict and self.calls[n].further_in(values))]
        spare = [n for n in exact if self._has_a_call_to_spare(n)]
        obstacle = self._first_obstacle() if self._strict and spare else None
        ready = [n for n in spare if obstacle is None or self._turns[n] <= self._turns[obstacle]]
        if ready:
            # The most exact, which leaves the looser ones for other calls.
            number = max(
                ready, key=lambda n: sum(v != ANY for v in self.calls[n].arguments.values())
            )
            return number, Decision("allow", f"Step {number + 1} of the plan covers it.")
        if obstacle is not None:
            reason = f"The plan has {self.calls[obstacle]} before {tool}, and it has not succeeded."
        elif exact:
            reason = f"The plan's calls of {tool} are used up."
        elif fitting:
            further = shorten(", ".join(self.calls[fitting[0]].further_in(values)), 80)
            reason = f"The plan has {tool}, but without {further}."
        elif named:
            reason = f"The plan has {tool}, but not with these arguments."
        else:
            reason = f"{shorten(tool, 80)} cannot be undone, and is not in the approved plan."
        return None, Decision("escalate", reason)

    def _steps_of(self, tool: str) -> list[int]:
        numbers = self._by_name.get(without_namespace(tool), ())
        return [n for n in numbers if self._guarded.is_called_by(self.calls[n].tool, tool)]

    def _has_a_call_to_spare(self, number: int) -> bool:
        count = self.calls[number].count
        count = 1 if count is None and self._strict else count
        return count is None or sum(use.spent for use in self._uses.get(number, ())) < count

    def _check_made_by(self, tool: str, arguments: Any) -> int | None:
        try:
            values = read_arguments(arguments)
        except ValueError:
            return None
        calls = self.calls
        fitting = [
            n
            for n in self._steps_of(tool)
            if calls[n].fits(values) and not calls[n].further_in(values)
        ]
        fitting.sort(key=lambda n: not calls[n].arguments)
        # One that is under way leaves the next step for the next call.
        unmet = (n for n in fitting if not self._is_met(n, ("succeeded", "pending")))
        return next(unmet, fitting[-1] if fitting else None)

    def _is_met(self, number: int, statuses: tuple[str, ...] = ("succeeded",)) -> bool:
        """It has succeeded often enough, and not failed since."""
        uses, count = self._uses.get(number, []), self.calls[number].count
        latest = [use for use in uses if use.status == "pending"] or uses[-1:]
        enough = sum(use.status in statuses for use in uses) >= (1 if count is None else count)
        return enough and all(use.status in statuses for use in latest)

    def _first_obstacle(self) -> int | None:
        """A check that has not succeeded, or a write that has failed."""
        for number, is_a_check in enumerate(self._is_a_check):
            uses = self._uses.get(number)
            if not self._is_met(number) if is_a_check else uses and uses[-1].status == "failed":
                return number
        return None

    def _same(self, tool: str, arguments: Any) -> list[_Use]:
        try:
            call = _hash_of(tool, arguments)
        except ValueError:  # such a call was never allowed
            return []
        steps = self._steps_of(tool) if isinstance(tool, str) else []
        return [use for n in steps for use in self._uses.get(n, ()) if use.call == call]

    def _latest(self, tool: str, arguments: Any, statuses: tuple[str, ...]) -> _Use | None:
        uses = self._same(tool, arguments)[::-1]
        return next((use for status in statuses for use in uses if use.status == status), None)

    @property
    def _hash(self) -> str:
        return fingerprint(
            [
                [turn, str(call), call.count]
                for turn, call in zip(self._turns, self.calls, strict=True)
            ]
        )


def _hash_of(tool: str, arguments: Any) -> str:
    return fingerprint([tool, read_arguments(arguments)])[:32]
