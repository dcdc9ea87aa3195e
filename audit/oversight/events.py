"""A file of JSON lines that several processes append to, and that a crash cannot corrupt."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from audit.core.errors import InputError
from audit.core.files import require_regular
from audit.core.json_text import MAX_DEPTH, parse_json

FORMAT = 1
_LOCK_SECONDS = 30
_START = b'{"format": '
_BLOCK = 4096
MAX_LINE_BYTES = 50_000_000
MAX_FILE_BYTES = 1_000_000_000
STORED_DEPTH = 2 * MAX_DEPTH
"""Room for a call's arguments inside the record that holds them."""


@dataclass
class Bookmark:
    """How far a file has been read, and what it was like then."""

    offset: int = 0
    line: int = 1
    state: os.stat_result | None = None
    ends: bytes = b""


class EventFile:
    def __init__(self, path: Path) -> None:
        require_regular(path)
        self.path = path.resolve()  # so that two names for one file share its lock
        self._lock = filelock.FileLock(self.path.with_name(f".{self.path.name}.lock"))

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock.acquire(timeout=_LOCK_SECONDS):
            yield

    def append(self, *events: Mapping[str, Any]) -> None:
        """Writes the events, which are on the disk when this returns."""
        stamp = {"format": FORMAT, "time": datetime.now(UTC).isoformat(timespec="seconds")}
        lines = [json.dumps({**stamp, **event}, allow_nan=False) + "\n" for event in events]
        if any(len(line) > MAX_LINE_BYTES for line in lines):  # it could not be read back
            raise InputError(f"The call is larger than the limit of {MAX_LINE_BYTES // 10**6} MB.")
        with self.locked(), self.path.open("a+b") as file:
            _mend_end(file)
            if lines:
                file.write("".join(lines).encode())
                file.flush()
                os.fsync(file.fileno())

    def continues(self, bookmark: Bookmark) -> bool:
        """Whether it has at most been appended to: not replaced, cut short or written over."""
        if (then := bookmark.state) is None or not self.path.exists():
            return False
        with self.path.open("rb") as file:
            now = os.fstat(file.fileno())
            grew = now.st_size > then.st_size
            untouched = (now.st_size, now.st_mtime_ns) == (then.st_size, then.st_mtime_ns)
            same_file = os.path.samestat(now, then) and (grew or untouched)
            return same_file and _ends(file, bookmark.offset) == bookmark.ends

    def read(self, bookmark: Bookmark | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yields each event with its line number, and moves the bookmark on.

        One that a crash cut short was never acted on.
        """
        if not self.path.exists():
            return
        if self.path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{self.path}: larger than the limit of {MAX_FILE_BYTES // 10**6:,} MB. Check the "
                "path, or start a new file."
            )
        place = bookmark or Bookmark()
        with self.path.open("rb") as file:
            file.seek(place.offset)
            while line := file.readline(MAX_LINE_BYTES + 1):
                _require_short(line, file)
                is_whole = line.endswith(b"\n")
                if not is_whole and _is_torn(line):
                    break
                if line.strip():
                    yield place.line, self._event(line, place.line)
                place.offset += len(line)
                place.line += is_whole
            place.state, place.ends = os.fstat(file.fileno()), _ends(file, place.offset)

    def _event(self, line: bytes, number: int) -> dict[str, Any]:
        try:
            event: dict[str, Any] = parse_json(line.decode("utf-8-sig"), STORED_DEPTH)
            version = event["format"]
        except (ValueError, TypeError, LookupError) as error:
            cause = f" ({error})" if type(error) is ValueError else ""
            raise InputError(
                f"{self.path}, line {number}: not written by plan-audit{cause}. Check the path, or "
                "restore the file: deleting a line could let an approval be used twice."
            ) from None
        if version != FORMAT:
            raise InputError(
                f"{self.path}, line {number}: in format {version}. Upgrade plan-audit."
            )
        return event


def _require_short(line: bytes, file: BinaryIO) -> None:
    if len(line) > MAX_LINE_BYTES:
        raise InputError(
            f"{file.name}: a line is longer than the limit of {MAX_LINE_BYTES // 10**6} MB. Check "
            "the path."
        )


def _ends(file: BinaryIO, offset: int) -> bytes:
    """Reads the first and the last bytes before the offset."""
    length = min(offset, _BLOCK)
    file.seek(0)
    first = file.read(length)
    file.seek(offset - length)
    return first + file.read(length)


def _last_line(file: BinaryIO, size: int) -> bytes:
    length = _BLOCK
    while True:
        file.seek(max(size - length, 0))
        _, newline, last = file.read().rpartition(b"\n")
        _require_short(last, file)
        if newline or length >= size:
            return last
        length *= 2


def _is_torn(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return line[: len(_START)] == _START[: len(line)] or not line.strip(b"\0")
    return False


def _mend_end(file: BinaryIO) -> None:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - 1, 0))
    if file.read(1) in (b"", b"\n"):
        return
    last = _last_line(file, size)
    if _is_torn(last):
        file.truncate(size - len(last))
    else:
        file.write(b"\n")
