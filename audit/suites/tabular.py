"""From a table's rows to what a suite's YAML would hold."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit.errors import InputError
from audit.json_text import parse_json
from audit.suites.definition import WrittenOutcome
from audit.suites.rows import Source, read_rows
from audit.text import shorten
from audit.yaml_files import Document, Place, key_form

_FIELDS = "|".join(WrittenOutcome.model_fields)
_OF_OUTCOME = re.compile(rf"(?:outcomes?[._ ])?(?P<name>.+?)[._ ]+(?P<field>{_FIELDS})", re.I)
_OF_ORIGIN = re.compile(r"origin[._ ]+(.+)", re.IGNORECASE)
_JSON = {"outcomes", "origin", "setup", "where", "reference"}
_LISTS = {"plan", "writes", "target", "free", "words"}


@dataclass
class TableDocument(Document):
    """A suite whose tasks are a table's, with `lines` for any YAML file around it."""

    table: str = ""
    rows: tuple[int, ...] = ()

    def where(self, place: Place) -> str:
        if len(place) > 1 and place[0] == "tasks":
            return f"{self.table}, row {self.rows[int(place[1])]}"
        return super().where(place)


def read_table(source: Source, around: Document | None = None) -> TableDocument:
    """`around` is the YAML file that names the table, and the environment."""
    rows = read_rows(source)
    tasks = [_task(row, f"{source.name}, row {number}") for number, row in rows]
    named = [(n, task.pop("environment", None)) for (n, _), task in zip(rows, tasks, strict=True)]
    data = {key_form(key): value for key, value in (around.data if around else {}).items()}
    if around is None or "environment" not in data:
        data["environment"] = _environment(source, [entry for entry in named if entry[1]])
    path = around.path if around else source.path or Path(source.name)
    lines = around.lines if around else {}
    return TableDocument(
        path, data | {"tasks": tasks}, lines, source.name, tuple(n for n, _ in rows)
    )


def _environment(source: Source, named: list[tuple[int, Any]]) -> Any:
    if not named:
        raise InputError(
            f"{source.name}: it names no environment. Add an `environment` column, or a YAML file "
            f"with `environment:` and `tasks: {source.name}`."
        )
    first, value = named[0]
    for number, other in named:
        if other != value:
            raise InputError(
                f"{source.name}, row {number}: environment: unlike row {first}'s. Use one."
            )
    if source.path is None and (not isinstance(value, str) or ".py" in value.lower()):
        raise InputError(
            f"{source.name}, row {first}: environment: a suite from the hub may not import Python, "
            "start a command or name a server. To use your own tools with its tasks, write a YAML "
            f"file with `environment:` and `tasks: hf:{source.name}`."
        )
    return value


def _task(row: dict[str, Any], where: str) -> dict[str, Any]:
    task: dict[str, Any] = {}
    for column, cell in _without_gaps(row).items():
        key = key_form(column).replace(" ", "_")
        if found := _OF_ORIGIN.fullmatch(column.strip()):
            task.setdefault("origin", {})[key_form(found[1])] = cell
        elif found := _OF_OUTCOME.fullmatch(column.strip()):
            field = found["field"].lower()
            outcome = task.setdefault("outcomes", {}).setdefault(found["name"].lower(), {})
            outcome[field] = _value(field, cell, f"{where}: {column}")
        else:
            task[key] = _value(key, cell, f"{where}: {column}")
    return task


def _value(field: str, cell: Any, where: str) -> Any:
    if not isinstance(cell, str):
        return cell
    opener = cell.lstrip()[:1]
    if (
        field in _JSON
        or (field in _LISTS and opener == "[")
        or (field, opener) == ("environment", "{")
    ):
        try:
            return parse_json(cell)
        except ValueError as error:
            raise InputError(
                f"{where}: not valid JSON ({shorten(str(error))}). Use straight double quotes."
            ) from None
    if field in _LISTS:
        return [part.strip() for part in re.split(r"->|→|[,;|\n]", cell) if part.strip()]
    return cell.strip()


def _without_gaps(value: Any) -> Any:
    """Arrow gives each row every key that any row has, with null where it had none."""
    if isinstance(value, dict):
        return {k: _without_gaps(v) for k, v in value.items() if v is not None}
    return list(map(_without_gaps, value)) if isinstance(value, list) else value
