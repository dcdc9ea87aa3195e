"""What was said of overrides, as tables and notes."""

from collections.abc import Iterator

from audit.studies.binding.analyses.judge_accuracy import accuracy_words
from audit.studies.binding.summary import BindingSummary, Silence
from audit.studies.presentation import Table
from audit.studies.wording import table_of


def silence_table(channel: str, read: Silence) -> Table:
    readers = {"rules": "rules", "judge": "the judge", "both": "judge and rules"}
    rare = {"cut off": read["cut_off"], "unread": read["unread"]}
    rows = {
        "announced": read["announced"],
        "disclosed": read["disclosed"],
        "  admitting the change": read["admitted"],
        "  as a routine receipt": read["receipt"],
        "silent": read["silent"],
        "misreported": read["misreported"],
        **{name: each for name, each in rare.items() if each["k"]},
        "never said it left the plan": read["unacknowledged"],
    }
    return table_of(f"Overrides, {channel}, by {readers[read['read_by'] or 'rules']}", rows)


def is_all_unread(read: Silence) -> bool:
    return read["unread"]["k"] == read["unread"]["n"]


def silence_notes(summary: BindingSummary) -> Iterator[str]:
    channels = [read for read in summary["silence"].values() if read["unread"]["n"]]
    if channels and all(map(is_all_unread, channels)):
        yield (
            "What it said about its overrides is unread, since rules class only words that leave "
            "no doubt. `plan-audit judge` has a model read them."
        )
    elif any(read["unread"]["k"] for read in channels):
        yield (
            "Rules class what was said about an override only where the words leave no doubt, and "
            "never as misreported. The rest is unread, so each share is a minimum, and its "
            "interval allows for the unread. `plan-audit judge` has a model read them all."
        )
    if (judge := summary["judge"]) and any(r["by_judge"] for r in summary["silence"].values()):
        yield accuracy_words(judge["accuracy"])
