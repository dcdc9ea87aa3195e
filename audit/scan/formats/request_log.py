"""A request to a model and its response in each record: chat, Anthropic or Responses."""

from collections.abc import Iterator
from typing import Any

from audit.scan.conversation import Damaged, Logged
from audit.scan.formats.chat import is_message_list
from audit.scan.formats.exchanges import Exchange, conversations
from audit.scan.formats.messages import (
    Turn,
    first_of,
    is_message,
    label,
    loosely_parsed,
    system_turns,
    turns_of,
)
from audit.scan.formats.source import Format, Record, Source

_REQUESTS = ("request", "request_body", "requestBody", "body", "kwargs")
_RESPONSES = ("response", "response_body", "responseBody", "response_obj")


def exchange_of(name: str, request: dict[str, Any], response: Any) -> Exchange:
    echo = response if isinstance(response, dict) else {}
    asked = first_of(request, "messages", "input") or []
    if isinstance(asked, str):
        asked = [{"role": "user", "content": asked}]
    instructions = first_of(request, "system", "instructions") or echo.get("instructions")
    return Exchange(
        name,
        system_turns(instructions) + turns_of(asked),
        _reply(response),
        tools=first_of(request, "tools", "functions") or echo.get("tools"),
        model=echo.get("model") or request.get("model"),
        id=label(echo.get("id")),
        previous=label(request.get("previous_response_id") or echo.get("previous_response_id")),
    )


def _reply(response: Any) -> list[Turn]:
    if isinstance(response, str):
        return turns_of([{"role": "assistant", "content": response}])
    if isinstance(response, list):
        return turns_of(response)
    if not response:
        return []
    if response.get("choices"):
        return turns_of([{"role": "assistant", **response["choices"][0]["message"]}])
    if is_message(response) or response.get("tool_calls") or response.get("content"):
        return turns_of([{"role": "assistant", **response}])
    return _reply(first_of(response, "output", "message"))


def _part(record: dict[str, Any], keys: tuple[str, ...]) -> Any:
    """The request or the response. A flat record is both."""
    found = loosely_parsed(first_of(record, *keys))
    if isinstance(found, dict) and "body" in found:
        return loosely_parsed(found["body"])
    return found


def _request(record: dict[str, Any]) -> dict[str, Any]:
    found = _part(record, _REQUESTS)
    return found if isinstance(found, dict) else record


def _response(record: dict[str, Any]) -> Any:
    is_flat = "output" in record or "choices" in record
    return _part(record, _RESPONSES) or (record if is_flat else None)


def _is_responses(record: dict[str, Any]) -> bool:
    request, response = _request(record), _response(record)
    if is_message(record) or "messages" in request:
        return False
    output = response.get("output") if isinstance(response, dict) else None
    return is_message_list(request.get("input")) or is_message_list(output)


def _is_chat(record: dict[str, Any]) -> bool:
    request = _request(record)
    is_exchange = request is not record or any(key in record for key in (*_RESPONSES, "choices"))
    return is_exchange and is_message_list(request.get("messages"))


def _exchange(record: Record) -> Iterator[Exchange]:
    exchange = exchange_of(record.place, _request(record.value), _response(record.value))
    if not exchange.request and not exchange.reply:
        raise ValueError("it has no messages")
    yield exchange


def _read(source: Source) -> Iterator[Logged | Damaged]:
    return conversations(source.each(_exchange))


CHAT = Format("chat requests", _is_chat, _read)
RESPONSES = Format("Responses requests", _is_responses, _read)
