"""Inspect's logs: one JSON document, or a `.eval` archive with a file for each sample."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from audit.core.registry import optional
from audit.scan.conversation import Damaged, Logged
from audit.scan.formats import text
from audit.scan.formats.json_stream import parse_record
from audit.scan.formats.messages import turns_of
from audit.scan.formats.pairing import conversation
from audit.scan.formats.source import Format, Source, guarded

_ZSTANDARD = 93
_HEADERS = ("header.json", "_journal/start.json")  # A run that is not over has only the second.


def is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def read_archive(path: Path) -> Iterator[Logged | Damaged]:
    try:
        with zipfile.ZipFile(path) as archive:
            methods = {member.compress_type for member in archive.infolist()}
            if _ZSTANDARD in methods and not hasattr(zipfile, "ZIP_ZSTANDARD"):
                optional("zipfile_zstd", "inspect", f"Before Python 3.14, reading {path}")
            names = dict.fromkeys(archive.namelist())  # A retried sample is written again.
            header = next((name for name in _HEADERS if name in names), None)
            if header is None:
                raise ValueError("it is a zip, but not an Inspect log")
            head = _member(archive, header)
    except zipfile.BadZipFile:
        raise ValueError("the zip is cut or broken") from None
    return _samples(path, head, [n for n in names if n.startswith("samples/") and n[-1] != "/"])


def _samples(path: Path, head: Any, names: list[str]) -> Iterator[Logged | Damaged]:
    with zipfile.ZipFile(path) as archive:
        for name in names:
            yield from guarded(
                f"{path}, {name}", lambda n: _sample(head, _member(archive, n)), name
            )


def _member(archive: zipfile.ZipFile, name: str) -> Any:
    if archive.getinfo(name).file_size > text.MAX_RECORD:
        raise ValueError(text.TOO_LONG)
    try:
        with archive.open(name) as member:
            data = member.read(text.MAX_RECORD)
    except Exception as error:  # Each decompressor has errors of its own.
        raise ValueError(f"it cannot be unpacked: {error}") from error
    return parse_record(data.decode(errors="replace"))


def _resolved(value: Any, attachments: dict[str, str]) -> Any:
    if isinstance(value, str) and value.startswith("attachment://"):
        return attachments.get(value.removeprefix("attachment://"), value)
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    return value


def _sample(head: dict[str, Any], sample: dict[str, Any]) -> Iterator[Logged]:
    attachments = sample.get("attachments") or {}
    requests = (event for event in sample.get("events") or [] if event.get("event") == "model")
    tools = {tool["name"]: tool for event in requests for tool in event.get("tools") or []}
    yield conversation(
        f"sample {sample['id']} epoch {sample.get('epoch', 1)}",
        turns_of(_resolved(sample["messages"], attachments)),
        _resolved(list(tools.values()), attachments),
        head["eval"].get("model"),
        sample["id"],
    )


def _is_log(record: dict[str, Any]) -> bool:
    return isinstance(record.get("eval"), dict) and ("version" in record or "samples" in record)


def _read(source: Source) -> Iterator[Logged | Damaged]:
    head = next(filter(_is_log, source.first_objects()))
    return source.each(lambda record: _sample(head, record.value), "samples")


JSON = Format("Inspect log", _is_log, _read)
