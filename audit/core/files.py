"""Writing files so that a failure loses nothing."""

import errno
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from audit.core.errors import IncompleteRunError, InputError


def replace_file(path: Path, text: str | bytes) -> None:
    """Readers see the old file or the new one, never a part."""
    replace_files({path: text})


def replace_files(files: Mapping[Path, str | bytes], remove: Iterable[Path] = ()) -> None:
    """They change together or not at all: none is put in place until all are written."""
    unfinished: dict[Path, Path] = {}
    try:
        for path, text in files.items():
            content = text.encode() if isinstance(text, str) else text
            if path.is_dir():
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
            if not (path.is_file() and path.read_bytes() == content):
                path.parent.mkdir(parents=True, exist_ok=True)
                unfinished[path] = path.with_name(f".{path.name}.part")
                with unfinished[path].open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
        for path in remove:
            path.unlink(missing_ok=True)
        for path, written in unfinished.items():
            written.replace(path)
    finally:
        for written in unfinished.values():
            with suppress(OSError):
                written.unlink()


@contextmanager
def locked(lock_file: Path, guarded: Path) -> Iterator[None]:
    """The system drops the lock with the process, so a killed run leaves none behind."""
    lock = filelock.FileLock(lock_file, thread_local=False)
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"{guarded} is in use by another plan-audit process. Wait for it to end, stop it, or "
            "choose another --out."
        ) from None
    except OSError as error:
        raise InputError(
            f"{guarded} cannot be written: {error.strerror}. Choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def explaining_disk_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise IncompleteRunError(
            f"{error.filename or path}: {error.strerror}. What was saved is intact: free some "
            "space or fix the permissions, and run the same command again."
        ) from None
