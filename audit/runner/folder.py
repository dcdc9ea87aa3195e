"""The run folder: its files, its lock, and reading it back."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from audit.errors import IncompleteRunError, InputError
from audit.json_text import parse_json
from audit.records import Rollout, Task
from audit.runner.journal import Journal
from audit.runner.ledger import Ledger
from audit.runner.manifest import FORMAT, Manifest, hash_tasks
from audit.yaml_files import validate


class FolderInUseError(InputError):
    pass


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.rollouts = Journal(path / "rollouts.jsonl", Rollout)
        self._manifest = path / "run.json"
        self._tasks = path / "tasks.jsonl"

    @property
    def holds_a_run(self) -> bool:
        return self._manifest.exists()

    def refuse_other_contents(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        if self.path.is_dir() and any(not p.name.startswith(".") for p in self.path.iterdir()):
            raise InputError(
                f"{self.path} holds other files and no run.json. Give --out a new or empty folder."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock with the process, so a killed run leaves none behind."""
        lock = filelock.FileLock(self.path / ".lock", thread_local=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise FolderInUseError(
                f"{self.path} is in use by another plan-audit process. Wait for it to end, stop "
                "it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be written: {error.strerror}. Choose another --out."
            ) from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def explaining_disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise IncompleteRunError(
                f"{error.filename or self.path}: {error.strerror}. What was saved is intact: free "
                "some space or mend the permissions, and run the same command again."
            ) from None

    def read_manifest(self) -> Manifest:
        path = self._manifest
        if not self.holds_a_run:
            raise InputError(
                f"{self.path} is not a run folder: it has no run.json. Check the path."
            )
        try:
            stored = parse_json(path.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise InputError(f"{path}: damaged ({error}). Restore it from a copy.") from None
        version = stored.get("format") if isinstance(stored, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise InputError(
                f"{path}: written in format {version}, and this plan-audit reads up to {FORMAT}. "
                "Upgrade plan-audit."
            )
        return validate(Manifest, stored, lambda _: f"{path} (damaged; restore it from a copy)")

    def read_tasks(self, manifest: Manifest) -> list[Task]:
        # The file may be ahead of the manifest, if a run was killed while it grew.
        tasks = [task for _, task in Journal(self._tasks, Task).read()][: manifest.suite.tasks]
        if hash_tasks(tasks) != manifest.suite.sha256:
            raise InputError(
                f"{self._tasks}: missing, or not the tasks that run.json records. Restore it, or "
                "repeat the command that made the run, which writes it again."
            )
        return tasks

    def read_rollouts(self, tasks: Sequence[Task]) -> Iterator[Rollout]:
        ids = {task.id for task in tasks}
        for number, rollout in self.rollouts.read():
            if rollout.task not in ids:
                raise InputError(
                    f"{self.rollouts.path}, line {number}: task '{rollout.task}' is not one of "
                    "this run's. Delete that line."
                )
            yield rollout

    def read_ledger(self, manifest: Manifest, tasks: Sequence[Task]) -> Ledger:
        return Ledger(manifest.settings.make_study(), tasks, self.read_rollouts(tasks))

    def write_definition(self, manifest: Manifest, tasks: Sequence[Task]) -> None:
        files = [
            (self._tasks, "".join(task.model_dump_json() + "\n" for task in tasks)),
            (self._manifest, manifest.model_dump_json(indent=2) + "\n"),
        ]
        # In the order that leaves a folder which resumes, if the process dies in between.
        for path, text in files if self.holds_a_run else reversed(files):
            _replace(path, text)

    def write_summary(self, summary: dict[str, Any]) -> None:
        _replace(self.path / "summary.json", json.dumps(summary, indent=2, allow_nan=False) + "\n")


def _replace(path: Path, text: str) -> None:
    """Readers see the old file or the new one, never a part."""
    content = text.encode()
    if path.is_file() and path.read_bytes() == content:
        return
    unfinished = path.with_name(f".{path.name}.part")
    with unfinished.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)
