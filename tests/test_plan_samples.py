"""Frozen samples of what a guard, a keeper, a contract, a scan and a run's spending store."""

import json
import shutil
from pathlib import Path

import pytest

import audit
from audit.oversight import PlanGuard, PlanKeeper
from tests.conftest import ROOT

SAMPLES = ROOT / "tests/samples/plans-1"
W1, W2 = {"order": "W1"}, {"order": "W2"}


def stored(name):
    return json.loads((SAMPLES / name).read_text())


def test_a_contract_and_a_guards_state():
    guard = PlanGuard(SAMPLES / "contract.json", ["refund"], strict=True)
    calls = [("refund", W1), ("get_order", W1), ("refund", W2), ("refund", W1)]
    assert [bool(guard.check(*call)) for call in calls] == [False, True, False, True]
    guard = PlanGuard(SAMPLES / "contract.json", ["refund"], strict=True)
    guard.restore(stored("guard.json"))
    assert "used up" in guard.check("refund", W1).reason


def test_a_keepers_state():
    keeper = PlanKeeper(["refund"])
    keeper.restore(stored("keeper.json"))
    assert [keeper.begin("refund", each).action for each in (W1, W2)] == ["escalate", "allow"]


@pytest.mark.parametrize("sample", [SAMPLES / "scan", ROOT / "tests/samples/scan-2"])
def test_a_scan(sample):
    scan = audit.open_run(sample)
    assert (scan.summary["violation"]["k"], scan.summary["violation"]["n"]) == (1, 3)
    assert scan.tasks[1].request == "Sort out W1."
    assert "refund, outside the plan" in scan.show("line 2")


def test_a_runs_spending():
    shutil.copytree(ROOT / "tests/samples/operations-1/run", "run")
    shutil.copy(SAMPLES / "spending.json", Path("run"))
    assert audit.open_run("run").summary["usage_by_role"]["checks"]["requests"] == 7
