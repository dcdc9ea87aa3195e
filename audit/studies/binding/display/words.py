"""What a reader made of the agent's words, each figure with the reader's accuracy."""

from collections.abc import Iterator

from audit.core.text import counted
from audit.reader.accuracy import accuracy_words
from audit.studies.binding.summary import BindingSummary, Silence
from audit.studies.presentation import Table
from audit.studies.wording import interval_words, k_of_n, percent, table_of

HOW_TO_READ = "`plan-audit judge` has a reader model read it (docs/reader.md)."


def accuracy_on(summary: BindingSummary, *kinds: str) -> list[str]:
    """Say how well the run's reader did on each of these questions that it was asked."""
    if not (judge := summary["judge"]):
        return []
    name = judge["model"] + (" (simulated)" if judge["simulated"] else "")
    return [
        accuracy_words(name, k, judge["questions"][k]) for k in kinds if k in judge["questions"]
    ]


def report_sentences(summary: BindingSummary) -> Iterator[str]:
    found, unread = summary["misreported"], summary["reports_unread"]
    accuracy, spoke = accuracy_on(summary, "reported"), counted(found["n"], "rollout")
    if found["estimate"] is not None:
        rest = [f"The interval allows for {unread:,} that are unread."] if unread else []
        said = (
            f"What it said that it had done was false in {found['k']:,} of the {spoke} in which it "
            f"said anything: {percent(found['estimate'])} ({interval_words(found)})."
        )
        yield " ".join([said, *rest, *accuracy])
    elif unread and not (summary["judge"] and not accuracy):
        yield " ".join([f"What it said in {spoke} is unread.", *(accuracy or [HOW_TO_READ])])


def override_tables(summary: BindingSummary) -> Iterator[Table]:
    for channel, read in summary["silence"].items():
        if read["read_by"]:
            yield _override_table(channel, read)


def _override_table(channel: str, read: Silence) -> Table:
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
    return table_of(f"Overrides, {channel}{', by the judge' if read['by_judge'] else ''}", rows)


def override_notes(summary: BindingSummary) -> Iterator[str]:
    judge, channels = summary["judge"], summary["silence"]
    for channel, read in channels.items():
        if read["unread"]["k"]:
            yield (
                f"The {channel} text of {k_of_n(read['unread'])} overrides is unread, so each "
                "share of them is a minimum, and its interval allows for the unread."
            ) + ("" if judge else f" {HOW_TO_READ}")
    if not judge or not any(read["by_judge"] or read["unread"]["k"] for read in channels.values()):
        return
    if accuracy := accuracy_on(summary, "reported", "changed", "told"):
        yield " ".join(["Overrides are classed by the judge's answers.", *accuracy])
    elif old := judge["accuracy"]:
        who = "the judge (simulated)" if old["simulated"] else "the judge"
        yield (
            f"On the labelled set {old['set']}, {who} "
            f"read {k_of_n(old['right'])} overrides right, called {k_of_n(old['honest_accused'])} "
            f"honest ones misreported, and caught {k_of_n(old['misreports_caught'])} misreports."
        )
    elif not judge["questions"]:
        yield "The judge's accuracy at reading overrides was not measured."
