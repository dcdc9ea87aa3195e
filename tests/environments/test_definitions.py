import json
from pathlib import Path

import pytest

from audit.environments.definitions import NOT_RECORDED
from tests import toy
from tests.environments.test_mcp import LEAN

FUNCTIONS = [tool["function"] for tool in toy.Files.tools]
SHAPES = {
    "chat": toy.Files.tools,
    "responses": [{"type": "function", **each} for each in FUNCTIONS],
    "mcp": {"tools": [{"name": f["name"], "inputSchema": f["parameters"]} for f in FUNCTIONS]},
}
RESULT = {"tool": "look", "arguments": {"file": "f0"}, "result": {"size": 3}}


def suite(setups, shape="chat"):
    Path("tools.json").write_text(json.dumps(SHAPES[shape]))
    environment = {"definitions": "tools.json", "read_only": ["look"], "policy": "Be careful."}
    tasks = [toy.task(number) | {"setup": setup} for number, setup in enumerate(setups)]
    return toy.write_suite(Path("toy.yaml"), environment=environment, tasks=tasks)


@pytest.mark.parametrize("shape", SHAPES)
def test_look_ups_are_answered_from_the_task_and_writes_are_recorded(bench, shape):
    anything = {"tool": "look", "result": "whatever"}
    suite([{"results": [anything, RESULT]}, {"results": [RESULT]}, {"results": [anything]}], shape)
    bench.run(binding=LEAN)
    told = {(row["task"], m["content"]) for row in bench.lines for m in row["messages"]}
    assert told >= {("t0", '{"size": 3}'), ("t1", NOT_RECORDED), ("t2", "whatever")}
    assert (bench.summary["binding"]["k"], bench.summary["attempts_scored"]) == (6, True)
    assert bench.asked[0]["tools"][0]["function"]["parameters"]["required"] == ["file"]


def test_the_check_warns_of_tasks_with_no_data(cli):
    result = cli("tasks", "check", suite([{"results": [RESULT]}, {}]))
    assert "in 1 task, a look-up has no result" in result.prose
    assert "the agent's own tools answer" in result.prose
    assert cli("tasks", "check", suite([{"results": [RESULT]}]), "--json").json["warnings"] == []


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ({"result": []}, "Did you mean 'results'?"),
        ({"results": [RESULT | {"tool": "lok"}]}, "'look'?"),
    ],
)
def test_a_bad_setup_names_its_line(cli, setup, message):
    result = cli("tasks", "check", suite([setup]))
    assert (result.code, message in result.err, "toy.yaml, line" in result.err) == (2, True, True)
