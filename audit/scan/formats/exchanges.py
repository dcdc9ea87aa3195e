"""Join requests to a model, each of which repeats the history, into conversations."""

import hashlib
import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from audit.scan.conversation import Damaged, Logged
from audit.scan.formats.messages import Call, Turn
from audit.scan.formats.pairing import conversation
from audit.scan.formats.spool import scratch_database

# Shorter ids are counters, such as call_0, which unrelated conversations share.
_SHORTEST_RANDOM_ID = 16

_SCHEMA = """
CREATE TABLE exchanges (number INTEGER PRIMARY KEY, packed, request, answered);
CREATE INDEX by_request ON exchanges (request, answered);
CREATE TABLE endings (mark, number, answered, continued DEFAULT 0);
CREATE INDEX by_mark ON endings (mark, continued, number);
CREATE INDEX by_number ON endings (number);
CREATE TABLE links (number INTEGER PRIMARY KEY, parent INTEGER, request, packed, told DEFAULT 0);
CREATE INDEX by_parent ON links (parent, request);
"""
# The last exchange of each conversation. A reply that was asked for again ends none.
_LAST_EXCHANGES = """
SELECT number FROM links AS link
WHERE NOT EXISTS (SELECT 1 FROM links WHERE parent = link.number)
AND NOT EXISTS (SELECT 1 FROM links WHERE parent = link.parent AND request = link.request
                AND number > link.number)
ORDER BY number
"""


@dataclass
class Exchange:
    name: str
    request: list[Turn]
    reply: list[Turn]
    tools: Any = None
    model: Any = None
    id: str | None = None
    previous: str | None = None
    """The id of the exchange that this goes on from, where the request does not repeat it."""
    afterwards: list[Turn] = field(default_factory=list)
    """What tools then did, as far as a trace shows it."""


def conversations(exchanges: Iterable[Exchange | Damaged]) -> Iterator[Logged | Damaged]:
    """Two passes, so that the order of the exchanges does not matter."""
    with scratch_database() as database:
        database.executescript(_SCHEMA)
        for number, exchange in enumerate(exchanges):
            if isinstance(exchange, Damaged):
                yield exchange
            else:
                _note(database, number, exchange)
        for number, packed in database.execute("SELECT number, packed FROM exchanges"):
            _link(database, number, *pickle.loads(packed))
        for (number,) in database.execute(_LAST_EXCHANGES).fetchall():
            yield from _ending_at(database, number)


def _digest(*values: Any) -> bytes:
    return hashlib.blake2b(repr(values).encode(), digest_size=16).digest()


def _marks(turns: list[Turn], previous: str | None) -> list[tuple[bytes, bytes]]:
    """For each prefix, a hash of all of it and a looser one without system prompts and ids."""
    exact = loose = _digest(previous)
    marks = [(exact, loose)]
    for turn in turns:
        said = [(turn.role, turn.text.strip())] if turn.text.strip() or not turn.calls else []
        # Piece by piece, since clients split one reply into messages in different ways.
        pieces = [*((piece, "") for piece in said), *((c.signature(), c.id) for c in turn.calls)]
        for piece, call_id in pieces:
            content = _digest(piece)
            exact = _digest(exact, content, call_id)
            loose = loose if turn.role == "system" else _digest(loose, content)
        marks.append((exact, loose))
    return marks


def _call_marks(calls: Iterable[Call]) -> list[bytes]:
    return [_digest(c.id, c.signature()) for c in calls if len(c.id) >= _SHORTEST_RANDOM_ID]


def _note(database: sqlite3.Connection, number: int, exchange: Exchange) -> None:
    marks = _marks(exchange.request + exchange.reply, exchange.previous)
    asked, answered = marks[: len(exchange.request) + 1], bool(exchange.reply)
    database.execute(
        "INSERT INTO exchanges VALUES (?, ?, ?, ?)",
        (number, pickle.dumps((exchange, asked)), asked[-1][0], answered),
    )
    endings = [*marks[-1], *_call_marks(call for turn in exchange.reply for call in turn.calls)]
    if exchange.id:
        endings.append(_digest("id", exchange.id))
    database.executemany(
        "INSERT INTO endings (mark, number, answered) VALUES (?, ?, ?)",
        [(mark, number, answered) for mark in endings],
    )


def _link(
    database: sqlite3.Connection, number: int, exchange: Exchange, marks: list[tuple[bytes, bytes]]
) -> None:
    """Store what the exchange adds to the one that it continues."""
    request = marks[-1][0]
    answered_later = "SELECT 1 FROM exchanges WHERE request=? AND answered=1"
    if not exchange.reply and database.execute(answered_later, (request,)).fetchone():
        database.execute("DELETE FROM endings WHERE number=?", (number,))
        return
    parent, repeated = _parent(database, number, exchange, marks)
    database.execute("UPDATE endings SET continued=1 WHERE number=?", (parent,))
    added = replace(exchange, request=exchange.request[repeated:])
    database.execute(
        "INSERT INTO links (number, parent, request, packed) VALUES (?, ?, ?, ?)",
        (number, parent, request, pickle.dumps(added)),
    )


def _parent(
    database: sqlite3.Connection, number: int, exchange: Exchange, marks: list[tuple[bytes, bytes]]
) -> tuple[int | None, int]:
    """The exchange that this one continues, and how many turns of its request are not new."""

    def ending(mark: bytes) -> Any:
        # Of twins, one that nothing continues yet, so that both keep their own calls.
        query = "SELECT number, answered FROM endings WHERE mark=? ORDER BY continued, number"
        return database.execute(f"{query} LIMIT 1", (mark,)).fetchone()

    request = exchange.request
    if exchange.previous:
        found = ending(_digest("id", exchange.previous))
        if found and found[0] != number:
            return found[0], int(bool(request) and request[0].role == "system")
    for length in range(len(request), 0, -1):
        for mark in marks[length]:
            found = ending(mark)
            if found and (found[1] or marks[length][1] != marks[-1][1]):
                return found[0], length
        # A client that trims or rewrites the history still repeats its latest calls.
        for mark in _call_marks(request[length - 1].calls):
            if (found := ending(mark)) and found[0] < number:
                return found[0], length
    return None, 0


def _ending_at(database: sqlite3.Connection, number: int | None) -> Iterator[Logged]:
    chain: dict[int, tuple[Exchange, bool]] = {}
    query = "SELECT parent, packed, told FROM links WHERE number=?"
    while number is not None and number not in chain:
        if not (row := database.execute(query, (number,)).fetchone()):
            break
        chain[number] = pickle.loads(row[1]), row[2]
        number = row[0]
    database.executemany("UPDATE links SET told=1 WHERE number=?", [(n,) for n in chain])
    turns: list[Turn] = []
    name = tools = model = None
    for exchange, told in reversed(chain.values()):
        added = exchange.request + exchange.reply + exchange.afterwards
        if told:  # A fork keeps the words that it inherits, but the calls were made only once.
            added = [replace(t, calls=()) for t in added if t.text and t.role != "tool"]
        else:
            name = name or exchange.name
        turns += added
        tools, model = exchange.tools or tools, exchange.model or model
    if name and any(turn.role != "tool" for turn in turns):
        yield conversation(name, turns, tools, model)
