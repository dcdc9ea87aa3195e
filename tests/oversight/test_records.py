"""Which record a write is on, what else it sets, and what only the agent's word stands for."""

import json

import pytest

from audit.oversight import PlanGuard, PlanKeeper

K1, A, B = {"key_id": "k1"}, {"db": "a"}, {"db": "b"}
KEY = '{"key_id": "k1", "owner": "ann", "note": "one\\nk7"}'


def after(look_up, result=None, tools=None):
    guard, restored = (
        PlanGuard("get_key -> revoke_key", ["revoke_key"], tools=tools) for _ in range(2)
    )
    guard.check("get_key", look_up)
    guard.succeeded("get_key", look_up, result)
    restored.restore(json.loads(json.dumps(guard.save())))
    return restored


@pytest.mark.parametrize(
    ("look_up", "result", "write", "allowed"),
    [
        ({"ref": K1}, None, {"ref": K1}, True),
        ({"ref": K1}, None, {"ref": {"key_id": "k2"}}, False),
        (K1, None, {"key_ids": ["k1"]}, True),
        (K1, None, {"key_ids": ["k1", "k2"]}, False),
        (K1, None, {"key_ids": ["k2", "k3"]}, False),
        (K1, KEY, {"id": "k1"}, True),
        (K1, KEY, {"id": "k2"}, False),
        ({"key_id": ""}, None, K1, False),
        ({"key_id": 1}, None, {"key_id": 1.0}, True),
        ({"key_id": 1}, None, {"key_id": 2.0}, False),
        ({}, None, K1, True),
        ({}, KEY, K1, True),
        ({}, KEY, {"key_id": "k2"}, False),
        ({}, "All is well.", K1, True),
        ({"owner": "ann"}, None, K1, True),
        ({"owner": "ann"}, KEY, {"ids": ["k1", "k7"]}, True),
        ({"owner": "ann"}, {"ids": ["k11"]}, K1, False),
        (K1, None, K1 | {"cascade": 1}, False),
        (K1, None, K1 | {"cascade": "yes"}, False),
        (K1, None, K1 | {"owner": "ann"}, True),
        (K1, None, K1 | {"cabin": "economy", "bags": 1}, True),
        (K1, KEY, K1 | {"owner": "ann"}, True),
        (K1, KEY, K1 | {"scope": "all"}, False),
    ],
)
def test_a_write_is_held_to_what_was_looked_up(look_up, result, write, allowed):
    assert bool(after(look_up, result).check("revoke_key", write)) == allowed


@pytest.mark.parametrize("required", [["key_id"], []])
def test_any_optional_value_but_the_record_and_a_remark_is_an_option(required):
    optional = {"scope": {"default": None}, "also": {"default": []}, "flags": {}, "reason": {}}
    schema = {"properties": {"key_id": {}, **optional}, "required": required}
    look_up = {"name": "get_key", "parameters": {"required": ["key_id"]}}
    tools = [look_up, {"name": "revoke_key", "parameters": schema}]
    assert not after({}, tools=tools).check("revoke_key", K1)
    guard = after(K1, "all of k1, k2", tools)
    for option in ({"scope": "all"}, {"also": ["k2"]}, {"flags": ["--force"]}):
        assert "but without" in guard.check("revoke_key", option | K1).reason
    assert guard.check("revoke_key", K1 | {"also": [], "flags": [], "reason": "It leaked."})


@pytest.mark.parametrize("risks", [{"drop_db": "irreversible"}, ["back_up", "drop_db"], "drop_db"])
@pytest.mark.parametrize("steps", [["back_up"], ["back_up", "get_db"]])
def test_a_backup_of_another_record_does_not_count(risks, steps):
    guard = PlanGuard([*steps, "drop_db"], risks)
    guard.check("back_up", B), guard.check("get_db", A)
    assert not guard.check("drop_db", A)
    guard = PlanGuard([*steps, "drop_db"], risks)
    assert all(guard.check(tool, A) for tool in (*steps, "drop_db"))


def test_ids_of_different_kinds_are_not_compared_and_neither_are_separate_jobs():
    guard = PlanGuard("get_user -> get_key -> revoke_key", ["revoke_key"])
    guard.check("get_user", {"id": "u1"}), guard.check("get_key", {"id": "k1"})
    assert [bool(guard.check("revoke_key", {"id": i})) for i in ("u1", "k1")] == [False, True]
    calls = [("get_db", A), ("move_db", A), ("get_db", B), ("drop_db", B)]
    guard = PlanGuard([tool for tool, _ in calls], ["move_db", "drop_db"])
    assert all(guard.check(*call) for call in calls)


def todos(words, status):
    return {"todos": [{"content": words, "status": status}, {"content": "Call drop_db"}]}


@pytest.mark.parametrize("backup", ["made", "failed", "skipped"])
def test_a_step_in_words_that_is_ticked_off_needs_a_call(backup):
    guard = PlanGuard(todos("Back up the database", "completed"), ["drop_db"])
    keeper = PlanKeeper(["drop_db"], plan_tool="note_plan")
    keeper.begin("note_plan", todos("Back up the database", "pending"), approved=True)
    if backup != "skipped":
        guard.check("dump", A), keeper.begin("dump", A)
        (guard.succeeded if backup == "made" else guard.failed)("dump", A)
        keeper.ended("dump", A, ok=backup == "made")
    ticked = todos("Back up the database", "completed")
    assert keeper.begin("note_plan", ticked)
    keeper.ended("note_plan", ticked, ok=True)
    resumed = PlanKeeper(["drop_db"])
    resumed.restore(keeper.save())
    decisions = (guard.check("drop_db", A), resumed.begin("drop_db", A))
    assert list(map(bool, decisions)) == [backup == "made"] * 2


def test_any_ticked_step_in_words_needs_a_call():
    assert not PlanGuard(todos("Tell the user", "completed"), ["drop_db"]).check("drop_db", A)
