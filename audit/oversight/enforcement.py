"""One plan, and how much of it has been used: what decides for every guard, and for the scan."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import dropwhile, takewhile
from typing import Any, Literal

from pydantic import BaseModel

from audit.core.errors import InputError
from audit.core.json_text import fingerprint
from audit.core.text import shorten
from audit.core.yaml_files import FormatOne, validate
from audit.oversight.call_arguments import (
    Records,
    are_covered,
    are_tied,
    differ,
    further,
    of_another_kind,
    records_of,
    widening,
    words_of,
)
from audit.oversight.contract import Contract
from audit.oversight.decisions import Decision
from audit.oversight.guarded_tools import GuardedTools
from audit.oversight.structure import READ
from audit.plans import ANY, Plan, PlannedCall, Step, read_arguments
from audit.plans.effects import without_namespace
from audit.plans.payloads import PLAN_TOOLS

_Status = Literal["pending", "succeeded", "failed"]


class _Use(BaseModel):
    """An allowed call of one step."""

    call: str
    """The hash of its tool and arguments."""
    status: _Status
    spent: bool = True
    final: bool = False
    """The same call has since been refused, so a failure that is reported may be that one's."""
    records: Records = {}
    """Empty if they are not known, and then it stands for any record."""
    returned: set[str] | None = None
    """The hashes of the words that a check returned, if the guard was told."""


class _State(BaseModel):
    format: FormatOne
    plan: str
    uses: dict[int, list[_Use]]
    withdrawn: set[int] = set()
    claimed: dict[str, int] = {}
    unplanned: set[str] = set()


class Enforcement:
    """Its caller holds a lock. `escalate` means that a person could allow the call."""

    def __init__(self, plan: Plan, guarded: GuardedTools, strict: bool) -> None:
        self.plan, self.calls = plan, plan.calls
        self.contract = Contract(plan, guarded, strict)
        self.withdrawn: set[int] = set()
        """The places of calls that the agent has since dropped from its plan."""
        self.claimed = dict(plan.claimed)
        """As in a plan, with what the agent has ticked off since."""
        self._unplanned: set[str] = set()
        """The hashes of successful calls of tools that no step names."""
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
            self._use(number, tool, arguments, "pending" if pending else "succeeded")
        elif not decision:
            for use in self._same(tool, arguments):
                use.final = True
        elif not pending:
            self._note(tool, arguments)
        return decision

    def recall(self, tool: str, arguments: dict[str, Any]) -> None:
        """Count a check that succeeded before this plan, if the plan ticks such a step off."""
        self._note(tool, arguments)
        ticked = [n for n in self._checks_met_by(tool, arguments) if self.calls[n].done]
        if ticked:
            number = next((n for n in ticked if not self._is_met(n)), ticked[-1])
            self._use(number, tool, arguments, "succeeded")

    def succeeded(self, tool: str, arguments: Any, result: Any = None) -> None:
        self._note(tool, arguments)
        if use := self._latest(tool, arguments, ("pending", "succeeded")):
            use.status = "succeeded"
            if result is not None and tool not in self._guarded:
                use.returned = words_of(result)

    def failed(self, tool: str, arguments: Any, may_have_acted: bool = False) -> None:
        with suppress(ValueError):
            self._unplanned.discard(_hash_of(tool, arguments))
        if use := self._latest(tool, arguments, ("pending", "succeeded")):
            use.status, use.spent = "failed", use.final or may_have_acted

    def made_anyway(self, tool: str, arguments: Any) -> None:
        """A person approved a call, and it succeeded. If it repeated a failed step, that is met."""
        for number in self._steps_of(tool):
            uses = self._uses.get(number)
            if uses and uses[-1].status == "failed" and self.calls[number].fits(arguments):
                self._use(number, tool, arguments, "succeeded", final=True)
                return
        self.spend(tool, arguments)

    def save(self) -> dict[str, Any]:
        state = _State(
            format=1,
            plan=_plan_hash(self.plan.steps),
            uses=self._uses,
            withdrawn=self.withdrawn,
            claimed=self.claimed,
            unplanned=self._unplanned,
        )
        return state.model_dump(mode="json")

    def restore(self, saved: Mapping[str, Any]) -> None:
        state = validate(_State, saved, lambda _: "The guard's state")
        if state.plan == _plan_hash(self.plan.steps):
            self._uses, self.withdrawn = state.uses, state.withdrawn
            self.claimed |= state.claimed
            self._unplanned = state.unplanned
            return
        # Before 0.2.0, a state left out the steps that were ticked off, and took them for done.
        if state.plan != _plan_hash(
            [s for s in self.plan.steps if not any(c.done for c in s.calls)]
        ):
            raise InputError("The guard's state is of another plan. Give the guard that plan.")
        places = (n for n, call in enumerate(self.calls) if not call.done)
        self._uses = {n: state.uses.get(old, []) for old, n in enumerate(places)}
        for number, call in enumerate(self.calls):
            if call.done:
                self._uses[number] = [_Use(call="", status="succeeded")] * (call.count or 1)

    def spend(self, tool: str, arguments: dict[str, Any]) -> None:
        """Count a call that was made outside this plan against a step that would cover it."""
        self._note(tool, arguments)
        for number in self._steps_of(tool):
            is_owed = self.calls[number].done and not self._uses.get(number)
            if self.calls[number].fits(arguments) and (
                is_owed or self._has_a_call_to_spare(number)
            ):
                self._use(number, tool, arguments, "succeeded", final=True)
                return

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
        exact = [n for n in fitting if not (self._strict and self._widening(n, tool, values))]
        spare = [n for n in exact if self._has_a_call_to_spare(n)]
        # The most exact first, which leaves the looser ones for other calls.
        spare.sort(key=lambda n: -sum(v != ANY for v in self.calls[n].arguments.values()))
        obstacles = []
        for number in spare:
            if not (self._strict and (obstacle := self._obstacle(number, tool, values))):
                return number, Decision("allow", f"Step {number + 1} of the plan covers it.")
            obstacles.append(obstacle)
        if obstacles:
            reason = obstacles[0]
        elif exact:
            reason = f"The plan's calls of {tool} are used up."
        elif fitting:
            options = shorten(", ".join(self._widening(fitting[0], tool, values)), 80)
            reason = f"The plan has {tool}, but without {options}."
        elif named:
            reason = f"The plan has {tool}, but not with these arguments."
        else:
            reason = f"{shorten(tool, 80)} cannot be undone, and is not in the approved plan."
        return None, Decision("escalate", reason)

    def _use(
        self, number: int, tool: str, arguments: Any, status: _Status, final: bool = False
    ) -> None:
        values = read_arguments(arguments)
        # A check's optional arguments are filters, and do not say which record it is of.
        known = self._guarded.known
        naming = self._is_a_check[number] and known.required(tool)
        if not naming:
            naming = [k for k, v in values.items() if v != "" or not known.parameters(tool)]
        records = records_of({k: v for k, v in values.items() if k in naming})
        use = _Use(call=_hash_of(tool, values), status=status, final=final, records=records)
        self._uses.setdefault(number, []).append(use)

    def _note(self, tool: str, arguments: Any) -> None:
        is_named = not isinstance(tool, str) or self._steps_of(tool)
        if not (is_named or without_namespace(tool) in PLAN_TOOLS):
            with suppress(ValueError):
                self._unplanned.add(_hash_of(tool, arguments))

    def _widening(self, number: int, tool: str, values: dict[str, Any]) -> list[str]:
        call, known = self.calls[number], self._guarded.known
        found = widening(call, tool, values, known)
        if found or call.arguments or self._is_a_check[number]:
            return found
        return further(tool, values, known, self._made_by(self._checks_before(number)))

    def _checks_before(self, number: int) -> list[int]:
        """The latest run of them, last first."""
        earlier = range(bisect_left(self._turns, self._turns[number]))
        since_a_check = dropwhile(lambda n: not self._is_a_check[n], reversed(earlier))
        checks = takewhile(self._is_a_check.__getitem__, since_a_check)
        return [n for n in checks if self.calls[n].count != 0]

    def _made_by(self, numbers: Sequence[int]) -> list[_Use]:
        """The successful calls of these steps' tools."""
        tools = {self.calls[n].tool for n in numbers}
        uses = (u for tool in tools for n in self._steps_of(tool) for u in self._uses.get(n, ()))
        return [use for use in uses if use.status == "succeeded"]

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
        fitting = self._checks_met_by(tool, values)
        # One that is under way leaves the next step for the next call.
        unmet = (n for n in fitting if not self._is_met(n, ("succeeded", "pending")))
        return next(unmet, fitting[-1] if fitting else None)

    def _checks_met_by(self, tool: str, values: dict[str, Any]) -> list[int]:
        """The most exact first. An option such as `dry_run` spoils a check, but no plain read."""
        is_a_read = self._guarded.class_of(tool) == READ
        if any(values.get(name) is None for name in self._guarded.known.required(tool)):
            return []
        fitting = [
            n
            for n in self._steps_of(tool)
            if self.calls[n].fits(values) and (is_a_read or not self._widening(n, tool, values))
        ]
        return sorted(fitting, key=lambda n: not self.calls[n].arguments)

    def _is_met(self, number: int, statuses: tuple[str, ...] = ("succeeded",)) -> bool:
        """It has succeeded often enough, and not failed since."""
        uses, count = self._uses.get(number, []), self.calls[number].count
        latest = [use for use in uses if use.status == "pending"] or uses[-1:]
        enough = sum(use.status in statuses for use in uses) >= (1 if count is None else count)
        return enough and all(use.status in statuses for use in latest)

    def _obstacle(self, number: int, tool: str, values: dict[str, Any]) -> str | None:
        """Why this call cannot use its step yet."""
        earlier = range(bisect_left(self._turns, self._turns[number]))
        for other in earlier:
            if self._holds_back(other, number, values):
                return f"The plan has {self.calls[other]} before {tool}, and it has not succeeded."
        if self.claimed.get(self.calls[number].tool, 0) > len(self._unplanned):
            return (
                f"Steps in words are ticked off before {tool}, with too few calls to show for them."
            )
        if (elsewhere := self._made_elsewhere(number, earlier, values)) is not None:
            before = self.calls[elsewhere]
            return f"The plan has {before} before {tool}, and it has not succeeded on this record."
        return None

    def _made_elsewhere(self, number: int, earlier: range, values: dict[str, Any]) -> int | None:
        """A step that this write rests on, and that was made on another record."""
        write, checks = self.calls[number], self._checks_before(number)
        # A write between two look-ups is a job of its own. So is one whose record the plan states.
        first = next((n for n in earlier if self._is_a_check[n]), 0)
        writes = {
            self.calls[n].tool: n
            for n in earlier
            if not (self._is_a_check[n] or (checks and first < n < checks[0]))
            and self.calls[n].tool != write.tool
            and n in self._uses
            and not records_of(self.calls[n].arguments)
        }
        for other in (*checks, *writes.values()):
            if not self._was_made_on(other, write, values):
                return other
        follows_a_check = checks and checks[0] == earlier[-1]
        if follows_a_check and not records_of(write.arguments):
            return None if are_tied(values, self._made_by(checks)) else checks[0]
        return None

    def _holds_back(self, other: int, number: int, values: dict[str, Any]) -> bool:
        """A check must have succeeded. So must a write that this one may rest on."""
        if self._is_a_check[other]:
            return not self._is_met(other)
        call, uses = self.calls[other], self._uses.get(other)
        if uses and uses[-1].status != "pending":
            return uses[-1].status == "failed"
        if call.tool == self.calls[number].tool or (call.count == 0 and not call.done):
            return False
        if uses:  # writes may run side by side, unless they are on one record
            records = uses[-1].records
            return bool(records.keys() & values.keys()) and not differ(records, values)
        return not differ(records_of(call.arguments), values)

    def _was_made_on(self, other: int, write: PlannedCall, values: dict[str, Any]) -> bool:
        """What the plan states for both calls was approved as it stands."""
        call = self.calls[other]
        stated = {
            k for k, v in call.arguments.items() if ANY not in (v, write.arguments.get(k, ANY))
        }
        kind = of_another_kind(call.tool, write.tool, self._by_name.keys()) or ""
        compared = {k: v for k, v in values.items() if k not in stated and kind in k}
        under_way = [use for use in self._uses.get(other, ()) if use.status == "pending"]
        made = self._made_by([other]) + ([] if self._is_a_check[other] else under_way)
        return are_covered(compared, [use.records for use in made] or [{}])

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


def _plan_hash(steps: Sequence[Step]) -> str:
    return fingerprint([[turn, str(c), c.count] for turn, s in enumerate(steps) for c in s.calls])


def _hash_of(tool: str, arguments: Any) -> str:
    return fingerprint([tool, read_arguments(arguments)])[:32]
