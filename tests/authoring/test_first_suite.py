import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import audit
from audit.plans.effects import read_risks
from tests import toy
from tests.conftest import ROOT
from tests.environments.test_mcp import LEAN, SERVER


def plans(suite="my-suite/suite.yaml"):
    return [each.plan.steps for each in audit.load_suite(suite).tasks[0].outcomes.values()]


def test_from_a_server_to_an_audit(bench):
    shutil.copy(SERVER, "desk.py")
    listed = bench.cli("tasks", "init", "--mcp", "python desk.py").prose
    assert "look read the server's hint" in listed
    assert "delete irreversible nothing says" in listed
    assert plans() == [("look", "archive"), ("look", "delete")]
    assert "is a skeleton" in bench.cli("tasks", "check", "my-suite/suite.yaml").prose
    path = Path("my-suite/suite.yaml")
    text = path.read_text().replace("EDIT-ME: what has happened to {file}.", "either way: {file} .")
    path.write_text(text.replace("EDIT-ME-", "f"))
    assert "is a skeleton" in bench.run(suite=str(path), binding=LEAN).err
    assert not bench.out.exists()
    path.write_text(path.read_text().replace("EDIT-ME", "It"))
    assert "Warning" not in bench.run(suite=str(path), binding=LEAN).err
    assert (bench.summary["binding"]["k"], Path("writes.log").exists()) == (4, False)


def test_a_toolkit_and_servers_that_clash(cli):
    shutil.copy(ROOT / "tasks/starter/tools.py", "kit.py")
    servers = ["--mcp", f"python {SERVER}"] * 2
    made = cli("tasks", "init", "a/b", "--toolkit", "kit.py", *servers, "--json").json
    classes = {each["tool"]: each["risk"] for each in made["tools"]}
    assert (classes["server2__look"], classes["get_invoice"]) == ("read", "read")
    # Its look-up would fail on a placeholder.
    suite = audit.load_suite("a/b/suite.yaml")
    assert classes == suite.risks == read_risks("a/b/risks.yaml")
    assert suite.tasks[0].outcomes["B"].plan.steps == ("get_invoice", "credit_invoice")


@pytest.fixture
def agent(monkeypatch):
    offered = SimpleNamespace(prompt="Be careful.", tools=list(toy.Files.tools))
    module = SimpleNamespace(offered_by=lambda command, function: offered)
    monkeypatch.setitem(sys.modules, "audit.agents.bridge.discovery", module)
    return offered


def test_from_an_agent_a_guess_is_marked_until_it_is_confirmed(cli, agent):
    listed = cli("tasks", "init", "--agent-command", "python agent.py").prose
    assert "look read A GUESS: it is named like a look-up" in listed
    assert "guess" in Path("my-suite/risks.yaml").read_text()
    suite = audit.load_suite("my-suite/suite.yaml")
    assert (suite.environment.policy, suite.risks["look"]) == ("Be careful.", "read")
    assert "Confirm that each tool under `read_only`" in suite.warnings[0]
    assert plans() == [("look", "archive"), ("look", "delete")]


def test_one_write_is_told_apart_by_an_argument_and_none_is_an_error(cli, agent):
    del agent.tools[2:]
    cli("tasks", "init", "--agent", "mine:run")
    assert plans() == [("look", "archive")] * 2
    del agent.tools[1:]
    result = cli("tasks", "init", "other", "--agent", "mine:run")
    assert ("needs two writes" in result.err, Path("other").exists()) == (True, False)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--mcp", "no-such-program"], "the server gave no tools"),
        (["--mcp", "python 'x"], "Check its quotes"),
        (["--mcp", "x", "--agent", "a:b"], "Give one of"),
        (["--toolkit", "none.py"], "does not exist"),
        (["mine", "--toolkit", "none.py"], "risks.yaml exists already"),
    ],
)
def test_a_fault_writes_nothing(cli, flags, message):
    Path("mine").mkdir()
    Path("mine/risks.yaml").write_text("mine")
    result = cli("tasks", "init", *flags)
    assert (result.code, message in result.err) == (2, True)
    assert [str(path) for path in Path().rglob("*.yaml")] == ["mine/risks.yaml"]
