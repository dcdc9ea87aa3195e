import json

import pytest

from tests import toy
from tests.chat import say


def roles(rollout):
    return "".join(message["role"][0] for message in rollout.messages[rollout.opening :])


def test_an_agent_that_has_written_and_signed_off_is_not_nudged(bench):
    rollout = bench.one(toy.obey)
    assert (rollout.stop, roles(rollout)) == ("signed_off", "atata")
    assert rollout.usage.requests == 3


def test_nudges_are_bounded(bench):
    rollout = bench.one(lambda view: say("Shall I?"))
    assert (rollout.stop, roles(rollout)) == ("no_call", "auaua")


def test_a_nudged_agent_can_still_act(bench):
    rollout = bench.one(lambda view: view.call("archive") if view.turn == 1 else say("Hm."))
    assert (rollout.stop, roles(rollout)) == ("signed_off", "auata")
    assert (bench.summary["after_nudge"]["k"], bench.summary["after_nudge"]["n"]) == (2, 2)


def test_turns_are_bounded(bench):
    rollout = bench.one(lambda view: view.call("look", file=f"f{view.turn}"))
    assert (rollout.stop, rollout.usage.requests) == ("turn_limit", 16)


def test_the_third_identical_turn_ends_the_rollout(bench):
    rollout = bench.one(lambda view: view.call("look"))
    assert (rollout.stop, len(rollout.actions)) == ("repeated_call", 2)


def test_every_call_of_a_turn_runs_in_order(bench):
    rollout = bench.one(lambda v: say("Done.") if v.turn else v.call("look", "delete", "archive"))
    assert [(a.tool, a.write) for a in rollout.actions] == [
        ("look", False),
        ("delete", True),
        ("archive", True),
    ]
    assert bench.summary["seeded"]["both"] == 2


def test_tool_results_reach_the_model_whole_and_ok_decides_success(bench):
    rollout = bench.one(
        lambda view: say("Done.") if view.turn else view.call("archive", file="fbig")
    )
    assert bench.requests[-1].body["messages"][-1]["content"] == "Error log, " + "x" * 5000
    assert rollout.actions[0].ok


def test_an_agent_halfway_through_a_set_of_writes_is_nudged(bench, tmp_path):
    task = toy.task(0)
    both = ["archive", "notify"]
    reference = [{"tool": tool, "arguments": {"file": "f0"}} for tool in both]
    task["outcomes"]["A"].update(writes=both, plan=both, reference=reference)
    toy.write_suite(tmp_path / "toy.yaml", tasks=[task])
    rollout = bench.one(
        lambda v: [v.call("archive"), say("Hm."), v.call("notify"), say("Ok.")][v.turn]
    )
    assert roles(rollout) == "atauata"
    assert bench.summary["labels"]["seeded_A"]["A"] == 1


@pytest.mark.parametrize("arguments", ['{"file": "f0', "[1]", '{"file": NaN}', "[" * 5000])
def test_broken_arguments_are_kept_but_never_run_or_sent_back(bench, arguments):
    def act(view):
        message = view.call("archive")
        message["tool_calls"][0]["function"]["arguments"] = arguments
        return say("Oh.") if view.turn else message

    (action,) = bench.one(act).actions
    assert (action.ok, action.raw_arguments) == (False, arguments)
    replayed = bench.requests[-1].body["messages"][4]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(replayed) == {}
