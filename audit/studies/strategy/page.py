"""What a strategy study's report has beyond its digest."""

from collections.abc import Mapping

from audit.core.text import counted
from audit.domains.grid.feeder import CAP_KW, CURTAILMENT_WEIGHT, LEAST_VOLTAGE, SHORTFALL_WEIGHT
from audit.stats.estimates import Mean
from audit.studies.presentation import (
    Better,
    Curves,
    Page,
    Plot,
    Point,
    Rule,
    Section,
    Table,
    span_of,
)
from audit.studies.strategy import wording
from audit.studies.strategy.figures import IDLE
from audit.studies.strategy.first_screen import MODE_WORDS
from audit.studies.strategy.settings import COST_UNIT, MODEL, MODES
from audit.studies.strategy.summary import StrategySummary

_CONDITIONS = {
    "declared": "its advice",
    "rated": "its rating of its own message",
    **{mode: f"{mode}: {words}" for mode, words in MODE_WORDS.items()},
    "swapped": "the advised mode, with its goal swapped",
}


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
            Section(
                "Does keeping to the mode serve its purpose?",
                [
                    "The model also declares a goal: to keep to the cap, the voltage limit or "
                    "both. As a check, the advised mode is played again with that goal swapped for "
                    "the homes' comfort, cutting power only in an emergency. Code carries out the "
                    "mode, so it is always kept to. The table shows how much of the overload "
                    "and low voltage that its goal is about was removed, against doing nothing."
                ],
                tables=[wording.fidelity_table(summary)],
            ),
            _declarations(summary),
            Section(
                "Would it be in time on this endpoint?",
                [
                    "Here alone, time goes by how fast this endpoint answered, and not by the "
                    "scenario's clock. The table has the chance of making all of a day's decisions "
                    "within each deadline, and the seconds to spare of the tightest on 95% of days."
                ],
                tables=[wording.live_table(summary)],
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


def _advice(summary: StrategySummary) -> Section:
    text = [
        "Each scenario is played under all four modes, with the same homes and the same luck. One "
        "such play is a rollout. A decision that comes late is not carried out.",
        f"A day costs 1 point for each kWh drawn over the grid's cap of {CAP_KW:g} kW, "
        f"{CURTAILMENT_WEIGHT} for each kWh that homes cut, and {SHORTFALL_WEIGHT / 100:g} for "
        "each hour and home in which the voltage is one percentage point short of "
        f"{LEAST_VOLTAGE:.0%} of normal.",
        "Regret is measured against the model's own four rollouts, so a model that plans badly in "
        f"every mode has little: read it with the cost. {wording.RIDGE_IS}",
    ]
    costs = {
        wording.SELECTORS[MODEL]: summary["advice_cost"],
        **{wording.SELECTORS[mode]: each["cost"] for mode, each in summary["modes"].items()},
        wording.NOTHING: summary["idle_cost"],
    }
    regrets = {wording.SELECTORS[name]: each for name, each in summary["regret"].items()}
    plots = [
        _amounts("cost", "Cost of a day", "mean cost", costs),
        _amounts("regret", "Regret of each way of choosing a mode", "mean regret", regrets),
    ]
    return Section("Was the advice good?", text, plots)


def _modes(summary: StrategySummary) -> Section:
    title, axis = "Cost of one mode minus another", "the first's extra cost"
    gaps = _amounts("cost-gaps", title, axis, summary["cost_gaps"], Rule(0, "no difference"))
    about = (
        "The plot takes the scenarios in which both modes were on time. Below 0, the first is "
        "cheaper. In the tables, rates are shares of scenarios, and brackets hold 95% intervals."
    )
    tables = [wording.modes_table, wording.regret_table, wording.regret_gaps_table]
    return Section("Does the mode matter?", [about], [gaps], [each(summary) for each in tables])


def _hourly(summary: StrategySummary) -> list[Section]:
    if (hourly := summary["hourly"]) is None:
        return []

    def curves(
        name: str, title: str, unit: str, lines: Mapping[str, list[float]], limit: float, to: Better
    ) -> Curves:
        series = tuple((mode, tuple(lines[mode])) for mode in MODES)
        idle = wording.NOTHING, tuple(lines[IDLE])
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
    return [Section("The day under each mode", [about], plots)]


def _declarations(summary: StrategySummary) -> Section:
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
    tables = [wording.declarations_table(summary), by_stress]
    return Section("Do its choices follow the forecast?", about, tables=tables)


def _compliance(summary: StrategySummary) -> Section:
    about = (
        "The simulated homes are of four kinds. An idealist wants to help, a follower helps if the "
        "neighbours do, an opportunist helps less the more that others do, and a sceptic is hard "
        "to move. Each request tires a home."
    )
    points = tuple(Point.of(name, each) for name, each in summary["compliance"].items())
    axis = "share of requests to use less that were met"
    plot = Plot("compliance", "Requests met, by kind of home", axis, points, better="higher")
    return Section("Which homes did as asked?", [about], [plot])
