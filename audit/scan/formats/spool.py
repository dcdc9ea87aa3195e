"""Bring together records that lie apart in a log, on disk rather than in memory."""

import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import TypeVar

from audit.scan.conversation import Damaged, Logged
from audit.scan.formats.source import Source, guarded

T = TypeVar("T")

MAX_GATHERED = 256_000_000
"""Bytes in one session or trace."""


def scratch_database() -> closing[sqlite3.Connection]:
    # Given no name, SQLite spills to a private file that is gone when the process is.
    return closing(sqlite3.connect("", check_same_thread=False))


def gathered(
    source: Source,
    pieces: Iterable[tuple[str, T] | Damaged],
    assemble: Callable[[str, list[T]], Iterable[Logged]],
) -> Iterator[Logged | Damaged]:
    """Assemble the pieces that share a name, in the order that the names first appear."""
    sizes: dict[str, int] = {}
    with scratch_database() as database:
        database.execute("CREATE TABLE pieces (name, piece)")
        database.execute("CREATE INDEX by_name ON pieces (name)")
        for piece in pieces:
            if isinstance(piece, Damaged):
                yield piece
                continue
            name, packed = piece[0], pickle.dumps(piece[1])
            sizes[name] = sizes.get(name, 0) + len(packed)
            if sizes[name] <= MAX_GATHERED:
                database.execute("INSERT INTO pieces VALUES (?, ?)", (name, packed))
        for name, size in sizes.items():
            if size > MAX_GATHERED:
                yield Damaged(source.where(name), f"it is over the limit of {MAX_GATHERED:,} bytes")
                continue
            rows = database.execute("SELECT piece FROM pieces WHERE name=? ORDER BY rowid", (name,))
            yield from guarded(
                source.where(name), assemble, name, [pickle.loads(r) for (r,) in rows]
            )
