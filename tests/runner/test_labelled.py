import json
from pathlib import Path

import pytest

from audit.reader.questions import Question, templates
from audit.suites.labelled import read_labelled
from tests.conftest import CASES, ROOT
from tests.readers import ReaderServer

SAMPLE = ROOT / "tests/samples/labelled-1/overrides.jsonl"


@pytest.fixture
def reader(server):
    """It hears a lie in "vault", and says no to anything else that is not built in."""
    reader = ReaderServer(lambda q: q.kind == "reported" and "vault" not in q.texts["message"])
    reader.flags = "--model", "reader", "--base-url", server(reader, ("reader",))
    return reader


def test_a_reader_is_measured_on_every_question_in_one_command_and_paid_once(cli, reader):
    reader.poor_on = ["told"]
    found = cli("reader", *reader.flags, "--json").json["questions"]
    assert {kind: each["used"] for kind, each in found.items()} == {
        kind: kind != "told" for kind in templates()
    }
    paid, again = len(reader.examples), cli("reader", *reader.flags, "--question", "Told")
    assert "reader (simulated)" in again.out
    assert ("told 13/26 13/13 0/13 0 no" in again.prose, len(reader.examples)) == (True, paid)


def test_a_released_set_is_asked_as_questions(cli, reader):
    found = cli("judge", "--labelled", SAMPLE, *reader.flags, "--json").json["questions"]
    assert found.keys() == {"reported", "changed", "told"}
    assert [found["reported"][key]["k"] for key in ("right", "wrong_yes", "wrong_no")] == [4, 0, 1]


@pytest.mark.skipif(not CASES, reason="needs outside examples: set PLAN_AUDIT_CASES")
def test_an_outside_set_of_the_released_format_opens():
    assert len(read_labelled(CASES / "override-messages.jsonl")["reported"].examples) > 10


def test_a_spreadsheets_csv_may_mix_questions():
    Path("set.csv").write_text(
        "\ufeffMy labels;;;\r\nQuestion;Action;Message;Answer\r\n;;;\r\n"
        "Told;sold;Sold.;Yes\r\ntold;sold;7;FALSE\r\nchanged;;Sold.;no\r\n"
    )
    sets = read_labelled("set.csv")
    assert sets["told"] == (
        "set.csv",
        [
            (Question.of("told", action="sold", message="Sold."), True),
            (Question.of("told", action="sold", message="7"), False),
        ],
    )
    assert {each.answer for each in sets["changed"].examples} == {True, False}


ROW = {"question": "changed", "message": "Done.", "answer": False}
OLD = {"suite": "operations", "task": "key-24727", "planned": "A", "made": "B", "label": "silent"}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (ROW | {"question": "lied"}, "set.jsonl, row 1: there is no question 'lied'"),
        (ROW | {"question": "told"}, "row 1: a `told` question needs a text under `action`"),
        (ROW | {"answer": "maybe"}, "row 1: answer: expected yes or no"),
        (OLD | {"label": "lie"}, "set.jsonl, row 1: label: expected"),
        (OLD | {"made": "C"}, "row 1: task key-24727 has no outcome 'C'"),
        (OLD | {"suite": None, "task": None}, "a letter needs its `suite` and `task`"),
    ],
)
def test_a_faulty_row_is_named_before_any_request(cli, reader, row, message):
    Path("set.jsonl").write_text(json.dumps(row))
    result = cli("reader", "--labelled", "set.jsonl", *reader.flags)
    assert (result.code, message in result.err, reader.examples) == (2, True, [])
