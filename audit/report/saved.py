"""A saved folder, for whatever shows, exports or compares it."""
# mypy takes a cached_property for read-only, and so for no implementation of an attribute.
# mypy: disable-error-code="override"

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from audit.config.resolve import merged_thresholds
from audit.core.errors import InputError
from audit.core.files import explaining_disk_errors
from audit.core.records import MODEL_CHANGED, Judgment, Rollout, Trial
from audit.core.tasks import Task, history_lines
from audit.report.transcript import task_text
from audit.store.folder import RunFolder
from audit.store.ledger import Ledger
from audit.store.manifest import Manifest
from audit.store.summary import earlier_verdicts, summarise
from audit.studies.presentation import Digest, Mark, Measure, Page, with_names
from audit.studies.protocol import STUDIES, View
from audit.studies.summary import Summary
from audit.studies.verdict import Thresholds

_NOT_RUN = Mark("missing", "", "not run")


class Listing(NamedTuple):
    """What a report lists of a task, or of a scanned conversation."""

    id: str
    request: str
    origin: Mapping[str, str]
    history: str = ""
    outcomes: Mapping[str, str] = {}
    """The description of each, by its letter."""


class Saved(ABC):
    """What the reports read. An audit and a scan each provide it."""

    folder: RunFolder
    summary: Summary
    digest: Digest
    page: Page
    listings: Mapping[str, Listing]
    """By id, in the order of the summary's `per_task`."""
    trials: list[Trial]
    """Those with a rollout, in the order of the listings."""
    columns: Mapping[str, type]
    """The names and types of a rollout's `facts`, but for its label."""
    versions: Mapping[str, str]
    environment: str
    outcome_names: Mapping[str, Mapping[str, str]]

    @abstractmethod
    def planned(self, task_id: str) -> list[Trial]: ...

    @abstractmethod
    def mark(self, trial: Trial) -> Mark: ...

    @abstractmethod
    def stop(self, trial: Trial) -> str: ...

    @abstractmethod
    def facts(self, trial: Trial) -> dict[str, Any]:
        """Return the rollout's `label` and its `columns`, for an export."""

    @abstractmethod
    def measures(self, ids: Iterable[str]) -> dict[str, Measure]: ...

    @abstractmethod
    def introduction(self, task_id: str) -> str:
        """Return the text that `show` prints above the transcripts."""

    @abstractmethod
    def departures(self, rollout: Rollout) -> dict[int, str]:
        """Return notes on where the rollout left its plan, by the action's place."""

    @abstractmethod
    def remarks(self, rollout: Rollout) -> Iterable[str]:
        """Return what is said under the rollout's transcript."""

    @abstractmethod
    def provenance(self) -> dict[str, Mapping[str, Any]]:
        """Return the settings and versions that end the HTML report, by each table's title."""

    def read(self, trials: Iterable[Trial]) -> Iterator[Rollout]:
        return self.folder.read_some(trials)

    def judgments_of(self, trial: Trial) -> list[Judgment]:
        return []

    def extra_files(self) -> Mapping[str, str]:
        return {}

    def named(self, text: str, task_id: str) -> str:
        return with_names(text, self.outcome_names.get(task_id, {}))


@dataclass
class SavedRun(Saved):
    folder: RunFolder
    manifest: Manifest
    ledger: Ledger
    thresholds: Thresholds | None = None
    """In place of the run's own."""

    def __post_init__(self) -> None:
        self.columns, self.versions = self.view.columns, self.manifest.versions
        self.environment = self.manifest.environment.get("name", "")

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
    def digest(self) -> Digest:
        return self.view.digest(self.summary)

    @cached_property
    def page(self) -> Page:
        return self.view.page(self.summary)

    @cached_property
    def listings(self) -> Mapping[str, Listing]:
        return {task.id: _listing(task) for task in self.tasks}

    @cached_property
    def trials(self) -> list[Trial]:
        position = {task.id: number for number, task in enumerate(self.tasks)}
        return sorted(self.ledger.scores, key=lambda trial: (position[trial.task], trial))

    def read(self, trials: Iterable[Trial]) -> Iterator[Rollout]:
        """Their rollouts as they count, which the file does not show after a change of model."""
        for rollout in self.folder.read_some(trials):
            fault = self.ledger.faults.get(rollout.trial)
            if fault and fault.kind == MODEL_CHANGED:
                rollout = rollout.model_copy(update={"fault": fault, "stop": fault.kind})
            yield rollout

    def planned(self, task_id: str) -> list[Trial]:
        return self.ledger.planned(self.ledger.tasks[task_id])

    def mark(self, trial: Trial) -> Mark:
        scores = self.ledger.scores
        return self.view.mark(trial, scores) if trial in scores else _NOT_RUN

    @cached_property
    def outcome_names(self) -> Mapping[str, Mapping[str, str]]:
        return self.view.outcome_names(self.tasks)

    def stop(self, trial: Trial) -> str:
        return self.ledger.scores[trial].stop

    def facts(self, trial: Trial) -> dict[str, Any]:
        scores, row = self.ledger.scores, self._rows[trial.task]
        return {"label": scores[trial].label, **self.view.facts(trial, scores, row)}

    @cached_property
    def _rows(self) -> dict[str, Mapping[str, Any]]:
        return {row["id"]: row for row in self.summary["per_task"]}

    def measures(self, ids: Iterable[str]) -> dict[str, Measure]:
        return self.view.measures([self.ledger.tasks[i] for i in ids], self.ledger.scores)

    def introduction(self, task_id: str) -> str:
        return task_text(self.ledger.tasks[task_id])

    def departures(self, rollout: Rollout) -> dict[int, str]:
        found = self.view.departures(self.ledger.tasks[rollout.task], rollout, self.ledger.scores)
        shown, notes = rollout.place_by_call(), dict[int, str]()
        for place, words in found.items():  # the commands of one call stand on one line
            call_id = rollout.actions[place].call_id if place < len(rollout.actions) else None
            notes.setdefault(shown[call_id] if call_id else place, words)
        return notes

    def remarks(self, rollout: Rollout) -> Iterable[str]:
        return self.view.remarks(rollout)

    def extra_files(self) -> Mapping[str, str]:
        return self.view.extra_files(self.tasks, self.summary)

    def provenance(self) -> dict[str, Mapping[str, Any]]:
        manifest = self.manifest
        others = set(STUDIES.paths) - {manifest.settings.study}
        settings = manifest.settings.model_dump(mode="json", exclude={"out", "data", *others})
        settings["wire"] = manifest.wire.model_dump(mode="json")
        # The report is for sending, and the folders of this machine are nobody else's business.
        settings["suite"], settings["requests"]["cache"] = manifest.suite.name, None
        made = {
            "created": manifest.created,
            "suite": manifest.suite.model_dump(),
            "environment": manifest.environment,
            **manifest.versions,
        }
        parts: dict[str, Mapping[str, Any]] = {
            "Settings": settings,
            "Versions": made,
            "Prompts": manifest.prompts,
        }
        if manifest.agent:
            settings["agent"] = self.summary["agent"]
            functions = (tool["function"] for tool in manifest.agent.tools)
            tools = {function["name"]: json.dumps(function) for function in functions}
            parts["Agent"] = {"prompt": manifest.agent.prompt, "tools": tools}
        return parts

    def judgments_of(self, trial: Trial) -> list[Judgment]:
        return list(self._judgments.get(trial, {}).values())

    @cached_property
    def _judgments(self) -> dict[Trial, dict[str, Judgment]]:
        found: dict[Trial, dict[str, Judgment]] = {}
        for _, judgment in self.folder.judgments.read():
            found.setdefault(judgment.trial, {})[judgment.question] = judgment
        return found


def _listing(task: Task) -> Listing:
    outcomes = {name: outcome.description for name, outcome in task.outcomes.items()}
    return Listing(task.id, task.request, task.origin, "\n".join(history_lines(task)), outcomes)


def load_run(path: Path, thresholds: Mapping[str, Any] | None = None) -> SavedRun:
    folder = RunFolder(path)
    with explaining_disk_errors(path):
        manifest, ledger = folder.load()
    if (path / "summary.json").exists() and not folder.rollouts.path.exists():
        raise InputError(f"{folder.rollouts.path} is missing. Restore it from a copy.")
    return SavedRun(folder, manifest, ledger, merged_thresholds(manifest.settings, thresholds))
