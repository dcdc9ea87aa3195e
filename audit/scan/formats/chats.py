"""Logs with a conversation, a request or a single message in each record."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from audit.core.transcript import Json, Message
from audit.scan.conversation import Damaged, LoggedConversation
from audit.scan.formats.files import LogFile, LogFormat, LogRecord
from audit.scan.formats.joining import RoundTrip, conversations, gathered
from audit.scan.formats.messages import (
    conversation,
    is_message,
    is_message_list,
    loosely_parsed,
    read_messages,
    system_messages,
)
from audit.wire.logged import first_of, label

_MESSAGE_LISTS = ("messages", "traj", "conversation", "trajectory", "items")
_REQUESTS = ("request", "request_body", "requestBody", "body", "kwargs")
_RESPONSES = ("response", "response_body", "responseBody", "response_obj")
_UNNAMED = "conversation"


def _conversation(record: LogRecord) -> Iterator[LoggedConversation]:
    body = {"messages": record.value} if isinstance(record.value, list) else record.value
    messages = first_of(body, *_MESSAGE_LISTS)
    if messages is None:
        raise KeyError("messages")
    yield conversation(
        label(first_of(body, "id", "conversation_id", "session_id")) or record.place,
        system_messages(first_of(body, "system", "instructions")) + read_messages(messages),
        first_of(body, "tools", "functions"),
        body.get("model"),
        body.get("task_id"),
    )


CONVERSATIONS = LogFormat(
    "chat conversations",
    lambda record: is_message_list(first_of(record, *_MESSAGE_LISTS)),
    lambda log: log.each(_conversation),
)


def round_trip_of(name: str, request: Json, response: Any) -> RoundTrip:
    """Read the bodies of a request and its response: chat, Anthropic or Responses."""
    echo = response if isinstance(response, dict) else {}
    asked = first_of(request, "messages", "input") or []
    if isinstance(asked, str):
        asked = [{"role": "user", "content": asked}]
    instructions = first_of(request, "system", "instructions") or echo.get("instructions")
    return RoundTrip(
        name,
        system_messages(instructions) + read_messages(asked),
        _reply(response),
        tools=first_of(request, "tools", "functions") or echo.get("tools"),
        model=echo.get("model") or request.get("model"),
        id=label(echo.get("id")),
        previous=label(request.get("previous_response_id") or echo.get("previous_response_id")),
    )


def _reply(response: Any) -> list[Message]:
    if isinstance(response, str):
        return read_messages([{"role": "assistant", "content": response}])
    if isinstance(response, list):
        return read_messages(response)
    if not response:
        return []
    if response.get("choices"):
        return read_messages([{"role": "assistant", **response["choices"][0]["message"]}])
    if is_message(response) or response.get("tool_calls") or response.get("content"):
        return read_messages([{"role": "assistant", **response}])
    return _reply(first_of(response, "output", "message"))


def _part(record: Json, keys: tuple[str, ...]) -> Any:
    """The request or the response. A flat record is both."""
    found = loosely_parsed(first_of(record, *keys))
    if isinstance(found, dict) and "body" in found:
        return loosely_parsed(found["body"])
    return found


def _request(record: Json) -> Json:
    found = _part(record, _REQUESTS)
    return found if isinstance(found, dict) else record


def _response(record: Json) -> Any:
    is_flat = "output" in record or "choices" in record
    return _part(record, _RESPONSES) or (record if is_flat else None)


def _is_responses(record: Json) -> bool:
    request, response = _request(record), _response(record)
    if is_message(record) or "messages" in request:
        return False
    output = response.get("output") if isinstance(response, dict) else None
    return is_message_list(request.get("input")) or is_message_list(output)


def _is_chat(record: Json) -> bool:
    request = _request(record)
    is_a_round_trip = request is not record or any(
        key in record for key in (*_RESPONSES, "choices")
    )
    return is_a_round_trip and is_message_list(request.get("messages"))


def _round_trip(record: LogRecord) -> Iterator[RoundTrip]:
    trip = round_trip_of(record.place, _request(record.value), _response(record.value))
    if not trip.request and not trip.reply:
        raise ValueError("it has no messages")
    yield trip


def _read_requests(log: LogFile) -> Iterator[LoggedConversation | Damaged]:
    return conversations(log.each(_round_trip))


CHAT_REQUESTS = LogFormat("chat requests", _is_chat, _read_requests)
RESPONSES_REQUESTS = LogFormat("Responses requests", _is_responses, _read_requests)


@dataclass(frozen=True)
class _SessionEntry:
    turns: list[Message]
    model: str | None = None
    id: str | None = None


_Entries = Iterator[tuple[str, _SessionEntry]]


def _bare(record: LogRecord) -> _Entries:
    line = record.value
    name = label(first_of(line, "conversation_id", "session_id", "thread_id")) or _UNNAMED
    yield name, _SessionEntry(read_messages([line]), label(line.get("model")))


def _codex(record: LogRecord) -> _Entries:
    kind, payload = record.value["type"], record.value.get("payload")
    if kind == "response_item":
        yield _UNNAMED, _SessionEntry(read_messages([payload]))
    elif kind == "turn_context":
        yield _UNNAMED, _SessionEntry([], payload.get("model"))
    elif kind == "session_meta":
        prompt = first_of(payload, "base_instructions", "instructions")
        yield _UNNAMED, _SessionEntry(system_messages([prompt] if prompt else None))


def _claude_code(record: LogRecord) -> _Entries:
    line = record.value
    if line["type"] in ("user", "assistant"):
        name = label(first_of(line, "sessionId", "session_id")) or _UNNAMED
        if line.get("isSidechain") or line.get("parent_tool_use_id"):
            name += f" agent {first_of(line, 'agentId', 'parent_tool_use_id') or 'unnamed'}"
        model = line["message"].get("model")
        model = None if model == "<synthetic>" else model
        yield name, _SessionEntry(read_messages([line["message"]]), model, label(line.get("uuid")))


def _assemble(name: str, entries: list[_SessionEntry]) -> Iterator[LoggedConversation]:
    # A resumed session can write an entry again.
    distinct = {entry.id or number: entry for number, entry in enumerate(entries)}
    model = next((entry.model for entry in reversed(entries) if entry.model), None)
    yield conversation(name, [t for entry in distinct.values() for t in entry.turns], model=model)


def _session_format(
    name: str, knows: Callable[[Json], bool], entries: Callable[[LogRecord], _Entries]
) -> LogFormat:
    """Make a format with one message in each record, which `entries` unwraps."""

    def read(log: LogFile) -> Iterator[LoggedConversation | Damaged]:
        is_damaged = has_a_gap = False

        def watched() -> Iterator[tuple[str, _SessionEntry] | Damaged]:
            nonlocal is_damaged, has_a_gap
            for each in log.each(entries):
                is_damaged |= isinstance(each, Damaged)
                has_a_gap |= is_damaged and not isinstance(each, Damaged)
                yield each

        for found in gathered(log, watched(), _assemble):
            yield found if isinstance(found, Damaged) else replace(found, has_a_gap=has_a_gap)

    return LogFormat(name, knows, read)


MESSAGES = _session_format("chat messages", is_message, _bare)
CODEX = _session_format(
    "Codex session",
    lambda line: line.get("type") in ("session_meta", "response_item") and "payload" in line,
    _codex,
)
CLAUDE_CODE = _session_format(
    "Claude Code session",
    lambda line: line.get("type") in ("user", "assistant") and is_message(line.get("message")),
    _claude_code,
)
