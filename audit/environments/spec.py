"""The `environment:` section of a suite, for tools of the user's own."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from audit.core.errors import InputError
from audit.core.yaml_files import AnyCase, Name, Real, Section, Whole


def _a_list(given: Any) -> Any:
    if isinstance(given, str):
        raise ValueError("expected a list, as in [python, server.py]. No shell is used.")
    return given


def _http(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ValueError("expected a whole http(s) URL, as in http://localhost:8000/mcp.")
    return url


Command = Annotated[tuple[Name, ...], BeforeValidator(_a_list)]


class Server(Section):
    command: Command = ()
    env: tuple[Name, ...] = ()
    """The names of the variables that the command is given, beyond PATH, HOME and the like."""
    url: Annotated[Name, AfterValidator(_http)] | None = None
    token_env: Name | None = None
    """The name of the variable that holds a bearer token for the URL."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give exactly one of `command:` and `url:`.")
        return self


class Reset(Section):
    """What puts a state that all rollouts share back as it was."""

    tool: Name | None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    command: Command = ()

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.command) == bool(self.tool):
            raise ValueError("give exactly one of `tool:` and `command:`, or write `reset: fresh`.")
        return self


class OwnTools(Section):
    toolkit: Name | None = None
    mcp: Server | None = None
    policy: str | None = None
    tools: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    """The names or globs of those that the agent is offered. By default, all."""
    read_only: tuple[Name, ...] = ()
    reversible: tuple[Name, ...] = ()
    irreversible: tuple[Name, ...] = ()
    disposable: bool = False
    reset: Reset | None = None
    fresh: bool = Field(default=False, exclude=True)
    """Set by `reset: fresh`: a new state, or a new process, for each rollout."""
    timeout: Annotated[Real, Field(gt=0, le=3600)] = 30
    max_result_chars: Annotated[Whole, Field(ge=100)] = 50_000

    @model_validator(mode="before")
    @classmethod
    def _fresh(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key, value in given.items():
                if str(key).lower() == "reset" and str(value).lower() == "fresh":
                    return given | {key: None, "fresh": True}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.toolkit) == bool(self.mcp):
            raise ValueError("give exactly one of `toolkit:` and `mcp:`.")
        if self.disposable != bool(self.reset or self.fresh):
            raise ValueError(
                "writes are carried out only with both `disposable: true` and a `reset:`. Give "
                "both, or neither to have them only recorded."
            )
        if self.fresh and self.mcp and self.mcp.url:
            raise ValueError("a URL cannot be started afresh. Reset it by `tool:` or `command:`.")
        return self


class Located(Section):
    """An environment, as any process on this machine can open it."""

    name: Annotated[str, AnyCase] | None = None
    own: OwnTools | None = None
    folder: Path = Path()
    """Paths and commands are relative to this."""

    def written(self, folder: Path) -> Any:
        """The `environment:` of a suite file in that folder."""
        if self.own is None:
            return self.name
        if folder.resolve() != self.folder:
            raise InputError(f"The suite's tools are in {self.folder}. Give --out a file there.")
        fresh = {"reset": "fresh"} if self.own.fresh else {}
        return self.own.model_dump(mode="json", exclude_defaults=True) | fresh


Risk = Literal["read", "reversible", "irreversible"]
