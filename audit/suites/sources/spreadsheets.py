"""The cells of an Excel workbook, as the text that a person sees in them."""

import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from audit.core.errors import InputError
from audit.core.text import shorten

MAX_UNPACKED_BYTES = 200_000_000
_LAST_ROW = 1_048_576  # Excel's own


def sheet_rows(
    path: Path, has_header: Callable[[Iterator[list[str]]], bool]
) -> Iterator[tuple[int, list[str]]]:
    """The numbered rows of the one visible sheet that has the header. Empty if none has."""
    import openpyxl

    try:
        _check_size(path)
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings(action="ignore"))  # of styles it skips
            values, formulas = (
                stack.enter_context(
                    closing(openpyxl.load_workbook(path, read_only=True, data_only=cached))
                )
                for cached in (True, False)
            )
            names = [
                sheet.title
                for sheet in values.worksheets
                if sheet.sheet_state == "visible"
                and has_header(list(map(_text, row)) for row in _rows(sheet))
            ]
            if len(names) > 1:
                raise InputError(
                    f"{path}: the sheets {', '.join(map(repr, names))} each have a header. Keep "
                    "one, or hide the others."
                )
            for name in names:
                yield from _checked(path, values[name], formulas[name])
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001 (the libraries raise many kinds)
        raise InputError(
            f"{path}: cannot be read as a workbook ({shorten(str(error), 80)}). Save it as .xlsx "
            "with no password, or as CSV."
        ) from None


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED_BYTES:
            limit = MAX_UNPACKED_BYTES // 10**6
            raise InputError(f"{path}: larger than the limit of {limit} MB unpacked. Split it.")


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs state them wrongly, which would drop rows
    return islice(sheet.iter_rows(), _LAST_ROW)


def _checked(path: Path, values: Any, formulas: Any) -> Iterator[tuple[int, list[str]]]:
    for number, (row, written) in enumerate(zip(_rows(values), _rows(formulas), strict=True), 1):
        for cell, source in zip(row, written, strict=True):
            if cell.data_type == "e":
                raise InputError(f"{path}, cell {cell.coordinate}: it shows {cell.value}. Fix it.")
            if source.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise InputError(
                    f"{path}, cell {source.coordinate}: its formula has no saved value. Open the "
                    "file in a spreadsheet program, and save it."
                )
        yield number, list(map(_text, row))


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float):
        return _number(value, cell.number_format)
    if isinstance(value, str):
        return value.replace("_x000D_", "")  # how Excel stores a carriage return
    return "" if value is None else str(value)


def _number(value: float, style: str) -> str:
    """With the zeros of a format such as 000 or 0.00, but never rounded by one."""
    if zeros := re.fullmatch(r"0+(?:\.(0+))?", style):
        padded = f"{value:0{len(style)}.{len(zeros[1] or '')}f}"
        if float(padded) == value:
            return padded
    return str(int(value)) if value == int(value) else f"{value:.15g}"
