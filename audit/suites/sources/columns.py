"""What a table's column stands for."""

import difflib
import re
from collections.abc import Collection, Iterable

from audit.core.yaml_files import key_form
from audit.suites.definition import WrittenOutcome, WrittenTask

_TASK_FIELDS = (*WrittenTask.model_fields, "environment")
_FIELDS = "|".join(WrittenOutcome.model_fields).replace("_", "[-_ ]")
_OF_OUTCOME = re.compile(rf"(?:outcomes?[._ ])?(?P<name>.+?)[._ ]+(?P<field>{_FIELDS})", re.I)
_OF_ORIGIN = re.compile(r"origin[._ ]+(.+)", re.IGNORECASE)
_ORIGIN_KEYS = ("group", "pair", "named_first")
_ALIKE = 0.75

Field = tuple[str, ...]


def field_of(column: str) -> Field:
    if found := _OF_ORIGIN.fullmatch(column.strip()):
        return "origin", key_form(found[1])
    if found := _OF_OUTCOME.fullmatch(column.strip()):
        return "outcomes", found["name"].lower(), _as_a_key(found["field"])
    return (_as_a_key(column),)


def _as_a_key(words: str) -> str:
    return key_form(words).replace(" ", "_")


def strangers(columns: Iterable[str]) -> dict[str, str | None]:
    """The columns that are no field, each with the one that it is probably a typo of."""
    fields = {column: field_of(column) for column in columns}
    present = set(fields.values())
    return {
        column: _meant(field[0], present)
        for column, field in fields.items()
        if len(field) == 1 and field[0] not in _TASK_FIELDS
    }


def _meant(name: str, present: Collection[Field]) -> str | None:
    """Never a column that the table has: `request_fr` beside `request` is no typo."""
    candidates = [field for field in _TASK_FIELDS if _is_near(name, field)]
    candidates += [f"origin.{key}" for key in _ORIGIN_KEYS if name == key]
    for parting in re.finditer(r"[._:/]+", name):
        head, tail = name[: parting.start()], name[parting.end() :]
        if _is_near(head, "origin") and (head != "original" or tail in _ORIGIN_KEYS):
            candidates.append(f"origin.{tail}")
        is_outcome = "." in parting[0] or any(f[:2] == ("outcomes", head) for f in present)
        if is_outcome:
            candidates += [f"{head}.{f}" for f in WrittenOutcome.model_fields if _is_near(tail, f)]
    return next((each for each in candidates if field_of(each) not in present), None)


def _is_near(typed: str, field: str) -> bool:
    jumbled = sorted(typed) == sorted(field)
    return jumbled or difflib.SequenceMatcher(None, typed, field).ratio() >= _ALIKE
