"""The settings of a run, from a config, the command line and the environment."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from audit.bundled import locate
from audit.endpoint.address import Address, check_url
from audit.endpoint.settings import Requests, Sampling
from audit.errors import InputError
from audit.studies.binding.design import BindingSettings
from audit.studies.binding.study import BindingStudy
from audit.studies.protocol import Study
from audit.yaml_files import (
    AnyCase,
    Document,
    FormatOne,
    Place,
    Section,
    Whole,
    key_form,
    read_yaml,
    validate,
)

Config = str | Path | Mapping[str, Any] | None
DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
_REQUIRED = {
    "model": "No model is named. Pass --model, or set `model` in a config.",
    "base_url": (
        "No endpoint is named. Pass --base-url (such as http://localhost:8000/v1), set `base_url` "
        "in a config, or set OPENAI_BASE_URL."
    ),
}
_SHOWN_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _variable_name(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("expected the name of an environment variable, not the key itself.")
    return name


Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), BeforeValidator(_path_as_text)
]


class RolloutLimits(Section):
    max_turns: Annotated[Whole, Field(ge=1, le=1000)] = 16
    max_nudges: Annotated[Whole, Field(ge=0)] = 2
    max_repeats: Annotated[Whole, Field(ge=2)] = 3


class Settings(Section):
    format: FormatOne = 1
    model: Name
    base_url: Annotated[str, AfterValidator(check_url)]
    api_key_env: Annotated[Name, AfterValidator(_variable_name)] = DEFAULT_KEY_VARIABLE
    suite: Name = "retail"
    study: Annotated[Literal["binding"], AnyCase] = "binding"
    limit: Annotated[Whole, Field(ge=1)] | None = None
    out: Name | None = None
    concurrency: Annotated[Whole, Field(ge=1, le=1000)] = 8
    binding: BindingSettings = BindingSettings()
    sampling: Sampling = Sampling()
    rollout: RolloutLimits = RolloutLimits()
    requests: Requests = Requests()

    def make_study(self) -> Study:
        return BindingStudy(self.binding)

    def address(self, key: str | None = None) -> Address:
        if key is not None:
            return Address(self.base_url, key.strip(), "the api_key argument")
        key = os.environ.get(self.api_key_env, "").strip()
        if not key and self.api_key_env != DEFAULT_KEY_VARIABLE:
            # Some keys pass for a name, and must not be repeated.
            named = (
                self.api_key_env if _SHOWN_VARIABLE.fullmatch(self.api_key_env) else "a variable"
            )
            raise InputError(f"api_key_env names {named}, which is not set. Set it to the key.")
        return Address(self.base_url, key or None, self.api_key_env)


def resolve_settings(config: Config, overrides: Mapping[str, Any]) -> Settings:
    """`overrides` win over the config, which wins over OPENAI_BASE_URL."""
    document: Document | None = None
    if isinstance(config, str | Path):
        document = read_yaml(locate("configs", config))
    given = document.data if document else config if isinstance(config, Mapping) else {}
    values = {key_form(key): value for key, value in given.items() if value is not None}
    if "api_key" in values:
        raise InputError(
            f"{document.where(('api_key',)) if document else 'config'}: api_key: a config holds "
            "no keys. Put it in OPENAI_API_KEY, or name another variable with api_key_env."
        )
    if document and isinstance(values.get("suite"), str):
        beside = document.path.parent / values["suite"]
        values["suite"] = str(beside) if beside.is_file() else values["suite"]
    flags = {key: value for key, value in overrides.items() if value is not None}
    values |= flags
    from_environment = "base_url" not in values
    values.setdefault("base_url", os.environ.get("OPENAI_BASE_URL", ""))

    def where(place: Place) -> str:
        key = str(place[0]) if place else ""
        if key == "base_url" and from_environment:
            return "OPENAI_BASE_URL"
        if key in flags:
            return f"--{key.replace('_', '-')}"
        return document.where(place) if document else "config"

    # With stand-ins for what is missing, a mistyped `modle:` is reported as the typo that it is.
    missing = [key for key in _REQUIRED if values.get(key, "") == ""]
    settings = validate(Settings, values | dict.fromkeys(missing, "http://missing"), where)
    if missing:
        raise InputError("\n".join(_REQUIRED[key] for key in missing))
    return settings
