"""Write the files that follow from a run: its summary, its report and those for CI."""

from pathlib import Path

from audit.core.files import replace_files
from audit.report import for_ci
from audit.report.html.page import report_html
from audit.report.plots import plot_files
from audit.report.saved import Saved
from audit.store.folder import FIGURES, JUNIT, MARKDOWN, REPORT, SUMMARY, summary_json
from audit.store.ledger import without_collections


@without_collections()
def publish(saved: Saved) -> None:
    """The caller holds the folder's lock."""
    folder, summary = saved.folder.path, saved.summary
    digest, page = saved.view.digest(summary), saved.view.page(summary)
    texts = {
        SUMMARY: summary_json(summary),
        MARKDOWN: for_ci.markdown(summary, digest),
        JUNIT: for_ci.run_junit(summary),
        REPORT: report_html(saved, digest, page),
        **saved.view.extra_files(saved.tasks, summary),
    }
    files: dict[Path, str | bytes] = {folder / name: text for name, text in texts.items()}
    about = summary["model"] + (" (simulated)" if summary["simulated"] else "")
    about += f", {summary['suite']}" + (", probe only" if summary["mode"] == "probe" else "")
    for section in (page.lead, *page.sections):
        for plot in section.plots:
            files |= plot_files(plot, about, folder / FIGURES)
    replace_files(files)
