"""A log's text, however it is compressed or encoded."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

MAX_RECORD = 64_000_000
"""Characters in a line, or in one element of a JSON array."""
TOO_LONG = f"it is over the limit of {MAX_RECORD:,} characters"
UNREADABLE = (OSError, EOFError, zlib.error)


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    with path.open("rb") as file:
        data: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        is_wide = data.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if is_wide else "utf-8-sig"
        with io.TextIOWrapper(data, encoding, errors="replace", newline="\n") as text:
            yield text


def lines(text: TextIO) -> Iterator[str | None]:
    """Each line, or None for one that is too long to hold."""
    while line := text.readline(MAX_RECORD + 1):
        if len(line) <= MAX_RECORD:
            yield line
            continue
        while line and not line.endswith("\n"):
            line = text.readline(1 << 20)
        yield None
