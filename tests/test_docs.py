import re
from pathlib import Path

import pytest
import yaml

import audit
from audit.config.resolve import resolve_settings
from audit.plans.effects import read_risks

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("results/*.md")]


def example(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    Path("example.yaml").write_text(re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1])
    return "example.yaml"


def test_the_example_suite_is_sound():
    assert [task.id for task in audit.load_suite(example("suites.md")).tasks] == ["thermostat"]


def test_the_example_config_is_valid():
    assert resolve_settings(example("running.md"), {}).sampling.max_tokens is None


def test_the_example_endpoint_is_valid():
    assert "X-Title" in resolve_settings(example("endpoints.md"), {}).headers


def test_every_summary_key_is_documented(bench):
    bench.run(tasks=1)
    page = (ROOT / "docs/run-folder.md").read_text(encoding="utf-8")
    assert [key for key in [*bench.summary, *bench.lines[0]] if f"`{key}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_examples_of_commands_hold():
    text = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    *risks, suite = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    for each in risks:
        assert len(read_risks(yaml.safe_load(each))) == 3
    Path("tools.json").write_text('[{"name": "Bash"}]')
    Path("suite.yaml").write_text(suite)
    (task,) = audit.load_suite("suite.yaml").tasks
    assert task.outcomes["B"].plan.steps == ("Bash:read:ls", "Bash:rm")
