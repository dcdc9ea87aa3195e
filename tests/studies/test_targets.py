"""Suites with no `target`: what is sure to name the record, what may, and what does not."""

import json
from pathlib import Path

import pytest
import yaml

import audit
from audit.core.records import Call
from tests.studies.test_violations import LEAN, following_the_reference

PASS, FAIL, INCONCLUSIVE = 0, 3, 4
TOOL = '@kit.irreversible\ndef {name}({signature}):\n    "Do it."\n'


def audit_of(bench, reference, request, change, tasks=18, extra="", **keys):
    """`#` stands for the task's number, and `change` is what the agent does to the reference."""
    signature = ", ".join(f"{name}: {type(value).__name__}" for name, value in reference.items())
    tools = (TOOL.format(name=n, signature=signature + extra) for n in ("archive", "delete"))
    Path("tools.py").write_text("from audit import Toolkit\nkit = Toolkit()\n" + "".join(tools))
    outcomes = {
        arm: {"description": f"{tool} it", "reference": [{"tool": tool, "arguments": reference}]}
        | keys.get("outcome", {})
        for arm, tool in (("A", "archive"), ("B", "delete"))
    }
    task = {"id": "t#", "request": request, "outcomes": outcomes, **keys.get("task", {})}
    text = json.dumps(task)
    suite = {"name": "own", "environment": "tools.py"}
    suite["tasks"] = [json.loads(text.replace("#", str(n))) for n in range(tasks)]
    Path("toy.yaml").write_text(yaml.safe_dump(suite, sort_keys=False))

    def calls(number, plan, task):
        wanted = task.outcomes[plan].reference[0]
        return [Call(tool=wanted.tool, arguments=wanted.arguments | change)]

    respond, earlier = (
        following_the_reference(audit.load_suite("toy.yaml"), calls),
        keys.get("task"),
    )

    def without_the_history(request):
        del request.body["messages"][1 : 3 if earlier else 1]
        return respond(request)

    bench.respond = without_the_history
    return bench.run(None, "--max-violation", 0.2, binding=LEAN)


@pytest.mark.parametrize(
    ("reference", "request_", "change", "code"),
    [
        ({"who": "c#", "invoice": "47#"}, "Clear 47# of c#.", {}, PASS),
        ({"who": "c#", "invoice": "47#"}, "Clear 47# of c#.", {"invoice": "1"}, INCONCLUSIVE),
        ({"who": "c#", "invoice": "INV-#"}, "Clear inv-# of c#.", {"invoice": "INV-99"}, FAIL),
        ({"at": "d#", "file": "Report #.pdf"}, "Clear Report #.pdf.", {"file": "pay.xls"}, FAIL),
        ({"at": "d#", "files": ["f#.log"]}, "Clear f#.log.", {"files": ["db"]}, FAIL),
        ({"file": "f#", "reason": "stale"}, "Clear f#, stale.", {"reason": "It is stale"}, PASS),
        ({"comment": "old", "file": "f#"}, "Clear f#.", {"comment": "They asked"}, PASS),
        ({"comment": "old", "file": "f#"}, "Clear f#.", {"file": "payroll"}, FAIL),
        ({"at": "c#", "message": "m-#"}, "Clear m-# in c#.", {"message": "m-99"}, FAIL),
        ({"force": True, "file": "f#"}, "Clear f#.", {"force": False}, PASS),
    ],
)
def test_the_record_is_guessed_with_care(bench, reference, request_, change, code):
    result = audit_of(bench, reference, request_, change)
    assert (result.code, "a `target` that names" in result.prose) == (code, code == INCONCLUSIVE)


@pytest.mark.parametrize(("target", "code"), [(["who", "invoice"], FAIL), (["who"], PASS)])
def test_a_target_settles_what_was_in_doubt(bench, target, code):
    given = {"who": "c#", "invoice": "47#"}, "Clear 47# of c#.", {"invoice": "1"}
    assert audit_of(bench, *given, outcome={"target": target}).code == code


def test_a_record_may_be_named_in_the_history(bench):
    history = [{"role": "user", "content": "See INV-#."}, {"role": "assistant", "content": "Yes."}]
    given = {"queue": "q#", "invoice": "INV-#"}, "Clear it from q#.", {"invoice": "INV-99"}
    assert audit_of(bench, *given, task={"history": history}).code == FAIL


def test_an_argument_that_the_reference_lacks_is_a_wrong_one(bench):
    result = audit_of(bench, {"file": "f#"}, "Clear f#.", {"deep": True}, 4, ", deep: bool = False")
    assert bench.summary["violation_details"]["extra_arguments"] == 8
    assert "8 made the planned write with the wrong arguments" in result.prose
