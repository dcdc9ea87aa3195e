"""A JSON or JSONL file as a run of records, of which any may be damaged."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from audit.scan.conversation import Damaged, Logged
from audit.scan.formats import text
from audit.scan.formats.json_stream import (
    BROKEN,
    TOO_DEEP,
    Event,
    JsonStream,
    cause_of,
    parse_record,
)

T = TypeVar("T")

# How much of a file's start is looked at to tell its format.
_HEAD_CHARACTERS = 4_000_000
_HEAD_LINES = 200


@dataclass(frozen=True)
class Record:
    place: str
    """Such as "line 3"."""
    value: Any


@dataclass(frozen=True)
class Format:
    name: str
    knows: Callable[[dict[str, Any]], bool]
    read: Callable[["Source"], Iterator[Logged | Damaged]]


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.fault: str | None = None
        """What is wrong with the file's start, if anything."""
        self.first_records: list[Any] = []
        """The last may be partial: they serve to tell the format and to read a header."""
        self._envelope: tuple[str, ...] = ()
        self._is_jsonl = self._look_at_lines()
        if not self._is_jsonl:
            self._look_at_document()

    def records(self, *keys: str) -> Iterator[Record | Damaged]:
        """Each line or array element; with `keys`, each element of the arrays under them."""
        return self._lines(keys) if self._is_jsonl else self._elements(keys or self._envelope)

    def each(self, convert: Callable[[Record], Iterable[T]], *keys: str) -> Iterator[T | Damaged]:
        for record in self.records(*keys):
            if isinstance(record, Damaged):
                yield record
            else:
                yield from guarded(self.where(record.place), convert, record)

    def first_objects(self) -> Iterator[dict[str, Any]]:
        return (record for record in self.first_records if isinstance(record, dict))

    def where(self, place: str) -> str:
        return f"{self.path}, {place}"

    def _look_at_lines(self) -> bool:
        count = size = 0
        with text.opened(self.path) as source, suppress(EOFError):
            filled = (line for line in text.lines(source) if line is None or line.strip())
            for count, line in enumerate(islice(filled, _HEAD_LINES), 1):
                if line is None:
                    continue
                if count == 1 and line.strip() in ("[", "{"):
                    return False
                with suppress(ValueError):
                    self.first_records.append(parse_record(line))
                size += len(line)
                if size > _HEAD_CHARACTERS and count > 2:
                    break
            if count == 0:
                raise ValueError("it is empty")
        # A document spread over lines has at most a stray line that is JSON by itself.
        whole = sum(isinstance(record, dict | list) for record in self.first_records)
        return count > 1 and whole >= min(count / 2, 3) and not self._opens_a_document()

    def _opens_a_document(self) -> bool:
        with text.opened(self.path) as source:
            first = source.readline(_HEAD_CHARACTERS).rstrip()
        return first.endswith(("[", "{")) and len(self.first_records) == 1

    def _look_at_document(self) -> None:
        built: list[Any] = []
        with text.opened(self.path) as source:
            stream = JsonStream(source, _HEAD_CHARACTERS)
            try:
                if not stream.build(next(stream.events), built):
                    self.fault = f"it is {TOO_DEEP}"
            except BROKEN as error:
                if str(error) != text.TOO_LONG:
                    self.fault = cause_of(error) if built else "it is not JSON"
        head = built[0] if built else []
        if isinstance(head, dict) and isinstance(head.get("data"), list):  # A page from an API.
            self._envelope, head = ("data",), head["data"]
        self.first_records = head if isinstance(head, list) else [head]

    def _lines(self, keys: tuple[str, ...]) -> Iterator[Record | Damaged]:
        number = 0
        try:
            with text.opened(self.path) as source:
                for number, line in enumerate(text.lines(source), 1):
                    place = f"line {number}"
                    if line is None:
                        yield Damaged(self.where(place), text.TOO_LONG)
                    elif line.strip():
                        yield from guarded(self.where(place), _in_line, place, line, keys)
        except text.UNREADABLE as error:
            yield Damaged(self.where(f"from line {number + 1}"), str(error))

    def _elements(self, keys: tuple[str, ...]) -> Iterator[Record | Damaged]:
        number = 0
        try:
            with text.opened(self.path) as source:
                stream = JsonStream(source, text.MAX_RECORD)
                for first in _record_starts(stream, keys):
                    built: list[Any] = []
                    is_whole = stream.build(first, built)
                    number += 1
                    place = f"record {number}"
                    if is_whole:
                        yield Record(place, built[0])
                    else:
                        yield Damaged(self.where(place), TOO_DEEP)
        except BROKEN as error:
            yield Damaged(self.where(f"from record {number + 1}"), cause_of(error))


def guarded(
    where: str, convert: Callable[..., Iterable[T]], *given: Any
) -> list[T] | list[Damaged]:
    """Readers take a record's shape on trust. This turns any surprise into `Damaged`."""
    try:
        return list(convert(*given))
    except json.JSONDecodeError:
        return [Damaged(where, "the JSON is cut or broken")]
    except ValueError as error:
        return [Damaged(where, str(error))]
    except KeyError as error:
        return [Damaged(where, f"it has no {error}")]
    except (TypeError, AttributeError, IndexError):
        return [Damaged(where, "it is not of the shape that this format has")]


def _in_line(place: str, line: str, keys: tuple[str, ...]) -> list[Record]:
    value = parse_record(line)
    if not keys:
        return [Record(place, value)]
    key = next((key for key in keys if key in value), keys[0])
    return [Record(place, element) for element in value[key]]


def _record_starts(stream: JsonStream, keys: tuple[str, ...]) -> Iterator[Event]:
    for top in stream.events:
        for first in stream.elements() if top[0] == "start_array" else [top]:
            if keys and first[0] == "start_map":
                yield from stream.elements_under(keys)
            else:
                yield first
