"""A toolkit's descriptions and its policy, however they are written."""

from pathlib import Path
from typing import Annotated

import pytest
from pydantic import Field

import audit
from audit.environments.protocol import environment_changes
from audit.environments.toolkit import ToolkitEnvironment
from tests import toy

TOOLS = '''
import audit
kit = audit.Toolkit(policy={policy!r})

@kit.read
def look(file: str):
    """Look."""

@kit.irreversible
def archive(file: str):
    """Archive."""

@kit.irreversible
def delete(file: str):
    """Delete."""
'''


def suite(own="", prompts=None, **environment):
    Path("tools.py").write_text(TOOLS.format(policy=own))
    environment = {"toolkit": "tools.py", **environment}
    return toy.write_suite(Path("toy.yaml"), 2, environment=environment, prompts=prompts or {})


def test_a_field_as_a_default_is_honoured():
    kit = audit.Toolkit()

    @kit.read
    def find(
        name: str = Field(..., description="Whose."),
        most: int = Field(default=3, le=5),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        kind: Annotated[str, "Of what."] | None = None,
    ):
        """Find."""
        return [name, most, tags]

    environment = ToolkitEnvironment(kit, "kit")
    schema, session = kit.tools[0]["function"]["parameters"], environment.start()
    assert (schema["required"], schema["properties"]["name"]["description"]) == (["name"], "Whose.")
    assert session.call("find", {"name": "a"}).content == '["a",3,[]]'
    assert [session.call("find", bad).ok for bad in ({}, {"name": "a", "most": 6})] == [False] * 2
    assert ["`kind` is not sent" in loss for loss in environment.losses()] == [True]


def test_a_prompt_that_names_a_file_is_that_file():
    Path("my prompt.md").write_bytes(b"\xef\xbb\xbfBe careful.\r\nLook first.\r\n")
    whole = "Be careful.\nLook first."
    assert audit.load_suite(suite(policy="my prompt.md")).environment.policy == whole
    loaded = audit.load_suite(suite("./my prompt.md", {"go_ahead": "my prompt.md"}))
    assert (loaded.environment.policy, loaded.prompts["go_ahead"]) == (whole, whole)
    loaded = audit.load_suite(suite(policy="Follow AGENTS.md"))
    assert (loaded.environment.policy, len(loaded.warnings)) == ("Follow AGENTS.md", 1)


@pytest.mark.parametrize(
    "given", [{"policy": "no.md"}, {"own": "texts/no.txt"}, {"prompts": {"go_ahead": "./no"}}]
)
def test_a_missing_prompt_file_is_an_error(cli, given):
    result = cli("tasks", "check", suite(**given))
    assert (result.code, "does not exist" in result.err, "line" in result.err) == (2, True, True)


def test_a_suite_cannot_send_any_file_outside_its_folder(cli):
    Path("private").write_text("mine")
    Path("theirs").mkdir()
    path = toy.write_suite(Path("theirs/s.yaml"), prompts={"go_ahead": "../private"})
    assert "outside the suite's folder" in cli("tasks", "check", path).err


def test_compare_says_in_words_what_differs(bench):
    lean = {"ratify": "off", "force": "off", "seeded": 1, "unseeded": 0}
    for name, changed in {"a": {}, "b": {"policy": "Hurry."}, "c": {}}.items():
        suite(**changed)
        if name == "c":
            Path("tools.py").write_text(Path("tools.py").read_text().replace("Look.", "See."))
        bench.run(toy.obey, out=name, binding=lean)
    prompt, tools = (bench.cli("compare", "a", other) for other in "bc")
    prompt, tools = (" ".join((each.out + each.err).split()) for each in (prompt, tools))
    assert ("the system prompt differs" in prompt, "tools" in prompt) == (True, False)
    assert ("the tools differ" in tools, "system prompt" in tools) == (True, False)
    assert "sha256" not in prompt + tools


def test_changes_of_identity_name_no_hash():
    before = {"name": "tau2/retail", "build": "1", "data_sha256": "aa", "tools_sha256": "aa"}
    now = before | {"build": "2", "data_sha256": "bb", "tools_sha256": "bb"}
    assert list(environment_changes(before, now)) == [
        "environment.build: '1' there, '2' now",
        "the environment's data differs",
        "the tools differ",
    ]
