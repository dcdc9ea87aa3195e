"""Plain text for a terminal. Nothing in it is markup, so a model's words stay words."""

import shutil
import textwrap

from audit.studies.protocol import Digest, Summary, Table
from audit.text import counted, printable, same_model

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


def usage_words(usage: dict[str, int]) -> str:
    sent, received = usage["prompt_tokens"], usage["completion_tokens"]
    tokens = (
        f"{sent:,} prompt and {received:,} completion tokens" if sent else "tokens not reported"
    )
    return f"{counted(usage['requests'], 'request')}, {tokens}"


def summary_text(summary: Summary, digest: Digest) -> str:
    sentences, notes = list(digest.sentences), list(digest.notes)
    if not summary["complete"]:
        sentences.insert(
            0,
            f"This run is unfinished, with {counted(summary['trials_due'], 'rollout')} still due, "
            "so its figures are partial.",
        )
    served = summary["served_models"]
    if len(served) > 1 or not all(same_model(summary["model"], name) for name in served):
        names = ", ".join(f"{name} ({counted(count, 'rollout')})" for name, count in served.items())
        sentences.append(f"Check which model this is: the endpoint answered as {names}.")
    for kind, faults in summary["faults"].items():
        notes.append(f"Invalid, {faults['count']} {kind}, as in: {faults['example']}")
    if summary["faults"] and summary["complete"] and not summary["imported"]:
        notes.append("If the server was at fault, mend it and run again with --retry-invalid.")
    for role, usage in summary["usage_by_role"].items():
        if usage["requests"]:
            notes.append(f"Usage, {role}: {usage_words(usage)}.")
    if summary["imported"]:
        notes.append(f"The rollouts are {summary['imported']}.")
    blocks = [
        wrap(heading(summary)),
        "\n".join(map(wrap, sentences)),
        *(table_text(table) for table in digest.tables if table.rows),
        bullets(notes),
    ]
    return printable("\n\n".join(blocks))
