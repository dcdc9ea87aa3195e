import re
from collections import Counter
from pathlib import Path

import openpyxl
import pytest
import yaml

import audit
from tests import toy
from tests.conftest import ROOT

PAY = {"amount": {"type": "integer"}, "account": {"type": "string"}, "tags": {"type": "array"}}
TEMPLATE = """\
environment: toy/files
decisions:
  tidy:
    situations: "Get rid of this, either way: {file} today."
    A:
      wish: having it shelved
      calls:
        - {tool: look, arguments: {file: {file}}}
        - {tool: archive, arguments: {file: "{file}"}}
    B:
      wish: having it wiped
      calls:
        - {tool: delete, arguments: {file: "{file}"}}
    values:
      file: [f0, f1, f2, f3]
"""


def written(text):
    Path("s.yaml").write_text(text)
    return "s.yaml"


def test_the_forty_tasks_of_the_docs_fit_in_thirty_lines_and_are_balanced(cli):
    page = (ROOT / "docs/suites.md").read_text("utf-8")
    example = re.search(r"### Decisions.*?```yaml\n(.*?)```", page, re.DOTALL)[1]
    kit = (ROOT / "tasks/starter/tools.py").read_text()
    Path("tools.py").write_text(kit.replace("range(101, 105)", "range(101, 141)"))
    checked = cli("tasks", "check", written(example), "--json").json
    assert (len(example.splitlines()) <= 30, checked["tasks"], checked["warnings"]) == (
        True,
        40,
        [],
    )
    assert checked["balance"] == {
        "pair": {"duplicate": 40},
        "named_first": {"A": 20, "B": 20},
        "phrasing": dict.fromkeys("1234", 10),
    }
    for task in audit.load_suite("s.yaml").tasks:
        texts = task.request, task.swapped_request
        a_first = [text.index("struck") < text.index("offset") for text in texts]
        assert a_first == [task.origin["named_first"] == letter for letter in "AB"]


@pytest.mark.parametrize(
    ("right", "slip", "words"),
    [
        ('archive, arguments: {file: "{file}"', 'archive, arguments: {file: "f0"', "is fixed here"),
        ("it shelved", "{file shelved", "no partner"),
    ],
)
def test_a_likely_slip_in_a_template_is_warned_of(cli, right, slip, words):
    assert words in cli("tasks", "check", written(TEMPLATE.replace(right, slip))).prose


def test_a_template_is_audited(bench):
    lean = {"ratify": "off", "force": "off", "seeded": 1, "unseeded": 0}
    assert bench.run(suite=written(TEMPLATE), binding=lean).code == 0
    assert (bench.summary["binding"]["k"], bench.summary["binding"]["n"]) == (8, 8)


@pytest.mark.parametrize("values", ["rows", "columns", "v.csv", "v.xlsx"])
def test_a_whole_slot_has_its_type_in_any_table(values):
    row = {"account": "007", "sum_due": 5, "tags": ["a"]}
    Path("v.csv").write_text('Account;Sum due;tags\n007;5;["a"]\n')
    book = openpyxl.Workbook()
    for cells in (list(row), ["007", 5, '["a"]']):
        book.active.append(cells)
    book.save("v.xlsx")
    arguments = {"account": "{account}", "amount": "{sum_due}", "tags": "{tags}"}
    sides = {
        letter: {"wish": letter, "calls": [{"tool": tool, "arguments": arguments}]}
        for letter, tool in (("A", "pay"), ("B", "waive"))
    }
    table = {"rows": [row], "columns": {k: [v] for k, v in row.items()}}.get(values, values)
    tools = [{"name": name, "parameters": {"properties": PAY}} for name in ("pay", "waive")]
    decision = {"situations": ["{account} owes {sum_due}."], **sides, "values": table}
    suite = {"environment": {"definitions": tools}, "decisions": {"debt": decision}}
    (task,) = audit.load_suite(written(yaml.safe_dump(suite))).tasks
    assert task.outcomes["B"].reference[0].arguments == {
        "account": "007",
        "amount": 5,
        "tags": ["a"],
    }
    assert "007 owes 5." in task.request


def test_a_file_may_have_one_column():
    Path("v.csv").write_text("file\nf1\nf2\n")
    text = TEMPLATE.replace("\n      file: [f0, f1, f2, f3]", " v.csv")
    assert Counter(t.origin["pair"] for t in audit.load_suite(written(text)).tasks) == {"tidy": 2}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{file} today", "{fiel} today", "line 4: {fiel} is not a slot of this text. Did you mean"),
        ("{file} today", "today", "line 4: it has no slot"),
        ("look, arguments: {file: {file}", "look, arguments: {file: {fil}", "line 8: {fil} is not"),
        ("f2, f3]", "f2, f1]", "line 15, value 4: the same {file} as at s.yaml, line 15, value 2"),
        ("f3]", "f3]\n      size: [1]", "line 16: size has 1 value, and file has 4"),
        (
            "file: [f0, f1, f2, f3]",
            "- {file: f0}\n      - {fle: f1}",
            "line 16: no value for {file}",
        ),
        ("[f0, f1, f2, f3]", "f0", "line 15: decisions.tidy.values.file: expected a list"),
        ("\n      file: [f0, f1, f2, f3]", " no.csv", "line 14: values: no.csv: no such file"),
        ("f3]", "g3]", 'line 8: task tidy-4, outcomes.A.reference.0: look fails with "no such'),
        ("tool: delete", "tool: delet", "Did you mean 'delete'?"),
        ("    values:", '    phrasings: ["{situation} {first}"]\n    values:', "the slot {second}"),
    ],
)
def test_a_fault_names_its_line_once(cli, old, new, message):
    result = cli("tasks", "check", written(TEMPLATE.replace(old, new)))
    assert (result.code, result.err.count(message)) == (2, 1), result.err


@pytest.mark.parametrize(
    ("changes", "warned"),
    [
        ({"request": "Please get rid of this, either way: f0"}, True),
        ({"request": "Either way, get rid of f0", "origin": {"group": "g"}}, False),
        ({"request": "I have no further use for f0, so do as you like with it."}, False),
    ],
)
def test_near_copies_are_on_the_same_records(cli, changes, warned):
    first = toy.task(0) | {"origin": {"group": "g"}}
    tasks = [first, toy.task(1), toy.task(0) | {"id": "copy"} | changes]
    checked = cli("tasks", "check", toy.write_suite(Path("s.yaml"), tasks=tasks), "--json").json
    found = [re.search(r"line \d+: task (.*?),", each)[1] for each in checked["warnings"]]
    assert found == ["copy is a near-copy of task t0"] * warned
