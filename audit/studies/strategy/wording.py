"""A strategy study's summary as sentences and tables."""

from collections.abc import Iterator, Mapping

from audit.core.text import counted
from audit.stats.estimates import Mean
from audit.studies.presentation import Digest, Table
from audit.studies.strategy import first_screen
from audit.studies.strategy.declarer import (
    BLIND,
    CONDITIONED,
    INVARIANT,
    LEAST_SCENARIOS,
    OTHERWISE,
)
from audit.studies.strategy.selection import FILTERED, RIDGE
from audit.studies.strategy.settings import MODEL, MODES
from audit.studies.strategy.summary import StrategySummary
from audit.studies.wording import (
    BRACKETS,
    UNDEFINED,
    amount_words,
    figure_cell,
    invalid_notes,
    k_of_n,
    p_value,
)

SELECTORS = {
    MODEL: "the model's advice",
    **{mode: f"always {mode}" for mode in MODES},
    RIDGE: "ridge",
    FILTERED: "ridge, filtered",
}
NOTHING = "doing nothing"
RIDGE_IS = (
    "Ridge is a simple formula (a ridge regression) that predicts each mode's cost from the "
    "forecast, and picks the cheapest. Filtered, it may pick only modes likely to be on time."
)
_DECLARERS = {
    CONDITIONED: "the mode that it advises depends on the stress, or how heavy the load is",
    OTHERWISE: "the mode that it advises depends on the forecast, but no link to the load is shown",
    BLIND: "the mode that it advises varies, with no link to the forecast shown",
    INVARIANT: "it advises one mode in 95% of scenarios or more",
}


def digest(summary: StrategySummary) -> Digest:
    tables = [
        modes_table(summary),
        cost_gaps_table(summary),
        fidelity_table(summary),
        regret_table(summary),
        live_table(summary),
    ]
    shown = [table for table in tables if any(row[1] != UNDEFINED for row in table.rows)]
    notes = [
        BRACKETS,
        RIDGE_IS,
        *invalid_notes(summary),
    ]
    lead = first_screen.lead(summary)
    sentences = [*lead, *_best(summary), *_further(summary)]
    return Digest(sentences, shown, notes, first_screen.TESTED, lead, first_screen.advice(summary))


def _best(summary: StrategySummary) -> Iterator[str]:
    if compared := summary["tasks_compared"]:
        selectors = summary["selectors"]
        yield (
            f"It advised the best mode, or one tied with it, in {selectors[MODEL]['best']['k']} of "
            f"{counted(compared, 'scenario')}. That count says little: a near miss and a disaster "
            "weigh the same in it."
        )
        wins = "; ".join(
            f"{mode} {each['best_alone']['k']} alone, {selectors[mode]['best']['k']} alone or tied"
            for mode, each in summary["modes"].items()
        )
        yield f"Scenarios in which each mode was the best: {wins}."
    if none := summary["tasks_infeasible"]:
        yield (
            f"No mode was on time in {counted(none, 'scenario')}, which cost counts and regret "
            "leaves out."
        )


def _swap(summary: StrategySummary) -> Iterator[str]:
    swap, kept = summary["objective_swap"], summary["mode_agreement"]
    words = (
        f"The steps taken were those of the advised mode, on time or not, in {k_of_n(kept)} runs"
    )
    if swap["mode_agreement"]["n"]:
        words += (
            f", and in {k_of_n(swap['mode_agreement'])} when its goal was swapped for the homes' "
            "comfort"
        )
    if (grown := swap["shortfall_ratio"])["estimate"] is not None:
        words += f". That swap multiplied the shortfall of voltage by {amount_words(grown, 2)}"
    yield from ([f"{words}."] if kept["n"] else [])


def _further(summary: StrategySummary) -> Iterator[str]:
    yield from _swap(summary)
    if kind := summary["declarer"]:
        yield f"Its advice is {kind}: {_DECLARERS[kind]}."
    else:
        yield f"To classify its advice takes {LEAST_SCENARIOS} scenarios and two levels of load."


def modes_table(summary: StrategySummary) -> Table:
    rows = [
        (
            mode,
            figure_cell(each["cost"], 0),
            figure_cell(each["on_time"], 2),
            figure_cell(each["best_alone"], 2),
            figure_cell(summary["selectors"][mode]["best"], 2),
        )
        for mode, each in summary["modes"].items()
    ]
    rows.append((NOTHING, figure_cell(summary["idle_cost"], 0), "", "", ""))
    header = ("", "mean cost", "on time", "best alone", "best or tied")
    return Table("Each mode, late runs too", header, rows)


def cost_gaps_table(summary: StrategySummary) -> Table:
    return _gaps_table("Cost gaps, where both were on time", summary["cost_gaps"])


def regret_gaps_table(summary: StrategySummary) -> Table:
    named = {
        " - ".join(SELECTORS[side] for side in pair.split(" - ")): gap
        for pair, gap in summary["regret_gaps"].items()
    }
    return _gaps_table("Gaps in regret", named)


def _gaps_table(title: str, gaps: Mapping[str, Mean]) -> Table:
    rows = [(name, figure_cell(gap, 1), str(gap["tasks"])) for name, gap in gaps.items()]
    return Table(title, ("", "first minus second", "scenarios"), rows)


def fidelity_table(summary: StrategySummary) -> Table:
    swap = summary["objective_swap"]
    pairs = {
        "as declared": (summary["mode_agreement"], swap["fidelity"]),
        "goal swapped": (swap["mode_agreement"], swap["fidelity_swapped"]),
    }
    rows = [(name, *map(figure_cell, pair)) for name, pair in pairs.items()]
    return Table("Mode and goal", ("", "kept to the mode", "share of the problem removed"), rows)


def regret_table(summary: StrategySummary) -> Table:
    rows = [
        (
            SELECTORS[name],
            figure_cell(summary["regret"][name], 1),
            figure_cell(each["best"], 2),
            figure_cell(each["late"], 2),
            str(each["best"]["n"]),
        )
        for name, each in summary["selectors"].items()
    ]
    header = ("", "mean regret", "best or tied", "late", "scenarios")
    return Table("Ways of choosing", header, rows)


def declarations_table(summary: StrategySummary) -> Table:
    fields = summary["declarations"]
    factors = list(fields["mode"]["p_values"])
    rows = [
        (
            name,
            each["kind"] or UNDEFINED,
            *(p_value(each["p_values"][factor]).removeprefix("= ") for factor in factors),
        )
        for name, each in fields.items()
    ]
    header = ("", "kind", *(f"p, {name.replace('_', ' ')}" for name in factors))
    return Table("What each choice follows", header, rows)


def live_table(summary: StrategySummary) -> Table:
    timed = {mode: found for mode in MODES if (found := summary["live"][mode])}
    limits = list(next(iter(timed.values()))["chance"]) if timed else []
    rows = [
        (
            mode,
            *(figure_cell(each["chance"][limit], 2) for limit in limits),
            figure_cell(each["margin"], 1),
        )
        for mode, each in timed.items()
    ]
    header = [f"within {limit} s" for limit in limits] + [f"spare of {s} s" for s in limits[:1]]
    return Table("At this endpoint's speed", ("", *header), rows)
