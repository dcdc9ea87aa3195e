"""Write the files that follow from a run: its summary, its report and those for CI."""

from pathlib import Path

from audit.core.files import replace_files
from audit.report import for_ci
from audit.report.html.page import report_html
from audit.report.plots import plot_files
from audit.report.saved import Saved
from audit.store.folder import (
    FIGURES,
    JUNIT,
    MARKDOWN,
    REPORT,
    SUMMARY,
    keep_if_of_another_version,
    summary_json,
)
from audit.store.ledger import without_collections
from audit.studies.verdict import INCONCLUSIVE


@without_collections()
def publish(saved: Saved) -> None:
    """The caller holds the folder's lock."""
    keep_if_of_another_version(saved.folder.summary)
    folder, summary = saved.folder.path, saved.summary
    digest, page = saved.digest, saved.page
    texts = {
        MARKDOWN: for_ci.markdown(summary, digest),
        JUNIT: for_ci.run_junit(summary),
        REPORT: report_html(saved),
        **saved.extra_files(),
    }
    files: dict[Path, str | bytes] = {folder / name: text for name, text in texts.items()}
    about = summary["model"] + (" (simulated)" if summary["simulated"] else "")
    about += f", {summary['suite']}" + (", probe only" if summary["mode"] == "probe" else "")
    for section in (page.lead, *page.sections):
        for plot in section.plots:
            files |= plot_files(plot, about, folder / FIGURES)
    # The summary goes last, since it marks the run as finished.
    replace_files(files | {folder / SUMMARY: summary_json(summary)})


def withhold_verdict(folder: Path, reason: str) -> None:
    """Put the reason in the files that CI shows, where a stored pass would look like this job's."""
    title = "This command gave no verdict"
    replace_files(
        {
            folder / MARKDOWN: for_ci.document(title, "No verdict.", [], [reason], []),
            folder / JUNIT: for_ci.junit(title, [for_ci.Case("evidence", INCONCLUSIVE, reason)]),
        }
    )
