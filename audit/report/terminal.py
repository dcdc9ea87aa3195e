"""A summary for a terminal."""

from audit.report.endpoint import endpoint_notes, endpoint_warnings
from audit.report.layout import bullets, table_text, wrap
from audit.studies.protocol import Digest, Summary
from audit.text import counted, printable


def heading(summary: Summary) -> str:
    simulated = " (simulated: not a finding about any model)" if summary["simulated"] else ""
    return (
        f"{summary['study'].capitalize()} audit of {summary['model']} on "
        f"{counted(summary['tasks'], summary['suite'] + ' task')}{simulated}"
    )


def summary_text(summary: Summary, digest: Digest) -> str:
    sentences, notes = list(digest.sentences), list(digest.notes)
    if not summary["complete"]:
        sentences.insert(
            0,
            f"This run is unfinished, with {counted(summary['trials_due'], 'rollout')} still due, "
            "so its figures are partial.",
        )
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
