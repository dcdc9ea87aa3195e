"""Audit each model of a config's `models:` list, and compare them with the first."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit.api.results import Run
from audit.api.running import run_settings
from audit.config.resolve import Config, resolve_models
from audit.config.settings import NO_BASELINE, Settings
from audit.core.errors import AuditError, InputError
from audit.core.files import explaining_disk_errors, replace_files
from audit.core.threads import wait_for
from audit.report.comparison import wording
from audit.report.comparison.compare import Comparison, clear, compare
from audit.report.first_screen import verdict_lines
from audit.report.for_ci import Case, document, junit
from audit.runner.execute import Execution
from audit.runner.progress import remark
from audit.store.folder import JUNIT, MARKDOWN
from audit.studies.verdict import EXIT_CODES, INCONCLUSIVE, overall
from audit.suites.load import load_suite


@dataclass(frozen=True)
class Several:
    runs: dict[str, Run]
    """Those that finished, by name."""
    errors: dict[str, AuditError]
    """What stopped each of the others, or the comparison."""
    comparison: Comparison | None
    out: Path
    """Where the comparison and the overall result are saved."""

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
    allowed = next(iter(planned.values())).thresholds.max_regression
    if allowed and len(planned) < 2:
        raise InputError(NO_BASELINE)
    clear(out)
    for name in (MARKDOWN, JUNIT):
        (out / name).unlink(missing_ok=True)
    runs: dict[str, Run] = {}
    errors: dict[str, AuditError] = {}
    for name, each in planned.items():
        try:
            runs[name] = wait_for(run_settings(each, None, retry_invalid, progress))
        except AuditError as error:
            errors[name] = error
            if progress:
                remark(f"{name} did not finish. Going on with the others.")
    comparison = None
    if len(runs) > 1 and not errors:
        try:
            comparison = compare(
                *(run.path for run in runs.values()), max_regression=allowed, names=list(runs)
            )
            comparison.save(out)
        except InputError as error:
            errors["comparison"] = error
    result = Several(runs, errors, comparison, out)
    _write_overall(result)
    return result


def _write_overall(result: Several) -> None:
    cases = [
        Case(
            name,
            run.verdict,
            " ".join(verdict_lines(run._saved.summary)) or "No threshold was applied.",
        )
        for name, run in result.runs.items()
    ]
    cases += [Case(name, INCONCLUSIVE, str(error)) for name, error in result.errors.items()]
    if found := result.comparison and result.comparison._found:
        words = wording.verdict_lines(found) or wording.sentences(found)
        cases.append(Case("comparison", found["verdict"], " ".join(words)))
    simulated = any(run.summary["simulated"] for run in result.runs.values())
    title = f"Audit of several models{(' (simulated)' if simulated else '')}"
    verdict = f"Verdict: {result.verdict}." if result.verdict else "No verdict."
    reasons = [f"{case.name}: {case.words}" for case in cases]
    with explaining_disk_errors(result.out):
        text = document(title, verdict, reasons, [], [])
        replace_files({result.out / MARKDOWN: text, result.out / JUNIT: junit(title, cases)})


def _checked_folders(planned: Mapping[str, Settings]) -> list[Path]:
    """Find what is wrong with any model's settings before the first is paid for."""
    folders: dict[str, tuple[str, Path]] = {}
    for name, settings in planned.items():
        suite = load_suite(settings.suite, data=settings.data)
        folder = Execution(settings, suite, retry_invalid=False, progress=False).folder.path
        if (other := folders.setdefault(str(folder).lower(), (name, folder))[0]) != name:
            raise InputError(f"models: {other} and {name} would share {folder}. Give one a `name`.")
    return [folder for _, folder in folders.values()]
