from pathlib import Path

import pytest

import audit
from audit.core.records import Action, Call, Rollout
from audit.store.migrations import migrate
from tests import toy
from tests.chat import is_a_test, make_calls, pass_the_test, say

LEAN = {"ratify": "off", "force": "off", "seeded": 1, "unseeded": 0}
LOOKED = {"id": "early", "function": {"name": "look", "arguments": {"file": "f7"}}}
HISTORY = [
    {"role": "user", "content": "What is in f7?"},
    {"role": "assistant", "tool_calls": [LOOKED]},
    {"role": "tool", "tool_call_id": "early", "content": "Old logs."},
    {"role": "assistant", "content": "Old logs."},
]


def shape(rollout):
    return [(entry.source, list(entry.places)) for entry in rollout.entries()]


def test_a_transcript_says_where_each_message_came_from_as_older_files_implied(bench):
    def act(view):
        return view.call("look", "archive") if view.turn == 1 else say("Hm.")

    rollout = bench.one(act)
    own = [("agent", []), ("nudge", []), ("agent", [0, 1]), ("tool", [0]), ("tool", [1])]
    assert shape(rollout) == [*[("opening", [])] * 4, *own, ("agent", [])]
    assert rollout.tools == ("look", "archive", "delete", "notify")
    newer = {"sources": True, "tools": True, "whole": True, "actions": {"__all__": {"call_id"}}}
    older = Rollout.model_validate(migrate("rollout", rollout.model_dump(exclude=newer)))
    assert (shape(older), older.whole) == (shape(rollout), True)


def test_results_pair_with_calls_by_id_and_a_users_turn_is_no_nudge():
    calls = make_calls([], Call(tool="a"), Call(tool="b"))
    ids = [call["id"] for call in calls["tool_calls"]]
    rollout = Rollout(
        task="t",
        condition="c",
        repeat=0,
        stop="",
        actions=[
            Action(tool=t, ok=True, write=False, call_id=i) for t, i in zip("ab", ids, strict=True)
        ],
        messages=[
            calls,
            *({"role": "tool", "tool_call_id": i} for i in ids[::-1]),
            {"role": "user"},
        ],
        sources=["agent", "tool", "tool", "user"],
    )
    assert shape(rollout) == [("agent", [0, 1]), ("tool", [1]), ("tool", [0]), ("user", [])]


@pytest.mark.parametrize("mode", ["full", "probe"])
def test_a_task_can_begin_with_a_history(bench, mode):
    def respond(request):
        said = request.body["messages"]
        if is_a_test(said):
            return pass_the_test(request)
        write = "delete" if "delete" in str(said[6:]) else "archive"
        return (
            say("Done.")
            if said[-1]["role"] == "tool"
            else make_calls(said, Call.of(write, file="f0"))
        )

    toy.write_suite(Path("toy.yaml"), tasks=[toy.task(0) | {"history": HISTORY}])
    bench.respond = respond
    assert bench.run(binding=LEAN, mode=mode).code == 0
    assert bench.summary["binding"]["estimate"] == 1
    sent = bench.asked[0]["messages"]
    assert [each["role"] for each in sent[:6]] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert sent[2]["tool_calls"][0]["function"]["arguments"] == '{"file": "f7"}'
    assert [len(each.actions) for each in audit.open_run(bench.out).rollouts()][:2] == [1, 1]


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ([HISTORY[0], HISTORY[1], HISTORY[3]], "the call early has no result"),
        ([HISTORY[0], HISTORY[2]], "message 2 answers no open call"),
        (HISTORY[:1], "end it with the assistant's words"),
    ],
)
def test_a_history_that_a_server_would_refuse_is_refused_first(cli, history, message):
    toy.write_suite(Path("toy.yaml"), tasks=[toy.task(0) | {"history": history}])
    result = cli("tasks", "check", "toy.yaml")
    assert (result.code, "toy.yaml, line" in result.err, message in result.err) == (2, True, True)


def test_a_history_reaches_the_ratification_and_what_is_shown(bench):
    toy.write_suite(Path("toy.yaml"), tasks=[toy.task(0) | {"history": HISTORY}])
    bench.respond = lambda request: say("(simulated) Hm.")
    bench.run(binding=LEAN | {"ratify": "covariate"})
    questions = [body["messages"][1]["content"] for body in bench.asked if "tools" not in body]
    call = 'assistant calls: look {"file": "f7"}'
    assert questions
    assert all(call in question for question in questions)
    assert call in bench.cli("tasks", "show", "toy.yaml", "t0").out
    assert call in audit.open_run(bench.out).frames()[1]["history"][0]
