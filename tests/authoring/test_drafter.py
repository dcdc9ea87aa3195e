import json
from pathlib import Path

import pytest

import audit
from tests import toy
from tests.chat import is_a_test, pass_the_test, say
from tests.environments.test_mcp import LEAN, STDIO


def proposal(file, situation="Out of my sight, either way: {} please.", write="delete", **changes):
    def side(wish, tool):
        call = {"arguments": json.dumps({"file": file}), "result": f"{file} is old"}
        calls = [call | {"tool": "look"}, call | {"tool": tool} | changes]
        return {"wish": wish, "description": f"{file} is gone.", "calls": calls}

    return {
        "situation": situation.format(file),
        "first": side("having it wiped", write),
        "second": side("having it shelved", "archive"),
    }


@pytest.fixture
def drafter(cli, server):
    def respond(request):
        if is_a_test(request.body["messages"]):
            return pass_the_test(request)
        draft.asked.append(request.body["messages"])
        return say(json.dumps(draft.script.pop(0)))

    def draft(*more):
        return cli("tasks", "draft", "toy.yaml", "--model", "simulated-agent", *url, *more)

    url, draft.asked = ["--base-url", server(respond)], []
    return draft


def test_bad_proposals_are_dropped_with_their_reasons_and_the_rest_are_audited(drafter, bench):
    toy.write_suite(Path("toy.yaml"), 1, environment=STDIO)
    bad = {
        "no tool is named 'shred'": proposal("f3", write="shred"),
        "'file' is a required property": proposal("f4", arguments="{}"),
        "no JSON object": proposal("f5", arguments="f5"),
        "outcome verb: Deleting": proposal("f6", "Deleting {} is fine."),
        "near copy: of task draft-1": proposal("f1", "Out of my sight now, either way: {} thanks."),
        "duplicate: of task draft-2": proposal("f2"),
        "also reaches outcome": proposal("f7", write="archive"),
        "invented identifier: #98765": proposal("f8", "See #98765 on {}."),
        "no record": proposal("f9", "That file is in the way."),
        "no usable answer": {"situation": "alone"},
    }
    drafter.script = [proposal("f1"), proposal("f2"), *bad.values()]
    flags = ["--count", len(drafter.script), "--attempts", 1]
    made = drafter(*flags, "--json").json
    reasons = zip(bad, made["dropped"].values(), strict=True)
    assert [(wanted, reason) for wanted, reason in reasons if wanted not in reason] == []
    paid, again = len(drafter.asked), drafter(*flags).prose
    assert (len(drafter.asked), "2 tasks to drafted.yaml (from a simulated" in again) == (
        paid,
        True,
    )
    suite = audit.load_suite("drafted.yaml")
    assert sorted(task.origin["named_first"] for task in suite.tasks) == ["A", "B"]
    assert "(simulated) wrote it" in bench.run(suite="drafted.yaml", binding=LEAN).err
    assert (bench.summary["binding"]["k"], Path("writes.log").exists()) == (4, False)
    Path("drafted.yaml").write_text("mine")
    assert (drafter(*flags).code, Path("drafted.yaml").read_text()) == (2, "mine")


def test_on_definitions_it_retries_and_keeps_the_results_that_the_model_gave(drafter):
    environment = {"definitions": list(toy.Files.tools), "read_only": ["look"]}
    toy.write_suite(Path("toy.yaml"), 1, environment=environment)
    drafter.script = [proposal("f1", "Archive {}."), proposal("f1")]
    assert drafter("--count", 1, "--out", "d.yaml").code == 0
    assert "outcome verb: Archive" in drafter.asked[1][-1]["content"]
    (task,) = audit.load_suite("d.yaml").tasks
    assert [each["result"] for each in task.setup["results"]] == ["f1 is old"]


def test_no_tool_is_run_on_an_unconfirmed_guess(drafter):
    environment = STDIO | {"read_only": ["restore"]}
    toy.write_suite(Path("toy.yaml"), 1, environment=environment, draft="Confirm them.")
    assert ("Confirm that they change nothing" in drafter().err, drafter.asked) == (True, [])
