"""An append-only file of JSON lines that survives a kill at any moment."""

import codecs
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Generic, Protocol, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from audit.core.errors import InputError

Entry = TypeVar("Entry", bound=BaseModel)
LONG_LINES = 1 << 20
"""A buffer that holds many rollouts, where the default would not hold one."""


class Appender(Protocol):
    def __call__(self, entry: BaseModel, /) -> None: ...


class Journal(Generic[Entry]):
    def __init__(
        self, path: Path, entry_type: type[Entry], migrate: Callable[[Any], Any] | None = None
    ) -> None:
        self.path = path
        self._entry_type, self._migrate = entry_type, migrate
        self._torn_at: int | None = None

    def read(self) -> Iterator[tuple[int, Entry]]:
        """Yield each entry with its line number. A last line that was cut short is passed over."""
        self._torn_at = None
        if not self.path.exists():
            return
        damage: InputError | None = None
        end = 0
        with self.path.open("rb", buffering=LONG_LINES) as file:
            for number, line in enumerate(file, start=1):
                start, end = end, end + len(line)
                if line.isspace():
                    continue
                if damage is not None:
                    raise damage
                try:
                    entry = self.parse(line)
                except ValidationError as error:
                    problem = error.errors()[0]
                    place = ".".join(map(str, problem["loc"]))
                    cause = f"{place}: {problem['msg']}" if place else problem["msg"]
                    raise self._damaged(number, cause) from None
                except ValueError as error:
                    damage, self._torn_at = self._damaged(number, f"Invalid JSON: {error}"), start
                else:
                    yield number, entry

    @contextmanager
    def appending(self) -> Iterator[Appender]:
        """Open the file to add to it. Hold the folder's lock, and `read` it to its end first."""
        with self.path.open("a+b", buffering=0) as file:
            if self._torn_at is not None:
                file.truncate(self._torn_at)
            if size := file.seek(0, os.SEEK_END):
                file.seek(size - 1)
                if file.read(1) != b"\n":
                    file.write(b"\n")
            try:
                yield lambda entry: _append(file, entry.model_dump_json().encode() + b"\n")
            finally:
                os.fsync(file.fileno())

    def parse(self, line: bytes) -> Entry:
        """Raise ValidationError if the line is no entry, or another ValueError if it is no JSON."""
        raw = from_json(line.removeprefix(codecs.BOM_UTF8))
        return self._entry_type.model_validate(self._migrate(raw) if self._migrate else raw)

    def _damaged(self, number: int, cause: str) -> InputError:
        return InputError(
            f"{self.path}, line {number}: damaged ({cause}). Restore the file, or delete that "
            "line and repeat the command that made it, which will redo only that line."
        )


def _append(file: BinaryIO, line: bytes) -> None:
    start = file.seek(0, os.SEEK_END)
    try:
        while line:
            line = line[file.write(line) :]
    except BaseException:
        # Half a line would be buried in the middle of the file by the next one.
        file.truncate(start)
        raise
