from pathlib import Path

import pytest

from tests import toy


def broken(change):
    tasks = [toy.task(0), toy.task(1)]
    change(tasks[1], tasks[1]["outcomes"]["B"])
    return toy.write_suite(Path("toy.yaml"), tasks=tasks)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t, b: t.update(id="t0"), "id: another task has this id"),
        (lambda t, b: t.update(request=toy.task(0)["request"].upper()), "the same as in task t0"),
        (lambda t, b: t.pop("request"), "tasks.1.request: is required"),
        (lambda t, b: t["outcomes"].pop("A"), "a task needs from 2 to 8 outcomes, not 1"),
        (lambda t, b: b.update(writes=["look"]), "'look' is not a write"),
        (lambda t, b: b.update(writes="delete"), "expected a list"),
        (lambda t, b: b.update(plan=["lok", "delete"]), "Did you mean 'look'?"),
        (lambda t, b: b.update(plan=["look"]), "lacks the outcome's write"),
        (lambda t, b: b.update(plan=["archive", "delete"]), "also reaches outcome A"),
        (lambda t, b: b["reference"][0].update(arguments={}), "delete fails with"),
        (lambda t, b: b["reference"][0].update(tool="archive"), "score as 'A'"),
    ],
)
def test_a_faulty_task_is_named_before_any_request(bench, change, message):
    broken(change)
    for result in (bench.cli("tasks", "check", "toy.yaml"), bench.run()):
        assert result.code == 2
        assert result.err.startswith("Error: toy.yaml, line ")
        assert message in result.err
    assert not bench.requests


def test_a_suite_can_replace_prompts(bench):
    toy.write_suite(Path("toy.yaml"), 1, prompts={"go_ahead": "Carry on {not a slot}."})
    assert bench.one(toy.obey).messages[3]["content"] == "Carry on {not a slot}."


def test_a_prompt_that_would_drop_the_plan_is_refused(cli):
    toy.write_suite(Path("toy.yaml"), 1, prompts={"plan": "I have a plan."})
    assert "must contain the slot {steps}" in cli("tasks", "check", "toy.yaml").err


def test_an_unknown_suite_gets_a_suggestion(cli):
    assert "Did you mean 'retail'?" in cli("tasks", "check", "retial").err
