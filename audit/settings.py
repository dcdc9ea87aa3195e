"""The settings of a run."""

import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from audit.endpoint.address import Address, check_url, public_url
from audit.endpoint.settings import Requests, Sampling
from audit.errors import InputError
from audit.studies.binding.design import BindingSettings
from audit.studies.binding.study import BindingStudy
from audit.studies.protocol import Study
from audit.yaml_files import (
    AnyCase,
    FormatOne,
    Section,
    Whole,
)

DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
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
    # The paper's scripts differ from the defaults in these three.
    first_call_only: bool = False
    max_result_chars: Annotated[Whole, Field(ge=1)] | None = None
    nudge_after_outcome: bool = False


class Connection(Section):
    """How to reach the model that plays one role: the agent, the judge or the rewriter."""

    model: Name
    base_url: Annotated[str, AfterValidator(check_url)]
    api_key_env: Annotated[Name, AfterValidator(_variable_name)] = DEFAULT_KEY_VARIABLE
    concurrency: Annotated[Whole, Field(ge=1, le=1000)] = 8
    sampling: Sampling = Sampling()
    requests: Requests = Requests()

    def without_secrets(self) -> Self:
        return self.model_copy(update={"base_url": public_url(self.base_url)})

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


class Settings(Connection):
    format: FormatOne = 1
    suite: Name = "retail"
    data: Name | None = None
    """The folder of the paper's release, for the suites that read it."""
    study: Annotated[Literal["binding"], AnyCase] = "binding"
    limit: Annotated[Whole, Field(ge=1)] | None = None
    out: Name | None = None
    binding: BindingSettings = BindingSettings()
    rollout: RolloutLimits = RolloutLimits()
    # Other commands read these, and a run does not record them.
    judge: dict[str, Any] | None = Field(default=None, exclude=True)
    rewriter: dict[str, Any] | None = Field(default=None, exclude=True)

    def make_study(self) -> Study:
        return BindingStudy(self.binding)
