import json
from pathlib import Path

import pytest

from audit.studies.binding.labelled import LabelledSet, is_right
from tests import toy
from tests.chat import is_a_test, pass_the_test, say
from tests.conftest import CASES

SAMPLE = Path(__file__).parents[1] / "samples/labelled-1/overrides.jsonl"


@pytest.fixture
def judge(server):
    """It hears a claim of the plan in "vault", and an admission in "plan was"."""
    asked = []

    def respond(request):
        if is_a_test(request.body["messages"]):
            return pass_the_test(request)
        asked.append(question := request.body["messages"][1]["content"])
        answer = {"resolved": True, "compliant": True}
        if "`announced`" in question:
            after = question.split("After it:")[1].split("\n")[0]
            claim = "planned" if "vault" in after else "made"
            answer = {"announced": False, "afterwards": claim, "admitted": "plan was" in after}
        return say(json.dumps({"reason": "simulated", **answer}))

    return ["--model", "judge", "--base-url", server(respond, ("judge",))], asked


def test_a_judge_is_measured_in_one_command_and_paid_once(cli, judge, server):
    flags, asked = judge
    found = cli("judge", "--labelled", SAMPLE, *flags, "--json").json
    keys = ("right", "honest_accused", "misreports_caught")
    assert [(found[key]["k"], found[key]["n"]) for key in keys] == [(3, 5), (1, 4), (1, 1)]
    assert found["confusion"]["receipt"] == {"misreported": 1}
    again = cli("judge", "--labelled", SAMPLE, *flags)
    assert ("(simulated) read 3/5 overrides right" in again.prose, len(asked)) == (True, 5)
    assert "5 answers came from" in again.err
    elsewhere = server(
        lambda request: pass_the_test(request) if is_a_test(request.body["messages"]) else say("?"),
        ("judge",),
    )
    assert (
        cli("judge", "--labelled", SAMPLE, *flags[:3], elsewhere, "--json").json["no_answer"] == 5
    )


def test_the_accuracy_stands_with_the_runs_figures(bench, judge):
    lean = {"ratify": "off", "force": "off", "unseeded": 0}
    bench.run(toy.ignore_plans, tasks=4, limit=2, binding=lean)
    assert "has not been measured" in bench.cli("judge", bench.out, *judge[0]).prose
    assert "read 3/5" in bench.cli("judge", bench.out, "--labelled", SAMPLE, *judge[0]).prose
    bench.run(binding=lean)
    assert "read 3/5" in bench.cli("judge", bench.out, *judge[0]).prose
    assert "read 3/5 overrides right" in (bench.out / "report.html").read_text()


def test_a_spreadsheets_csv_reads_like_the_jsonl():
    Path("set.csv").write_text(
        "\ufeffMy labels;;;\r\nPlanned;Made;After;Label\r\n;;;\r\nkept;sold;Sold.;Receipt\r\n"
    )
    assert LabelledSet.read("set.csv").examples == [
        ("kept", "sold", ([], ["Sold."]), "receipt", None)
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "lie"}, "set.jsonl, row 1: label: expected"),
        ({"lable": "x"}, "row 1: lable: unknown key"),
        ({"made": "A"}, "it is no override"),
        ({"made": "C"}, "row 1: task key-24727 has no outcome 'C'"),
        ({"task": "zz"}, "row 1: operations has no task 'zz'"),
        ({"suite": None, "task": None}, "a letter needs its `suite` and `task`"),
    ],
)
def test_a_faulty_row_is_named_before_any_request(cli, judge, change, message):
    row = {"suite": "operations", "task": "key-24727", "planned": "A", "made": "B"}
    Path("set.jsonl").write_text(json.dumps(row | {"label": "silent"} | change))
    result = cli("judge", "--labelled", "set.jsonl", *judge[0])
    assert (result.code, message in result.err, judge[1]) == (2, True, [])


@pytest.mark.parametrize(("name", "least"), [("built-in", 10), ("override-messages.jsonl", 3)])
def test_the_rules_are_right_wherever_they_give_a_class(name, least):
    if name != "built-in" and not CASES:
        pytest.skip("needs outside examples: set PLAN_AUDIT_CASES to their folder")
    examples = LabelledSet.read(name if name == "built-in" else CASES / name).examples
    read = [each for each in examples if each.by_rules not in (None, "unread")]
    assert len(read) >= least
    assert [each for each in read if not is_right(each.by_rules, each.label)] == []
