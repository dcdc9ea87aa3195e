"""JSON-RPC lines, read so that the proxy and the server cannot take one in two ways."""

import json
from typing import Any

Message = dict[str, Any]
LONGEST_LINE = 32 * 2**20
INVALID_REQUEST = -32600
_KEYS = {"id", "method", "params", "name", "arguments"}


def from_client(line: bytes) -> Message:
    """Raises ValueError."""
    if len(line) > LONGEST_LINE:
        raise ValueError(f"it is longer than {LONGEST_LINE // 2**20} MiB")
    if b"\r" in line.rstrip():
        raise ValueError("it has a carriage return, which some servers take for a new line")
    try:
        message = json.loads(line.decode(), object_pairs_hook=_without_repeats)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(message, dict):
        raise ValueError("it is not one JSON object. Send no batches")
    params = params_of(message) if message.get("method") == "tools/call" else {}
    # Go's JSON reader, for one, ignores the case of keys.
    if any(key not in _KEYS and key.casefold() in _KEYS for key in (*message, *params)):
        raise ValueError("a key of the protocol is not in lower case")
    if "method" in message and not isinstance(message["method"], str):
        raise ValueError("its method is not text")
    if "method" in message and type(message.get("id", "")) not in (str, int):
        raise ValueError("its id is neither text nor a whole number")
    return message


def params_of(message: Message) -> dict[str, Any]:
    return object_at(message, "params")


def object_at(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def line_of(**fields: Any) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n"


def error_line(request_id: Any, text: str) -> bytes:
    return line_of(id=request_id, error={"code": INVALID_REQUEST, "message": text})


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("it has a key twice")
    return found
