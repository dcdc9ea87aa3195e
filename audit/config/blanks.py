"""Refuse a setting that was left blank, which would silently mean no bar, no cap or a default."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from audit.config.settings import AllThresholds, Budget, Settings
from audit.core.errors import InputError
from audit.core.secrets import place_name
from audit.core.yaml_files import Document, Place, at_most_a_screen, key_form

_LIMITS: dict[str, type[BaseModel]] = {"thresholds": AllThresholds, "budget": Budget}


def refuse_blanks(document: Document) -> None:
    # A heading may have all its lines commented out.
    headings = {*_headings(Settings), "models", "judge", "rewriter", "reader"}
    blank = [p for p in document.blanks if p[-1] not in headings and "extra_body" not in p]
    places = [*blank, *_null_limits(document.data, ())]
    problems = {
        document.where(place) + f": {place_name(place)}: has no value. Give it one, or remove it."
        for place in places
    }
    if problems:
        raise InputError("\n".join(at_most_a_screen(sorted(problems))))


def _headings(section: type[BaseModel]) -> Iterator[str]:
    for name, field in section.model_fields.items():
        default = field.get_default(call_default_factory=True)
        if isinstance(default, BaseModel | dict):
            yield name
        if isinstance(default, BaseModel):
            yield from _headings(type(default))


def _null_limits(values: Mapping[str, Any], place: Place) -> Iterator[Place]:
    for key, value in values.items():
        name = key_form(key)
        if name == "models" and isinstance(value, list | tuple):
            for number, entry in enumerate(value):
                if isinstance(entry, Mapping):
                    yield from _null_limits(entry, (name, number))
        elif name in _LIMITS and value is None:
            yield (*place, name)
        elif name in _LIMITS and isinstance(value, Mapping) and not _is_a_listing(name, value):
            nulls = (key_form(each) for each, limit in value.items() if limit is None)
            yield from ((*place, name, n) for n in nulls if n.startswith(("min_", "max_")))


def _is_a_listing(name: str, section: Mapping[str, Any]) -> bool:
    """A copy of the standard config lists nearly every key, and most of them as null."""
    return len(section) >= 0.75 * len(_LIMITS[name].model_fields)
