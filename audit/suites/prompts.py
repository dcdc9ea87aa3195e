"""What the audit itself says to a model."""

import functools
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from audit.core.files import bundled_folder
from audit.core.text import check_slots
from audit.core.yaml_files import read_yaml

Prompts = Mapping[str, str]
Slots = Mapping[str, tuple[Sequence[str], Sequence[str]]]
"""For each prompt that has any: the slots that it may use, and those that it must."""


def bundled_prompts(name: str) -> dict[str, str]:
    return dict(_read(name))


@functools.cache
def _read(name: str) -> Prompts:
    return MappingProxyType(read_yaml(bundled_folder("tasks") / "prompts" / f"{name}.yaml").data)


def checked_prompt(template: object, slots: tuple[Sequence[str], Sequence[str]]) -> str:
    if isinstance(template, bool) or not isinstance(template, str | int | float):
        raise ValueError("expected text. Write it, or remove the key to use the default.")
    if not str(template).strip():
        raise ValueError("is blank. Write the text, or remove the key to use the default.")
    return check_slots(str(template), *slots)
