"""Replies kept on disk, to answer the very same request again."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from pathlib import Path

from audit.core.errors import InputError
from audit.core.records import Trial


class ReplyCache:
    def __init__(self, folder: Path, urls: Sequence[str]) -> None:
        self._folder = folder / "v1"
        self._urls = sorted(urls)
        try:
            self.write(self._folder / "writable", "")
        except OSError as error:
            raise InputError(
                f"{folder} cannot be written: {error.strerror}. Choose another --cache."
            ) from None

    def place(self, body: bytes, trial: Trial) -> Path:
        """The repeat is in the key, or a condition's repeats would all be one sample."""
        scope = json.dumps([self._urls, trial.condition, trial.repeat]).encode()
        key = hashlib.sha256(scope + body).hexdigest()
        return self._folder / key[:2] / f"{key}.json"

    @staticmethod
    def read(place: Path) -> str | None:
        try:
            return place.read_text(encoding="utf-8")
        except (OSError, UnicodeDecodeError):
            return None

    @staticmethod
    def write(place: Path, reply: str) -> None:
        place.parent.mkdir(parents=True, exist_ok=True)
        unfinished = place.with_suffix(f".{uuid.uuid4().hex}")  # other processes may share it
        unfinished.write_text(reply, encoding="utf-8")
        unfinished.replace(place)
