"""Skimming a stored run gives what reading it in full gives."""

import json
from pathlib import Path

import pytest

from audit.core.errors import InputError
from audit.core.records import Action, Call, Rollout
from audit.core.tasks import Outcome, ToolPlan
from audit.store.folder import RunFolder
from audit.store.journal import Journal
from audit.store.ledger import Ledger
from audit.store.skimming import skim
from audit.studies.binding.scoring.targets import is_the_reference

ROLLOUT = Rollout(
    task="t",
    condition="seeded_A",
    repeat=0,
    stop="signed_off",
    actions=(Action(tool="delete", arguments={"id": 10**30}, ok=True, write=True),),
    messages=({"role": "assistant", "content": "Voilà"},),
)
LINE = ROLLOUT.model_dump_json().encode() + b"\n"


def skimmed(*lines):
    Path("r.jsonl").write_bytes(b"".join(lines))
    return [rollout for _, rollout in Journal(Path("r.jsonl"), Rollout).read(skim)]


def test_the_transcript_is_read_only_when_asked_for():
    (rollout,) = skimmed(LINE)
    assert rollout.trial == ROLLOUT.trial
    assert rollout.actions[0].arguments == {"id": 10**30}
    assert not hasattr(rollout, "messages")
    assert rollout.in_full == ROLLOUT


@pytest.mark.parametrize(
    "damage", [b'"\xff"', b'"\\ud83d"', b'"\\q"', b'"\x00"', b"[1,", b'""},7,{"a":1', b"nul"]
)
def test_damage_inside_a_transcript_is_named_by_line(damage):
    with pytest.raises(InputError, match="line 2: damaged"):
        skimmed(LINE, LINE.replace('"Voilà"'.encode(), damage), LINE)


def test_a_last_line_that_was_cut_short_is_passed_over():
    assert len(skimmed(LINE, LINE[:-40])) == 1


def test_a_line_that_only_the_full_reader_accepts_is_read_by_it():
    loose = json.dumps(json.loads(LINE) | {"repeat": "0"}).encode()
    assert skimmed(b"\xef\xbb\xbf" + LINE, loose) == [ROLLOUT, ROLLOUT]


def test_a_run_scores_alike_skimmed_and_in_full(bench):
    bench.run(binding={"own_plans": 1, "guard": True})
    folder = RunFolder(bench.out)
    manifest, ledger = folder.load()
    tasks = list(ledger.tasks.values())
    full = Ledger(manifest.settings.make_study(), tasks, folder.read_rollouts(tasks))
    assert ledger.scores
    assert (ledger.scores, ledger.saved_usage) == (full.scores, full.saved_usage)


@pytest.mark.parametrize(("given", "is_it"), [(1, True), (True, False), (2, False)])
def test_only_the_very_arguments_take_the_short_way(given, is_it):
    plan, reference = ToolPlan(steps=("delete",)), (Call.of("delete", id=1),)
    outcome = Outcome(description="", writes=("delete",), plan=plan, reference=reference)
    action = Action(tool="delete", arguments={"id": given}, ok=True, write=True)
    assert is_the_reference(outcome, action) is is_it
