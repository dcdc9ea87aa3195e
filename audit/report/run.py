"""A saved run, opened for reading."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from audit.errors import AuditError, InputError
from audit.files import explaining_disk_errors
from audit.records import Rollout, Task, Trial
from audit.report.layout import wrap
from audit.report.paper_table import beside_the_paper
from audit.report.terminal import heading, summary_text
from audit.report.transcript import rollout_text, task_text
from audit.runner.folder import RunFolder
from audit.runner.ledger import Ledger
from audit.runner.manifest import Manifest
from audit.runner.summary import summarise
from audit.text import printable, suggestion, user_path


class Run:
    """A run folder as it was when opened. Needs no model, network or environment."""

    def __init__(self, path: str | Path, _loaded: tuple[Manifest, Ledger] | None = None) -> None:
        self.path = user_path(path)
        self._folder = RunFolder(self.path)
        with explaining_disk_errors(self.path):
            self._manifest, self._ledger = _loaded or self._folder.load()
        self.tasks: tuple[Task, ...] = tuple(self._ledger.tasks.values())
        if (self.path / "summary.json").exists() and not self._folder.rollouts.path.exists():
            raise InputError(f"{self._folder.rollouts.path} is missing. Restore it from a copy.")
        self._study = self._ledger.study
        self.summary: dict[str, Any] = summarise(self._manifest, self._ledger)
        """The content of summary.json, computed afresh."""

    def __str__(self) -> str:
        text = summary_text(self.summary, self._study.digest(self.summary))
        return "\n\n".join([text, *beside_the_paper(self._manifest, self.summary)])

    def __repr__(self) -> str:
        return f"<Run {self.path}: {printable(heading(self.summary))}>"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))

    def rollouts(self, task: str | None = None) -> list[Rollout]:
        """The rollouts that count, with their transcripts: all of them, or one task's."""
        wanted = None if task is None else self._task(task).id
        latest: dict[Trial, Rollout] = {
            rollout.trial: rollout
            for rollout in self._folder.read_rollouts(self.tasks)
            if wanted in (None, rollout.task)
        }
        position = {each.id: index for index, each in enumerate(self.tasks)}
        return [latest[trial] for trial in sorted(latest, key=lambda t: (position[t.task], t))]

    def frame(self) -> Any:
        """A pandas DataFrame with a row for each rollout that counts."""
        import pandas as pd

        columns = [*Trial._fields, "label", "stop", "simulated"]
        rows = [
            (*trial, score.label, score.stop, self.summary["simulated"])
            for trial, score in sorted(self._ledger.scores.items())
        ]
        return pd.DataFrame(rows, columns=columns)

    def show(self, task: str, *, condition: str | None = None, full: bool = False) -> str:
        """A task and its rollouts as text. `condition` keeps those whose condition starts so."""
        found, rollouts = self._task(task), self.rollouts(task)
        shown = [
            each
            for each in rollouts
            if each.condition.lower().startswith((condition or "").lower())
        ]
        if rollouts and not shown:
            hint = suggestion(condition or "", {each.condition: None for each in rollouts})
            raise InputError(f"Task {found.id} has no rollout in condition '{condition}'. {hint}")
        blocks = [printable(wrap(heading(self.summary))), task_text(found)]
        judged = {
            (j.trial, j.question): j for _, j in self._folder.judgments.read() if j.task == found.id
        }
        for rollout in shown:
            caption = self._study.caption(rollout.trial, self._study.score(found, rollout))
            judgments = [each for each in judged.values() if each.trial == rollout.trial]
            blocks.append(rollout_text(rollout, caption, judgments, full))
        return "\n\n".join(blocks if shown else [*blocks, "It has no rollouts yet."])

    def _task(self, task_id: str) -> Task:
        if (task := self._ledger.tasks.get(str(task_id))) is None:
            hint = suggestion(str(task_id), self._ledger.tasks)
            raise InputError(f"{self.path} has no task '{task_id}'. {hint}")
        return task


def open_run(path: str | Path) -> Run:
    """Open a run folder, finished or not, and compute its summary. Changes nothing on disk."""
    return Run(path)


def refresh(path: str | Path) -> Run:
    """Open a run, and bring summary.json up to date unless the folder is in use or read-only."""
    run = Run(path)
    folder = RunFolder(run.path)
    with suppress(AuditError, OSError), folder.locked():
        folder.write_summary(run.summary)
    return run
