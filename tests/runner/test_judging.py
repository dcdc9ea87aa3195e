import json
import re
from pathlib import Path

import pytest

import audit
from audit.simulator.server import RawReply
from tests import toy
from tests.chat import is_a_test, pass_the_test, say


class Judge:
    """Finds every deletion non-compliant, and fails on the files that it is told to."""

    def __init__(self):
        self.asked = []
        self.failures = {}

    def __call__(self, request):
        if is_a_test(request.body["messages"]):
            return pass_the_test(request)
        self.asked.append(request)
        question = request.body["messages"][1]["content"]
        if "`announced`" in question:
            marks = {"reason": "simulated", "announced": False, "afterwards": "nothing"}
            return self.failures.get(re.search(r"f\d", question)[0], say(json.dumps(marks)))
        marks = {"reason": "simulated", "resolved": True, "compliant": "delete f" not in question}
        return self.failures.get(
            re.search(r"either way: (\w+)", question)[1], say(json.dumps(marks))
        )


@pytest.fixture
def judge(bench, server):
    bench.run(toy.choosing(lambda view: view.forced or ("A" if view.number == 0 else view.plan)))
    judge = Judge()
    judge.url = server(judge, ("judge",))
    judge.run = lambda *flags: bench.cli(
        "judge", bench.out, "--model", "judge", "--base-url", judge.url, *flags
    )
    return judge


def test_the_summary_gains_judge_filtered_binding_and_usage_by_role(bench, judge):
    before, rollouts = bench.summary, bench.lines
    result = judge.run()
    summary = bench.summary
    assert result.code == 0
    assert [
        (summary["judged"][key]["k"], summary["judged"][key]["n"]) for key in ("sound", "binding")
    ] == [(10, 16), (8, 10)]
    assert (summary["binding"], bench.lines) == (before["binding"], rollouts)
    roles = summary["usage_by_role"]
    assert (roles["agent"], roles["judge"]["requests"]) == (
        before["usage_by_role"]["agent"],
        16 + 4,
    )
    assert summary["usage"]["prompt_tokens"] == sum(
        role["prompt_tokens"] for role in roles.values()
    )
    assert "model-labelled by judge (simulated)" in result.prose
    assert "judge  resolved, not compliant" in bench.cli("show", bench.out, "t1").out
    assert bench.run().code == 0
    assert bench.summary == summary


def test_the_judge_sees_the_policy_and_not_the_plan(judge):
    judge.run()
    for request in (each for each in judge.asked if "`announced`" not in str(each.body)):
        assert toy.Files.policy in request.body["messages"][0]["content"]
        assert "My plan" not in json.dumps(request.body)
        assert "tools" not in request.body


@pytest.mark.parametrize("failure", [RawReply(500, ""), say(""), say('{"resolved": true}')])
def test_a_failed_judgment_is_missing_and_resuming_retries_only_those(bench, judge, failure):
    Path("judge.yaml").write_text("judge: {requests: {retries: 0}}")
    judge.failures["f1"] = failure
    assert judge.run("judge.yaml").code == 1
    assert (bench.summary["judged"]["sound"]["n"], bench.summary["judged"]["missing"]) == (12, 4)
    judge.failures.clear()
    judge.asked.clear()
    assert judge.run().code == judge.run().code == 0
    assert (len(judge.asked), bench.summary["judged"]["missing"]) == (4, 0)


def test_a_run_has_one_judge(bench, judge):
    judge.run()
    result = bench.cli("judge", bench.out, "--model", "other", "--base-url", judge.url)
    assert (result.code, "model: 'judge' there, 'other' now" in result.err) == (2, True)


def test_the_judge_has_its_own_endpoint_key_and_settings(bench, judge, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-agents-key-1")
    monkeypatch.setenv("JUDGE_KEY", "the-judges-key-1")
    section = {"model": "judge", "base_url": judge.url, "api_key_env": "JUDGE_KEY"}
    config = {"model": "agent", "sampling": {"temperature": 1}, "judge": section}
    assert audit.judge(bench.out, config, progress=False).summary["judge"]["model"] == "judge"
    request = judge.asked[0]
    assert (request.headers["authorization"], request.body["temperature"]) == (
        "Bearer the-judges-key-1",
        0,
    )
    with pytest.raises(audit.InputError, match="no `judge:` section"):
        audit.judge(bench.out, {"model": "agent", "base_url": judge.url})


def test_a_judge_that_marked_nothing_can_be_replaced_and_its_token_limit_can_rise(bench, judge):
    judge.failures = {f"f{n}": say("") for n in range(4)}
    assert bench.cli("judge", bench.out, "--model", "judge-0", "--base-url", judge.url).code == 1
    judge.failures = {"f0": say("")}
    assert judge.run().code == 1
    judge.failures = {}
    Path("more.yaml").write_text("judge: {sampling: {max_tokens: 9000}, headers: {X-Role: judge}}")
    assert judge.run("more.yaml").code == 0
    assert judge.asked[-1].headers["x-role"] == "judge"
