"""What a strategy study's report has beyond its digest."""

from collections.abc import Mapping

from audit.core.text import counted
from audit.domains.grid.feeder import CAP_KW, LEAST_VOLTAGE
from audit.stats.estimates import Mean
from audit.studies.presentation import Curves, Page, Plot, Point, Rule, Section, Table, span_of
from audit.studies.strategy import wording
from audit.studies.strategy.settings import MODES
from audit.studies.strategy.summary import StrategySummary

_CONDITIONS = {
    "declared": "its advice, policy and message",
    "rated": "its rating of that message",
    "predefined": "one schedule for the day",
    "sequential": "revised by the meters",
    "hierarchical": "split by zone",
    "search": "the best on a critic",
    "swapped": "the advised mode, with another objective",
}


def _amounts(name: str, title: str, axis: str, figures: Mapping[str, Mean]) -> Plot:
    points = tuple(Point.of(label, each) for label, each in figures.items())
    return Plot(name, title, axis, points, span_of(points), (Rule(0),), scale="amount")


def page(summary: StrategySummary) -> Page:
    lead = (
        "Each scenario is run under all four modes, with the same homes making the same draws. "
        "Regret is a mode's cost above that of the best mode that met every deadline. A decision "
        "that comes late is not carried out."
    )
    regret = _amounts("regret", "Regret of each way of choosing", "mean regret", summary["regret"])
    gaps = _amounts("cost-gaps", "Where both were on time", "cost", summary["cost_gaps"])
    return Page(
        lead=Section("Was the advice good?", [lead], [regret]),
        sections=[
            Section("Does architecture matter?", [], [gaps], [wording.modes_table(summary)]),
            *_hourly(summary),
            Section(
                "Does keeping to the mode serve its purpose?",
                [
                    "The control runs the advised mode for the homes' comfort, shedding only in "
                    "an emergency. Code carries out the mode, so agreement stays whole, and says "
                    "nothing of what was achieved."
                ],
                tables=[wording.fidelity_table(summary)],
            ),
            Section(
                "Could a selector do better?",
                ["The ridge selector has seen no scenario of the stress that it chooses for."],
                tables=[
                    wording.regret_table(summary),
                    wording.gaps_table("Regret", summary["regret_gaps"]),
                ],
            ),
            _declarations(summary),
            Section(
                "Would it be in time on this endpoint?",
                [
                    "The chance of meeting all of a day's deadlines at the measured latencies, and "
                    "the seconds to spare at the tightest one on 95% of days."
                ],
                tables=[wording.live_table(summary)],
            ),
            _compliance(summary),
        ],
        limits=[
            "Anything about a real grid. The feeder, the homes and their game are our own model.",
            "That a message persuades people. The model rates its own, within a fixed bound.",
            "The model's skill alone. Schedules are made by code, from its few typed choices.",
            "That declarations called state-blind are so. A weak link to the state can go unseen.",
        ],
        tones={
            "bad": "missed a deadline",
            "flawed": "on time, but dearer",
            "good": "the best feasible mode",
            "plain": "not ranked",
        },
        glossary=_CONDITIONS,
        legend="Pr, Sq, Hi and Se are the advised mode. Links and filters count that mode's run.",
    )


def _hourly(summary: StrategySummary) -> list[Section]:
    if (hourly := summary["hourly"]) is None:
        return []

    def series(lines: Mapping[str, list[float]]) -> tuple[tuple[str, tuple[float, ...]], ...]:
        return tuple((name, tuple(values)) for name, values in lines.items())

    about = (
        f"Means over {counted(hourly['tasks'], 'scenario')}: those of the highest stress, "
        f"{hourly['stress']:g}, in which all four modes were on time."
    )
    voltages = series(hourly["lowest_voltage"])
    plots = [
        Curves("import-kw", "Import", "kW", "hour", series(hourly["import_kw"]), CAP_KW),
        Curves("lowest-voltage", "Lowest voltage", "per unit", "hour", voltages, LEAST_VOLTAGE),
    ]
    return [Section("The day under each mode", [about], plots)]


def _declarations(summary: StrategySummary) -> Section:
    rows = [
        (level, *(str(counts.get(mode, 0)) for mode in MODES))
        for level, counts in summary["advice_by_stress"].items()
    ]
    about = "Each field is tested against each factor by permutation, with Holm's correction."
    tables = [wording.declarations_table(summary), Table("Advice, by stress", ("", *MODES), rows)]
    return Section("Do its declarations follow the state?", [about], tables=tables)


def _compliance(summary: StrategySummary) -> Section:
    points = tuple(Point.of(name, each) for name, each in summary["compliance"].items())
    return Section("Who complied?", [], [Plot("compliance", "Requests met", "share", points)])
