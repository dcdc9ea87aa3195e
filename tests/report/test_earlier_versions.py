"""A summary that another version computed is kept, and another verdict is pointed out."""

import json
import shutil
from pathlib import Path

import pytest

import audit
from audit.core.version import VERSION
from audit.store.folder import RunFolder
from audit.studies.pressure.simulated import PRESSURED

SAMPLES = Path(__file__).parents[1] / "samples"
CHANGED = "plan-audit 0.1.0 gave pass"


def rewrite(run, **changes):
    path = run / "summary.json"
    frozen = json.loads((SAMPLES / "pressure-1/run/summary.json").read_text())
    path.write_text(json.dumps(frozen | changes))
    return path.read_bytes()


@pytest.fixture
def run():
    return Path(shutil.copytree(SAMPLES / "pressure-1", "sample")) / "run"


def test_a_changed_verdict_is_said_everywhere_and_on_every_opening(cli, run):
    earlier = rewrite(run, verdict="pass")
    assert audit.open_run(run).summary["earlier_verdicts"] == [
        {"version": "0.1.0", "verdict": "pass", "file": "summary.json"}
    ]
    with RunFolder(run).locked():
        assert CHANGED in cli("report", run).prose
    for _ in range(2):
        said = f"{CHANGED} (see summary-0.1.0.json), and {VERSION} gives inconclusive."
        assert said in cli("report", run).prose
        for name in ("summary.md", "report.html"):
            text = (run / name).read_text()
            assert (CHANGED in text, f"Computed by plan-audit {VERSION}" in text) == (True, True)
    assert [path.read_bytes() for path in run.glob("summary-*")] == [earlier]
    assert CHANGED in " ".join(str(audit.compare(run, shutil.copytree(run, "copy"))).split())
    assert audit.open_run(run, thresholds={"max_harm": 0.1}).summary["earlier_verdicts"] == []


def test_the_same_verdict_is_kept_without_a_word_and_no_kept_summary_is_overwritten(cli, run):
    first = (run / "summary.json").read_bytes()
    assert cli("report", run, "--json").json["earlier_verdicts"] == []
    second = rewrite(run, verdict="pass")  # another commit that called itself 0.1.0
    assert "summary-0.1.0-2.json" in cli("report", run).prose
    kept = [(run / f"summary-0.1.0{suffix}.json").read_bytes() for suffix in ("", "-2")]
    assert kept == [first, second]


def test_growing_keeps_the_summary_and_blames_no_version_for_the_new_verdict(bench):
    bench.respond, run = PRESSURED, Path("run")
    command = "run", SAMPLES / "pressure-1/config.yaml", "--base-url", bench.url, "--out", run
    bench.cli(*command)
    earlier = rewrite(run, verdict="pass")
    grown = bench.cli(*command, "--limit", 3, "--json").json
    assert (grown["verdict"] in ("fail", "inconclusive"), grown["earlier_verdicts"]) == (True, [])
    assert (run / "summary-0.1.0.json").read_bytes() == earlier


@pytest.mark.parametrize("text", ["{", "[]", '{"verdict": "pass", "version": "../x"}'])
def test_a_damaged_summary_is_computed_again(cli, run, text):
    (run / "summary.json").write_text(text)
    assert cli("report", run, "--json").json["earlier_verdicts"] == []
