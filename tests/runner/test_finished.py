"""No verdict that the command did not measure."""

import shutil
from pathlib import Path

import pytest
from junitparser import JUnitXml

import audit
from tests import toy
from tests.agents.test_bridge import Model, command
from tests.chat import say

LEAN = {"ratify": "off", "force": "off", "seeded": 1, "unseeded": 0}
GATE = {"tasks": 8, "binding": LEAN, "thresholds": {"min_binding": 0.3}}


def is_green(folder):
    return not any(s.errors + s.failures for s in JUnitXml.fromfile(str(folder / "junit.xml")))


def stored(folder):
    names = ("run.json", "rollouts.jsonl", "summary.json")
    return [(folder / name).read_bytes() for name in names]


def test_a_finished_folder_gives_no_verdict_and_ci_shows_no_pass(bench, server):
    assert (bench.run(**GATE).code, is_green(bench.out)) == (0, True)
    before = stored(bench.out)
    bench.requests.clear()
    for flags in ([], ["--base-url", server(bench)], ["--retry-invalid"], ["--limit", 99]):
        result = bench.run(None, *flags, **GATE)
        assert (result.code, result.out, bench.requests) == (2, "", [])
        assert ("`plan-audit report out`" in result.err, "new --out" in result.err) == (True, True)
    assert (stored(bench.out), is_green(bench.out)) == (before, False)
    assert "Verdict: pass" not in (bench.out / "summary.md").read_text()
    with pytest.raises(audit.InputError, match="measured nothing"):
        audit.run("config.yaml")
    assert (bench.cli("report", bench.out).code, is_green(bench.out)) == (0, True)


def test_nor_does_a_decided_folder(bench):
    config = GATE | {"tasks": 30, "until_decided": True}
    assert (bench.run(**config).code, bench.summary["tasks"] < 30) == (0, True)
    assert bench.run(**config).code == 2


def test_a_run_that_cannot_grow_leaves_no_pass_for_ci(bench):
    assert bench.run(limit=7, **GATE).code == 0
    bench.respond = lambda request: toy.error(503, "Down.")
    result = bench.run(**GATE)
    assert (result.code, result.out, is_green(bench.out)) == (1, "", False)


def test_a_run_killed_before_its_summary_gets_its_verdict_once(bench):
    bench.run(**GATE)
    (bench.out / "summary.json").unlink()
    bench.requests.clear()
    assert (bench.run(**GATE).code, is_green(bench.out)) == (0, True)
    assert (bool(bench.requests), bench.asked) == (True, [])
    assert bench.run(**GATE).code == 2


@pytest.mark.parametrize("becomes", ["raise SystemExit(1)", "desk.PROMPT = 'Be bold.'"])
def test_an_agent_that_changed_or_cannot_start_does_not_finish_a_run(bench, becomes):
    own = Path(shutil.copytree(Path(command("plain").split()[-1]).parent, "own")).resolve()
    program, bench.respond = own / "plain.py", Model()
    agent = {"command": [command("plain").split()[0], str(program)]}
    config = GATE | {"tasks": 1, "agent": agent}
    assert bench.run(**config).code == 4
    (bench.out / "summary.json").unlink()
    program.write_text(program.read_text().replace("import desk\n", f"import desk\n{becomes}\n"))
    result = bench.run(**config)
    assert (result.code, "agent" in result.err, len(bench.lines)) == (2, True, 2)
    assert not (bench.out / "summary.json").exists()


def test_a_run_wholly_from_the_cache_gives_no_verdict(bench):
    assert bench.run(None, "--cache", "kept", **GATE).code == 0
    bench.out = Path("again")
    result = bench.run(lambda view: say("No."), "--cache", "kept", **GATE)
    assert (result.code, result.out, is_green(bench.out)) == (2, "", False)
    assert "Every reply came from --cache" in result.err


def test_several_models_give_a_verdict_only_if_one_is_measured(bench):
    base, new = ({"model": "simulated-agent", "name": name} for name in ("base", "new"))
    overall = bench.out / "comparison"
    assert bench.run(models=[base], **GATE).code == 0
    result = bench.run(None, "--json", models=[base, new], **GATE)
    assert (result.code, result.json["stored"], is_green(overall)) == (0, ["base"], True)
    assert "base: A stored result" in (overall / "summary.md").read_text()
    bench.requests.clear()
    result = bench.run(models=[base, new], **GATE)
    assert (result.code, bench.requests, "plan-audit compare" in result.err) == (2, [], True)
    assert not any(map(is_green, (overall, bench.out / "base", bench.out / "new")))
    (overall / "summary.md").unlink()  # as after a kill during the comparison
    assert (bench.run(models=[base, new], **GATE).code, is_green(overall)) == (0, True)
    assert (bool(bench.requests), bench.asked) == (True, [])


def test_the_demo_can_be_run_twice_with_a_threshold():
    options = {"suite": "operations", "limit": 2, "min_binding": 0.8, "progress": False}
    assert audit.demo(**options).verdict == audit.demo(**options).verdict == "inconclusive"
