"""Put a streamed reply together, as the body that it would have been."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO
from typing import Any

import httpx2

from audit.endpoint.finishes import fault_of

_DONE = "[DONE]"
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:data|event|id|retry)?:")
_RESPONSE_ENDS = {f"response.{end}" for end in ("completed", "incomplete", "failed", "done")}
# The values of these arrive in pieces. Any other arrives whole, and may be repeated.
_IN_PIECES = {
    *("content", "refusal", "text", "summary", "thinking"),
    *("reasoning", "reasoning_content", "reasoning_text"),
}
_FINISH_KEYS = ("finish_reason", "native_finish_reason")
_MOST_LOOKS = 100  # at whether a call is whole, each of which reads all of it
_LONGEST_NAME = 1000


class BrokenStreamError(ValueError):
    pass


def is_a_stream(content: bytes) -> bool:
    """By its look, since servers mislabel it both ways."""
    return bool(_OPENING.match(content))


def assembled(text: str, trusts_done: bool = False) -> str:
    """Raises BrokenStreamError rather than give a part of a reply for the whole.

    A gateway may close a broken stream with `[DONE]`, so that alone ends a reply only on a server
    that gives no finish reasons.
    """
    try:
        events = list(_events(text))
        for event in events:
            if isinstance(event, dict) and (event.get("error") or event.get("type") == "error"):
                return json.dumps(
                    {"error": event.get("error") or event, "usage": event.get("usage")}
                )
        chunks = [event for event in events if event != _DONE]
        if any(str(chunk.get("type")).startswith("response.") for chunk in chunks):
            return json.dumps(_response(chunks))
        return json.dumps(
            _completion(chunks, trusts_done and _DONE in events), default=StringIO.getvalue
        )
    except BrokenStreamError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise BrokenStreamError("the stream has an event that is cut short or unknown") from None


def _events(text: str) -> Iterator[Any]:
    response = httpx2.Response(
        200,
        headers={"content-type": "text/event-stream; charset=utf-8"},
        content=f"{text}\n\n".encode(),
        request=httpx2.Request("POST", "/"),
    )
    for event in httpx2.EventSource(response, max_event_size=None):
        if event.event in ("ping", "keepalive") or not event.data.strip():
            continue
        try:
            values = [json.loads(event.data)]
        except ValueError:  # the end, or events with no blank line between them
            lines = filter(None, map(str.strip, event.data.split("\n")))
            values = [line if line == _DONE else json.loads(line) for line in lines]
        for value in filter(None, values):
            is_bare = event.event == "error" and not (isinstance(value, dict) and "error" in value)
            yield {"error": value} if is_bare else value


def _response(events: list[dict[str, Any]]) -> dict[str, Any]:
    last = next((each for each in reversed(events) if each.get("type") in _RESPONSE_ENDS), None)
    if last is None:
        raise BrokenStreamError("the stream ended before the reply did")
    response: dict[str, Any] = last["response"]
    items = [each["item"] for each in events if each.get("type") == "response.output_item.done"]
    return response | {"output": response.get("output") or items}


def _completion(chunks: list[dict[str, Any]], said_done: bool) -> dict[str, Any]:
    whole: dict[str, Any] = {}
    choice: dict[str, Any] = {}
    message: dict[str, Any] = {}
    calls = _Calls()
    for chunk in chunks:
        if any("error" in key.lower() and value for key, value in chunk.items()):
            return {"error": json.dumps(chunk)}
        whole |= {key: value for key, value in chunk.items() if value}
        # One sample was asked for, so every choice is a part of it, whatever its index.
        for part in chunk.get("choices") or ():
            if part.get("message") and not part.get("delta"):  # the whole turn, once more
                message, calls = {}, _Calls()
            delta = dict(part.get("delta") or part.get("message") or {})
            for call in delta.pop("tool_calls", None) or ():
                calls.add(call)
            if older := delta.pop("function_call", None):
                calls.add({"function": older})
            if isinstance(content := delta.get("content"), str):
                delta["content"] = content and [{"type": "text", "text": content}]
            _merge(message, delta)
            # A gateway may close a reply that ended badly with a "stop" of its own.
            cut = {key: choice.get(key) for key in _FINISH_KEYS} if fault_of(choice) else {}
            cut = {key: reason for key, reason in cut.items() if reason}
            _merge(choice, {k: v for k, v in part.items() if k not in ("delta", "message")} | cut)
    looks_whole = (message or calls.made) and all(
        _is_whole(c.arguments or "{}") for c in calls.made
    )
    if not (choice.get("finish_reason") or (said_done and looks_whole)):
        raise BrokenStreamError("the stream ended before the reply did")
    message["tool_calls"] = calls.finished()
    usage = whole.get("usage") or choice.get("usage") or whole.get("x_groq", {}).get("usage")
    return whole | {"choices": [choice | {"message": message}], "usage": usage}


def _merge(into: dict[str, Any], delta: dict[str, Any]) -> None:
    for key, value in delta.items():
        if value is None or value in ("", []):
            continue
        if isinstance(value, str) and key in _IN_PIECES:
            into.setdefault(key, StringIO()).write(value)
        elif isinstance(value, dict):
            _merge(into.setdefault(key, {}), value)
        elif isinstance(value, list):
            _extend(into.setdefault(key, []), value)
        else:
            into[key] = value


def _extend(items: list[Any], more: list[Any]) -> None:
    """Pieces of text or thinking join the part before them, if it is of their kind."""
    for item in more:
        if not (
            isinstance(item, dict) and "type" in item and item.keys() & {*_IN_PIECES, "signature"}
        ):
            items.append(item)
            continue
        last = items[-1] if items and isinstance(items[-1], dict) else {}
        if (last.get("type"), last.get("index")) != (item["type"], item.get("index")):
            items.append({})
        _merge(items[-1], item)


class _Call:
    def __init__(self) -> None:
        self.fields: dict[str, Any] = {}
        self.name = ""
        self.pieces: list[str] = []
        self.looks = 0

    @property
    def arguments(self) -> str:
        joined = "".join(self.pieces)
        # Some servers send all that there is so far, each time.
        so_far = len(self.pieces) > 1 and self.pieces[-1].startswith(self.pieces[-2])
        return (
            self.pieces[-1]
            if so_far and not _is_whole(joined) and _is_whole(self.pieces[-1])
            else joined
        )


class _Calls:
    """Indexes may be missing or all 0, and ids and names may be blank, constant or repeated."""

    def __init__(self) -> None:
        self.made: list[_Call] = []
        self._by_id: dict[str, _Call] = {}
        self._by_index: dict[Any, _Call] = {}

    def add(self, delta: dict[str, Any]) -> None:
        function = delta.get("function") or {}
        name, piece = function.get("name") or "", function.get("arguments") or ""
        piece = piece if isinstance(piece, str) else json.dumps(piece)
        call = self._continued(delta.get("id"), delta.get("index"), name, piece)
        if call is None:
            self.made.append(call := _Call())
        if call.pieces == ["{}"] and piece.startswith("{"):  # a placeholder
            call.pieces.clear()
        call.pieces += [piece] if piece else []
        call.name = name if name.startswith(call.name) else (call.name + name)[:_LONGEST_NAME]
        _merge(call.fields, {k: v for k, v in delta.items() if k not in ("function", "index")})
        self._by_index[delta.get("index")] = call
        if delta.get("id"):
            self._by_id[delta["id"]] = call

    def _continued(self, call_id: Any, index: Any, name: str, piece: str) -> _Call | None:
        by_index = self._by_index.get(index, self.made[-1] if self.made and index is None else None)
        call = self._by_id.get(call_id, by_index) if call_id else by_index
        if call is None or not (name and call.name):
            return call
        if call_id and call.fields.get("id", call_id) != call_id:
            return None
        if not call.pieces or not call.pieces[-1].rstrip().endswith("}"):
            return call
        call.looks += 1
        if call.looks > _MOST_LOOKS or not _is_whole(so_far := call.arguments):
            return call
        # A name after whole arguments opens another call, unless it only repeats this one.
        repeats = name == call.name and (so_far == "{}" or (call_id and piece in ("", so_far)))
        if repeats and piece == so_far:
            call.pieces.clear()
        return call if repeats and (piece or call is by_index) else None

    def finished(self) -> list[dict[str, Any]]:
        return [
            call.fields | {"function": {"name": call.name, "arguments": call.arguments}}
            for call in self.made
            if call.name or call.pieces
        ]


def _is_whole(arguments: str) -> bool:
    with suppress(ValueError):
        return isinstance(json.loads(arguments), dict)
    return False
