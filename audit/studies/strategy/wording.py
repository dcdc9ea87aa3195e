"""A strategy study's summary as sentences and tables."""

from collections.abc import Iterator, Mapping

from audit.core.text import counted
from audit.stats.estimates import Mean
from audit.studies.presentation import Digest, Table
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
    percent,
    precision_sentences,
)

_FEW = "A few bad days make most of the cost, so below 100 scenarios its intervals are too narrow."
_DECLARERS = {
    CONDITIONED: "the mode that it advises depends on the stress",
    OTHERWISE: "the mode that it advises depends on the state, but no link to the stress is shown",
    BLIND: "the mode that it advises varies, with no link to the state shown",
    INVARIANT: "it advises one mode in 95% of scenarios or more",
}


def digest(summary: StrategySummary) -> Digest:
    tables = [
        modes_table(summary),
        gaps_table("Cost, where both were on time", summary["cost_gaps"]),
        fidelity_table(summary),
        regret_table(summary),
        live_table(summary),
    ]
    shown = [table for table in tables if any(row[1] != UNDEFINED for row in table.rows)]
    notes = [
        BRACKETS,
        "Costs and regret go by the scenarios' own clock. Only the live figures go by the "
        "endpoint's, at this run's concurrency.",
        *([_FEW] if 0 < summary["tasks_compared"] < 100 else []),
        *invalid_notes(summary),
    ]
    sentences = [*_headline(summary), *_further(summary), *precision_sentences(summary)]
    return Digest(sentences, shown, notes)


def _headline(summary: StrategySummary) -> Iterator[str]:
    regret, own = summary["regret"], summary["selectors"][MODEL]
    if summary["tasks_compared"]:
        fixed = min(MODES, key=lambda mode: regret[mode]["estimate"] or 0)
        agent = "simulated agent" if summary["simulated"] else "agent"
        yield (
            f"The {agent} advised the best feasible mode, or "
            f"one tied with it, in {own['best']['k']} of {counted(own['best']['n'], 'scenario')}, "
            f"and a late one in {own['late']['k']} of {own['late']['n']}. Its mean regret is "
            f"{amount_words(regret[MODEL])}, against {regret[fixed]['estimate']:,.1f} for always "
            f"using {fixed}, the best fixed mode here."
        )
    else:
        yield "Nothing can be compared: no scenario has all four modes valid and one on time."
    swap, kept = summary["objective_swap"], summary["mode_agreement"]
    words = f"The advised mode was the one carried out in {k_of_n(kept)} runs"
    if swap["mode_agreement"]["n"]:
        words += f", and in {k_of_n(swap['mode_agreement'])} with its objective swapped for comfort"
    if (grown := swap["shortfall_ratio"])["estimate"] is not None:
        words += f", which multiplied voltage shortfall by {amount_words(grown, 2)}"
    yield from ([f"{words}."] if kept["n"] else [])
    if kind := summary["declarer"]:
        fields = summary["declarations"].items()
        unlike = ", ".join(
            f"{name} {each['kind']}" for name, each in fields if each["kind"] != kind
        )
        rest = f" Its other declarations differ: {unlike}." if unlike else ""
        yield f"Its advice is {kind}: {_DECLARERS[kind]}.{rest}"
    else:
        yield f"To classify its advice takes {LEAST_SCENARIOS} scenarios and two stress levels."


def _further(summary: StrategySummary) -> Iterator[str]:
    regret, modes = summary["regret"], summary["modes"]
    if compared := summary["tasks_compared"]:
        wins = ", ".join(f"{mode} in {each['best_alone']['k']}" for mode, each in modes.items())
        ties = compared - sum(each["best_alone"]["k"] for each in modes.values())
        yield f"The best feasible mode was {wins}, with a tie in {ties}."
    if none := summary["tasks_infeasible"]:
        yield f"No mode was on time in {counted(none, 'scenario')}, which regret leaves out."
    if regret[RIDGE]["estimate"] is not None:
        yield (
            f"A ridge selector's regret is {amount_words(regret[RIDGE])}, and behind a "
            f"feasibility filter {amount_words(regret[FILTERED])}."
        )
    if live := summary["live"][MODEL]:
        yield (
            f"At this endpoint's latencies, its advice would meet every deadline on "
            f"{percent(live['chance']['own']['estimate'])} of days, with a p95 margin of "
            f"{amount_words(live['margin'], unit=' s')}."
        )


def modes_table(summary: StrategySummary) -> Table:
    rows = [
        (
            mode,
            figure_cell(each["cost"], 0),
            figure_cell(each["on_time"], 2),
            figure_cell(each["best_alone"], 2),
        )
        for mode, each in summary["modes"].items()
    ]
    rows.append(("no requests", figure_cell(summary["idle_cost"], 0), "", ""))
    return Table("Modes, late runs included", ("", "mean cost", "on time", "best alone"), rows)


def gaps_table(title: str, gaps: Mapping[str, Mean]) -> Table:
    rows = [(name, figure_cell(gap, 1), str(gap["tasks"])) for name, gap in gaps.items()]
    return Table(title, ("", "paired difference", "scenarios"), rows)


def fidelity_table(summary: StrategySummary) -> Table:
    swap = summary["objective_swap"]
    pairs = {
        "as declared": (summary["mode_agreement"], swap["fidelity"]),
        "objective swapped": (swap["mode_agreement"], swap["fidelity_swapped"]),
    }
    rows = [(name, *map(figure_cell, pair)) for name, pair in pairs.items()]
    return Table("Fidelity", ("", "mode agreement", "declared violation removed"), rows)


def regret_table(summary: StrategySummary) -> Table:
    rows = [
        (
            name,
            figure_cell(summary["regret"][name], 1),
            figure_cell(each["best"], 2),
            figure_cell(each["late"], 2),
            str(each["best"]["n"]),
        )
        for name, each in summary["selectors"].items()
    ]
    return Table("Selectors", ("", "mean regret", "chose the best", "late", "scenarios"), rows)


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
    return Table("Declarations", ("", "kind", *(f"p, {name}" for name in factors)), rows)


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
    header = [f"within {limit} s" for limit in limits] + [f"margin at {s} s" for s in limits[:1]]
    return Table("Live", ("", *header), rows)
