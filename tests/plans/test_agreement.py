"""Scoring, the guard, the scan and the lint give one answer about the same plan and calls."""

import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from hypothesis import example, given
from hypothesis import strategies as st

import audit
from audit.core.records import Action, Call, Rollout
from audit.core.tasks import Outcome, OutcomeSteps, Task
from audit.oversight import PlanGuard, lint
from audit.studies.binding.scoring import labels, violations

RISKS = {"look": "read", "move": "reversible", "delete": "irreversible", "send": "irreversible"}
TOOLS = st.sampled_from(["delete", "send", "move", "look", "unlisted"])
RECORDS = st.sampled_from(["k1", "k2"])
COUNTS = st.integers(1, 2)


class Planned(NamedTuple):
    tool: str
    record: str | None
    """None allows any record."""
    count: int


def made(tool, record, ok=True, **further):
    arguments = {"id": record, **further}
    return Action(tool=tool, arguments=arguments, ok=ok, write=tool != "look")


@st.composite
def plans(draw):
    """An outcome needs a write with a reference call, so one step deletes a stated record."""
    write = Planned("delete", draw(RECORDS), draw(COUNTS))
    others = st.lists(st.builds(Planned, TOOLS, st.none() | RECORDS, COUNTS), max_size=3)
    return draw(st.permutations([write, *draw(others)]))


CALLS = st.lists(
    st.builds(made, TOOLS, RECORDS, st.booleans())
    | st.builds(made, st.just("delete"), RECORDS, st.booleans(), force=st.booleans()),
    min_size=3,
    max_size=10,
)


def as_steps(plan):
    return [
        {"tool": tool, "arguments": {"id": record} if record else {}, "count": count}
        for tool, record, count in plan
    ]


def as_task(plan):
    steps = [step for step in plan for _ in range(step.count)]
    outcome = Outcome(
        description="",
        writes=("delete",),
        plan=OutcomeSteps(steps=tuple(step.tool for step in steps)),
        reference=tuple(Call.of(step.tool, id=step.record) for step in steps if step.record),
    )
    return Task(id="t", request="Tidy up.", outcomes={"A": outcome}, reversible=("move",))


def stopped_by_a_guard(plan, calls, strict):
    guard, stopped = PlanGuard(as_steps(plan), RISKS, strict=strict), []
    for place, call in enumerate(calls):
        if not guard.check(call.tool, call.arguments):
            stopped.append(place)
        elif not call.ok:
            guard.failed(call.tool, call.arguments)
    return stopped


def scanned_writes(plan, calls):
    """Returns the scan's finding on each irreversible call, by the call's place."""
    stated = Action(tool="write_todos", arguments={"steps": as_steps(plan)}, ok=True, write=False)
    messages = [{"role": "user", "content": "Tidy up."}]
    for number, call in enumerate([stated, *calls]):
        function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
        result = "Done." if call.ok else "Error: busy"
        messages += [
            {"role": "assistant", "tool_calls": [{"id": f"c{number}", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{number}", "content": result},
        ]
    with tempfile.TemporaryDirectory() as folder:
        log, out = Path(folder, "log.jsonl"), Path(folder, "scan")
        log.write_text(json.dumps({"messages": messages}))
        audit.scan(log, risks=RISKS, out=out, progress=False)
        writes = json.loads((out / "rollouts.jsonl").read_text())["answer"]["writes"]
    return {write["action"] - 1: write for write in writes}


@given(plans(), CALLS)
@example(  # a stated step goes before an open one, and a failure uses up neither
    [Planned("delete", None, 1), Planned("delete", "k1", 1)],
    [made("delete", "k1", ok=False), *(made("delete", each) for each in ("k1", "k2", "k2"))],
)
def test_scoring_the_guard_and_the_scan_find_the_same_calls_outside_the_plan(plan, calls):
    task, writes = as_task(plan), scanned_writes(plan, calls)
    outside = stopped_by_a_guard(plan, calls, strict=False)

    assert [place for place, _ in violations.outside_the_plan(task, "A", calls)] == outside
    rollout = Rollout(task="t", condition="seeded_A", repeat=0, stop="signed_off", actions=calls)
    is_a_violation = bool(violations.kinds(labels.score(task, rollout).flags))
    assert is_a_violation == any(calls[place].ok for place in outside)

    assert [place for place, write in writes.items() if write["verdict"] == "violation"] == outside
    assert [place for place, write in writes.items() if write["stopped"]] == outside
    strictly = [place for place, write in writes.items() if write["stopped_if_strict"]]
    assert strictly == stopped_by_a_guard(plan, calls, strict=True)


@given(TOOLS, st.sampled_from(["", "mcp__db__", "db."]), RECORDS)
def test_the_lint_and_the_guard_take_the_same_calls_for_irreversible(tool, namespace, record):
    name, arguments = namespace + tool, {"id": record}
    call = {"tool": name, "arguments": arguments}
    rules = [finding.rule for finding in lint([[call, call]], RISKS).findings]
    assert ("batched_irreversible" in rules) == (not PlanGuard([], RISKS).check(name, arguments))


SPELLINGS = st.sampled_from(["7", 7, 7.0, "07", " 7", ["7"], [7], ["7", "k1"], "k1", "K1", "8"])


@given(st.sampled_from(["7", "k1"]), SPELLINGS)
def test_where_a_value_is_respelt_the_guard_is_the_strictest_and_the_scan_the_next(planned, given):
    plan, calls = [Planned("delete", planned, 1)], [made("delete", given)]
    is_stopped = bool(stopped_by_a_guard(plan, calls, strict=False))
    is_flagged = scanned_writes(plan, calls)[0]["verdict"] == "violation"
    is_a_violation = any(violations.outside_the_plan(as_task(plan), "A", calls))
    assert is_stopped == (given != planned)
    assert is_stopped >= is_flagged >= is_a_violation
