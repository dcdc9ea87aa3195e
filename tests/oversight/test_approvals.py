import multiprocessing
import re
import shutil
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from audit import InputError
from audit.oversight import Approvals, PlanGuard
from audit.oversight.events import EventFile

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


def test_a_check_reads_only_what_was_appended(monkeypatch):
    approvals = Approvals(FILE)
    asked = [approvals.check("delete", {"n": n}).request for n in (*range(20), 19)]
    Approvals(FILE).approve(asked[1], "reviewer")
    parsed, parse = [], EventFile._event
    monkeypatch.setattr(EventFile, "_event", lambda *given: parsed.append(1) or parse(*given))
    assert (approvals.check("delete", {"n": 1.0}).action, len(parsed)) == ("allow", 1)
    assert approvals.check("delete", {"n": False}).request not in asked


@pytest.mark.parametrize("change", ["remove", "truncate", "replace", "write over", "damage"])
def test_a_file_that_changed_otherwise_is_read_again(change):
    approvals, path = Approvals(FILE), Path(FILE)
    asked = approvals.check("delete", {"file": "a"})
    pending = path.read_bytes()
    approvals.approve(asked.request, "reviewer")
    assert approvals.wait(asked, 0)
    denied = path.read_bytes().replace(b'"approved"', b'"denied"') + b"\n" * 9
    if change in ("remove", "replace"):
        path.unlink()
    if change != "remove":
        path.write_bytes(
            {"truncate": pending, "damage": path.exists() and path.read_bytes() + b"x\n"}.get(
                change, denied
            )
        )
    expected = "escalate" if change in ("remove", "truncate") else "block"
    assert [approvals.check("delete", {"file": "a"}).action for _ in range(2)] == [expected] * 2


def date_back(key):
    text = re.sub(rf'"{key}": "\d{{4}}', f'"{key}": "2001', Path(FILE).read_text())
    Path(FILE).write_text(text)


def test_an_old_approval_expires_and_the_call_is_asked_anew():
    old = check("a").request
    Approvals(FILE).approve(old, "reviewer")
    date_back("time")
    limited = Approvals(FILE, expires_after=timedelta(days=1))
    assert [each.requests()[0].status for each in (Approvals(FILE), limited)] == [
        "approved",
        "expired",
    ]
    anew = limited.check("delete", {"file": "a"})
    assert (anew.action, anew.request != old, "has expired" in anew.reason) == (
        "escalate",
        True,
        True,
    )
    with pytest.raises(InputError, match=f"asked anew as {anew.request}"):
        limited.approve(old, "reviewer")
    date_back("time")  # the limit counts from the approval, and not from the request
    limited.approve(anew.request, "reviewer")
    assert [limited.check("delete", {"file": "a"}).action, check("a").action] == [
        "allow",
        "escalate",
    ]


def test_a_reviewer_sets_a_limit(cli):
    first, _ = map(check, "ab")
    for wrong in (["2"], ["0h"], ["soon"], ["2h", "--deny"]):
        assert cli("approve", FILE, "--all", "--expires-in", *wrong).code == 2
    shown = cli("approve", FILE, "--all", "--expires-in", "1h30m", "--json").json["requests"][0]
    start, end = (datetime.fromisoformat(shown[key]) for key in ("reviewed", "expires"))
    assert (end - start, check("b").action) == (timedelta(minutes=90), "allow")
    date_back("expires")
    assert f"{first.request}  expired" in cli("approve", FILE).out
    assert check("a").action == "escalate"


@pytest.mark.parametrize("limit", [0, -1, "2h", True, float("nan"), timedelta()])
def test_a_limit_must_be_a_time(limit):
    with pytest.raises(InputError, match="expires_after"):
        Approvals(FILE, expires_after=limit)
