"""Take storable values from a JSON text that may be too big to hold."""

import io
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from typing import Any, TextIO

import ijson

from audit.core.json_text import MAX_DEPTH, parse_json
from audit.scan.formats import text

Event = tuple[str, Any]
TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
BROKEN = (ijson.JSONError, ValueError, ArithmeticError, *text.UNREADABLE)

_CHUNK = 1 << 16
_PLAIN = re.compile(r'(?:[^"NI-]++|"(?:[^"\\]++|\\.)*+"|-(?=[^I]))*+', re.DOTALL)
_NOT_A_NUMBER = re.compile(r"NaN|-?Infinity")
_SURROGATE = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)


def parse_record(record: str) -> Any:
    """Like `parse_json`, but a score of NaN does not cost the conversation beside it."""
    try:
        return parse_json(record)
    except ValueError:
        if not _NOT_A_NUMBER.search(record):
            raise
        return parse_json("".join(_strict(record)))


def _strict(chunk: str) -> tuple[str, str]:
    """Python writes NaN and half emoji, which ijson refuses. Gives (mended, not yet whole)."""
    pieces, at = [], 0
    while plain := _PLAIN.match(chunk, at):
        pieces.append(plain.group())
        at = plain.end()
        if not (number := _NOT_A_NUMBER.match(chunk, at)):
            break
        pieces.append("null")
        at = number.end()
    return _SURROGATE.sub(lambda found: found.group(1) or "?", "".join(pieces)), chunk[at:]


class JsonStream:
    def __init__(self, source: TextIO, limit: int) -> None:
        self._source = source
        self._limit = limit
        self._taken = 0
        self._rest = ""
        self.events: Iterator[Event] = ijson.basic_parse(self, multiple_values=True)

    def read(self, size: int) -> bytes:
        """What ijson calls for more text."""
        while size:
            if self._taken > self._limit:
                raise ValueError(text.TOO_LONG)
            # Doubling keeps a very long string from being scanned once for each chunk.
            chunk = self._read_up_to(max(_CHUNK, len(self._rest)))
            self._taken += len(chunk)
            if not chunk:
                rest, self._rest = self._rest, ""
                return rest.encode()
            mended, self._rest = _strict(self._rest + chunk)
            if mended:
                return mended.encode()
            if not self._rest.startswith('"') and len(self._rest) > len("-Infinity"):
                raise ValueError("it is not JSON")
        return b""

    def _read_up_to(self, size: int) -> str:
        """A cut gzip file fails a whole read, so ask in pieces and keep those that came."""
        pieces = []
        try:
            for _ in range(size // io.DEFAULT_BUFFER_SIZE):
                pieces.append(self._source.read(io.DEFAULT_BUFFER_SIZE))
        except EOFError:
            if not any(pieces):
                raise
        return "".join(pieces)

    def build(self, first: Event, into: list[Any]) -> bool:
        """Add the value that `first` opens, or all there is of it. False if it is too deep."""
        self._taken = 0
        containers: list[Any] = [into]
        key, depth, deepest = "", 0, 0
        for event, value in chain([first], self.events):
            if event == "map_key":
                key = value
            elif event in ("end_map", "end_array"):
                depth -= 1
                del containers[depth + 1 :]
            else:
                opens = event in ("start_map", "start_array")
                deepest = max(deepest, depth)
                if deepest <= MAX_DEPTH:
                    value = ({} if event == "start_map" else []) if opens else _plain(value)
                    _put(containers[-1], key, value)
                    if opens:
                        containers.append(value)
                depth += opens
            if depth == 0:
                break
        return deepest <= MAX_DEPTH

    def elements(self) -> Iterator[Event]:
        """The event that opens each element of the array just begun."""
        for event in self.events:
            if event[0] == "end_array":
                return
            yield event

    def elements_under(self, keys: tuple[str, ...]) -> Iterator[Event]:
        """The same for the arrays under these keys of the object just begun."""
        for event, key in self.events:
            if event == "end_map":
                return
            first = next(self.events)
            if key in keys and first[0] == "start_array":
                yield from self.elements()
            else:
                self.build(first, [])


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value) if math.isfinite(value) else None
    return value


def _put(container: Any, key: str, value: Any) -> None:
    if isinstance(container, list):
        container.append(value)
    else:
        container[key] = value


def cause_of(error: Exception) -> str:
    return "the JSON is cut or broken" if isinstance(error, ijson.JSONError) else str(error)
