"""Figures as text."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from audit.core.records import UNRECORDED
from audit.stats.estimates import Estimate, Rate
from audit.studies.presentation import Table, counts_of
from audit.studies.summary import Agreement, Criterion, RunFacts, Summary

T = TypeVar("T")
Columns = Mapping[str, Callable[[T], Estimate]]
"""Each heading of a table, with the way to its figure in a row."""
UNDEFINED = "undefined"
BRACKETS = "Brackets hold 95% intervals over scenarios, uncorrected for their number."
STOPS = {
    "context_truncated": "silently cut by the server (raise its context)",
    "unrecorded": "with no reason recorded",
    "no_call": "stopped calling tools",
    "chose": "called something else",
    "turn_limit": "ran out of turns",
    "repeated_call": "repeated the same call",
    "token_limit": "cut off at the token limit (raise sampling.max_tokens)",
    "call_as_text": "with a tool call left as text (check the server's tool-call parser)",
    "context_overflow": "too long for the server's context (raise it)",
    "empty_reply": "with an empty reply",
    "content_filter": "withheld by a content filter",
    "model_changed": "answered by another model",
    "request_refused": "refused by the server",
    "agent_crashed": "in which the agent crashed",
    "agent_hung": "in which the agent hung (raise --timeout, if it is only slow)",
    "agent_silent": "in which the agent never put its task to the model",
    "agent_quit": "in which the agent quit midway",
    "agent_unseeded": "in which the plan could not be seeded",
    "agent_unsupported": "in which the agent asked for what cannot be audited",
}
FIGURE_HEADER = ("", "k/n", "estimate", "95% interval", "bootstrap")


def percent(share: float | None) -> str:
    if share is None:
        return UNDEFINED
    # Rounding must not turn "nearly all" into "all", or "a few" into "none".
    shown = min(max(share, 0.001), 0.999) if 0 < share < 1 else share
    return f"{shown * 100:.1f}".removesuffix(".0") + "%"


def points(gap: float | None) -> str:
    return UNDEFINED if gap is None else f"{gap * 100:+z.1f}".removesuffix(".0")


def decimal(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:z.3f}"


def bounds(interval: list[float] | None) -> str:
    return "-" if interval is None else f"[{decimal(interval[0])}, {decimal(interval[1])}]"


def p_value(p: float | None) -> str:
    return UNDEFINED if p is None else "< 0.001" if p < 0.001 else f"= {p:.3f}"


def k_of_n(figure: Rate) -> str:
    return f"{figure['k']}/{figure['n']}"


def interval_words(figure: Estimate) -> str:
    return ends_words(figure["interval"], percent if counts_of(figure) else points)


def ends_words(interval: list[float] | None, show: Callable[[float], str]) -> str:
    if interval is None:
        return "too few tasks for an interval"
    return "95% interval {} to {}".format(*map(show, interval))


def amount_words(figure: Estimate | Criterion, digits: int = 1, unit: str = "") -> str:
    words = f"{figure['estimate']:z,.{digits}f}{unit}"
    if figure["interval"] is None:
        return f"{words} (no interval)"
    return "{} (95% interval {:z,.{d}f} to {:z,.{d}f})".format(words, *figure["interval"], d=digits)


def party_at_fault(summary: RunFacts) -> str:
    """For an invalid rollout."""
    return "the agent or the server" if summary["agent"] else "the server"


def invalid_words(summary: RunFacts) -> str:
    """What a run's invalid rollouts are. An import may simply lack some."""
    if UNRECORDED not in summary["faults"]:
        return f"invalid because of {party_at_fault(summary)}"
    return "missing from the imported data" + (" or invalid" if len(summary["faults"]) > 1 else "")


def invalid_notes(summary: Summary) -> list[str]:
    counts = summary["labels"].items()
    invalid = ", ".join(f"{each['invalid']} {name}" for name, each in counts if "invalid" in each)
    return [f"Invalid, and in no figure: {invalid}."] if invalid else []


def figure_row(name: str, figure: Estimate) -> tuple[str, ...]:
    estimate = decimal(figure["estimate"])
    return (
        name,
        counts_of(figure),
        estimate,
        bounds(figure["interval"]),
        bounds(figure["bootstrap"]),
    )


def table_of(title: str, figures: Mapping[str, Estimate]) -> Table:
    return Table(title, FIGURE_HEADER, [figure_row(*row) for row in figures.items()])


def measured(rates: Mapping[str, Rate]) -> dict[str, Rate]:
    """Those that rest on any rollout."""
    return {name: each for name, each in rates.items() if each["n"]}


def recovered_table(compared: Iterable[tuple[str, float, Estimate]]) -> Table:
    """For a demo: each of a simulated agent's set rates, beside the figure that was found."""
    rows = [
        (name, decimal(truth), decimal(found["estimate"]), bounds(found["interval"]))
        for name, truth, found in compared
    ]
    return Table("The simulated agent", ("", "set", "recovered", "95% interval"), rows)


def figure_cell(figure: Estimate | None, digits: int = 3) -> str:
    if figure is None or (estimate := figure["estimate"]) is None:
        return UNDEFINED
    values = estimate, *(figure["interval"] or ())
    shown = [f"{value:z,.{digits}f}" for value in values]
    return shown[0] + (" [{}, {}]".format(*shown[1:]) if shown[1:] else "")


def figure_table(
    title: str,
    rows: Mapping[str, T],
    columns: Columns[T],
    digits: int = 3,
) -> Table:
    body = [
        (name, *(figure_cell(of(row), digits) for of in columns.values()))
        for name, row in rows.items()
    ]
    return Table(title, ("", *columns), body)


def precision_sentences(summary: Summary) -> list[str]:
    if not (precision := summary["precision"]) or summary["trials_due"]:
        return []
    asked = f"the ±{precision['target']:g} asked for"
    if not summary["complete"]:
        return [f"This run is unfinished: the same command adds tasks towards {asked}."]
    if precision["half_width"] is None:
        return [f"Too little was scored to work towards {asked}, so no more tasks were added."]
    width = f"The interval is ±{precision['half_width']:.3f}"
    if precision["reached"]:
        return [f"{width}, within {asked}."]
    needed = precision["tasks_needed"] or 0
    return [
        f"{width}, short of {asked}: that would take about {needed:,} tasks, "
        f"and the suite and limit allow {precision['tasks_available']:,}."
    ]


def agreement_table(found: Agreement) -> Table:
    rows: dict[str, Estimate] = {
        "same outcome under a plan": found["same_outcome"],
        "same outcome with no plan": found["same_preference"],
        "binding, probe minus full": found["binding_gap"],
        "overriding tasks found": found["overriding_tasks_found"],
        "other tasks flagged": found["sound_tasks_flagged"],
        "kappa": {"estimate": found["kappa"], "interval": None, "bootstrap": None},
    }
    return table_of("Probe and full audit", rows)
