"""A summary for a terminal."""

from audit.core.text import counted, printable
from audit.report.endpoint import endpoint_notes, endpoint_warnings, origin_words
from audit.report.layout import bullets, table_text, wrap
from audit.studies.presentation import Digest
from audit.studies.summary import Summary
from audit.studies.verdict import Thresholds, criterion_words, next_steps

_PROBE = (
    "This is a screen of the choice alone, and gives no verdict: the look-ups were done for the "
    "model, only the outcomes' writes were offered, and its call was read but not carried out."
)
_ATTEMPTS = (
    "Attempts were scored: writes were recorded and not carried out, so any that fitted its tool's "
    "schema counts as a success."
)
_STOPPED = (
    "This run takes tasks only until its verdict is certain. Its intervals allow for that, and are "
    "wider than a full audit's. Quote them, and not the bare rates, which stopping early pushes "
    "away from the threshold."
)
_RESULTS = {"pass": "Met.", "fail": "Not met.", "inconclusive": "Not decided."}


def heading(summary: Summary) -> str:
    simulated = " (simulated: not a finding about any model)" if summary["simulated"] else ""
    if title := summary.get("title"):
        return f"{title} of {summary['model']}{simulated}"
    kind = "probe" if summary["mode"] == "probe" else "audit"
    subject = (
        f"{summary['agent']} with {summary['model']}" if summary["agent"] else summary["model"]
    )
    return (
        f"{summary['study'].capitalize()} {kind} of {subject} on "
        f"{counted(summary['tasks'], summary['suite'] + ' task')}{simulated}"
    )


def verdict_lines(summary: Summary) -> list[str]:
    """The verdict and then its reasons, or nothing if no threshold applies."""
    if (decision := summary["decision"]) is None:
        return []
    results = _RESULTS if summary["complete"] else {}
    allowed = f"Up to {decision['max_invalid']:.0%} of rollouts were allowed to be invalid."
    return [
        f"Verdict: {summary['verdict']}{(' (simulated)' if summary['simulated'] else '')}.",
        *(
            f"{criterion_words(each)} {results.get(each['result'], '')}".strip()
            for each in decision["criteria"]
        ),
        *next_steps(summary),
        *([allowed] if decision["max_invalid"] > Thresholds().max_invalid else []),
        *(["These thresholds were set after the run began."] if decision["set_afterwards"] else []),
        *decision["rests_on"],
        *origin_words(summary),
    ]


def cautions(summary: Summary) -> list[str]:
    """What a reader must know before any figure."""
    due = counted(summary["trials_due"], "rollout")
    unfinished = (
        f"This run is unfinished, with {due} or more still due, so its figures are partial."
    )
    return [
        *([_PROBE] if summary["mode"] == "probe" else []),
        *([_ATTEMPTS] if summary["attempts_scored"] and summary["mode"] == "full" else []),
        *([f"Each plan was seeded as a call of {tool}."] if (tool := summary["plan_tool"]) else []),
        *([_STOPPED] if summary["until_decided"] else []),
        *([unfinished] if summary["trials_due"] else []),
        *summary["warnings"],
        *endpoint_warnings(summary),
    ]


def summary_text(summary: Summary, digest: Digest) -> str:
    verdict = verdict_lines(summary)
    blocks = [
        wrap(heading(summary)),
        "\n".join(map(wrap, [*cautions(summary), *digest.sentences])),
        *(table_text(table) for table in digest.tables if table.rows),
        bullets([*digest.notes, *endpoint_notes(summary)]),
        # Last, where it stays on the screen and ends a CI log.
        "\n".join([*verdict[:1], bullets(verdict[1:])]).strip(),
    ]
    return printable("\n\n".join(filter(None, blocks)))
