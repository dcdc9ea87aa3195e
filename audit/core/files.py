"""Writing files so that a failure loses nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from audit.core.errors import IncompleteRunError, InputError


def replace_file(path: Path, text: str | bytes) -> None:
    """Readers see the old file or the new one, never a part."""
    content = text.encode() if isinstance(text, str) else text
    if path.is_file() and path.read_bytes() == content:
        return
    unfinished = path.with_name(f".{path.name}.part")
    with unfinished.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)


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
