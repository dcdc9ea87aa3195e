"""A reader's stored answers. The file has hashes and no text, and processes may share it."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from audit.core.files import cache_folder, explaining_disk_errors, require_regular
from audit.core.records import Record, Usage

FILE = "reader-answers.jsonl"


class Stored(Record):
    format: Literal[2]
    key: str
    """The hash of the question, the model, its address and its sampling settings."""
    yes: float | None
    """The chance of a yes, as against a no. None if the reply was neither."""
    usage: Usage
    simulated: bool = False


class Answers:
    def __init__(self, path: Path) -> None:
        require_regular(path)
        self.path = path
        self._found: dict[str, Stored] = {}
        self._read_to = 0

    def get(self, key: str) -> Stored | None:
        if key not in self._found and self.path.exists():
            with explaining_disk_errors(self.path), self.path.open("rb") as file:
                file.seek(self._read_to)
                for line in file:
                    self._read_to += len(line) * line.endswith(b"\n")
                    with suppress(ValueError):  # a torn line costs only its own question
                        stored = Stored.model_validate_json(line)
                        self._found[stored.key] = stored
        return self._found.get(key)

    def add(self, stored: Stored) -> None:
        self._found[stored.key] = stored
        with explaining_disk_errors(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b", buffering=0) as file:
                file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
                start = b"" if file.read(1) in (b"", b"\n") else b"\n"
                file.write(start + stored.model_dump_json(exclude_defaults=True).encode() + b"\n")


def shared_file() -> Path:
    """Where answers go that belong to no folder: a guard's, and those to labelled sets."""
    return cache_folder() / FILE
