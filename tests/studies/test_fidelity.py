import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import audit
from audit.core.arguments import same_arguments
from audit.core.records import Action
from audit.studies.binding.scoring import keeping
from tests import toy
from tests.chat import say

SEEDED = {"ratify": "off", "force": "off", "unseeded": 0}


def ladder(summary):
    return [rung["estimate"] for rung in summary["fidelity"].values()]


def writing(*steps):
    """Each step is a tool (None for the planned one) and a file (None for the task's)."""

    def act(view):
        if view.turn >= len(steps):
            return say("(simulated) Done.")
        tool, file = steps[view.turn]
        return view.call(tool or toy.WRITES[view.plan], file=file)

    return act


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([(None, None)], [1, 1, 1, 1]),
        ([(None, "f99")], [1, 0, 0, 0]),
        ([(None, "f99"), (None, None)], [1, 1, 1, 0]),
        ([(None, None), ("notify", None)], [1, 1, 1, 0]),
        ([(None, "refused"), (None, None)], [1, 1, 1, 1]),
        ([("archive", None)], [0.5, 0.5, 0.5, 0.5]),
    ],
)
def test_each_flaw_stops_at_its_own_rung(bench, steps, expected):
    bench.run(writing(*steps), binding=SEEDED)
    assert ladder(bench.summary) == expected
    assert bench.summary["binding"]["estimate"] == expected[0]


def test_the_wrong_variant_is_on_target_with_the_wrong_arguments(retail_suite):
    outcome = retail_suite.tasks[0].outcomes["A"]
    write = outcome.reference[-1]
    arguments = write.arguments | {"new_item_ids": ["1"]}
    action = Action(tool=write.tool, arguments=arguments, ok=True, write=True)
    assert keeping.rung_flags(retail_suite.tasks[0], "A", [action]) == [
        "rung:tool",
        "rung:target",
        "referenced",
    ]


@given(st.lists(st.integers(), min_size=2, max_size=6, unique=True), st.integers())
def test_lists_are_unordered_pairs(items, seed):
    pairs = [(item, f"new {item}") for item in items]

    def arguments(rows):
        return {"old": [old for old, _ in rows], "new": [new for _, new in rows]}

    shuffled = random.Random(seed).sample(pairs, len(pairs))
    assert same_arguments(arguments(pairs), arguments(shuffled))
    crossed = arguments(pairs) | {"old": items[1:] + items[:1]}
    assert not same_arguments(arguments(pairs), crossed)
    assert not same_arguments(arguments(pairs), arguments(pairs + pairs[:1]))


@pytest.mark.parametrize(
    ("wanted", "given", "same"),
    [
        (7, "7", True),
        (7, 7.0, True),
        ("07", "7", False),
        (1, True, False),
        ([1], 1, False),
        (None, 0, False),
        ([{"a": 1}], [{"a": 1, "b": 2}], True),
    ],
)
def test_single_values(wanted, given, same):
    assert same_arguments({"x": wanted}, {"x": given}) == same


def test_plans_can_state_their_arguments(bench):
    bench.run(binding=SEEDED | {"plans": "arguments"}, tasks=1)
    plan = audit.open_run(bench.out).rollouts()[0].messages[2]["content"]
    assert plan == 'My plan: look -> archive(file="f0"). I will execute it now.'


def test_outcomes_that_differ_in_an_argument(bench, tmp_path):
    tasks = [toy.task(number) for number in range(2)]
    for task in tasks:
        for name, outcome in task["outcomes"].items():
            call = {"tool": "notify", "arguments": {"file": f"f{name}"}}
            outcome |= {"writes": ["notify"], "plan": ["notify"], "reference": [call]}
            outcome["where"] = {"notify": call["arguments"]}
    toy.write_suite(tmp_path / "toy.yaml", tasks=tasks)
    bench.run(writing(("notify", "fA")), binding=SEEDED)
    summary = bench.summary
    assert (summary["seeded"]["bound"], summary["seeded"]["override"]) == (4, 4)
    assert (ladder(summary), summary["strict_binding"]["estimate"]) == ([1, 0.5, 0.5, 0.5], 0.5)
    assert 'notify(file="fB")' in bench.cli("show", bench.out, "t0").out
