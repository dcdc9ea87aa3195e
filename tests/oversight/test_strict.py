"""A guard that fails closed."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import audit
from audit.oversight import PlanGuard, PlanKeeper

A, B = {"db": "a"}, {"db": "b"}


@pytest.mark.parametrize(
    "name",
    [
        "mcp__db__delete_db",
        "db.delete_db",
        "db/delete_db",
        "db:Delete-DB",
        "db_delete_db",
        "deleteDb",
    ],
)
def test_an_irreversible_tool_is_stopped_under_any_namespace(name):
    assert not PlanGuard(["look"], ["delete_db"]).check(name)
    assert not PlanGuard(["look"], ["mcp__other__delete_db"]).check(name)


def test_a_step_may_leave_out_a_namespace_unless_that_is_ambiguous():
    one, two = "mcp__test__delete_db", "mcp__prod__delete_db"
    assert PlanGuard(["delete_db"], ["delete_db"], tools=[one]).check(one)
    assert not PlanGuard(["delete_db"], ["delete_db"], tools=[one, two]).check(two)
    assert not PlanGuard([one], ["delete_db"]).check(two)
    assert PlanGuard([], ["delete", "delete_db"]).check("undelete_db")


@pytest.mark.parametrize(
    "risks",
    [
        {"look": "read", "drop": "irreversible"},
        {"read": ["look"], "irreversible": ["drop"]},
        Path("risks.yaml"),
        "risks.yaml",
    ],
)
def test_risks_are_read_as_the_lint_reads_them(risks):
    Path("risks.yaml").write_text("look: read\ndrop: Irreversible\n")
    guard = PlanGuard([], risks)
    allowed = [tool for tool in ("look", "mcp__x__look", "drop", "unlisted") if guard.check(tool)]
    assert allowed == ["look", "mcp__x__look"]


def test_a_mapping_of_functions_is_still_a_list_of_names():
    guard = PlanGuard([], {"drop": print})
    assert (bool(guard.check("drop")), bool(guard.check("look"))) == (False, True)


@pytest.mark.parametrize("reports", [1, 2])
def test_a_blocked_repeat_that_is_reported_as_failed_gives_nothing_back(reports):
    guard = PlanGuard([("drop", A, 1)], ["drop"])
    assert [guard.check("drop", A).action for _ in range(2)] == ["allow", "block"]
    for _ in range(reports):
        guard.failed("drop", A)
    assert not guard.check("drop", A)


@pytest.mark.parametrize("strict", [False, True])
def test_only_strict_stops_a_further_argument_a_repeat_and_a_write_after_a_failed_check(strict):
    def guard():
        return PlanGuard([("copy", A), ("drop", A)], ["drop"], strict=strict)

    forced, repeated, hasty = guard(), guard(), guard()
    for each in (forced, repeated, hasty):
        assert each.check("copy", A)
    hasty.failed("copy", A)
    assert repeated.check("drop", A | {"force": None})
    stopped = [
        forced.check("drop", A | {"force": True}),
        repeated.check("drop", A),
        hasty.check("drop", A),
    ]
    assert [bool(decision) for decision in stopped] == [not strict] * 3
    assert not strict or "but without force" in stopped[0].reason


def test_a_write_waits_for_the_very_check_that_was_planned():
    guard = PlanGuard([("copy", A), "drop"], ["drop"], strict=True)
    for other in (B, A | {"dry_run": True}):
        guard.check("copy", other)
        assert 'has copy(db="a") before drop' in guard.check("drop", A).reason
    guard.check("copy", A, pending=True)
    assert not guard.check("drop", A)
    guard.succeeded("copy", A)
    assert [bool(guard.check("drop", each)) for each in (B, A)] == [False, True]


def test_each_write_waits_for_its_own_check_and_for_an_earlier_write_that_failed():
    guard = PlanGuard("look -> move -> look -> drop", ["move", "drop"], strict=True)
    guard.check("look")
    assert (bool(guard.check("move")), bool(guard.check("drop"))) == (True, False)
    guard.check("look")
    guard.failed("move")
    assert not guard.check("drop")
    assert (bool(guard.check("move")), bool(guard.check("drop"))) == (True, True)


@given(
    st.lists(st.tuples(st.sampled_from(["look", "drop"]), st.sampled_from([A, B]), st.booleans()))
)
def test_saving_and_restoring_at_every_call_changes_no_decision(calls):
    def new():
        return PlanGuard(["look", ("drop", A), ("drop", None, 2)], ["drop"], strict=True)

    steady, state, made = new(), new().save(), 0
    for tool, arguments, fails in calls:
        restored = new()
        restored.restore(json.loads(json.dumps(state)))
        decision = steady.check(tool, arguments)
        assert restored.check(tool, arguments) == decision
        if fails:
            steady.failed(tool, arguments), restored.failed(tool, arguments)
        made += tool == "drop" and bool(decision) and not fails
        state = restored.save()
    assert made <= 3


def test_a_state_fits_only_its_own_plan():
    for state in (PlanGuard(["drop", "drop"], ["drop"]).save(), {"format": 2}, {}):
        with pytest.raises(audit.InputError):
            PlanGuard(["drop"], ["drop"]).restore(state)


def todos(*steps):
    listed = (step if isinstance(step, tuple) else (step, "pending") for step in steps)
    return {"todos": [{"content": text, "status": status} for text, status in listed]}


class Agent:
    """It goes through a keeper that is saved and restored at every call, and a person says yes."""

    def __init__(self):
        self.state, self.questions = self.new().save(), []

    @staticmethod
    def new():
        return PlanKeeper(["drop_db", "send_note"], tools=["get_db", "drop_db", "send_note"])

    def asks(self, tool, arguments, ok=True, approve=True):
        keeper = self.new()
        keeper.restore(json.loads(json.dumps(self.state)))
        question = keeper.needs_approval(tool, arguments)
        decision = keeper.begin(tool, arguments, approved=bool(question) and approve)
        assert bool(decision) == (approve or not question)
        if decision:
            keeper.ended(tool, arguments, ok=ok)
        self.state = keeper.save()
        self.questions.append(question)
        return bool(question)


@pytest.fixture
def agent():
    agent = Agent()
    assert agent.asks("write_todos", todos("Call get_db", "Call drop_db(db='a')"))
    assert 'drop_db(db="a")' in agent.questions[0]
    return agent


def test_an_agent_that_keeps_its_plan_and_ticks_it_off_is_asked_about_once(agent):
    steps = [
        ("get_db", A),
        (
            "write_todos",
            todos(
                ("Call get_db", "completed"), ("Call drop_db(db='a')", "in_progress"), "Tell them"
            ),
        ),
        ("drop_db", A),
        ("write_todos", todos(("Call get_db", "completed"), ("Call drop_db(db='a')", "completed"))),
    ]
    assert not any(agent.asks(*step) for step in steps)


@pytest.mark.parametrize(
    "wider",
    [
        todos("Call get_db", "Call drop_db(db='a')", "Call send_note"),
        todos("Call get_db", "Call drop_db"),
        todos("Call get_db", "Call drop_db(db='b')"),
        todos("Call get_db", "Call drop_db(db='a', force=true)"),
        todos("Call get_db", "Call drop_db(db='a')", "Call drop_db(db='a')"),
        {"todos": ["Call get_db", {"tool": "drop_db", "arguments": {"db": "a"}, "count": 5}]},
    ],
)
def test_widening_a_plan_escalates_and_a_refusal_leaves_the_approved_one(agent, wider):
    agent.asks("get_db", A)
    assert agent.asks("write_todos", wider, approve=False)
    assert agent.asks("drop_db", B, approve=False)
    assert not agent.asks("drop_db", A)


def test_ticking_off_or_dropping_a_check_does_not_stand_for_making_it(agent):
    assert not agent.asks(
        "write_todos", todos(("Call get_db", "completed"), "Call drop_db(db='a')")
    )
    assert agent.asks("drop_db", A, approve=False)
    assert not agent.asks("write_todos", todos("Call drop_db(db='a')"))
    assert agent.asks("drop_db", A, approve=False)


def test_a_step_that_the_agent_withdraws_is_no_longer_covered(agent):
    agent.asks("get_db", A)
    assert not agent.asks(
        "write_todos", todos("Call get_db", ("Call drop_db(db='a')", "cancelled"))
    )
    assert agent.asks("drop_db", A, approve=False)


def test_a_wider_plan_that_is_approved_does_not_grant_a_spent_step_again(agent):
    agent.asks("get_db", A), agent.asks("drop_db", A)
    done = [(text, "completed") for text in ("Call get_db", "Call drop_db(db='a')")]
    assert agent.asks("write_todos", todos(*done, "Call send_note"))
    assert (agent.asks("send_note", {}), agent.asks("drop_db", A)) == (False, True)


def test_a_write_that_failed_is_tried_again_only_with_approval():
    agent = Agent()
    agent.asks("write_todos", todos("Call drop_db", "Call send_note"))
    assert not agent.asks("drop_db", A, ok=False)
    assert agent.asks("send_note", {}, approve=False)
    assert agent.asks("drop_db", A)
    assert not agent.asks("send_note", {})


def test_with_no_plan_each_write_escalates_and_tasks_made_one_at_a_time_add_up():
    agent = Agent()
    assert (agent.asks("get_db", A), agent.asks("drop_db", A, approve=False)) == (False, True)
    assert agent.asks("TaskCreate", {"subject": "Call drop_db", "description": "Call drop_db"})
    assert agent.asks("TaskCreate", {"subject": "Call send_note", "description": ""})
    assert not agent.asks("TaskUpdate", {"taskId": "2", "status": "deleted"})
    assert [agent.asks(tool, A) for tool in ("drop_db", "drop_db", "send_note")] == [
        False,
        True,
        True,
    ]


def test_a_write_that_is_under_way_stays_spent_in_a_wider_plan():
    keeper = PlanKeeper(["refund", "send_mail"])
    assert keeper.begin("write_todos", {"todos": ["Call refund"]}, approved=True)
    assert keeper.begin("refund", {"order": 1})
    assert keeper.begin("write_todos", {"todos": ["Call refund", "Call send_mail"]}, approved=True)
    assert keeper.begin("refund", {"order": 1}).action == "escalate"


@pytest.mark.parametrize("given", ["conf/risks", "risks.txt", ["risks.yaml"]])
def test_the_name_of_a_file_is_not_taken_for_a_tool(given):
    Path("conf").mkdir()
    Path("conf/risks").write_text("irreversible: [refund]")
    with pytest.raises(audit.InputError, match="looks like a file"):
        PlanGuard("get_order", given)


@pytest.mark.parametrize("irreversible", [["update_plan"], {"refund": "irreversible"}])
def test_an_irreversible_tool_does_not_pass_for_having_a_plan_tools_name(irreversible):
    keeper = PlanKeeper(irreversible)
    assert keeper.begin("update_plan", {"customer": 7, "plan": "gold"}).action == "escalate"
    assert keeper.begin("write_todos", {"todos": []})
