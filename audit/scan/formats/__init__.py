"""Find log files, tell their format from their content, and read their conversations."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from audit.core.errors import InputError
from audit.scan.conversation import Damaged, Logged
from audit.scan.formats import chat, inspect_log, langfuse, otel, request_log, session, tau
from audit.scan.formats.source import Format, Source
from audit.scan.formats.text import UNREADABLE

# The first that knows a record wins, so the formats with the loosest shapes come last.
FORMATS = (
    inspect_log.JSON,
    tau.TAU2,
    tau.TAU_BENCH,
    otel.SPANS,
    langfuse.TRACES,
    session.CODEX,
    session.CLAUDE_CODE,
    request_log.RESPONSES,
    request_log.CHAT,
    chat.CONVERSATIONS,
    session.MESSAGES,
)
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SUFFIXES = (*_JSON_SUFFIXES, *(f"{suffix}.gz" for suffix in _JSON_SUFFIXES), ".eval")


def read_log(path: Path) -> tuple[str, Iterator[Logged | Damaged]]:
    """The name of the file's format, and its conversations, which are read as they are taken."""
    try:
        if not path.is_file():
            raise ValueError("it is not a file" if path.exists() else "there is no such file")
        if inspect_log.is_archive(path):
            return inspect_log.JSON.name, _with_unique_ids(path, inspect_log.read_archive(path))
        source = Source(path)
        found = _format_of(source)
    except (ValueError, *UNREADABLE) as error:
        names = ", ".join(known.name for known in FORMATS)
        raise InputError(f"Cannot read {path}: {error}. The formats read are: {names}.") from None
    return found.name, _with_unique_ids(path, found.read(source))


def log_files(paths: Iterable[Path]) -> list[Path]:
    """A file that is named stays, whatever its suffix, so that reading it can say what is wrong."""
    found: list[Path] = []
    for path in paths:
        if path.is_dir():
            named = (file for file in path.rglob("*") if file.name.lower().endswith(SUFFIXES))
            found.extend(file for file in named if file.is_file())
        else:
            found.append(path)
    distinct: dict[Path, Path] = {}
    for file in sorted(found):
        distinct.setdefault(file.resolve(), file)
    return list(distinct.values())


def _format_of(source: Source) -> Format:
    for record in source.first_records:
        for known in FORMATS:
            if isinstance(record, dict) and known.knows(record):
                return known
        if chat.is_message_list(record):
            return chat.CONVERSATIONS
    raise ValueError(source.fault or "its records are of no known format")


def _with_unique_ids(path: Path, read: Iterable[Logged | Damaged]) -> Iterator[Logged | Damaged]:
    uses: Counter[str] = Counter()
    item = None
    try:
        for item in read:
            if isinstance(item, Logged):
                name = item.id
                while uses[name]:
                    uses[item.id] += 1
                    name = f"{item.id} ({uses[item.id]})"
                uses[name] += 1
                item = replace(item, id=name)
            yield item
    except sqlite3.OperationalError as error:
        raise InputError(
            f"Cannot sort {path} in a temporary file: {error}. Set TMPDIR to a folder with room."
        ) from None
    if item is None:
        yield Damaged(str(path), "it holds no conversation")
