"""Audit each model of a config's `models:` list, and compare them with the first."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit.api import run_settings
from audit.comparison.compare import Comparison, compare
from audit.configs import Config, resolve_models
from audit.errors import AuditError, InputError
from audit.report.run import Run
from audit.runner.execute import Execution
from audit.runner.progress import remark
from audit.settings import Settings
from audit.studies.verdict import EXIT_CODES, overall
from audit.suites.load import load_suite
from audit.waiting import wait_for


@dataclass(frozen=True)
class Several:
    runs: dict[str, Run]
    """Those that finished, by name."""
    errors: dict[str, AuditError]
    """What stopped each of the others, or the comparison."""
    comparison: Comparison | None
    out: Path
    """Where the comparison is saved."""

    @property
    def verdict(self) -> str | None:
        summaries = [each.summary for each in (*self.runs.values(), self.comparison) if each]
        return None if self.errors else overall(each["verdict"] for each in summaries)

    @property
    def exit_code(self) -> int:
        codes = [error.exit_code for error in self.errors.values()]
        return max(codes) if codes else EXIT_CODES[self.verdict]


def run_all(
    config: Config, *, retry_invalid: bool = False, progress: bool = True, **settings: Any
) -> Several:
    """One model's failure does not stop the others. The same call resumes them all."""
    planned = resolve_models(config, settings)
    out = _checked_folders(planned)[0].parent / "comparison"
    runs: dict[str, Run] = {}
    errors: dict[str, AuditError] = {}
    for name, each in planned.items():
        try:
            runs[name] = wait_for(run_settings(each, None, retry_invalid, progress))
        except AuditError as error:
            errors[name] = error
            if progress:
                remark(f"{name} did not finish. Going on with the others.")
    first, comparison = next(iter(planned.values())), None
    if len(runs) > 1 and not errors:
        try:
            allowed = first.thresholds.max_regression
            comparison = compare(*(run.path for run in runs.values()), max_regression=allowed)
            comparison.save(out)
        except InputError as error:
            errors["comparison"] = error
    return Several(runs, errors, comparison, out)


def _checked_folders(planned: Mapping[str, Settings]) -> list[Path]:
    """Find what is wrong with any model's settings before the first is paid for."""
    folders: dict[str, tuple[str, Path]] = {}
    for name, settings in planned.items():
        suite = load_suite(settings.suite, data=settings.data)
        folder = Execution(settings, suite, retry_invalid=False, progress=False).folder.path
        if (other := folders.setdefault(str(folder).lower(), (name, folder))[0]) != name:
            raise InputError(f"models: {other} and {name} would share {folder}. Give one a `name`.")
    return [folder for _, folder in folders.values()]
