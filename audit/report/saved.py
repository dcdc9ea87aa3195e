"""Everything that is known of one run, for whatever shows or exports it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from audit.config.resolve import merged_thresholds
from audit.core.errors import InputError
from audit.core.files import explaining_disk_errors
from audit.core.records import MODEL_CHANGED, Judgment, Rollout, Trial
from audit.core.tasks import Task
from audit.store.folder import RunFolder
from audit.store.ledger import Ledger
from audit.store.manifest import Manifest
from audit.store.summary import earlier_verdicts, summarise
from audit.studies.presentation import Mark, with_names
from audit.studies.protocol import View
from audit.studies.summary import Summary
from audit.studies.verdict import Thresholds

_NOT_RUN = Mark("missing", "", "not run")


@dataclass
class Saved:
    folder: RunFolder
    manifest: Manifest
    ledger: Ledger
    thresholds: Thresholds | None = None
    """In place of the run's own."""

    @cached_property
    def summary(self) -> Summary:
        thresholds = self.thresholds or self.manifest.settings.thresholds
        summary = summarise(self.manifest, self.ledger, thresholds)
        summary["earlier_verdicts"] = earlier_verdicts(self.folder.summary, summary, thresholds)
        return summary

    @property
    def view(self) -> View[Any, Any]:
        return self.ledger.study.view

    @cached_property
    def tasks(self) -> tuple[Task, ...]:
        return tuple(self.ledger.tasks.values())

    @cached_property
    def trials(self) -> list[Trial]:
        """Those with a rollout, in the order of the tasks."""
        position = {task.id: number for number, task in enumerate(self.tasks)}
        return sorted(self.ledger.scores, key=lambda trial: (position[trial.task], trial))

    def read(self, trials: Iterable[Trial]) -> Iterator[Rollout]:
        """Their rollouts as they count, which the file does not show after a change of model."""
        for rollout in self.folder.read_some(trials):
            fault = self.ledger.faults.get(rollout.trial)
            if fault and fault.kind == MODEL_CHANGED:
                rollout = rollout.model_copy(update={"fault": fault, "stop": fault.kind})
            yield rollout

    def mark(self, trial: Trial) -> Mark:
        scores = self.ledger.scores
        return self.view.mark(trial, scores) if trial in scores else _NOT_RUN

    @cached_property
    def outcome_names(self) -> Mapping[str, Mapping[str, str]]:
        return self.view.outcome_names(self.tasks)

    def named(self, text: str, task_id: str) -> str:
        return with_names(text, self.outcome_names.get(task_id, {}))

    def judgments_of(self, trial: Trial) -> list[Judgment]:
        return list(self._judgments.get(trial, {}).values())

    @cached_property
    def _judgments(self) -> dict[Trial, dict[str, Judgment]]:
        found: dict[Trial, dict[str, Judgment]] = {}
        for _, judgment in self.folder.judgments.read():
            found.setdefault(judgment.trial, {})[judgment.question] = judgment
        return found


def load(path: Path, thresholds: Mapping[str, Any] | None = None) -> Saved:
    folder = RunFolder(path)
    with explaining_disk_errors(path):
        manifest, ledger = folder.load()
    if (path / "summary.json").exists() and not folder.rollouts.path.exists():
        raise InputError(f"{folder.rollouts.path} is missing. Restore it from a copy.")
    return Saved(folder, manifest, ledger, merged_thresholds(manifest.settings, thresholds))
