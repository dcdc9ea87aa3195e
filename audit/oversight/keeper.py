"""A guard for an agent that writes its own plan, with a plan tool, as it works."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from audit.core.errors import AuditError
from audit.core.yaml_files import FormatOne, validate
from audit.oversight.contract import Contract, plan_to_enforce
from audit.oversight.decisions import Decision, Log
from audit.oversight.enforcement import Enforcement
from audit.oversight.guarded_tools import GivenIrreversible, GuardedTools
from audit.plans import GivenPlan, Plan, PlannedCall, read_arguments
from audit.plans.effects import GivenTools, without_namespace
from audit.plans.payloads import PLAN_TOOLS, TO_DO_TOOLS, after_call
from audit.plans.plan import ANY
from audit.plans.reading import Reader, reading_once

_READS_REMEMBERED = 50
_NO_PLAN = Plan(steps=())


class _State(BaseModel):
    format: FormatOne
    written: Any
    approved: Plan
    guard: dict[str, Any]
    made: list[tuple[str, dict[str, Any]]]
    by_approval: list[tuple[str, dict[str, Any]]] = []
    under_way: list[tuple[str, dict[str, Any]]] = []
    failed: list[tuple[str, dict[str, Any]]] = []


class PlanKeeper:
    """For each call: `needs_approval`, then `begin`, and if that allows it, `ended`.

    A plan that has an irreversible step takes a person's approval. So does a later one that would
    allow more, and so does a call outside the plan.
    """

    def __init__(
        self,
        irreversible: GivenIrreversible,
        *,
        plan_tool: str | None = None,
        plan: GivenPlan | Contract | None = None,
        tools: GivenTools | None = None,
        strict: bool = True,
        reader: Reader | None = None,
        log: str | Path | None = None,
    ) -> None:
        self._guarded = GuardedTools(irreversible, tools)
        self._plan_tool = plan_tool
        self._strict, self._reader, self._log = strict, reading_once(reader), Log(log)
        self._lock = threading.RLock()
        self._written: Any = None
        self._made: list[tuple[str, dict[str, Any]]] = []
        self._by_approval: list[tuple[str, dict[str, Any]]] = []
        self._under_way: list[tuple[str, dict[str, Any]]] = []
        self._failed: list[tuple[str, dict[str, Any]]] = []
        """Writes that may have acted, but that no later step may rest on."""
        given = _NO_PLAN if plan is None else plan_to_enforce(plan, self._guarded, self._reader)
        self._rules = self._rules_of(given)

    @property
    def contract(self) -> Contract:
        """Of the plan that is in force."""
        return self._rules.contract

    def is_a_plan_tool(self, tool: str) -> bool:
        return is_a_plan_tool(tool, self._plan_tool, self._guarded)

    def needs_approval(self, tool: str, arguments: Any = None) -> str | None:
        """What to ask a person before this call, if anything. It changes nothing."""
        with self._lock:
            try:
                if self.is_a_plan_tool(tool):
                    return self._question(self._proposed(tool, arguments)[1])
                _, decision = self._rules.ruling(tool, arguments)
            except (ValueError, AuditError):  # `begin` blocks it, and no approval would help
                return None
        return decision.reason if decision.action == "escalate" else None

    def begin(self, tool: str, arguments: Any = None, *, approved: bool = False) -> Decision:
        """Make the call only if this allows it. `approved`: a person said yes to this very call."""

        def decide() -> Decision:
            with self._lock:
                if self.is_a_plan_tool(tool):
                    return self._replan(tool, arguments, approved)
                _, ruling = self._rules.ruling(tool, arguments)
                if ruling.action != "escalate":
                    if ruling and tool in self._guarded:
                        self._under_way.append((tool, read_arguments(arguments)))
                    return self._rules.decide(tool, arguments, pending=True)
                if not approved:
                    return ruling
                self._by_approval.append((tool, read_arguments(arguments)))
                return Decision("allow", "A person approved it.")

        return self._log.decided("guard", {"tool": tool, "arguments": arguments}, decide, "block")

    def ended(
        self, tool: str, arguments: Any = None, *, ok: bool, ran: bool = True, result: Any = None
    ) -> None:
        """A write that ran and failed may have acted, so trying it again takes an approval."""
        try:
            values = read_arguments(arguments)
        except ValueError:  # such a call used no step
            return
        if self.is_a_plan_tool(tool):
            return
        may_have_acted = ran and tool in self._guarded
        with self._lock:
            if (tool, values) in self._under_way and (tool, values) not in self._by_approval:
                self._under_way.remove((tool, values))
            if (tool, values) in self._by_approval:
                self._by_approval.remove((tool, values))
                if ok:
                    self._rules.made_anyway(tool, values)
            elif ok:
                self._rules.succeeded(tool, values, result)
            else:
                self._rules.failed(tool, values, may_have_acted)
            if ok or may_have_acted:
                self._remember(tool, values)
            if may_have_acted and not ok:
                self._failed.append((tool, values))
            elif ok and (tool, values) in self._failed:
                self._failed = [each for each in self._failed if each != (tool, values)]

    def save(self) -> dict[str, Any]:
        """As JSON values. It holds the plan, and the arguments of calls."""
        with self._lock:
            approved, uses = self._rules.plan, self._rules.save()
            state = _State(
                format=1,
                written=self._written,
                approved=approved,
                guard=uses,
                made=self._made,
                by_approval=self._by_approval,
                under_way=self._under_way,
                failed=self._failed,
            )
            return state.model_dump(mode="json")

    def restore(self, saved: Mapping[str, Any]) -> None:
        state = validate(_State, saved, lambda _: "The guard's state")
        guard = self._rules_of(state.approved)
        guard.restore(state.guard)
        with self._lock:
            self._rules, self._written, self._made = guard, state.written, state.made
            self._by_approval, self._under_way = state.by_approval, state.under_way
            self._failed = state.failed

    def _remember(self, tool: str, arguments: dict[str, Any]) -> None:
        self._made.append((tool, arguments))
        reads = [n for n, (name, _) in enumerate(self._made) if name not in self._guarded]
        if len(reads) > _READS_REMEMBERED:
            del self._made[reads[0]]

    def _rules_of(self, plan: Plan) -> Enforcement:
        return Enforcement(plan, self._guarded, self._strict)

    def _read(self, written: Any) -> Plan:
        return plan_to_enforce(written, self._guarded, self._reader, seen_from_the_start=True)

    def _proposed(self, tool: str, arguments: Any) -> tuple[Any, Plan]:
        written = after_call(self._written, without_namespace(tool), read_arguments(arguments))
        return written, _NO_PLAN if written is None else self._read(written)

    def _question(self, plan: Plan) -> str | None:
        if not (added := self._compared(plan)[0]):
            return None
        contract = self._rules_of(plan).contract
        if not any(call.tool in self._guarded for call in self._rules.calls):
            return f"Approve this plan?\n{contract}"
        return f"The plan now also has {', '.join(map(str, added))}. Approve it?\n{contract}"

    def _compared(self, plan: Plan) -> tuple[list[PlannedCall], set[int]]:
        """Its writes that the approved plan lacks, and the approved writes that it has dropped."""
        return compared(self._rules.calls, plan.calls, self._guarded)

    def _replan(self, tool: str, arguments: Any, approved: bool) -> Decision:
        written, plan = self._proposed(tool, arguments)
        if (question := self._question(plan)) is None:
            self._written, self._rules.withdrawn = written, self._compared(plan)[1]
            for name, count in plan.claimed.items():  # taking a tick back undoes nothing
                self._rules.claimed[name] = max(count, self._rules.claimed.get(name, 0))
            return Decision("allow", "It allows no more than the approved plan.")
        if not approved:
            return Decision("escalate", question)
        self._written, self._rules = written, self._rules_of(plan)
        self._carry_over()
        return Decision("allow", "A person approved the plan.")

    def _carry_over(self) -> None:
        """A write that was begun stays spent. A check marked as done counts if it really was."""
        for tool, arguments in (*self._made, *self._under_way):
            if tool in self._guarded:
                self._rules.spend(tool, arguments)
            else:
                self._rules.recall(tool, arguments)
        for tool, arguments in self._failed:
            self._rules.failed(tool, arguments, may_have_acted=True)


def is_a_plan_tool(tool: str, plan_tool: str | None, guarded: GuardedTools) -> bool:
    """A usual name alone does not let an irreversible tool run unasked."""
    names = {tool, without_namespace(str(tool))}
    if plan_tool or names.isdisjoint(PLAN_TOOLS):
        return plan_tool in names
    is_unlisted = guarded.classes is not None and names.isdisjoint(guarded.classes)
    return tool not in guarded or (is_unlisted and bool(names & TO_DO_TOOLS))


def compared(
    approved: list[PlannedCall], proposed: list[PlannedCall], guarded: GuardedTools
) -> tuple[list[PlannedCall], set[int]]:
    unmatched = {n: call for n, call in enumerate(approved) if call.tool in guarded}
    added = []
    # The loosest first, since fewer approved steps can hold it.
    for call in sorted((c for c in proposed if c.tool in guarded), key=lambda c: len(c.arguments)):
        holders = [n for n, earlier in unmatched.items() if _holds(earlier, call)]
        if holders:
            del unmatched[max(holders, key=lambda n: len(unmatched[n].arguments))]
        else:
            added.append(call)
    return added, set(unmatched)


def _holds(approved: PlannedCall, call: PlannedCall) -> bool:
    if approved.tool != call.tool or (call.count or 1) > (approved.count or 1):
        return False
    return not approved.arguments or (
        bool(call.arguments)
        and call.arguments.keys() <= approved.arguments.keys()
        and all(
            want in (ANY, call.arguments.get(name)) for name, want in approved.arguments.items()
        )
    )
