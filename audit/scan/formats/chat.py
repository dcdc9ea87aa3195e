"""A whole conversation in each record."""

from collections.abc import Iterator
from typing import Any

from audit.scan.conversation import Logged
from audit.scan.formats.messages import first_of, is_message, label, system_turns, turns_of
from audit.scan.formats.pairing import conversation
from audit.scan.formats.source import Format, Record

_KEYS = ("messages", "traj", "conversation", "trajectory", "items")


def is_message_list(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def _conversation(record: Record) -> Iterator[Logged]:
    body = {"messages": record.value} if isinstance(record.value, list) else record.value
    messages = first_of(body, *_KEYS)
    if messages is None:
        raise KeyError("messages")
    yield conversation(
        label(first_of(body, "id", "conversation_id", "session_id")) or record.place,
        system_turns(first_of(body, "system", "instructions")) + turns_of(messages),
        first_of(body, "tools", "functions"),
        body.get("model"),
        body.get("task_id"),
    )


CONVERSATIONS = Format(
    "chat conversations",
    lambda record: is_message_list(first_of(record, *_KEYS)),
    lambda source: source.each(_conversation),
)
