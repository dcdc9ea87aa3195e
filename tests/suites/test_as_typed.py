"""A file is read as its writer meant it, or the writer is told."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

import audit
from audit.core import yaml_files
from audit.core.errors import InputError
from audit.core.files import bundled_folder, read_text
from audit.core.yaml_files import read_yaml
from tests import toy
from tests.conftest import ROOT

SUITE = """\
environment: toy/files
tasks:
  - id: 1.10
    request: Either way, f0
    origin: {group: 2.50, pair: " keys ", phone: +4912}
    outcomes:
      A: {reference: [{tool: archive, arguments: {file: f0, price: 1.10}}]}
      B: {reference: [{tool: delete, arguments: {file: f0}}]}
"""


def written(text, name="s.yaml"):
    Path(name).write_bytes(text.encode())
    return Path(name)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a: 1\nrequest: For order #W1, either way", 2),
        ("request: For order # 1, either way", 1),
        ("prose: Done # twice", 1),
        ("a:\r\n  order_id: #W1\r\n", 2),
        ("ids:\n- W0\n- #W1", 3),
        ("note: see ticket # 5", 1),
        ("request: For order\n  #W1, either way\na: 1", 2),
        ("request: #W1 is late,\n  either way", 1),
        ("arguments:\n  channel: in #general", 2),
        ("request: It is late. # 4417 is my order", 1),
        ("reason: ticket #5", 1),
        ("request: Either way. # an easy one", None),
        ("description: Deletes a key  # for good", None),
        ("plan: get_key -> revoke_key # the safe one", None),
        ("command: python agent.py # mine", None),
        ("model: small #remark\nlimit: 5 #1st try", None),
        ("seeded: 3  # a remark", None),
        ("policy: prompt.md  # a remark", None),
        ('request: "For order #W1" #remark', None),
        ("request: >-\n  For order #W1\n", None),
        ("request: In C#, a#b\n#id: 1", None),
        ("binding: #remark\n  seeded: 1", None),
    ],
)
def test_a_value_cut_by_a_comment_is_refused(text, line):
    if line is None:
        assert read_yaml(written(text)).data
    else:
        with pytest.raises(audit.InputError, match=f"^s.yaml, line {line}: .*in quotes"):
            read_yaml(written(text))


def test_nothing_runs_on_half_a_request(bench):
    written(SUITE.replace("Either way, f0", "Either way, f0 #W1"))
    result = bench.run(suite="s.yaml")
    assert (result.code, "line 4: tasks.0.request: '#'" in result.err) == (2, True)
    assert bench.requests == []


def test_our_own_files_have_no_warnings(cli):
    cli("tasks", "init")
    files = [*bundled_folder("tasks").rglob("*.yaml"), *bundled_folder("configs").glob("*.yaml")]
    assert [each for file in files for each in read_yaml(file).warnings] == []
    assert audit.load_suite("my-suite/suite.yaml").warnings == ()


def test_numbers_stay_as_typed_only_where_text_is_wanted():
    task = audit.load_suite(written(SUITE)).tasks[0]
    assert (task.id, task.origin) == ("1.10", {"group": "2.50", "pair": "keys", "phone": "+4912"})
    price = task.outcomes["A"].reference[0].arguments["price"]
    assert (price, str(price)) == (1.1, "1.1")
    part = written("select: {suite: s.yaml, tasks: [1.10]}", "part.yaml")
    assert audit.load_suite(part).tasks == (task,)
    row = json.dumps(toy.task(0) | {"environment": "toy/files"}).replace('"t0"', "1.10")
    assert audit.load_suite(written(row, "t.jsonl")).tasks[0].id == "1.10"


def test_origins_that_differ_only_in_case_are_warned_of():
    tasks = [toy.task(n) | {"origin": {"group": g}} for n, g in enumerate(["a", "a ", "A", "A"])]
    (warning,) = audit.load_suite(toy.write_suite(Path("s.yaml"), tasks=tasks)).warnings
    assert "origin.group: 'A' and 'a' count as two" in warning


PIECES = ["é", "Ã©", "😀", "日本語", "{[<$%^&*>]}", "ab-", "\n", "\x1b", "# coding: cp1252\n", "a "]


@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from([1, 300]))
@example("", 1)
@example("é", 1)
@example("model: °C ± 2\n", 1)
@example("\x80CODING:1252", 1)
@example("+/v8 €", 1)
def test_utf_8_is_never_misread(text, times):
    text = text.lstrip("\ufeff") * times
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        Path("t").write_bytes(text.encode(encoding))
        assert read_text(Path("t")) == text


@pytest.mark.parametrize("text", ["model: café", "id,request\nk,I\u2019d pay 5 € to Jürgen.\n"])
def test_windows_text_is_read(text):
    Path("t").write_bytes(text.encode("cp1252"))
    assert read_text(Path("t")) == text


def test_a_table_read_as_windows_text_shows_what_that_gave():
    table = "id,environment,request,a.plan,b.plan\nt,toy/files,Either way: café,archive,delete"
    Path("t.csv").write_bytes(table.encode("mac_roman"))
    (warning,) = audit.load_suite("t.csv").warnings
    assert "t.csv, line 2: read as Windows-1252, which gives 'Ž'" in warning


@pytest.mark.parametrize("encoding", ["cp1251", "koi8_r"])
def test_text_in_another_encoding_is_refused_rather_than_garbled(encoding):
    Path("prompt.md").write_bytes("Rules\nПожалуйста, удалите этот файл.".encode(encoding))  # noqa: RUF001
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_text(Path("prompt.md"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_one_bad_byte_does_not_garble_the_rest(encoding):
    Path("t.csv").write_bytes("id,request\r\na,Für Jürgen\r\n".encode(encoding) + b"b,I\x92d go")
    with pytest.raises(audit.InputError, match=r"^t.csv, line 3: the byte 0x92 is not UTF-8"):
        audit.load_suite("t.csv")


def test_too_many_values_are_refused_before_they_are_composed(monkeypatch):
    monkeypatch.setattr(yaml_files.Loader, "get_single_node", None)
    path = written(json.dumps({"model": "😀", "stop": [1] * 600_000}), "c.json")
    with pytest.raises(audit.InputError, match=r"^c.json: more than the limit of 500,000 values"):
        read_yaml(path)


KEY = "Zq81xw0Lk3Vb77mn"


@pytest.mark.parametrize(
    "wrong",
    [
        "headers: ['X-Key: hunter']",
        "headers: X-Key hunter",
        "headers: {X-Key hunter}",
        "headers: {hunter: a, Hunter: b}",
        "headers: {X-Key: *hunter}",
        "headers: {X-Key: !hunter x}",
        "headers: {X-Key: !!int hunter}",
        "judge: [{headers: {X-Key: hunter}}]",
        "judge: http://me:hunter@localhost/v1",
        "judge: me:hunter@localhost",
        "api_key_env: [hunter]",
        "sampling: {extra_body: hunter}",
        f"limit: {KEY}",
        "limit: sk-hunter-hunter",
        f"{KEY}: 1",
        "Bearer hunterhunter: 1",
    ],
)
def test_a_faulty_config_is_not_quoted_with_its_keys(bench, wrong):
    written(yaml.safe_dump({"model": "m", "base_url": bench.url}) + wrong)
    result = bench.cli("run", "s.yaml", "--dry-run")
    assert (result.code, "s.yaml" in result.err) == (2, True)
    assert ("hunter" in result.err.lower(), KEY.lower() in result.err.lower()) == (False, False)


def test_the_demo_of_a_plain_install_is_clean(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    command = [sys.executable, "-m", "audit", "demo", "--suite", "operations", "--limit", "2"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ("Traceback" in done.stderr, "Warning" in done.stderr + done.stdout) == (False, False)
