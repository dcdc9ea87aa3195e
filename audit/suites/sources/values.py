"""The table of values that fills a decision's slots: rows, columns of lists, or a file."""

from collections.abc import Collection
from typing import Any, NamedTuple

from audit.core.errors import InputError
from audit.core.text import counted
from audit.core.yaml_files import Place, key_form
from audit.suites.definition import Values
from audit.suites.sources.protocol import Wanted
from audit.suites.sources.rows import read_rows, table_at


class Row(NamedTuple):
    where: str
    values: dict[str, Any]


def rows_of(
    given: Values, slots: Collection[str], place: Place, wanted: Wanted, warnings: list[str]
) -> list[Row]:
    """`slots` are those in use, in order: a file's header is the row that has the first."""
    where = wanted.document.where
    if isinstance(given, str):
        return _from_a_file(given, slots, place, wanted, warnings)
    if isinstance(given, list):
        return [Row(where((*place, number)), row) for number, row in enumerate(given)]
    first, count = next((name, len(column)) for name, column in given.items())
    for name, column in given.items():
        if len(column) != count:
            raise wanted.error(
                (*place, name),
                f"{name} has {counted(len(column), 'value')}, and {first} has {count}. "
                "Give each column one for every task.",
            )
    return [
        Row(f"{where((*place, first, n))}, value {n + 1}", {k: v[n] for k, v in given.items()})
        for n in range(count)
    ]


def _from_a_file(
    name: str, slots: Collection[str], place: Place, wanted: Wanted, warnings: list[str]
) -> list[Row]:
    table = table_at(name, wanted.document.path.parent)
    if table is None or table.path is None:
        raise wanted.error(place, "values: expected rows, columns, or a CSV or Excel file.")
    spelled = {_plain(slot): slot for slot in slots}
    try:
        first = next(iter(spelled), "value")
        rows = read_rows(table, first, warnings.append, least_columns=min(len(slots), 2))
    except InputError as error:
        raise wanted.error(place, f"values: {error}") from None
    return [
        Row(
            f"{table.name}, row {number}",
            {
                spelled.get(_plain(column), _plain(column)): _stripped(cell)
                for column, cell in row.items()
            },
        )
        for number, row in rows
    ]


def _plain(heading: str) -> str:
    return key_form(heading).replace(" ", "_")


def _stripped(cell: Any) -> Any:
    return cell.strip() if isinstance(cell, str) else cell
