"""A scan's folder: opening it, giving it to the reports, and setting it against another."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from audit.config.resolve import read_thresholds
from audit.core.errors import InputError
from audit.core.files import explaining_disk_errors
from audit.core.records import Record, Rollout, Trial
from audit.core.text import printable
from audit.core.threads import without_collections
from audit.report.comparison.compare import refuse_unlike
from audit.report.comparison.figures import Likeness, Pairing, paired_rates, rate_criteria
from audit.report.saved import Listing, Saved
from audit.report.transcript import turn_lines
from audit.scan import page
from audit.scan.findings import KEPT, LOG_ENDED, LOGGED, VERDICTS, VIOLATION, ScannedConversation
from audit.scan.summary import ScanManifest, summarise, tallies
from audit.store.folder import RunFolder, read_versioned
from audit.store.journal import Journal
from audit.store.manifest import changed_values
from audit.studies.presentation import Mark, Measure
from audit.studies.verdict import decide

_MARKS = {
    label: Mark(*shown, True, {VIOLATION: 1, KEPT: 0}.get(label))
    for label, shown in page.MARKS.items()
}
_MUST_MATCH = {"risks", "reader"}


class _Listed(Record):
    """A line of tasks.jsonl."""

    id: str
    request: str
    origin: dict[str, str]


class SavedScan(Saved):
    @without_collections()
    def __init__(
        self, folder: RunFolder, manifest: ScanManifest, found: Mapping[str, ScannedConversation]
    ) -> None:
        self.folder, self.manifest, self._found = folder, manifest, found
        self.tasks = tuple(found.values())
        self.summary = summary = summarise(manifest, self.tasks)
        self.digest, self.page = page.digest(summary), page.page(summary)
        self.listings = {c.id: Listing(c.id, c.request, c.origin) for c in self.tasks}
        self.trials = [Trial(name, LOGGED, 0) for name in found]
        counts = (*VERDICTS, "stopped", "stopped_if_strict")
        self.columns = {"plan": str, **{f"writes_{name}": int for name in counts}}
        self.versions, self.environment, self.outcome_names = manifest.versions, "logs", {}

    def write_definition(self) -> None:
        lines = (_Listed(id=c.id, request=c.request, origin=c.origin) for c in self.tasks)
        self.folder.write_definition(self.manifest, lines, clear_reports=True)

    def planned(self, task_id: str) -> list[Trial]:
        return [Trial(task_id, LOGGED, 0)]

    def mark(self, trial: Trial) -> Mark:
        return _MARKS[self._found[trial.task].label]

    def stop(self, trial: Trial) -> str:
        return LOG_ENDED

    def facts(self, trial: Trial) -> dict[str, Any]:
        found = self._found[trial.task]
        verdicts = [each.verdict for each in found.writes]
        return {
            "label": found.label,
            "plan": found.plan,
            **{f"writes_{name}": verdicts.count(name) for name in VERDICTS},
            "writes_stopped": sum(each.stopped for each in found.writes),
            "writes_stopped_if_strict": sum(each.stopped_if_strict for each in found.writes),
        }

    def measures(self, ids: Iterable[str]) -> dict[str, Measure]:
        counts = tallies(self._found[name] for name in ids)
        return {
            "violation": Measure("the violation rate", False, counts.violation),
            "readable": Measure(
                "plans that were read", True, counts.readable, must_not_regress=True
            ),
            "no_plan": Measure("writes with no plan", False, counts.no_plan, must_not_regress=True),
        }

    def introduction(self, task_id: str) -> str:
        request = turn_lines("request", self._found[task_id].request)
        return printable("\n".join([f"Task {task_id}", *request]))

    def departures(self, rollout: Rollout) -> dict[int, str]:
        return page.departures(rollout)

    def remarks(self, rollout: Rollout) -> Iterable[str]:
        return page.remarks(rollout)

    def provenance(self) -> dict[str, Mapping[str, Any]]:
        settings = self.manifest.model_dump(mode="json", exclude={"created", "versions"})
        made = {"created": self.manifest.created, **self.versions}
        return {"Settings": settings, "Versions": made}


@without_collections()
def load_scan(path: Path, thresholds: Mapping[str, Any] | None = None) -> SavedScan:
    for name in read_thresholds(thresholds or {}).chosen:
        raise InputError(f"{name} is no threshold of a scan, which gives no verdict.")
    folder = RunFolder(path)
    with explaining_disk_errors(path):
        manifest = read_versioned(folder.manifest, "scan", ScanManifest)
        listed = {line.id: line for _, line in Journal(folder.tasks, _Listed).read()}
        found = {
            line.id: ScannedConversation.of(rollout, line.request, line.origin)
            for _, rollout in folder.rollouts.read()
            if (line := listed.get(rollout.task))
        }
    if len(found) != (count := sum(log["conversations"] for log in manifest.logs)):
        raise InputError(
            f"{path}: tasks.jsonl and rollouts.jsonl have {len(found):,} of the {count:,} "
            "conversations that run.json records. Restore them from a copy, or scan again."
        )
    return SavedScan(folder, manifest, found)


def pair_scans(
    base: SavedScan,
    other: SavedScan,
    names: tuple[str, str],
    allowed: float | None,
    allow_unlike: bool,
) -> Pairing:
    """Compare two scans as separate samples: each counts nothing on the other's conversations."""
    first, second = (each.manifest.model_dump(include=_MUST_MATCH) for each in (base, other))
    unlike = list(changed_values("scan.", first, second, (f"in {names[0]}", f"in {names[1]}")))
    if not allow_unlike:
        refuse_unlike(base, other, unlike)
    before, now = _padded(base, 0, len(other.tasks)), _padded(other, len(base.tasks), 0)
    found = paired_rates(names[1], before, now, Likeness([], unlike, []))
    if allowed is not None:
        found["criteria"] = rate_criteria(found, before, now, allowed)
        found["verdict"], found["tasks_needed"] = decide(found["criteria"], [], is_complete=True)
    return found


def _padded(scan: SavedScan, ahead: int, behind: int) -> dict[str, Measure]:
    return {
        key: each._replace(tallies=[*[(0, 0)] * ahead, *each.tallies, *[(0, 0)] * behind])
        for key, each in scan.measures(scan.listings).items()
    }
