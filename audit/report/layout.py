"""Laying out plain text. Nothing in it is markup, so a model's words stay words."""

import shutil
import textwrap

from audit.studies.presentation import Table

_WIDEST = 100


def wrap(text: str, indent: str = "", first: str | None = None) -> str:
    width = min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)
    return textwrap.fill(
        text,
        width=max(width, 40),
        initial_indent=indent if first is None else first,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def bullets(notes: list[str]) -> str:
    return "\n".join(wrap(note, "  ", first="- ") for note in notes)


def table_text(table: Table) -> str:
    rows = [[table.title or table.header[0], *table.header[1:]], *map(list, table.rows)]
    widths = [max(len(row[column]) for row in rows) for column in range(len(table.header))]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(
            cell.rjust(width) if column else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )
