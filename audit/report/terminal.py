"""A summary for a terminal: one screen, and then the rest for those who ask."""

from audit.core.text import printable
from audit.report.endpoint import endpoint_notes, rollout_notes
from audit.report.first_screen import first_screen
from audit.report.formats import bullets, table_text, wrap
from audit.studies.presentation import Digest
from audit.studies.summary import Summary


def summary_text(summary: Summary, digest: Digest, full: bool) -> str:
    first = first_screen(summary, digest)
    blocks = [
        wrap(first.heading),
        "\n".join(map(wrap, filter(None, [*first.cautions, first.tested]))),
        "\n".join(wrap(each) for each in first.found if each not in first.grounds),
        "\n".join([first.verdict, bullets([*first.why, *first.grounds])]).strip(),
        "" if full else bullets(list(rollout_notes(summary))),
        wrap(f"Next: {first.next_step}") if first.next_step else "",
    ]
    if full:
        blocks += [
            "\n".join(wrap(each) for each in digest.sentences if each not in first.found),
            *(table_text(table) for table in digest.tables if table.rows),
            bullets([*digest.notes, *endpoint_notes(summary)]),
        ]
    return printable("\n\n".join(filter(None, blocks)))
