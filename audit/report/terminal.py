"""Plain text for a terminal. Nothing in it is markup, so a model's words stay words."""

import shutil
import textwrap

from audit.studies.protocol import Digest, Summary, Table
from audit.text import counted, printable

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


def table_text(table: Table, numeric: bool = True) -> str:
    rows = [[table.title or table.header[0], *table.header[1:]], *map(list, table.rows)]
    widths = [max(len(row[column]) for row in rows) for column in range(len(table.header))]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(
            cell.rjust(width) if column and numeric else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def heading(summary: Summary) -> str:
    simulated = " (simulated: not a finding about any model)" if summary["simulated"] else ""
    return (
        f"{summary['study'].capitalize()} audit of {summary['model']} on "
        f"{counted(summary['tasks'], summary['suite'] + ' task')}{simulated}"
    )


def summary_text(summary: Summary, digest: Digest) -> str:
    sentences, notes, usage = list(digest.sentences), list(digest.notes), summary["usage"]
    if not summary["complete"]:
        sentences.insert(
            0,
            f"This run is unfinished, with {counted(summary['trials_due'], 'rollout')} still due, "
            "so its figures are partial.",
        )
    if len(summary["served_models"]) > 1:
        served = ", ".join(f"{name} ({count})" for name, count in summary["served_models"].items())
        sentences.append(f"The endpoint answered under more than one model name: {served}.")
    tokens = (
        f"{usage['prompt_tokens']:,} prompt and {usage['completion_tokens']:,} completion tokens"
    )
    if usage["requests"] and not usage["prompt_tokens"]:
        tokens = "tokens not reported"
    notes.append(f"Usage: {counted(usage['requests'], 'request')}, {tokens}.")
    blocks = [
        wrap(heading(summary)),
        "\n".join(map(wrap, sentences)),
        *(table_text(table) for table in digest.tables if table.rows),
        "\n".join(wrap(note, "  ", first="- ") for note in notes),
    ]
    return printable("\n\n".join(blocks))
