"""A file of JSON lines that several processes append to, and that a crash cannot corrupt."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from audit.core.errors import InputError

FORMAT = 1
_LOCK_SECONDS = 30
_START = b'{"format": '


class EventFile:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()  # so that two names for one file share its lock
        self._lock = filelock.FileLock(self.path.with_name(f".{self.path.name}.lock"))

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock.acquire(timeout=_LOCK_SECONDS):
            yield

    def append(self, *events: Mapping[str, Any]) -> None:
        """They are on the disk when this returns."""
        stamp = {"format": FORMAT, "time": datetime.now(UTC).isoformat(timespec="seconds")}
        text = "".join(json.dumps({**stamp, **event}, allow_nan=False) + "\n" for event in events)
        with self.locked(), self.path.open("a+b") as file:
            _mend_end(file)
            if text:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())

    def read(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each event with its line. One that a crash cut short was never acted on."""
        lines = self.path.read_bytes().split(b"\n") if self.path.exists() else []
        for number, line in enumerate(lines, start=1):
            if not line.strip() or (number == len(lines) and _is_torn(line)):
                continue
            try:
                event = json.loads(line)
                version = event["format"]
            except (ValueError, TypeError, LookupError, RecursionError):
                raise InputError(
                    f"{self.path}, line {number}: not written by plan-audit. Check the path, or "
                    "restore the file: deleting a line could let an approval be used twice."
                ) from None
            if version != FORMAT:
                raise InputError(
                    f"{self.path}, line {number}: in format {version}. Upgrade plan-audit."
                )
            yield number, event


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
    file.seek(0)
    last = file.read().rpartition(b"\n")[2]
    if _is_torn(last):
        file.truncate(size - len(last))
    else:
        file.write(b"\n")
