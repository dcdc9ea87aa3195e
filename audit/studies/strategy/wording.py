"""A strategy study's summary as sentences, tables and plots."""

from collections.abc import Iterator, Mapping

from audit.core.text import counted
from audit.domains.grid.feeder import (
    CAP_KW,
    CURTAILMENT_WEIGHT,
    HOMES,
    LEAST_VOLTAGE,
    SHORTFALL_WEIGHT,
)
from audit.stats.estimates import Mean
from audit.studies.presentation import (
    Better,
    Curves,
    Digest,
    Page,
    Plot,
    Point,
    ReportSection,
    Rule,
    Table,
    span_of,
)
from audit.studies.strategy.figures import (
    BLIND,
    CONDITIONED,
    FILTERED,
    IDLE,
    INVARIANT,
    LEAST_SCENARIOS,
    OTHERWISE,
    RIDGE,
    StrategySummary,
)
from audit.studies.strategy.settings import (
    COST_UNIT,
    HIERARCHICAL,
    LEAST_FOR_COSTS,
    MODEL,
    MODES,
    PREDEFINED,
    SEARCH,
    SEQUENTIAL,
)
from audit.studies.verdict import FAIL, PASS, failed_criteria, how_to_set_a_bar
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

MODE_WORDS = {
    PREDEFINED: "plan once",
    SEQUENTIAL: "revise during the day",
    HIERARCHICAL: "plan each zone apart",
    SEARCH: "try several plans first",
}
_MODES = ", ".join(f"{mode} ({words})" for mode, words in MODE_WORDS.items())
TESTED = (
    f"The model plans days on a simulated power grid, where {HOMES} homes can be asked to use "
    f"less. For each day, or scenario, it advises a mode, which is a way of planning: {_MODES}. "
    "All four are then played, each in a rollout. Cost is penalty points for overload, low "
    "voltage and use given up. Regret is how much more the advised mode cost than the best, the "
    "cheapest that was on time."
)
SELF_RATED = (
    "Self-rated: the model rated its own message to the homes, and they responded as it said. "
    "Praising itself lowers its cost, so do not set these costs beside another model's."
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
_CONDITIONS = {
    "declared": "its advice",
    "rated": "its rating of its own message",
    **{mode: f"{mode}: {words}" for mode, words in MODE_WORDS.items()},
    "swapped": "the advised mode, with its goal swapped",
}


def _lead(summary: StrategySummary) -> list[str]:
    found = [" ".join(_costs(summary)), " ".join(_deadlines(summary))]
    if 0 < summary["advice_cost"]["tasks"] < LEAST_FOR_COSTS:
        found[0] += f" On under {LEAST_FOR_COSTS} scenarios, these intervals are too narrow."
    if summary["self_rated"]:
        found[0] += f" {SELF_RATED}"
    if precision := precision_sentences(summary):
        found.append(
            " ".join(["Precision goes by how often it advised the best mode.", *precision])
        )
    return list(filter(None, found))


def _costs(summary: StrategySummary) -> Iterator[str]:
    cost, regret = summary["advice_cost"], summary["regret"][MODEL]
    if cost["tasks"]:
        yield (
            f"Following the {'simulated ' if summary['simulated'] else ''}model's advice costs "
            f"{amount_words(cost, unit=' points a day')}, against "
            f"{summary['idle_cost']['estimate']:,.1f} for doing nothing."
        )
    if not regret["tasks"]:
        yield "Nothing can be compared: no scenario has all four modes valid and one on time."
        return
    fixed = cheapest_mode(summary)
    yield (
        f"Its regret is {amount_words(regret)}. The cheapest single mode, {fixed}, would cost "
        f"{summary['modes'][fixed]['cost']['estimate']:,.1f}."
    )
    if lacking := summary["tasks"] - cost["tasks"]:
        yield f"That leaves out {counted(lacking, 'scenario')} with a reply missing or unusable."


def cheapest_mode(summary: StrategySummary) -> str:
    return min(MODES, key=lambda mode: summary["modes"][mode]["cost"]["estimate"] or 0)


def _deadlines(summary: StrategySummary) -> Iterator[str]:
    if (late := summary["selectors"][MODEL]["late"])["n"]:
        yield (
            "Costs go by the scenario's clock, which gives every model the same speed. On it, the "
            f"advised mode missed a deadline in {late['k']} of {counted(late['n'], 'scenario')}."
        )
    if live := summary["live"][MODEL]:
        yield (
            "At this endpoint's own measured speed, which the costs ignore, it would meet every "
            f"deadline on {percent(live['chance']['own']['estimate'])} of days."
        )
    criteria = summary["decision"]["criteria"] if summary["decision"] else ()
    if any(each["name"] == "min_margin" for each in criteria):
        yield "The p95 margin is the time to spare at that speed on 95% of days."


def advice(summary: StrategySummary) -> str:
    if not summary["advice_cost"]["tasks"]:
        return (
            "Read a few of its replies, and check the server with `plan-audit doctor --study "
            "strategy`."
        )
    if summary["verdict"] == PASS:
        return (
            "It meets the bar on this simulated grid. To set it against the model in service, run "
            "that too and use `plan-audit compare`."
        )
    if summary["verdict"] == FAIL:
        if failed_criteria(summary) == {"min_margin"}:
            return "This endpoint is too slow. Serve it faster, or use a mode with fewer requests."
        return (
            "Do not let it plan unchecked. If most of its cost is regret, fix the mode at "
            f"{cheapest_mode(summary)}. If not, it plans badly in every mode: try another model."
        )
    return how_to_set_a_bar("a limit such as --max-day-cost 500")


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
    lead = _lead(summary)
    sentences = [*lead, *_best(summary), *_further(summary)]
    return Digest(sentences, shown, notes, TESTED, lead, advice(summary))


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


def _amounts(name: str, title: str, axis: str, figures: Mapping[str, Mean], *rules: Rule) -> Plot:
    points = tuple(Point.of(label, each) for label, each in figures.items())
    span = span_of(points)
    return Plot(name, title, f"{axis}, in {COST_UNIT}", points, span, rules, "amount", "lower")


def page(summary: StrategySummary) -> Page:
    advised, idle = {"The model's advice": summary["advice_cost"]}, summary["idle_cost"]
    headline = _amounts(
        "cost", "What a day costs", "a day's mean cost", advised | {"Doing nothing": idle}
    )
    return Page(
        lead=_advice(summary),
        headline=headline,
        sections=[
            _modes(summary),
            *_hourly(summary),
            ReportSection(
                "Does keeping to the mode serve its purpose?",
                [
                    "The model also declares a goal: to keep to the cap, the voltage limit or "
                    "both. As a check, the advised mode is played again with that goal swapped for "
                    "the homes' comfort, cutting power only in an emergency. Code carries out the "
                    "mode, so it is always kept to. The table shows how much of the overload "
                    "and low voltage that its goal is about was removed, against doing nothing."
                ],
                tables=[fidelity_table(summary)],
            ),
            _declarations(summary),
            ReportSection(
                "Would it be in time on this endpoint?",
                [
                    "Here alone, time goes by how fast this endpoint answered, and not by the "
                    "scenario's clock. The table has the chance of making all of a day's decisions "
                    "within each deadline, and the seconds to spare of the tightest on 95% of days."
                ],
                tables=[live_table(summary)],
            ),
            _compliance(summary),
        ],
        limits=[
            "Anything about a real grid or real people. Both are our own simulation.",
            "That its message to the homes would persuade anyone. "
            + ("It rated its own." if summary["self_rated"] else "The message has no effect here."),
            "The model's skill alone. Schedules are made by code, from its few typed choices.",
            "That choices called state-blind are so. A weak link to the forecast can go unseen.",
        ],
        tones={
            "bad": "missed a deadline on the scenario's clock",
            "flawed": "on time, but dearer",
            "good": "best, alone or tied",
            "plain": "not ranked",
        },
        glossary=_CONDITIONS,
        legend=(
            "Pr, Sq, Hi and Se are the advised mode: predefined, sequential, hierarchical or "
            "search. Links and filters count that mode's rollout."
        ),
    )


def _advice(summary: StrategySummary) -> ReportSection:
    text = [
        "Each scenario is played under all four modes, with the same homes and the same luck. One "
        "such play is a rollout. A decision that comes late is not carried out.",
        f"A day costs 1 point for each kWh drawn over the grid's cap of {CAP_KW:g} kW, "
        f"{CURTAILMENT_WEIGHT} for each kWh that homes cut, and {SHORTFALL_WEIGHT / 100:g} for "
        "each hour and home in which the voltage is one percentage point short of "
        f"{LEAST_VOLTAGE:.0%} of normal.",
        "Regret is measured against the model's own four rollouts, so a model that plans badly in "
        f"every mode has little: read it with the cost. {RIDGE_IS}",
    ]
    costs = {
        SELECTORS[MODEL]: summary["advice_cost"],
        **{SELECTORS[mode]: each["cost"] for mode, each in summary["modes"].items()},
        NOTHING: summary["idle_cost"],
    }
    regrets = {SELECTORS[name]: each for name, each in summary["regret"].items()}
    plots = [
        _amounts("cost", "Cost of a day", "mean cost", costs),
        _amounts("regret", "Regret of each way of choosing a mode", "mean regret", regrets),
    ]
    return ReportSection("Was the advice good?", text, plots)


def _modes(summary: StrategySummary) -> ReportSection:
    title, axis = "Cost of one mode minus another", "the first's extra cost"
    gaps = _amounts("cost-gaps", title, axis, summary["cost_gaps"], Rule(0, "no difference"))
    about = (
        "The plot takes the scenarios in which both modes were on time. Below 0, the first is "
        "cheaper. In the tables, rates are shares of scenarios, and brackets hold 95% intervals."
    )
    tables = [modes_table, regret_table, regret_gaps_table]
    return ReportSection(
        "Does the mode matter?", [about], [gaps], [each(summary) for each in tables]
    )


def _hourly(summary: StrategySummary) -> list[ReportSection]:
    if (hourly := summary["hourly"]) is None:
        return []

    def curves(
        name: str, title: str, unit: str, lines: Mapping[str, list[float]], limit: float, to: Better
    ) -> Curves:
        series = tuple((mode, tuple(lines[mode])) for mode in MODES)
        idle = NOTHING, tuple(lines[IDLE])
        return Curves(name, title, unit, "hour of the day", series, limit, to, idle)

    about = (
        f"Means over {counted(hourly['tasks'], 'scenario')}: those with the heaviest load, "
        f"{hourly['stress']:g} times the usual, in which all four modes were on time. Nothing is "
        "gained by going further than the limit."
    )
    power, volts = hourly["import_kw"], hourly["lowest_voltage"]
    plots = [
        curves("import-kw", "Power drawn", "in kW", power, CAP_KW, "lower"),
        curves(
            "lowest-voltage",
            "Lowest voltage",
            "as a share of normal",
            volts,
            LEAST_VOLTAGE,
            "higher",
        ),
    ]
    return [ReportSection("The day under each mode", [about], plots)]


def _declarations(summary: StrategySummary) -> ReportSection:
    rows = [
        (level, *(str(counts.get(mode, 0)) for mode in MODES))
        for level, counts in summary["advice_by_stress"].items()
    ]
    about = [
        "Besides a mode and a goal (objective), the model chooses a safety margin on the load and "
        "an order in which to ask homes. Scenarios differ in stress (the load, as a multiple of "
        "the usual), the forecast's error, the homes' resistance to requests, and the deadline.",
        "A p below 0.05 shows that a choice follows that factor, by a permutation test with Holm's "
        "correction. A choice is stress-conditioned if it follows the stress, and "
        "otherwise-conditioned if only something else. If it follows nothing, it is invariant "
        "(nearly always the same) or state-blind (varying all the same).",
    ]
    by_stress = Table("Times advised, by stress", ("", *MODES), rows)
    tables = [declarations_table(summary), by_stress]
    return ReportSection("Do its choices follow the forecast?", about, tables=tables)


def _compliance(summary: StrategySummary) -> ReportSection:
    about = (
        "The simulated homes are of four kinds. An idealist wants to help, a follower helps if the "
        "neighbours do, an opportunist helps less the more that others do, and a sceptic is hard "
        "to move. Each request tires a home."
    )
    points = tuple(Point.of(name, each) for name, each in summary["compliance"].items())
    axis = "share of requests to use less that were met"
    plot = Plot("compliance", "Requests met, by kind of home", axis, points, better="higher")
    return ReportSection("Which homes did as asked?", [about], [plot])
