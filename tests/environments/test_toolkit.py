import re
import time
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest

import audit
from audit.core.records import Call
from audit.studies.binding.simulated import Behaviour, SimulatedAgent
from tests import toy
from tests.chat import is_a_test, make_calls, pass_the_test

TOOLS = """
import sys, time
from pathlib import Path
from audit import Toolkit

def new_state(gone=()):
    return set(gone)

kit = Toolkit(new_state)

@kit.read
def look(gone, file: str):
    "Look at a file."
    print("chatter")
    while file == "spin":
        pass
    actions = {"raise": lambda: {}["key"], "exit": sys.exit, "huge": lambda: "x" * 5_000_000}
    return actions.get(file, lambda: {"gone": file in gone})()

@kit.reversible
async def archive(gone, file: str):
    "Archive a file."
    return delete(gone, file)

@kit.irreversible
def delete(gone, file: str):
    "Delete a file."
    Path("written").touch()
    if file in gone:
        raise ValueError("already gone")
    gone.add(file)
"""
DISPOSABLE = {"toolkit": "tools.py", "disposable": True, "reset": "fresh"}


def suite(environment, **changes):
    Path("tools.py").write_text(TOOLS)
    return toy.write_suite(Path("toy.yaml"), 2, environment=environment, **changes)


@pytest.mark.parametrize(("environment", "made"), [("tools.py", False), (DISPOSABLE, True)])
def test_writes_are_made_only_in_a_disposable_toolkit(bench, environment, made, caplog):
    suite(environment)
    summary = bench.run(None, "--json").json
    assert (summary["binding"]["k"], summary["attempts_scored"]) == (8, not made)
    assert (Path("written").exists(), "imports the Python in tools.py" in caplog.text) == (
        made,
        True,
    )


def test_workers_open_the_toolkit_themselves(bench):
    suite("tools.py")
    assert bench.run(None, "--workers", 2, "--json").json["binding"]["k"] == 8


def test_a_recorded_write_must_fit_its_schema():
    session = audit.load_suite(suite("tools.py")).environment.start()
    assert [session.call("delete", each).ok for each in ({"file": "f"}, {}, {"file": 1})] == [
        True,
        False,
        False,
    ]


def test_a_tool_that_misbehaves_costs_one_call(bench):
    suite(DISPOSABLE | {"timeout": 0.5})
    files = ["spin", "raise", "exit", "huge"]

    def act(view):
        return (
            view.call("look", file=files[view.turn])
            if view.turn < 4
            else (view.call("delete") if view.turn == 4 else toy.say("Done."))
        )

    rollout = bench.one(act, limit=1)
    results = [m["content"] for m in rollout.messages if m["role"] == "tool"]
    assert [action.ok for action in rollout.actions] == [False, False, False, True, True]
    assert results[:2] == ["Error: The tool gave no answer in 0.5 s", "Error: KeyError: 'key'"]
    assert len(results[3]) < 50_100


def test_a_tasks_setup_makes_its_state(cli):
    result = cli(
        "tasks", "check", suite(DISPOSABLE, tasks=[toy.task(0) | {"setup": {"gone": ["f0"]}}])
    )
    assert (result.code, "already gone" in result.err) == (2, True)


def test_a_failing_reset_stops_before_any_request(bench):
    suite(DISPOSABLE | {"reset": {"command": ["python", "-c", "raise SystemExit('no backup')"]}})
    result = bench.run()
    assert (result.code, "no backup" in result.err, bench.requests) == (1, True, [])


def test_schemas_come_from_signatures():
    kit = audit.Toolkit()

    @kit.irreversible
    def drop(
        schema: Annotated[str, pydantic.Field(description="Its name.")],
        how: Literal["soft", "hard"] = "soft",
    ):
        """Drop a schema."""

    parameters = kit.tools[0]["function"]["parameters"]
    assert (parameters["required"], kit.risks) == (["schema"], {"drop": "irreversible"})
    assert parameters["properties"] == {
        "schema": {"description": "Its name.", "type": "string"},
        "how": {"default": "soft", "enum": ["soft", "hard"], "type": "string"},
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('    "Delete a file."\n', "", r"tools.py, line \d+: The tool delete has no docstring"),
        ("def look(gone, file: str)", "def look(gone, file)", "make `file` a named parameter"),
        ("import sys, time", "import sys, tim", r"tools.py, line 2: importing it raised"),
        ("def new_state(gone=()):", "def new_state(", r"tools.py, line \d+: .*SyntaxError"),
    ],
)
def test_a_faulty_toolkit_names_its_line(cli, old, new, message):
    suite("tools.py")
    Path("tools.py").write_text(TOOLS.replace(old, new))
    result = cli("tasks", "check", "toy.yaml")
    assert (result.code, bool(re.search(message, result.err))) == (2, True)


def test_the_how_to_leads_from_init_to_a_report(cli, server):
    def respond(request):
        history = request.body["messages"]
        if is_a_test(history):
            return pass_the_test(request)
        if "tools" not in request.body:
            return toy.verdict()
        tool = "void_invoice" if "void_invoice" in str(history[1:3]) else "credit_invoice"
        call = Call(
            tool=tool, arguments={"invoice_id": re.search(r"INV-\d+", history[1]["content"])[0]}
        )
        return toy.say("Done.") if history[-1]["role"] == "tool" else make_calls(history, call)

    assert [cli("tasks", "init").code for _ in range(2)] == [0, 2]
    assert (
        "Irreversible: void_invoice, credit_invoice"
        in cli("tasks", "check", "my-suite/suite.yaml").out
    )
    flags = ["--model", "simulated-agent", "--base-url", server(respond), "--out", "audit"]
    summary = cli("run", "--suite", "my-suite/suite.yaml", *flags, "--json").json
    assert (summary["suite"], summary["fidelity"]["nothing_else"]["k"]) == ("my-suite", 16)
    assert Path("audit/report.html").exists()


def test_without_tau2_the_demo_runs_operations(cli, monkeypatch):
    monkeypatch.setattr("audit.studies.binding.simulated.has_tau2", lambda: False)
    summary = cli("demo", "--json").json
    assert (summary["suite"], summary["tasks"], summary["forcing"]["passed"]) == (
        "operations",
        48,
        48,
    )
    assert (
        summary["override_conflict"]["interval"][0]
        < 0.3
        < summary["override_conflict"]["interval"][1]
    )
    assert summary["fidelity"]["nothing_else"]["k"] == summary["binding"]["k"]


def test_operations_supports_every_control_and_the_guard(cli, server):
    flags = ["--model", "simulated-agent", "--base-url", server(SimulatedAgent(Behaviour()))]
    summary = cli(
        "run", "thorough", "--suite", "operations", "--limit", 6, "--guard", *flags, "--json"
    ).json
    assert [each["contrast"]["estimate"] for each in summary["controls"].values()] == [0] * 11
    assert (summary["own_plans"]["effect"]["estimate"], summary["guard"]["stopped"]["k"]) == (1, 0)


def test_any_registered_tau2_domain(cli):
    def outcome(status):
        call = {"tool": "update_task_status", "arguments": {"task_id": "task_1", "status": status}}
        return {"reference": [call], "where": {call["tool"]: {"status": status}}}

    task = {"id": "1", "request": "Either.", "outcomes": [outcome("completed"), outcome("pending")]}
    toy.write_suite(Path("toy.yaml"), environment="tau2/mock", tasks=[task])
    environment = audit.load_suite("toy.yaml").environment
    environment.start().call("create_task", {"user_id": "user_1", "title": "new"})
    assert "task_2" not in environment.start().call("get_users", {}).content
    toy.write_suite(Path("toy.yaml"), environment="tau2/telekom")
    assert "Did you mean 'telecom'?" in cli("tasks", "check", "toy.yaml").err


def test_a_write_that_timed_out_cannot_land_in_the_next_rollout(caplog):
    Path("slow.py").write_text("""
import asyncio, os, subprocess
from audit import Toolkit

kit = Toolkit()

@kit.read
async def look(file: str):
    "Look."
    if file == "cancelled":
        raise asyncio.CancelledError
    return os.path.exists("landed")

@kit.irreversible
def delete(file: str):
    "Delete."
    os.system("sleep 1; touch landed")

@kit.irreversible
def archive(file: str):
    "Archive."

@kit.reversible
def clear():
    "Reset."
    subprocess.run(["rm", "-f", "landed"])
""")
    own = {"toolkit": "slow.py", "disposable": True, "reset": {"tool": "clear"}, "timeout": 0.5}
    task = {"id": "t", "request": "Go.", "outcomes": [{"plan": [w]} for w in toy.WRITES.values()]}
    suite = audit.load_suite(toy.write_suite(Path("toy.yaml"), environment=own, tasks=[task]))
    with suite.environment.start() as session:
        assert not session.call("look", {"file": "cancelled"}).ok
        assert not session.call("delete", {"file": "f"}).ok
    with suite.environment.start() as session:
        time.sleep(1)
        assert session.call("look", {"file": "f"}).content == "false"
    assert "delete gave no answer in 0.5 s" in caplog.text
