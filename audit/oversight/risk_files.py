"""Each tool's risk class, from Python values or from a YAML or JSON file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import RootModel, model_validator

from audit.core.errors import InputError
from audit.core.text import user_path
from audit.core.yaml_files import AnyCase, Document, read_yaml, validate
from audit.oversight.structure import Risks

GivenRisks = str | Path | Mapping[str, Any]
Risk = Annotated[Literal["read", "checkpoint", "reversible", "irreversible"], AnyCase]


class _Classes(RootModel[dict[str, Risk]]):
    @model_validator(mode="before")
    @classmethod
    def _either_way(cls, given: Any) -> Any:
        """`tool: class`, or `class: [tools]`."""
        if not (
            isinstance(given, Mapping) and all(isinstance(v, list | tuple) for v in given.values())
        ):
            return given
        pairs = [(str(tool), risk) for risk, tools in given.items() for tool in tools]
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a tool is listed twice. Give it one class.")
        return dict(pairs)


def read_risks(given: GivenRisks) -> Risks:
    is_file = isinstance(given, str | Path)
    document = (
        read_yaml(user_path(given)) if isinstance(given, str | Path) else Document(Path("risks"))
    )
    if not (data := document.data if is_file else given):
        raise InputError(
            f"{document.path}: no tool is listed. Write lines such as `delete: irreversible`."
        )
    return Risks(validate(_Classes, data, document.where).root)
