"""Numbers that remember how they were typed, so that `id: 1.10` is "1.10" where text is wanted."""

import json
from collections.abc import Callable
from typing import Any

from audit.core.json_text import parse_json
from audit.core.text import shorten


class _Spelled:
    text: str

    def __str__(self) -> str:
        return self.text


class _Float(_Spelled, float):
    pass


class _Int(_Spelled, int):
    pass


def as_typed(number: float, text: str) -> float:
    if str(number) == text:
        return number
    spelled = _Int(number) if isinstance(number, int) else _Float(number)
    spelled.text = text
    return spelled


def parse_json_as_typed(text: str, where: str, warn: Callable[[str], None] | None) -> Any:
    """Raises ValueError, as `parse_json` does."""

    def as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if warn and found.get(key, value) != value:
                warn(
                    f"{where}: the key '{shorten(key, 80)}' is there twice, and only its last "
                    "value is used. Keep one."
                )
            found[key] = value
        return found

    value = parse_json(text)
    return _respelled(value, json.loads(text, parse_float=str, object_pairs_hook=as_object))


def _respelled(value: Any, spelling: Any) -> Any:
    if isinstance(value, dict):
        return {key: _respelled(item, spelling.get(key, item)) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_respelled, value, spelling))
    return as_typed(value, str(spelling)) if isinstance(value, float) else value
