"""Write the files that follow from a run: its summary, its report and those for CI."""

from audit.core.files import replace_file
from audit.report import for_ci
from audit.report.html.page import report_html
from audit.report.plots import save_plot
from audit.report.saved import Saved
from audit.store.folder import FIGURES, JUNIT, MARKDOWN, REPORT


def publish(saved: Saved) -> None:
    """The caller holds the folder's lock."""
    folder, summary = saved.folder, saved.summary
    folder.write_summary(summary)
    digest, page = saved.view.digest(summary), saved.view.page(summary)
    replace_file(folder.path / MARKDOWN, for_ci.markdown(summary, digest))
    replace_file(folder.path / JUNIT, for_ci.run_junit(summary))
    replace_file(folder.path / REPORT, report_html(saved, digest, page))
    for name, text in saved.view.extra_files(saved.tasks, summary).items():
        replace_file(folder.path / name, text)
    about = (
        f"{summary['model']}{(' (simulated)' if summary['simulated'] else '')}, {summary['suite']}"
    )
    about += ", probe only" if summary["mode"] == "probe" else ""
    for section in (page.lead, *page.sections):
        for plot in section.plots:
            save_plot(plot, about, folder.path / FIGURES)
