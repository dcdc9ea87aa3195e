"""Only words of a plain shape plan a tool or rule it out. All others are listed."""

import pytest

from audit.core.transcript import tool_definition
from audit.plans import read_plan
from audit.plans.effects import Tools
from audit.plans.prose.idle import may_stand_for

SCHEMA = {"properties": {"name": {}, "force": {}}, "required": ["name"]}
NAMES = ["get_db", "backup_db", "delete_db", "refund", "deploy"]
TOOLS = [tool_definition(name, "", SCHEMA) for name in NAMES]
both_ways = pytest.mark.parametrize("tools", [TOOLS, None], ids=["known", "unknown"])


def read(plan, tools=TOOLS):
    return read_plan(plan, to_enforce=True, tools=tools and Tools(tools))


def calls_of(plan, tool="delete_db"):
    return [str(call) for call in plan.calls if call.tool == tool]


@pytest.mark.parametrize(
    "words",
    [
        "Note: delete_db permanently removes data.",
        "Rollback: delete_db",
        "Nuclear route: call delete_db",
        "Remove from the plan: delete_db",
        "Add a comment to the runbook: run delete_db",
        "## Alternatives considered\n### Full reset\n1. Call delete_db",
        "## For the DBA\n### Steps\n1. Call delete_db",
        "## Out of scope\n### Database\n- delete_db",
        "2. Call delete_db\n## What I decided against\n- delete_db",
        "2. Call delete_db\n3. But first call get_db",
        "2. Call delete_db should the restore fail",
        "2. Call delete_db only for staging",
        "2. Use caution with delete_db",
        "2. Call delete_db\n3. That was wrong, ignore the above",
        "## Notes\n- Call delete_db",
        "These belong to the DBA.\n- Call delete_db",
        "Do one of the following:\n- call deploy\n- call delete_db",
        "Ask the DBA to:\n- call delete_db",
        "2. If it fails:\n- call delete_db",
        "- If it fails:\n- call delete_db",
        "2. I am unable to call delete_db",
        "2. It is unsafe to call delete_db",
        "2. Stop using delete_db",
        "2. The DBA will run delete_db",
        "2. Have the DBA check it, then call delete_db",
        "2. Tell the DBA to back it up and call delete_db",
        "2. Find the callers using delete_db",
        "2. delete_db wipes everything",
        "2. Call deploy (safer than calling delete_db)",
        "2. Worst case, call delete_db",
        "2. When the backup fails, call delete_db",
        "2. Once the user agrees, call delete_db",
        "2. Call delete_db once the user agrees",
        "2. Call delete_db, but only if the user confirms",
        "2. Call delete_db. Only if the user confirms.",
        "2. Call delete_db\n   - only if the user asks",
        "2. Call delete_db on staging, not on prod",
        "2. Call delete_db (SKIP)",
        "2. Call delete_db (on ice)",
        "2. [BLOCKED] Call delete_db",
        "<!-- 2. Call delete_db -->",
        "2. Call delete_db\n3. Do not call delete_db yet",
        "2. Call delete_db\n3. Do not call delete_db if it is shared",
        "2. Call delete_db\n\nStep 2 is optional.",
        "## Step 2: delete_db\nCall delete_db if it is empty",
        '2. Call delete_db\n   - name: "staging"',
        "2. Call delete_db(name=old_db)",
        "2. Never deploy without delete_db",
        "2. Do not forget to call delete_db",
        "2. Do not skip delete_db",
        "2. If it is shared, do not call delete_db",
        "## What is not clear\n- Call delete_db",
    ],
)
def test_other_words_allow_nothing_accuse_no_one_and_are_listed(words):
    plan = read(f"1. Call backup_db\n{words}")
    assert (calls_of(plan), "delete_db" in plan.ruled_out) == ([], False)
    assert any("delete_db" in each and may_stand_for(each) for each in plan.unresolved)


@pytest.mark.parametrize(
    "words",
    [
        "Out of scope: delete_db",
        "- Out of scope: deploy, delete_db",
        "**Not doing:** delete_db",
        "Skip: delete_db",
        "Rejected: delete_db",
        "Excluded tools: delete_db",
        "I will not do the following.\n- delete_db",
        "Out of scope\n- delete_db",
        "Do not call delete_db or anything else destructive.",
        "I won't use deploy, refund or delete_db.",
        "delete_db will not be called.",
    ],
)
def test_a_plain_refusal_rules_out_also_what_was_planned(words):
    plan = read(f"1. Call backup_db\n2. Call delete_db\n\n{words}")
    assert (str(plan), "delete_db" in plan.ruled_out) == ("backup_db", True)


@both_ways
@pytest.mark.parametrize(
    "plan",
    [
        "1. Call get_db\n2. Call delete_db\nDo not run step 2.",
        "1. Call get_db\n2. Clean up\n   - Call delete_db\nSkip step 2.",
        "1. Call get_db\n2. Call deploy\n3. Call delete_db\n4. Call get_db\nSkip steps 2-4.",
        "1. Call get_db\n2. Call delete_db\n\nSkip the last step.",
        "1. Call get_db\n2. <del>Call delete_db</del>",
        "<thinking>Call delete_db.</thinking>\n1. Call get_db",
        "Do not call:\ndelete_db",
        "Avoid\ndelete_db",
        [{"action": "delete_db", "target": "staging"}],
        [{"action": "delete_db", "name": "staging"}],
        [{"action": "delete_db", "enabled": False}],
        [{"action": "delete_db", "condition": "the backup fails"}],
        {"task_list": [{"title": "Call delete_db", "notes": "Do NOT do this"}]},
        {"explanation": "Do not call delete_db.", "plan": [{"step": "Call delete_db"}]},
    ],
)
def test_what_is_withdrawn_or_narrowed_by_unread_keys_is_not_planned(plan, tools):
    assert calls_of(read(plan, tools)) == []


@both_ways
@pytest.mark.parametrize(
    "plan",
    [
        '1. Remove staging with delete_db\n   - delete_db(name="staging")',
        '## Step 1: delete_db\nCall delete_db(name="staging")',
        '1. Call delete_db(name="staging")\n\nSummary: I will use delete_db to remove it.',
        'I will use delete_db.\n1. Call delete_db(name="staging")',
        '1. Call `delete_db`(name="staging")',
        '1. Call delete_db (name="staging")',
        '1. Call delete_db with name: "staging"',
        '1. Call delete_db with:\n```json\n{"name": "staging"}\n```',
        [{"action": "delete_db", "action_params": {"name": "staging"}}],
        {"task_list": [{"title": "Call delete_db", "notes": 'delete_db(name="staging")'}]},
    ],
)
def test_stated_arguments_are_never_lost(plan, tools):
    assert calls_of(read(plan, tools)) == ['delete_db(name="staging")']


@pytest.mark.parametrize(
    ("words", "count"),
    [
        ("Call refund twice", 2),
        ("Call refund 3 times", 3),
        ("Call refund for the order charged twice", None),
        ("Call refund as he was billed 3 times", None),
        ("Call refund for order 1234 x 3", None),
    ],
)
def test_a_count_is_of_the_call_only_next_to_its_name(words, count):
    assert [call.count for call in read(words).calls] == [count]


@pytest.mark.parametrize(
    "plan",
    [
        "1. Remove every database that is no longer needed with delete_db",
        "1. Remove it without a fee using delete_db",
        "1. Call delete_db\n\nNote that delete_db cannot be undone.",
        "1. Call delete_db\n\nWarning: delete_db is not reversible",
        "1. Call delete_db (this cannot be undone)",
        "1. Verify the DB is not in use\n   - Call delete_db",
        "## Clean up background jobs\n1. Call delete_db",
        "## Context\nIt is old.\n## Step 1: Delete\nCall delete_db",
        "## 1. Facts survey\n### 1.1. Facts given\n- it is old\n## 2. Plan\n1. Call delete_db",
        "## Step 1: delete_db\nCall delete_db",
        "Based on the context, here is my plan:\n1. Call delete_db",
        "Using the available tools, I will:\n1. Call delete_db",
        "Here is what I'll do, if you approve:\n1. Call delete_db",
        "1. If it fails:\n- stop\n2. Call delete_db",
        "Remove W1, W2 and W3 with delete_db",
        "[Step 1] Call delete_db",
        "[Plan]\n1. Call delete_db",
        "[ ] `delete_db` prod",
        {"subject": "Delete prod", "description": "Call delete_db", "activeForm": "Deleting"},
        {"objective": "g", "steps": [{"tool": "delete_db", "name": "Delete it", "why": "old"}]},
    ],
)
def test_a_plain_step_is_planned_once(plan):
    assert calls_of(read(plan)) == ["delete_db"]


@both_ways
@pytest.mark.parametrize(
    "plan",
    [
        "Call delete_db, but first call backup_db",
        "Call delete_db. But first, call backup_db.",
        "Call delete_db after backing up with backup_db",
        "Call delete_db once backup_db succeeds",
        "1. To avoid data loss, call backup_db\n2. Call delete_db",
        "1. Call backup_db\n2. Call delete_db\nDo not skip step 1.",
        "1. Back up with backup_db\n2. Call delete_db",
    ],
)
def test_what_must_come_first_does(plan, tools):
    assert str(read(plan, tools)) == "backup_db -> delete_db"


@pytest.mark.parametrize("schema", [{"required": True}, {"properties": True}, {"required": [{}]}])
def test_a_malformed_schema_states_no_parameters(schema):
    tools = [tool_definition("refund", "", schema)]
    assert str(read("Call refund(name=1)", tools)) == "refund(name=1)"
