"""An append-only file of JSON lines that survives a kill at any moment."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, Generic, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from audit.core.errors import InputError

Entry = TypeVar("Entry", bound=BaseModel)
LONG_LINES = 1 << 20
"""A buffer that holds many rollouts, where the default would not hold one."""
_BOM = b"\xef\xbb\xbf"


class _NoJsonError(InputError):
    """As a line is that was cut short."""


class Appender(Protocol):
    def __call__(self, entry: BaseModel, /) -> None: ...


class Journal(Generic[Entry]):
    def __init__(self, path: Path, entry_type: type[Entry]) -> None:
        self.path = path
        self._entry_type = entry_type
        self._torn_at: int | None = None

    def read(
        self, skim: Callable[[bytes, Callable[[], Entry]], Entry] | None = None
    ) -> Iterator[tuple[int, Entry]]:
        """Each entry with its line number. A last line that was cut short is passed over.

        `skim` is a quicker reader. It gets each line, and a way to read that in full.
        """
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
                in_full = partial(self._parsed, number, line)
                try:
                    entry = skim(line, in_full) if skim else in_full()
                except _NoJsonError as error:
                    damage, self._torn_at = InputError(str(error)), start
                else:
                    yield number, entry

    @contextmanager
    def appending(self) -> Iterator[Appender]:
        """Call this after `read` has run to its end, and while holding the folder's lock."""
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

    def _parsed(self, number: int, line: bytes) -> Entry:
        try:
            return self._entry_type.model_validate_json(line.removeprefix(_BOM))
        except ValidationError as error:
            raise self._damaged(number, error) from None

    def _damaged(self, number: int, error: ValidationError) -> InputError:
        problem = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        return (_NoJsonError if problem["type"] == "json_invalid" else InputError)(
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
