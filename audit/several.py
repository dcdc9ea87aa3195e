"""Audit each model of a config's `models:` list, and compare them with the first."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit.api import run_settings
from audit.comparison.compare import Comparison, compare
from audit.configs import Config, resolve_models
from audit.errors import AuditError, InputError
from audit.report.run import Run
from audit.runner.execute import Execution, default_folder, folder_name
from audit.runner.progress import remark
from audit.settings import Settings
from audit.studies.verdict import EXIT_CODES, overall
from audit.suites.load import load_suite
from audit.text import user_path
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
    planned = dict(placed(config, settings))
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
    out = user_path(first.out or "").parent / "comparison"
    if len(runs) > 1 and not errors:
        try:
            allowed = first.thresholds.max_regression
            comparison = compare(*(run.path for run in runs.values()), max_regression=allowed)
            comparison.save(out)
        except InputError as error:
            errors["comparison"] = error
    return Several(runs, errors, comparison, out)


def placed(
    config: Config, flags: Mapping[str, Any], needs_url: bool = True
) -> Iterator[tuple[str, Settings]]:
    """Each model's settings with a folder of its own, all checked before any is paid for."""
    folders: dict[str, str] = {}
    for name, settings in resolve_models(config, flags, needs_url).items():
        suite = load_suite(settings.suite, data=settings.data)
        folder = default_folder(settings.model_copy(update={"model": name}), suite)
        if settings.out:
            folder = user_path(settings.out) / folder_name(name)
        if (other := folders.setdefault(str(folder).lower(), name)) != name:
            raise InputError(f"models: {other} and {name} would share {folder}. Give one a `name`.")
        settings = settings.model_copy(update={"out": str(folder)})
        Execution(settings, suite, retry_invalid=False, progress=False)
        yield name, settings
