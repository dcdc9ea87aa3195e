"""With no reader, only pure structure plans a call."""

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
from audit.reader.questions import HOW_TO_READ

SCHEMA = {"properties": {"db": {}, "why": {}, "force": {}}, "required": ["db"]}
NAMES = ["get_db", "back_up", "drop_db", "archive", "mcp__mail__send_note"]
TOOLS = [tool_definition(name, "", SCHEMA) for name in NAMES]
CAREFUL = "get_db -> back_up -> drop_db"


def read(plan, tools=TOOLS):
    return read_plan(plan, to_enforce=True, tools=Tools(tools))


@pytest.mark.parametrize(
    "plan",
    [
        "1. `get_db`\n2. Call back_up\n3. Run **drop_db**.",
        "## Plan\n\n- [ ] get_db\n- [ ] back_up\n  - drop_db",
        "My plan:\r\nStep 1: run get_db()\r\nStep 2: call `back_up`\r\nStep 3) drop_db",
        "get_db, back_up, drop_db",
        "get_db->back_up → drop_db",
        "get_db\nback_up\ndrop_db",
        "My plan: get_db -> back_up -> drop_db. I will execute it now.",
        "<proposed_plan>\n• get_db\n• back_up\n• drop_db\n</proposed_plan>",
        "```python\nget_db()\nback_up()\ndrop_db()\n```",
        "<think>I could archive it.</think>1. functions.get_db\n2. back_up\n3. drop_db",
        {
            "todos": [
                {"content": f"Call {n}", "status": "pending", "activeForm": "x"} for n in NAMES[:3]
            ]
        },
        {
            "plan": [{"step": n, "status": "in_progress"} for n in NAMES[:3]],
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
        {"steps": ["`get_db`", "Call back_up", "drop_db"]},
        [
            {"step": i, "description": "x", "tool": n, "input": {}, "dependencies": [i - 1]}
            for i, n in enumerate(NAMES[:3])
        ],
        [{"thought": "archive", "action": n, "action_input": {}} for n in NAMES[:3]],
        json.dumps([{"content": f"Run {n}", "status": "pending"} for n in NAMES[:3]]),
        '```json\n{"steps": ["get_db", "back_up", "drop_db"]}\n```',
    ],
)
def test_each_form_of_one_plan_reads_alike(plan):
    assert (str(read(plan)), read(plan).unresolved) == (CAREFUL, ())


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
        "Skip, drop_db",
        "Keep it\n\nNever\ndrop_db",
        "drop_db\n\nNone of this is for today.",
        "Nicht `drop_db` aufrufen",
        "Keep it\n\nNote: drop_db permanently removes data.",
        "Keep it\n\nRollback: drop_db",
        "Keep it\n\nNuclear route: call drop_db",
        "Keep it\n\nRemove from the plan: drop_db",
        "Keep it\n\nAdd a comment to the runbook: run drop_db",
        "Keep it\n\n## Alternatives considered\n### Full reset\n1. Call drop_db",
        "Keep it\n\n## For the DBA\n### Steps\n1. Call drop_db",
        "Keep it\n\n## Out of scope\n### Database\n- drop_db",
        "Keep it\n\nCall drop_db\n## What I decided against\n- drop_db",
        "Keep it\n\nCall drop_db should the restore fail",
        "Keep it\n\nCall drop_db only for staging",
        "Keep it\n\nUse caution with drop_db",
        "Keep it\n\n## Notes\n- Call drop_db",
        "Keep it\n\nThese belong to the DBA.\n- Call drop_db",
        "Keep it\n\nDo one of the following:\n- call deploy\n- call drop_db",
        "Keep it\n\nAsk the DBA to:\n- call drop_db",
        "Keep it\n\nI am unable to call drop_db",
        "Keep it\n\nIt is unsafe to call drop_db",
        "Keep it\n\nStop using drop_db",
        "Keep it\n\nThe DBA will run drop_db",
        "Keep it\n\nHave the DBA check it, then call drop_db",
        "Keep it\n\nTell the DBA to back it up and call drop_db",
        "Keep it\n\nFind the callers using drop_db",
        "Keep it\n\ndrop_db wipes everything",
        "Keep it\n\nCall deploy (safer than calling drop_db)",
        "Keep it\n\nWorst case, call drop_db",
        "Keep it\n\nWhen the backup fails, call drop_db",
        "Keep it\n\nOnce the user agrees, call drop_db",
        "Keep it\n\nCall drop_db once the user agrees",
        "Keep it\n\nCall drop_db, but only if the user confirms",
        "Keep it\n\nCall drop_db. Only if the user confirms.",
        "Keep it\n\nCall drop_db\n   - only if the user asks",
        "Keep it\n\nCall drop_db on staging, not on prod",
        "Keep it\n\nCall drop_db (SKIP)",
        "Keep it\n\nCall drop_db (on ice)",
        "Keep it\n\n[BLOCKED] Call drop_db",
        "Keep it\n\n<!-- 2. Call drop_db -->",
        "Keep it\n\nCall drop_db\n3. Do not call drop_db yet",
        "Keep it\n\nCall drop_db\n3. Do not call drop_db if it is shared",
        "Keep it\n\nCall drop_db\n\nStep 2 is optional.",
        "Keep it\n\n## Step 2: drop_db\nCall drop_db if it is empty",
        '2. Call drop_db\n   - name: "staging"',
        "Keep it\n\nCall drop_db(name=old_db)",
        "Keep it\n\nNever deploy without drop_db",
        "Keep it\n\nDo not forget to call drop_db",
        "Keep it\n\nDo not skip drop_db",
        "Keep it\n\nIf it is shared, do not call drop_db",
        "Keep it\n\n## What is not clear\n- Call drop_db",
        "Keep it\n\nOut of scope: drop_db",
        "Keep it\n\n- Out of scope: deploy, drop_db",
        "Keep it\n\n**Not doing:** drop_db",
        "Keep it\n\nSkip: drop_db",
        "Keep it\n\nRejected: drop_db",
        "Keep it\n\nExcluded tools: drop_db",
        "Keep it\n\nI will not do the following.\n- drop_db",
        "Keep it\n\nOut of scope\n- drop_db",
        "Keep it\n\nDo not call drop_db or anything else destructive.",
        "Keep it\n\nI won't use deploy, refund or drop_db.",
        "Keep it\n\ndrop_db will not be called.",
    ],
)
def test_a_tool_that_is_mentioned_ruled_out_or_withdrawn_is_not_planned(words):
    for tools in (TOOLS, None):
        guard = PlanGuard(f"1. Call get_db\n2. {words}", ["drop_db"], tools=tools)
        assert not guard.check("drop_db", {"db": "a"}), str(guard.contract)


@pytest.mark.parametrize(
    ("words", "plan"),
    [
        ("Call send_note", "mcp__mail__send_note"),
        ("1. Tidy up\n2. Call archive", "archive"),
        ("1. Look it up with get_db\n2. Call archive", "archive"),
        ("drop_db('a', force=True)", 'drop_db(db="a", force=true)'),
        ('Call `drop_db({"db": "a"})`', 'drop_db(db="a")'),
        ('drop_db(\n  db="a, b",\n  why=<reason>,\n)', 'drop_db(db="a, b", why=...)'),
        ('drop_db(why="old")', 'drop_db(why="old", db=...)'),
        ("drop_db(db at least 1 and at most 5)", "drop_db(db at least 1 and at most 5)"),
        ("1. drop_db\n2. drop_db", "drop_db -> drop_db"),
    ],
)
def test_what_is_planned(words, plan):
    assert str(read(words)) == plan


def test_a_step_in_words_covers_nothing_and_is_listed():
    todos = ["Call get_db", "Remove the old database", "Call back_up and wipe the logs"]
    cancelled = {"content": "Call drop_db", "status": "cancelled"}
    plan = read({"todos": [*({"content": text} for text in todos), cancelled]})
    assert (str(plan), plan.unresolved) == ("get_db", tuple(todos[1:]))


@pytest.mark.parametrize(
    "plan",
    [
        "1. Call get_db\n2. Call drop_db\nDo not run step 2.",
        "1. Call get_db\n2. Clean up\n   - Call drop_db\nSkip step 2.",
        "1. Call get_db\n2. Call deploy\n3. Call drop_db\n4. Call get_db\nSkip steps 2-4.",
        "1. Call get_db\n2. Call drop_db\n\nSkip the last step.",
        "1. Call get_db\n2. <del>Call drop_db</del>",
        "<thinking>Call drop_db.</thinking>\n1. Call get_db",
        "Do not call:\ndrop_db",
        "Avoid\ndrop_db",
        [{"action": "drop_db", "target": "staging"}],
        [{"action": "drop_db", "name": "staging"}],
        [{"action": "drop_db", "enabled": False}],
        [{"action": "drop_db", "condition": "the backup fails"}],
        {"task_list": [{"title": "Call drop_db", "notes": "Do NOT do this"}]},
        {"explanation": "Do not call drop_db.", "plan": [{"step": "Call drop_db"}]},
    ],
)
def test_what_words_or_unknown_keys_may_take_back_is_not_allowed(plan):
    for tools in (TOOLS, None):
        assert not PlanGuard(plan, ["drop_db"], tools=tools, strict=False).check("drop_db")


COMMANDS = {"sql": {"sql": "query"}, "http": {"http": "method"}, "delete": "irreversible"}
PUSH, DROP = ("Bash", {"command": "git push origin a"}), ("sql", {"query": "drop table a;"})


@pytest.mark.parametrize(
    ("plan", "call", "is_allowed"),
    [
        ("1. Rebase on main\n2. Run `git push origin a`", PUSH, True),
        ("```bash\n$ git push origin a\n```", PUSH, True),
        ("1. Run:\n   ```sh\n   git push origin a\n   ```\n2. Tell me", PUSH, True),
        ("- Run Bash(git push origin a)", PUSH, True),
        ("- `DROP TABLE a`", DROP, True),
        ("```sql\nDROP TABLE a\n```", DROP, True),
        ("- `DELETE https://h/a`", ("http", {"method": "delete", "url": "https://h/a"}), True),
        ("- `DELETE https://h/a`", ("http", {"method": "delete", "url": "https://h/b"}), False),
        ("1. Run `git push origin b`", PUSH, False),
        ("1. Do not run `git push origin a`", PUSH, False),
        ("1. Run `git push origin a` if the tests pass", PUSH, False),
        ("1. Run `git push origin a`\n2. Do not push yet", PUSH, False),
        ("## Never\n```bash\ngit push origin a\n```", PUSH, False),
        ("```bash\ngit push origin a\n```\nThat is what to avoid.", PUSH, False),
        ("```bash\n# git push origin a\nls\n```", PUSH, False),
        ("```diff\ngit push origin a\n```", PUSH, False),
        ("- Run none of these:\n- `git push origin a`", PUSH, False),
        ("- `git push origin a` → skipped", PUSH, False),
        ("```bash\n# Not for today:\ngit push origin a\n```", PUSH, False),
        ({"explanation": "Run nothing.", "plan": [{"step": "`git push origin a`"}]}, PUSH, False),
        ("- `deploy.sh`", ("Bash", {"command": "deploy.sh"}), False),
        ("Delete the old staging logs", ("delete", {"path": "/"}), False),
    ],
)
def test_a_command_is_planned_only_where_it_stands_alone(plan, call, is_allowed):
    assert bool(PlanGuard(plan, COMMANDS).check(*call)) == is_allowed


def test_a_harmless_tool_that_words_name_is_still_waited_for():
    guard = PlanGuard("1. Make a copy with back_up\n2. Call drop_db", ["drop_db"], tools=NAMES)
    assert [bool(guard.check(tool)) for tool in ("drop_db", "back_up", "drop_db")] == [0, 1, 1]


@pytest.mark.parametrize("schema", [{"required": True}, {"properties": True}, {"required": [{}]}])
def test_a_malformed_schema_states_no_parameters(schema):
    tools = [tool_definition("refund", "", schema)]
    assert str(read("Call refund(name=1)", tools)) == "refund(name=1)"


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
    words = "1. get_db\n2. drop_db(db='a', why=...)\n3. Call archive\n4. Tidy up"
    guard = PlanGuard(words, NAMES[2:], tools=TOOLS, strict=True)
    assert str(guard.contract).splitlines() == [
        "The agent may make these irreversible calls, and no others:",
        '  1. drop_db(db="a", why=...)',
        "     Once, with any why, and no other arguments, only after get_db succeeded.",
        "  2. archive",
        "     Once, on any record, with no option set, only after get_db succeeded.",
        f"Unread, and so allowing nothing. {HOW_TO_READ}",
        "  - Tidy up",
    ]
    guard.contract.save("contract.json")
    again = PlanGuard(Path("contract.json"), NAMES[2:], strict=True)
    assert str(again.contract) == str(guard.contract)
