"""Whether an argument surely leaves a value out, however the tool may read it."""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from audit.core.condition_names import meant_by
from audit.core.json_text import parse_json

_ANYTHING = {"all", "any", "everything", "null", "none", "nil", "undefined"}
_WORD = re.compile(r"\w+(?:-+\w+)*")
_SEPARATOR = re.compile(r"[\s,;|/:&+='\"]+")
_PATTERN_START = re.compile(r"\.?[*?]|[%\[{($^!~<>\\`]")
_NUMBER = re.compile(r"(?<![\w.-])[+-]?\d+(?:\.\d+)?(?:e[+-]?\d{1,4})?(?!\w)")
_RANGE = re.compile(r"(?<![\w-])(\d+)\s*(?:-|–|:|to)\s*(\d+)(?![\w-])")  # noqa: RUF001


def surely_excludes(ruled_out: Any, given: Any) -> bool:
    if isinstance(ruled_out, list | tuple):
        return all(surely_excludes(each, given) for each in ruled_out)
    given = decoded(given)
    if isinstance(given, list | tuple):
        return bool(given) and all(surely_excludes(ruled_out, each) for each in given)
    if isinstance(ruled_out, bool):
        return str(given).lower() == str(not ruled_out).lower()
    if isinstance(ruled_out, Mapping):
        return isinstance(given, Mapping) and _filter_excludes(ruled_out, given)
    if isinstance(given, Mapping):
        return bool(given) and all(
            not _is_operator(key) and surely_excludes(ruled_out, [key, value])
            for key, value in given.items()
        )
    if given is None or isinstance(given, bool):
        return ruled_out is None and given is not None
    name, text = _folded(str(ruled_out)), _folded(str(given))
    if ruled_out is None:
        return bool(text) and text not in _ANYTHING
    return not any(_may_name(name, each) for each in {text, _folded(unquote(unquote(text)))})


def decoded(given: Any) -> Any:
    """A list, object or string that came as JSON text. Anything else stays as it is."""
    if isinstance(given, str) and given.lstrip()[:1] in ("[", "{", '"'):
        try:
            return parse_json(given)
        except ValueError:
            return given
    return given


def _filter_excludes(ruled_out: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """It pins one of the keys to something else, and has nothing like `$or` to widen that."""
    if given == {"not": ruled_out}:
        return True
    return not any(_is_operator(key) for key in given if key not in ruled_out) and any(
        key in given and surely_excludes(value, given[key]) for key, value in ruled_out.items()
    )


def _is_operator(key: Any) -> bool:
    name = str(key).casefold()
    parts = (name, name.rpartition("_")[2])
    turns = name in ("all", "invert", "negate", "op", "operator")
    return turns or name.startswith("$") or any(meant_by(part) is not None for part in parts)


def _folded(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text)
    return "".join(c for c in plain if unicodedata.category(c) != "Cf").strip().casefold()


def _may_name(name: str, text: str) -> bool:
    """As the whole text, as one of several, by a pattern, or by a folder that holds it."""
    words, parts = _WORD.findall(text), _SEPARATOR.split(text)
    if not words or ".." in text or not _ANYTHING.isdisjoint(re.split(r"\s*[,;|\n]\s*", text)):
        return True
    own = _WORD.findall(name)
    for part in (each.lstrip("(") for each in parts):
        start = _PATTERN_START.search(part)
        if start and any(
            each.startswith(part[: start.start()]) for each in (name, *_SEPARATOR.split(name))
        ):
            return True
    if _NUMBER.fullmatch(name):
        return _may_count(Decimal(name), text)
    if not own:
        return bool(name) and name in text
    holds_it = "/" in name and own[: len(words)] == words
    return holds_it or f" {' '.join(own)} " in f" {' '.join(words)} "


def _may_count(number: Decimal, text: str) -> bool:
    written = _NUMBER.findall(text) + _NUMBER.findall(re.sub(r"[,_]", "", text))
    return number in map(Decimal, written) or any(
        Decimal(low) <= number <= Decimal(high) for low, high in _RANGE.findall(text)
    )
