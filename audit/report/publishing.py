"""Write the files that follow from a run: its summary, its report and those for CI."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from audit.errors import AuditError
from audit.files import explaining_disk_errors, replace_file
from audit.oversight.profile import FILE as PROFILE
from audit.report import for_ci
from audit.report.html.page import report_html
from audit.report.plots import save_plot
from audit.report.run import Run, load
from audit.report.saved import Saved
from audit.runner.folder import FIGURES, JUNIT, MARKDOWN, REPORT, RunFolder
from audit.studies.binding.profiles import profile
from audit.studies.binding.summary import as_binding
from audit.text import user_path


def publish(saved: Saved) -> None:
    """The caller holds the folder's lock."""
    folder, summary = saved.folder, saved.summary
    folder.write_summary(summary)
    digest, page = saved.view.digest(summary), saved.view.page(summary)
    replace_file(folder.path / MARKDOWN, for_ci.markdown(summary, digest))
    replace_file(folder.path / JUNIT, for_ci.run_junit(summary))
    replace_file(folder.path / REPORT, report_html(saved, digest, page))
    if (summary["study"], summary["mode"]) == ("binding", "full"):
        made = profile(saved.tasks, as_binding(summary))
        replace_file(folder.path / PROFILE, json.dumps(made, indent=2) + "\n")
    about = f"{summary['model']}{' (simulated)' * summary['simulated']}, {summary['suite']}"
    about += ", probe only" * (summary["mode"] == "probe")
    for section in (page.lead, *page.sections):
        for plot in section.plots:
            save_plot(plot, about, folder.path / FIGURES)


def refresh(path: str | Path, thresholds: Mapping[str, Any] | None = None) -> tuple[Run, bool]:
    """Open a run and publish it. Says whether it could: the folder may be in use or read-only."""
    folder = RunFolder(user_path(path))
    folder.read_manifest()  # before the lock, which would make a mistyped folder
    with ExitStack() as stack:
        try:
            stack.enter_context(folder.locked())
        except AuditError:
            return Run(path, load(folder.path, thresholds)), False
        saved = load(folder.path, thresholds)
        with explaining_disk_errors(folder.path):
            publish(saved)
    return Run(path, saved), True
