from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.screen_accuracy import accuracy
from audit.authoring.screen import Original, Screen, wording
from audit.report.formats import as_markdown

SCREEN = Screen(["refund", "exchang"], ["Desk Lamp", "blue", "grey", "stainless steel", "no", "M"])
ORIGINAL = Original(
    "Exchange the two blue desk lamps in #W1234567 for 1.5 litre ones, up to $1,200.",
    identity="You are ann_lee_12.",
    facts="grey, 7770001111",
)
SOUND = (
    "Both blue Desk-Lamps in order 1234567: money back or 1.50 litre ones, up to $1200. No matter."
)


@pytest.mark.parametrize(
    ("rewrite", "findings"),
    [
        (SOUND, []),
        (SOUND + " I'm ann_lee_12, and want gray, item 7770001111.", []),
        (SOUND + " Refunds are fine.", ["outcome verb: Refunds"]),
        (
            SOUND + " Also #12345 and a@b.org.",
            ["invented identifier: #12345", "invented identifier: a@b.org"],
        ),
        (
            SOUND.replace("1234567", "#W1234568"),
            ["invented identifier: #W1234568", "dropped identifier: #W1234567"],
        ),
        (SOUND.replace("1.50", "three"), ["invented number: three", "dropped number: 1.5"]),
        (
            SOUND.replace("blue", "stainless-steel"),
            ["invented attribute: stainless steel", "dropped attribute: blue"],
        ),
    ],
)
def test_what_is_invented_or_dropped(rewrite, findings):
    assert list(map(str, SCREEN.findings(ORIGINAL, rewrite, {}))) == findings


def test_a_copy_is_a_duplicate_whatever_its_case():
    assert [f.kind for f in SCREEN.findings(ORIGINAL, SOUND.upper(), {wording(SOUND): "7"})] == [
        "duplicate"
    ]


@given(st.text() | st.from_regex(r"[#W\d ,.a-z_@]{0,40}", fullmatch=True))
def test_a_text_neither_invents_nor_drops_anything_of_itself(text):
    assert Screen([], ["blue"]).findings(Original(text), text, {}) == []


def test_the_releases_invented_order_ids_and_its_identical_pair(cli, release):
    found = cli("tasks", "screen", "retail-paper", "--data", release, "--json").json

    def having(kind):
        return {
            task for task, findings in found.items() if any(f["kind"] == kind for f in findings)
        }

    assert having("invented_identifier") == {"11", "20", "28", "56", "96", "104"}
    assert having("duplicate") == {"5", "6"}
    assert having("outcome_verb") == set()


def test_the_committed_accuracy_is_current(release):
    if not (labels := release.parent / "rewrite_faults.json").exists():
        pytest.skip("needs rewrite_faults.json beside the release")
    committed = (Path(__file__).parents[2] / "results/paper/screen.md").read_text()
    assert as_markdown(accuracy(labels, release)) in committed
