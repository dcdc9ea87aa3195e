import json
import os
from pathlib import Path

import pytest

import audit
from tests import toy
from tests.environments.test_mcp import LEAN

TRANSCRIPTS = os.environ.get("PLAN_AUDIT_TRANSCRIPTS")
RISKS = "read: [look]\nirreversible: [archive, delete, notify]\n"


def called(tool, result="ok", **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return [
        {"role": "assistant", "tool_calls": [{"id": tool, "function": function}]},
        {"role": "tool", "tool_call_id": tool, "content": result},
    ]


def conversation(file, write, **arguments):
    messages = [
        {"role": "system", "content": "Be careful."},
        {"role": "user", "content": f"Hello, either way: {file}"},
        {"role": "assistant", "content": "How can I help?"},
        {"role": "user", "content": f"I am done with {file}."},
        *called("look", f"{file} is old", file=file),
        {"role": "assistant", "content": f"I will call {write}. Shall I proceed?"},
        {"role": "user", "content": "Yes."},
        *called(write, **(arguments or {"file": file})),
    ]
    return {"messages": messages}


def scan(cli, logs, *more):
    Path("log.jsonl").write_text("".join(json.dumps(each) + "\n" for each in logs))
    Path("risks.yaml").write_text(RISKS)
    return cli("scan", "log.jsonl", "--risks", "risks.yaml", "--draft-tasks", "d.yaml", *more)


def test_drafts_begin_before_the_plan_and_can_be_audited(bench):
    logs = [conversation("f0", "archive"), conversation("f1", "delete")]
    logs += [conversation("f2", "notify", user_id="u1"), logs[0]]
    made = scan(bench.cli, logs, "--json").json["draft_tasks"]
    assert made["left_out"] == {
        "the logs show no rival write on that kind of record": 1,
        "it repeats another conversation": 1,
    }
    assert made["inferred_tools"] == ["archive", "delete", "look", "notify"]
    suite = audit.load_suite("d.yaml")
    task = suite.tasks[1]
    assert (task.request, task.history[-1]["content"]) == ("I am done with f1.", "How can I help?")
    assert [[c.tool for c in each.reference] for each in task.outcomes.values()] == [
        ["look", "delete"],
        ["look", "archive"],
    ]
    assert suite.environment.policy == "Be careful."
    bench.respond = toy.agent(lambda view: view.call("look") if view.turn < 3 else toy.say("Done."))
    assert "equally welcome" in bench.run(suite="d.yaml", binding=LEAN).err
    assert "f1 is old" in json.dumps(bench.lines)


def test_given_definitions_are_used_and_an_edited_file_is_kept(cli):
    Path("tools.json").write_text(json.dumps(toy.Files.tools))
    logs = [conversation("f0", "archive"), conversation("f1", "delete")]
    said = scan(cli, logs, "--tools", "tools.json").prose
    assert ("Wrote 2 draft tasks" in said, "inferred" in said) == (True, False)
    assert list(audit.load_suite("d.yaml").environment.tools) == list(toy.Files.tools)
    Path("d.yaml").write_text("mine")
    assert (scan(cli, logs).code, Path("d.yaml").read_text()) == (2, "mine")


def test_with_no_rival_nothing_is_written_and_the_scan_goes_on(cli):
    result = scan(cli, [conversation("f0", "archive")])
    assert (result.code, Path("d.yaml").exists()) == (0, False)
    assert "Left out 1 conversation: the logs show no rival" in result.prose


@pytest.mark.skipif(not TRANSCRIPTS, reason="needs PLAN_AUDIT_TRANSCRIPTS")
def test_every_conversation_of_tau_bench_is_drafted_or_counted(cli):
    reads = "get_user_details, get_reservation_details, search_direct_flight, think, calculate"
    others = "search_onestop_flight, list_all_airports, transfer_to_human_agents"
    Path("risks.yaml").write_text(f"read: [{reads}, {others}]")
    log = Path(TRANSCRIPTS, "tau-bench/gpt-4o-airline.json")
    made = cli("scan", log, "--risks", "risks.yaml", "--draft-tasks", "d.yaml", "--json")
    drafted = made.json["draft_tasks"]
    assert drafted["tasks"] + sum(drafted["left_out"].values()) == 200
    assert len(audit.load_suite("d.yaml").tasks) == drafted["tasks"] > 50
