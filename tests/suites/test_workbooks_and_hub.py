from pathlib import Path

import openpyxl
import pytest

import audit
from audit.suites import tables
from tests import toy

HEADER = ["id", "environment", "request", "keep.plan", "drop.plan"]
ROWS = [[n, "toy/files", f"Either way: f{n}", "archive", "delete"] for n in (7.0, 1.1, 8)]


def workbook(formats=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell, style in formats:
            sheet[cell].number_format = style
    book.save("t.xlsx")
    return "t.xlsx"


def test_a_workbook_is_read_as_it_looks():
    rows = [["My tasks"], [], HEADER, *ROWS]
    name = workbook([("A5", "0.00"), ("A6", "000")], Notes=[["request"], ["Hello"]], Tasks=rows)
    assert [task.id for task in audit.load_suite(name).tasks] == ["7", "1.10", "008"]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"Old": [HEADER, *ROWS], "New": [HEADER, *ROWS]}, "sheets 'Old', 'New' each have"),
        ({"S": ROWS}, "no sheet has a header"),
        ({"S": [HEADER, ["=1+1", *ROWS[0][1:]]]}, "cell A2: its formula has no saved value"),
        ({"S": [HEADER, ["#REF!", *ROWS[0][1:]]]}, "cell A2: it shows #REF!"),
        ({"S": [HEADER, [], [*ROWS[0][:4], "delte"]]}, "t.xlsx, row 3: task 7"),
    ],
)
def test_a_doubtful_workbook_is_refused(sheets, message):
    with pytest.raises(audit.InputError, match=message):
        audit.load_suite(workbook(**sheets))


def test_other_workbooks_and_huge_ones_get_a_remedy(cli, monkeypatch):
    for name in ("t.xls", "t.ods", "t.xlsx"):
        Path(name).write_text("other")
        assert "Save it as .xlsx" in cli("tasks", "check", name).err
    monkeypatch.setattr(tables, "MAX_UNPACKED_BYTES", 1000)
    assert "MB unpacked" in cli("tasks", "check", workbook(S=[HEADER, *ROWS])).err


@pytest.mark.parametrize("column", ["notes", "Request FR", "idx", "keep.notes", "original_text"])
def test_a_column_that_is_no_field_is_ignored_with_a_warning(column):
    (warning,) = audit.load_suite(workbook(S=[[*HEADER, column], [*ROWS[0], "x"]])).warnings
    assert f"ignored, as no field of a task: '{column}'" in warning


@pytest.mark.parametrize(
    ("column", "meant"),
    [
        ("histroy", "history"),
        ("swaped request", "swapped_request"),
        ("keep.wehre", "keep.where"),
        ("third.plna", "third.plan"),
        ("drop refrence", "drop.reference"),
        ("orign.group", "origin.group"),
        ("Group", "origin.group"),
    ],
)
def test_a_mistyped_column_is_an_error(column, meant):
    with pytest.raises(audit.InputError, match=f"Did you mean '{meant}'"):
        audit.load_suite(workbook(S=[[*HEADER, column], [*ROWS[0], "x"]]))


@pytest.mark.parametrize(
    ("name", "asked"),
    [
        ("hf:org/name@refs/pr/1", ("org/name", "refs/pr/1")),
        ("hf://datasets/org/name@refs%2Fpr%2F1", ("org/name", "refs/pr/1")),
        ("hf:org/name:en", ("org/name", "en", None)),
        ("hf:org/name/en@v1.0", ("org/name", "en", "v1.0")),
        ("hf:org/name@refs/pr/1:en", ("org/name", "en", "refs/pr/1")),
    ],
)
def test_a_hub_name_may_have_a_config_and_any_revision(monkeypatch, name, asked):
    import datasets

    calls = []

    def load(*names, revision):
        calls.append((*names, revision))
        return datasets.Dataset.from_list([toy.task(0) | {"environment": "toy/files"}])

    monkeypatch.setattr(datasets, "load_dataset", load)
    assert (audit.load_suite(name).name[:4], calls) == ("name", [asked])


def test_a_dataset_with_several_configs_asks_for_one(cli, monkeypatch):
    import datasets

    Path("data").mkdir()
    configs = "".join(f"- config_name: {c}\n  data_files: {c}.jsonl\n" for c in ("en", "de"))
    Path("data/README.md").write_text(f"---\nconfigs:\n{configs}---\n")
    for config in ("en", "de"):
        Path(f"data/{config}.jsonl").write_text("{}")
    load, folder = datasets.load_dataset, str(Path("data").resolve())
    monkeypatch.setattr(
        datasets, "load_dataset", lambda _, *config, revision: load(folder, *config, cache_dir="c")
    )
    for name in ("hf:org/name", "hf:org/name:fr"):
        said = " ".join(cli("tasks", "check", name).err.split())
        assert said.endswith("has the configs en, de. Name one, as in hf:org/name:en.")
