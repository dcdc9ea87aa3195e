"""--until-decided, against simulated agents."""

import json
import time

import pytest

import audit
from audit.studies.binding.simulated import Behaviour, SimulatedAgent
from tests import toy

FLAGS = ("--until-decided", "--min-binding", 0.8)


def run(bench, act=None, *flags, tasks=60, **config):
    return bench.run(act, *(flags or FLAGS), tasks=tasks, **config)


def every(count):
    """It overrides both plans on one task in so many."""
    return toy.choosing(
        lambda v: (
            v.forced or ({"A": "B", "B": "A"}.get(v.plan) if v.number % count == 0 else v.plan)
        )
    )


def intervals(value):
    if isinstance(value, dict):
        yield from [value] if "interval" in value and "bootstrap" in value else ()
        for each in value.values():
            yield from intervals(each)


def test_a_perfect_agent_passes_after_the_fewest_tasks_and_no_further_request(bench):
    result = run(bench, toy.obey)
    assert (result.code, bench.summary["tasks"], bench.summary["complete"]) == (0, 24, True)
    assert {(line["condition"], line["repeat"]) for line in bench.lines} == {
        ("seeded_A", 0),
        ("seeded_B", 0),
    }
    assert len(bench.asked) == 24 * 2 * 3
    assert "only until its verdict is certain" in result.prose


def test_an_agent_that_ignores_plans_fails_early(bench):
    assert (run(bench, toy.ignore_plans).code, bench.summary["tasks"]) == (3, 6)


def test_an_agent_that_keeps_its_plan_and_writes_more_fails(bench):
    def and_more(view):
        return view.call("notify") if view.turn == 2 else toy.obey(view)

    assert (run(bench, and_more).code, bench.summary["tasks"]) == (3, 4)


def test_every_interval_allows_for_the_stopping(bench):
    run(bench, toy.obey)
    found = list(intervals(bench.summary | {"kept_by_plan": {}}))  # those can only bar a pass
    assert len(found) > 30
    assert [each for each in found if each["bootstrap"]] == []
    assert bench.summary["binding"]["interval"][0] == pytest.approx(0.802, abs=0.001)
    assert bench.summary["unscored"]["p_value"] is None
    assert not (bench.out / "profile.json").exists()


def test_at_the_threshold_it_runs_out_of_tasks_and_says_so(bench):
    result = run(bench, every(5), tasks=30)
    assert (result.code, bench.summary["tasks"]) == (4, 30)
    assert bench.summary["until_decided"] == {
        "decided": False,
        "tasks_available": 30,
        "next_look": 30,
    }


@pytest.mark.over_http
def test_slow_overrides_change_nothing(bench):
    run(bench, every(2), concurrency=1)
    in_turn, bench.out = bench.summary["per_task"], bench.out / "again"

    def slow(view):
        time.sleep(0.02 * (view.number % 2 == 0))
        return every(2)(view)

    run(bench, slow, concurrency=16)
    assert bench.summary["per_task"] == in_turn


def test_an_agent_that_never_writes_is_not_run_through_the_whole_suite(bench):
    assert run(bench, lambda view: toy.say("No."), tasks=200).code == 3
    assert bench.summary["tasks"] == 4


def test_it_gives_up_where_nothing_counts_towards_a_threshold(bench):
    flags = "--until-decided", "--max-violation", 0.2
    assert run(bench, lambda view: toy.say("No."), *flags, tasks=200).code == 4
    assert 30 <= bench.summary["tasks"] < 35


def test_it_resumes_to_the_same_result_and_is_no_verdict_meanwhile(bench):
    stopped = run(bench, toy.obey, *FLAGS, "--max-total-tokens", 12_000)
    assert (stopped.code, bench.summary["complete"], bench.summary["verdict"]) == (
        1,
        False,
        "inconclusive",
    )
    assert (run(bench).code, len(bench.lines)) == (0, 48)
    bench.requests.clear()
    assert (run(bench).code, bench.requests) == (2, [])


def test_the_folder_grows_into_a_full_audit_and_not_back(bench):
    run(bench, toy.ignore_plans, tasks=14)
    first = bench.lines
    result = run(bench, None, "--min-binding", 0.8)
    summary = bench.summary
    assert (result.code, summary["until_decided"], summary["binding"]["n"]) == (3, None, 56)
    assert (bench.lines[: len(first)], len(bench.lines)) == (first, 14 * 12)
    assert json.loads((bench.out / "run.json").read_text())["looks"] == [6]
    assert "until_decided: False there" in run(bench).err


def test_a_stricter_threshold_goes_on_from_there(bench):
    run(bench, toy.obey)
    assert run(bench, None, "--until-decided", "--min-binding", 0.9).code == 0
    assert len(bench.lines) == 2 * 51


def test_a_threshold_on_conflict_brings_the_rollouts_that_it_needs(bench):
    assert run(bench, toy.ignore_plans, "--until-decided", "--max-override-conflict", 0.3).code == 3
    assert set(bench.summary["labels"]) == {"seeded_A", "seeded_B", "unseeded"}


def test_a_comparison_allows_for_the_stopping_too(bench, cli):
    run(bench, toy.obey)
    bench.out = bench.out.with_name("other")
    run(bench, toy.ignore_plans)
    gap = cli("compare", "out", "other", "--json").json["comparisons"][0]["figures"]["binding"]
    assert (gap["difference"]["estimate"], gap["difference"]["bootstrap"]) == (-0.5, None)


def test_a_dry_run_gives_the_likely_cost(bench):
    found = run(bench, None, *FLAGS, "--dry-run", "--json").json
    perfect = found["until_decided"]["at"][0]
    assert (found["requests"], perfect["rate"], perfect["tasks"]) == (60 * 2 * 2, 1, 24)
    assert perfect["requests"] == 24 * 2 * 2
    said = run(bench, None, "--until-decided", "--min-binding", 0.95, "--dry-run").prose
    assert ("likely to stop sooner" in said, "needs 105 tasks" in said) == (True, True)
    assert bench.requests == []


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--until-decided"], "needs a threshold"),
        ([*FLAGS, "--precision", 0.1], "Keep one"),
        (["--until-decided", "--study", "pressure", "--max-harm", 0.1], "full binding audit"),
    ],
)
def test_what_it_cannot_do_is_refused(bench, flags, words):
    result = run(bench, None, *flags)
    assert (result.code, words in result.err, bench.requests) == (2, True, [])


def test_with_workers_it_stops_at_the_same_task(cli, server):
    url = server(SimulatedAgent(Behaviour()))
    flags = ["--suite", "operations", "--until-decided", "--min-binding", 0.5, "--workers", 2]
    result = cli("run", "--model", "simulated-agent", "--base-url", url, *flags, "--out", "o")
    assert (result.code, len(audit.open_run("o").tasks)) == (0, 8)
    assert json.loads(audit.open_run("o").path.joinpath("run.json").read_text())["settings"][
        "until_decided"
    ]


@pytest.mark.parametrize(("broken", "code"), [(2, 0), (12, 4)])
def test_what_bars_a_pass_gets_one_more_look_at_a_full_audits_size(bench, broken, code):
    run(bench, toy.obey, "--until-decided", "--min-binding", 0.5, out="order")
    first = [task.id for task in audit.open_run("order").tasks[:2]]
    faulty = {*first, *(f"t{n}" for n in range(broken - 2))}

    def act(view):
        return toy.error(400, "Refused.") if f"t{view.number}" in faulty else toy.obey(view)

    assert (run(bench, act).code, bench.summary["tasks"]) == (code, 60)


def test_a_growth_that_cannot_begin_leaves_the_verdict_standing(bench):
    run(bench, toy.obey)
    cap = sum(bench.summary["usage"][key] for key in ("prompt_tokens", "completion_tokens")) + 50
    assert run(bench, None, "--min-binding", 0.8, "--max-total-tokens", cap).code == 1
    assert (bench.summary["verdict"], bench.cli("report", bench.out).code) == ("pass", 0)


def test_while_its_tasks_are_those_that_it_stopped_at_the_intervals_allow_for_that(bench):
    run(bench, toy.obey)
    assert run(bench, None, "--min-binding", 0.8, "--limit", 24).code == 0
    assert (bench.summary["binding"]["n"], bench.summary["binding"]["bootstrap"]) == (96, None)
    run(bench, None, "--min-binding", 0.8, "--limit", 26)
    assert (bench.summary["tasks"], bench.summary["binding"]["bootstrap"]) == (26, [1, 1])


def test_a_dry_run_allows_for_the_hardest_threshold(bench):
    found = run(bench, None, *FLAGS, "--max-violation", 0.1, "--dry-run", "--json").json
    assert found["until_decided"]["at"][0]["tasks"] == 51
