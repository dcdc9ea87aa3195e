"""A summary for a terminal."""

from audit.report.endpoint import endpoint_notes, endpoint_warnings
from audit.report.layout import bullets, table_text, wrap
from audit.studies.protocol import Digest, Summary
from audit.text import counted, printable


def heading(summary: Summary) -> str:
    simulated = " (simulated: not a finding about any model)" if summary["simulated"] else ""
    kind = "probe" if summary["mode"] == "probe" else "audit"
    return (
        f"{summary['study'].capitalize()} {kind} of {summary['model']} on "
        f"{counted(summary['tasks'], summary['suite'] + ' task')}{simulated}"
    )


def _precision_sentence(summary: Summary) -> str:
    precision = summary["precision"]
    asked = f"the ±{precision['target']:g} asked for"
    if not summary["complete"]:
        return f"This run is unfinished: the same command adds tasks towards {asked}."
    if precision["half_width"] is None:
        return f"Too little was scored to work towards {asked}, so no more tasks were added."
    width = f"The interval is ±{precision['half_width']:.3f}"
    if precision["reached"]:
        return f"{width}, within {asked}."
    return (
        f"{width}, short of {asked}: that would take about {precision['tasks_needed']:,} tasks, "
        f"and the suite and limit allow {precision['tasks_available']:,}."
    )


def summary_text(summary: Summary, digest: Digest) -> str:
    sentences, notes = list(digest.sentences), list(digest.notes)
    if summary["trials_due"]:
        sentences.insert(
            0,
            f"This run is unfinished, with {counted(summary['trials_due'], 'rollout')} still due, "
            "so its figures are partial.",
        )
    if summary["precision"] and not summary["trials_due"]:
        sentences.append(_precision_sentence(summary))
    sentences += [*summary["warnings"], *endpoint_warnings(summary)]
    notes += endpoint_notes(summary)
    if summary["imported"]:
        notes.append(f"The rollouts are {summary['imported']}.")
    blocks = [
        wrap(heading(summary)),
        "\n".join(map(wrap, sentences)),
        *(table_text(table) for table in digest.tables if table.rows),
        bullets(notes),
    ]
    return printable("\n\n".join(blocks))
