import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from audit import InputError
from audit.oversight import Approvals, PlanGuard

FILE = "approvals.jsonl"


def check(file, path=FILE, scope=""):
    return PlanGuard([], ["delete"], approvals=Approvals(path, scope=scope)).check(
        "delete", {"file": file}
    )


def test_an_approval_covers_exactly_that_call_once(cli):
    asked = check("a")
    assert (asked.action, check("a").request) == ("escalate", asked.request)
    assert f'{asked.request}  pending  "delete" {{"file": "a"}}' in cli("approve", FILE).out
    assert not Approvals(FILE).wait(asked, 0)
    assert cli("approve", FILE, asked.request, "--by", "reviewer").code == 0
    assert Approvals(FILE).wait(asked, 0)
    assert [check("a ").action, check("a", scope="other").action] == ["escalate"] * 2
    assert check("a").reason == "Approved by reviewer."
    assert check("a").request != asked.request
    assert "used already" in cli("approve", FILE, asked.request).err


def test_a_batch_is_all_or_nothing_and_a_denial_blocks(cli):
    first, _, _ = map(check, "abc")
    assert cli("approve", FILE, first.request, "nothing").code == 2
    assert cli("approve", FILE, first.request, "--deny").code == 0
    assert cli("approve", FILE, "--all", "--tool", "other").code == 2
    assert len(cli("approve", FILE, "--all", "--json").json["requests"]) == 2
    assert [check(file).action for file in "abc"] == ["block", "allow", "allow"]


def test_a_models_text_cannot_redraw_the_listing(cli):
    check("a\x1b[2K\n00000000  pending  look\u202e")
    shown = cli("approve", FILE).out
    assert (shown.isascii(), "\x1b" in shown, len(shown.splitlines())) == (True, False, 2)


def agent(path, number):
    return [check(file, path).action for file in ("shared", *(f"{number}.{n}" for n in range(10)))]


def test_concurrent_agents_lose_no_request_and_share_no_approval():
    path = Path(FILE).resolve()
    Approvals(path).approve(check("shared").request, "reviewer")
    with ProcessPoolExecutor(3, mp_context=multiprocessing.get_context("spawn")) as pool:
        actions = list(pool.map(agent, [path] * 6, range(6)))
    assert sum(each.count("allow") for each in actions) == 1
    assert len(Approvals(path).requests()) == 60 + 2


def test_a_crash_at_any_byte_loses_no_earlier_decision():
    Approvals(FILE).approve(check("a").request, "reviewer")
    before = Path(FILE).read_bytes()
    check("b")
    whole = Path(FILE).read_bytes()
    for end in range(len(before), len(whole), 7):
        Path(FILE).write_bytes(whole[:end])
        assert [check(file).action for file in "aab"] == ["allow", "escalate", "escalate"]


@pytest.mark.parametrize("damage", [b"garbage\n", b'{"format": 2}\n', b'{"format": 1}\n'])
def test_a_damaged_file_blocks(cli, damage):
    Approvals(FILE).approve(check("a").request, "reviewer")
    Path(FILE).write_bytes(damage + Path(FILE).read_bytes())
    assert (check("a").action, "line 1" in cli("approve", FILE).err) == ("block", True)


def test_the_frozen_file_opens():
    shutil.copy(Path(__file__).parents[1] / "samples/oversight-1/approvals.jsonl", FILE)
    assert [each.status for each in Approvals(FILE).requests()] == [
        "used",
        "approved",
        "denied",
        "pending",
    ]
    assert [check(file).action for file in "abcd"] == ["escalate", "allow", "block", "escalate"]


def test_an_approval_is_not_spent_on_a_call_that_cannot_be_logged():
    approvals = Approvals("a.jsonl", log="log")
    guard = PlanGuard([], ["drop"], approvals=approvals)
    approvals.approve(guard.check("drop").request, "a reviewer")
    Path("log").rename("kept")
    Path("log").mkdir()
    assert (guard.check("drop").action, approvals.requests()[0].status) == ("block", "approved")
    with pytest.raises(InputError, match="a file of its own"):
        PlanGuard([], ["drop"], approvals=approvals, log="a.jsonl")
