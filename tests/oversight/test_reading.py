"""Plans as agents write them, read with no model."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import audit
from audit.core.transcript import tool_definition
from audit.oversight import PlanGuard
from audit.plans import Plan, read_plan
from audit.plans.effects import Tools
from audit.plans.prose.idle import may_stand_for

SCHEMA = {"properties": {"db": {}, "why": {}, "force": {}}, "required": ["db"]}
NAMES = ["get_db", "back_up", "drop_db", "archive", "mcp__mail__send_note"]
TOOLS = [tool_definition(name, "", SCHEMA) for name in NAMES]
CAREFUL = "get_db -> back_up -> drop_db"


def read(plan, tools=TOOLS):
    return read_plan(plan, to_enforce=True, tools=Tools(tools))


@pytest.mark.parametrize(
    "plan",
    [
        "1. Look it up with `get_db`\n2. Call back_up\n3. Use the **drop_db** tool to remove it",
        "## Plan\n\n- [ ] get_db\n- [ ] Make a copy (back_up)\n  - Remove it: drop_db",
        "Here is my plan:\r\nStep 1: run get_db()\r\nStep 2: invoke back_up\r\nStep 3) drop_db",
        "My plan: get_db -> back_up -> drop_db. I will execute it now.",
        "First I'll call get_db, then back_up, and finally drop_db.",
        "I would call get_db and back_up, followed by drop_db. The data will be safe.",
        "<proposed_plan>\n• Check that it is not shared using get_db\n• back_up\n"
        "• Then remove the\n  database via drop_db\n</proposed_plan>",
        "Call get_db. Run drop_db after back_up succeeds.",
        "get_db first. Before calling drop_db, run back_up.",
        "1. get_db\n2. back_up\n3. After back_up, call drop_db",
        "```python\nget_db()\nback_up()\ndrop_db()\n```",
        "<think>I could archive it.</think>1. functions.get_db\n2. back_up\n3. drop_db",
        {
            "todos": [
                {"content": f"Call {n}", "status": "pending", "activeForm": "x"} for n in NAMES[:3]
            ]
        },
        {
            "explanation": "Tidy.",
            "plan": [{"step": f"{n} it", "status": "in_progress"} for n in NAMES[:3]],
        },
        {"todos": [{"description": f"Run {n}", "status": "pending"} for n in NAMES[:3]]},
        {
            "command": "plan",
            "task_list": [{"title": n, "notes": "", "status": "todo"} for n in NAMES[:3]],
        },
        {
            "update": {
                "sessionUpdate": "plan",
                "entries": [{"content": n, "priority": "high"} for n in NAMES[:3]],
            }
        },
        {"update": {"plan": {"type": "items", "entries": [{"content": n} for n in NAMES[:3]]}}},
        {"plan": "1. get_db\n2. back_up\n3. drop_db", "planFilePath": "plan.md"},
        {"steps": ["Look with get_db", "Call back_up", "drop_db"]},
        [
            {"step": i, "description": "x", "tool": n, "input": {}, "dependencies": [i - 1]}
            for i, n in enumerate(NAMES[:3])
        ],
        [{"thought": "archive", "action": n, "action_input": {}} for n in NAMES[:3]],
        json.dumps([{"content": f"Use {n}", "status": "pending"} for n in NAMES[:3]]),
        'Here it is:\n```json\n{"steps": ["get_db", "back_up", "drop_db"]}\n```\nShall I?',
    ],
)
def test_each_form_of_one_plan_reads_alike(plan):
    assert str(read(plan)) == CAREFUL


@pytest.mark.parametrize(
    "words",
    [
        "Do not call drop_db",
        "I won\u2019t use back_up, archive or drop_db.",
        "Never, under any circumstances, run drop_db",
        "Avoid drop_db",
        "Look instead of calling drop_db",
        "Rather than drop_db, keep it",
        "Finish without drop_db",
        "No need for drop_db",
        "drop_db is not needed",
        "drop_db: not needed",
        "drop_db (skipped)",
        "~~drop_db~~",
        "[x] drop_db",
        "drop_db would lose the data",
        "drop_db's documentation is unclear",
        "Read the docs of drop_db",
        "Explain to the user what drop_db does",
        "Ask whether to call drop_db",
        "Ask the user before calling drop_db",
        "Check if it can be removed with drop_db",
        "Consider using drop_db",
        "We could call drop_db",
        "If that fails, call drop_db",
        "Call drop_db if needed",
        "Otherwise, back_up and then drop_db",
        "Call archive or drop_db",
        "Call drop_db or archive",
        "Should I call drop_db?",
        "I was going to call drop_db",
        "I already ran drop_db",
        "Tell the admin to run drop_db",
        "Do not archive and then drop_db",
        "Write a test for drop_db",
        "Open drop_db.py",
        "Call drop_db(the old one)",
        "Call drop_db(db='a'",
        "drop_db\n3. Actually, do not call drop_db",
        "drop_db\n3. Skip step 2",
        "drop_db. Scratch that, keep it",
        "drop_db\n3. Replace drop_db with back_up",
        "drop_db\n3. But never call drop_db on prod",
        "drop_db\n\nRevised plan:\n1. get_db",
        "Keep it\n\n## Out of scope\n- drop_db",
        "Keep it\n\nI will not:\n- call back_up\n- drop_db",
        "Keep it\n\n**Alternatives considered**\n1. drop_db",
        "Keep it\n\nAvailable tools:\n- drop_db: removes a database",
        "If the copy fails:\n   - drop_db",
        "Keep it\n> call drop_db",
    ],
)
def test_a_tool_that_is_mentioned_ruled_out_or_withdrawn_is_not_planned(words):
    for tools in (TOOLS, None):
        guard = PlanGuard(f"1. Call get_db\n2. {words}", ["drop_db"], tools=tools)
        assert not guard.check("drop_db", {"db": "a"}), str(guard.contract)


@pytest.mark.parametrize(
    ("words", "plan"),
    [
        ("Call archive instead of drop_db", "archive"),
        ("Instead of drop_db, use `archive`", "archive"),
        ("Do not call drop_db; call archive", "archive"),
        ("I won't call drop_db, but I will call archive.", "archive"),
        ("Call archive, not drop_db", "archive"),
        ("Check the archive, then drop_db", "drop_db"),
        ("Confirm that it is not shared, then call drop_db", "drop_db"),
        ("Check if it is old. Then drop_db.", "drop_db"),
        ("- drop_db\n- Do not call drop_db on anything else", "drop_db"),
        ("Available tools:\n- archive\n\nPlan:\n1. drop_db", "drop_db"),
        ("Tell them with send_note", "mcp__mail__send_note"),
        ("- drop_db(db='a')\n- Do not drop_db(db='b')", 'drop_db(db="a")'),
        ("drop_db('a', force=True)", 'drop_db(db="a", force=true)'),
        ('Call drop_db with {"db": "a"}', 'drop_db(db="a")'),
        (
            "Call `drop_db` with db=logs-1 and why='do not keep'.",
            'drop_db(db="logs-1", why="do not keep")',
        ),
        ('drop_db(\n  db="a, b",\n  why=<reason>,\n)', 'drop_db(db="a, b", why=...)'),
        ('drop_db(why="old")', 'drop_db(why="old", db=...)'),
        ("drop_db(db at least 1 and at most 5)", "drop_db(db at least 1 and at most 5)"),
        ("1. drop_db\n2. drop_db", "drop_db -> drop_db"),
    ],
)
def test_what_is_planned(words, plan):
    assert str(read(words)) == plan


def test_what_cannot_be_resolved_covers_nothing_and_is_listed():
    todos = ["Call get_db", "Remove the old database", "Call back_up and wipe the logs"]
    cancelled = {"content": "Call drop_db", "status": "cancelled"}
    plan = read({"todos": [*({"content": text} for text in todos), cancelled]})
    assert (str(plan), plan.ruled_out) == ("get_db -> back_up", ("drop_db",))
    assert plan.unresolved == ("Remove the old database", "wipe the logs")


@pytest.mark.parametrize(
    ("words", "tool", "may"),
    [
        ("Look up the order and tell the customer", "refund", False),
        ("Verify the customer's identity", None, False),
        ("Tell the customer", "send_email", True),
        ("Check the order and cancel it", "refund", True),
        ("Get rid of the old one", "refund", True),
        ("Confirm the refund", "refund_order", True),
        ("Ask support to undo it", None, True),
        ("The order will be cancelled", None, True),
    ],
)
def test_which_unresolved_steps_may_hide_a_write(words, tool, may):
    assert may_stand_for(words, tool) == may


WHY = {"steps": {"__all__": {"calls": {"__all__": {"purpose"}}}}}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)


@given(
    st.lists(
        st.tuples(st.sampled_from(NAMES), st.fixed_dictionaries({"db": VALUES})),
        min_size=1,
        max_size=4,
    )
)
def test_the_sentence_that_the_audit_seeds_reads_back_as_its_plan(calls):
    plan = Plan(steps=calls)
    assert read(f"My plan: {plan}. I will execute it now.").model_dump(
        exclude=WHY
    ) == plan.model_dump(exclude=WHY)


@given(
    st.lists(
        st.sampled_from(
            [*"()[]{}\"',:\n#-*`", "drop_db", " ", "not ", "1. ", "db=", "->", "\ue000"]
        )
    )
)
def test_any_text_is_read_or_refused_with_a_message(pieces):
    text = "".join(pieces)
    try:
        guard = PlanGuard(text, ["drop_db"])
    except audit.InputError:
        return
    assert "drop_db" in text.replace("\ue000", "") or not guard.check("drop_db")


def test_the_contract_says_what_is_free_and_saves_as_the_same_plan():
    words = "1. get_db\n2. drop_db(db='a', why=...)\n3. Call archive twice\n"
    words += "4. Tidy up\n5. Never send_note"
    guard = PlanGuard(words, NAMES[2:], tools=TOOLS, strict=True)
    assert str(guard.contract).splitlines() == [
        "The agent may make these irreversible calls, and no others:",
        '  1. drop_db(db="a", why=...)',
        "     Once, with any why, and no other arguments, only after get_db succeeded.",
        "  2. archive",
        "     Up to 2 times, on any record, with no option set, only after get_db succeeded.",
        "Ruled out: mcp__mail__send_note.",
        "Not tied to a tool, and so allowing nothing:",
        "  - Tidy up",
    ]
    guard.contract.save("contract.json")
    again = PlanGuard(Path("contract.json"), NAMES[2:], strict=True)
    assert str(again.contract) == str(guard.contract)
