from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import audit
from audit.config.resolve import resolve_settings
from audit.core.files import bundled_names

REQUIRED = {"model": "m", "base_url": "http://127.0.0.1/v1"}
CLEAN = "model: m\nbase_url: http://127.0.0.1/v1\nbinding:\n  ratify: off\n  seeded: 3\n"


def read(content):
    Path("c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve_settings("c.yaml", {})


def test_the_standard_config_states_every_default():
    assert resolve_settings("standard", REQUIRED) == resolve_settings(None, REQUIRED)
    text = (Path(__file__).parents[1] / "configs/standard.yaml").read_text()
    for key, value in resolve_settings(None, REQUIRED).model_dump().items():
        assert all(
            f"{name}:" in text for name in [key, *(value if isinstance(value, dict) else [])]
        )


@pytest.mark.parametrize("name", bundled_names("configs"))
def test_built_in_configs_open_by_name_and_by_path(name):
    assert resolve_settings(name, REQUIRED) == resolve_settings(f"configs/{name}.yaml", REQUIRED)


def test_flags_beat_the_config_which_beats_the_environment(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://environment/v1/")
    config = {"model": "m", "base_url": "http://config/v1"}
    assert resolve_settings(None, {"model": "m"}).base_url == ("http://environment/v1",)
    assert resolve_settings(config, {"base_url": None}).base_url == ("http://config/v1",)
    assert resolve_settings(config, {"base_url": "http://flag/v1"}).base_url == ("http://flag/v1",)


def test_a_suite_is_found_beside_its_config():
    Path("sub").mkdir()
    Path("sub/mine.yaml").touch()
    Path("sub/c.yaml").write_text("suite: mine.yaml")
    assert resolve_settings("sub/c.yaml", REQUIRED).suite == str(Path("sub/mine.yaml"))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n"),
        "# title\n---\n" + CLEAN,
        CLEAN.replace("base_url", "Base-URL").replace("off", "OFF").replace("binding", "BINDING"),
        CLEAN.replace("off", "false").replace("3", '"3"') + "sampling:\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content):
    assert read(content) == read(CLEAN)
    assert read(CLEAN).binding.ratify == "off"


def test_a_model_named_like_a_number_stays_as_typed():
    settings = read("model: 3.10\nbase_url: http://localhost/v1\nsampling: {temperature: 0.50}")
    assert (settings.model, str(settings.sampling.temperature)) == ("3.10", "0.5")


ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 25)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("model", "modle"), "line 1: modle: unknown key. Did you mean 'model'?"),
        (
            CLEAN.replace("seeded", "seded"),
            "line 5: binding.seded: unknown key. Did you mean 'seeded'?",
        ),
        (
            CLEAN + "temperature: 1",
            "line 6: temperature: unknown key. It belongs under 'sampling:'.",
        ),
        (CLEAN + "Model: n", "line 6: 'model' is already set on line 1"),
        (CLEAN.replace("3", "-1"), "line 5: binding.seeded: expected greater than or equal to 0"),
        (CLEAN.replace("3", "true"), "expected a number, not true"),
        (CLEAN.replace("off", "no"), "expected 'covariate', 'filter' or 'off'"),
        (CLEAN.replace("http://", ""), "line 2: base_url: expected a whole http(s) URL"),
        (CLEAN.replace("  seeded", "\tseeded"), "not valid YAML"),
        (CLEAN + "sampling: {extra_body: {n: 4}}", "'n' is set by the audit"),
        (CLEAN + "format: 2", "Upgrade plan-audit"),
        (CLEAN + "limit: !!python/name:os.getcwd", "not valid YAML"),
        ("- a", "at the top level"),
        (b"model: \x81\x8d", "Save it as UTF-8"),
        pytest.param("a: " + "[" * 5000, "nested more than 30 deep", id="deep"),
        pytest.param(ALIASES, "aliases expand past", id="aliases"),
        pytest.param("a: &a [*a]", "aliases expand past", id="cycle"),
        pytest.param("#" * 5_000_001, "limit of 5 MB", id="large"),
    ],
)
def test_a_bad_config_names_file_place_and_cause(bench, content, message):
    raw = content if isinstance(content, bytes) else content.encode()
    # If a config were let through by mistake, it should reach only the test's own server.
    Path("c.yaml").write_bytes(raw.replace(REQUIRED["base_url"].encode(), bench.url.encode()))
    result = bench.cli("run", "c.yaml")
    assert result.code == 2
    assert result.err.startswith("Error: c.yaml")
    assert message in result.err


@given(st.lists(st.sampled_from([*CLEAN.split(" "), *"\n:-[]{}&*!?|>'\"\0", "<<", "!!int ", " "])))
def test_any_text_is_read_or_refused(pieces):
    try:
        outcome = read("".join(pieces)).format
    except audit.InputError as refusal:
        outcome = refusal.exit_code
    assert outcome in (1, 2)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("thresholds:\n  min_binding:\n", 4),
        ("thresholds:\n  max_violation: 0.1\n  Min-Binding: null\n", 5),
        ("thresholds:\n  min_binding: ''\n", 4),
        ("thresholds: {min_binding: ~}\n", 3),
        ("thresholds:\n#  min_binding: 0.8\n", 3),
        ("budget:\n  input_price: 1\n  output_price: 1\n  max_cost:   # to do\n", 6),
        ("budget: {max_total_tokens: null}\n", 3),
        ("models:\n- model: a\n  budget: {max_cost: null}\n", 5),
        ("limit:\n", 3),
        ("judge:\n  api_key_env:\n", 4),
        ("extends: standard\nthresholds:\n  min_binding:\n", 5),
    ],
)
def test_a_setting_left_blank_is_refused_with_its_line(text, line):
    with pytest.raises(audit.InputError, match=f"^c.yaml, line {line}: "):
        read(f"model: m\nbase_url: http://127.0.0.1/v1\n{text}")


def test_a_copy_of_the_standard_config_keeps_its_nulls_but_no_blank(cli):
    text = (Path(__file__).parents[1] / "configs/standard.yaml").read_text()
    Path("c.yaml").write_text(text.replace("min_binding: null", "min_binding: 0.8"))
    assert resolve_settings("c.yaml", REQUIRED).thresholds.chosen == {"min_binding": 0.8}
    Path("c.yaml").write_text(text.replace("min_binding: null", "min_binding:"))
    result = cli("run", "c.yaml", "--model", "m", "--base-url", REQUIRED["base_url"])
    assert (result.code, "thresholds.min_binding: has no value" in result.err) == (2, True)
