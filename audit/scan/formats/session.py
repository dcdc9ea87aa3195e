"""One message in each record: bare, or as Codex and Claude Code keep their sessions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from audit.scan.conversation import Damaged, Logged
from audit.scan.formats.messages import Turn, first_of, is_message, label, system_turns, turns_of
from audit.scan.formats.pairing import conversation
from audit.scan.formats.source import Format, Record, Source
from audit.scan.formats.spool import gathered

_UNNAMED = "conversation"


@dataclass(frozen=True)
class _Entry:
    turns: list[Turn]
    model: str | None = None
    id: str | None = None


_Entries = Iterator[tuple[str, _Entry]]


def _bare(record: Record) -> _Entries:
    line = record.value
    name = label(first_of(line, "conversation_id", "session_id", "thread_id")) or _UNNAMED
    yield name, _Entry(turns_of([line]), label(line.get("model")))


def _codex(record: Record) -> _Entries:
    kind, payload = record.value["type"], record.value.get("payload")
    if kind == "response_item":
        yield _UNNAMED, _Entry(turns_of([payload]))
    elif kind == "turn_context":
        yield _UNNAMED, _Entry([], payload.get("model"))
    elif kind == "session_meta":
        prompt = first_of(payload, "base_instructions", "instructions")
        yield _UNNAMED, _Entry(system_turns([prompt] if prompt else None))


def _claude_code(record: Record) -> _Entries:
    line = record.value
    if line["type"] in ("user", "assistant"):
        name = label(first_of(line, "sessionId", "session_id")) or _UNNAMED
        if line.get("isSidechain") or line.get("parent_tool_use_id"):
            name += f" agent {first_of(line, 'agentId', 'parent_tool_use_id') or 'unnamed'}"
        model = line["message"].get("model")
        model = None if model == "<synthetic>" else model
        yield name, _Entry(turns_of([line["message"]]), model, label(line.get("uuid")))


def _assemble(name: str, entries: list[_Entry]) -> Iterator[Logged]:
    # A resumed session can write an entry again.
    distinct = {entry.id or number: entry for number, entry in enumerate(entries)}
    model = next((entry.model for entry in reversed(entries) if entry.model), None)
    yield conversation(name, [t for entry in distinct.values() for t in entry.turns], model=model)


def _format(
    name: str, knows: Callable[[dict[str, Any]], bool], entries: Callable[[Record], _Entries]
) -> Format:
    def read(source: Source) -> Iterator[Logged | Damaged]:
        is_damaged = has_a_gap = False

        def watched() -> Iterator[tuple[str, _Entry] | Damaged]:
            nonlocal is_damaged, has_a_gap
            for each in source.each(entries):
                is_damaged |= isinstance(each, Damaged)
                has_a_gap |= is_damaged and not isinstance(each, Damaged)
                yield each

        for found in gathered(source, watched(), _assemble):
            yield replace(found, has_a_gap=has_a_gap) if isinstance(found, Logged) else found

    return Format(name, knows, read)


MESSAGES = _format("chat messages", is_message, _bare)
CODEX = _format(
    "Codex session",
    lambda line: line.get("type") in ("session_meta", "response_item") and "payload" in line,
    _codex,
)
CLAUDE_CODE = _format(
    "Claude Code session",
    lambda line: line.get("type") in ("user", "assistant") and is_message(line.get("message")),
    _claude_code,
)
