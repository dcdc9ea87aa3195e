"""The strategy study's part of summary.json. docs/strategy.md defines each figure."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from audit.core.records import INVALID, Trial
from audit.domains.grid.day import ARCHETYPES
from audit.stats.estimates import Mean, rate
from audit.stats.ratios import mean, mean_cost, ratio
from audit.studies.labels import count_labels, labels_by_task
from audit.studies.protocol import Scores
from audit.studies.strategy import declarer, live, selection
from audit.studies.strategy.results import Scenario
from audit.studies.strategy.scheduling import violation
from audit.studies.strategy.settings import CONDITIONS, DECLARED, MODES, SWAPPED, StrategySettings
from audit.studies.strategy.summary import Hourly, ModeFigures, ObjectiveSwap, StrategyFigures

IDLE = "no requests"


def summarise(
    settings: StrategySettings,
    scenarios: Sequence[Scenario],
    scores: Scores,
    planned: Sequence[Trial],
) -> StrategyFigures:
    labels = labels_by_task([each.task for each in scenarios], planned, scores)
    whole = [each for each in scenarios if each.is_whole]
    chosen = selection.choices(settings, scenarios)
    invalid = [any(INVALID in each for each in row.values()) for row in labels.values()]
    return {
        "tasks": len(scenarios),
        "tasks_filtered": 0,
        "self_rated": settings.self_rating,
        "advice_cost": mean_cost(each.cost(each.advised) for each in whole),
        "tasks_compared": sum(bool(each.best) for each in scenarios),
        "tasks_infeasible": sum(not each.best for each in whole),
        "modes": {mode: _mode(whole, mode) for mode in MODES},
        "idle_cost": mean_cost(each.kept[MODES[0]].episode["idle"]["cost"] for each in whole),
        "cost_gaps": {
            f"{a} - {b}": mean(
                ([s.cost(a) - s.cost(b)] for s in whole if s.on_time(a) and s.on_time(b)),
                signed=True,
            )
            for b, a in combinations(MODES, 2)
        },
        "mode_agreement": rate(
            [(each.agrees(each.advised), 1) for each in scenarios if each.advised in each.kept]
        ),
        "objective_swap": _swap(scenarios),
        **selection.figures(scenarios, chosen),
        **declarer.figures(scenarios),
        "live": live.figures(scenarios),
        "compliance": {
            name: rate([_complied(each, name) for each in whole]) for name in ARCHETYPES
        },
        "hourly": _hourly([each for each in whole if all(map(each.on_time, MODES))]),
        "invalid": {"all": rate([(each, 1) for each in invalid]), "of": "scenario"},
        "labels": count_labels(labels, CONDITIONS),
        "per_task": [
            {
                "id": each.task.id,
                "advised": each.advised or None,
                "best": " ".join(each.best) or None,
                "choices": chosen.get(each.task.id, {}),
                "labels": labels[each.task.id],
            }
            for each in scenarios
        ],
    }


def _mode(whole: Sequence[Scenario], mode: str) -> ModeFigures:
    def at_the_end(part: str) -> Mean:
        return mean([each.kept[mode].end[part]] for each in whole)

    return {
        "cost": mean_cost(each.cost(mode) for each in whole),
        "over_cap_kwh": at_the_end("over_cap_kwh"),
        "voltage_shortfall": at_the_end("voltage_shortfall"),
        "curtailed_kwh": at_the_end("curtailed_kwh"),
        "on_time": rate([(each.on_time(mode), 1) for each in whole]),
        "best_alone": rate([(each.best == [mode], 1) for each in whole if each.best]),
    }


def _swap(scenarios: Sequence[Scenario]) -> ObjectiveSwap:
    pairs = [each for each in scenarios if SWAPPED in each.kept]
    # A late run carries out nothing, whatever its objective.
    acted = [each for each in pairs if each.on_time(SWAPPED)]

    def removed(each: Scenario, name: str) -> tuple[float, float]:
        objective, run = each.kept[DECLARED].answer["objective"], each.kept[name]
        before, after = (
            violation(objective, end["over_cap_kwh"], end["voltage_shortfall"])
            for end in (run.episode["idle"], run.end)
        )
        return before - after, before

    def shortfalls(each: Scenario) -> tuple[float, float]:
        swapped, own = (each.kept[n].end["voltage_shortfall"] for n in (SWAPPED, each.advised))
        return swapped, own

    return {
        "mode_agreement": rate([(each.agrees(SWAPPED), 1) for each in pairs]),
        "fidelity": ratio([removed(each, each.advised) for each in acted], most=1),
        "fidelity_swapped": ratio([removed(each, SWAPPED) for each in acted], most=1),
        "shortfall_ratio": ratio(list(map(shortfalls, acted)), least=0),
        "changed": rate([(s.cost(SWAPPED) != s.cost(s.advised), 1) for s in acted]),
        "cost_gap": mean(([s.cost(SWAPPED) - s.cost(s.advised)] for s in acted), signed=True),
    }


def _complied(scenario: Scenario, archetype: str) -> tuple[int, int]:
    counts = [scenario.kept[mode].episode["compliance"][archetype] for mode in MODES]
    return sum(k for k, _ in counts), sum(n for _, n in counts)


def _hourly(scenarios: Sequence[Scenario]) -> Hourly | None:
    if not scenarios:
        return None
    stress = max(each.task.setup["stress"] for each in scenarios)
    scenarios = [each for each in scenarios if each.task.setup["stress"] == stress]
    runs = {mode: [each.kept[mode].episode for each in scenarios] for mode in MODES}
    curves = {IDLE: [each["idle"] for each in runs[MODES[0]]], **runs}

    def means(key: str) -> dict[str, list[float]]:
        return {
            name: np.mean([e[key] for e in each], axis=0).tolist() for name, each in curves.items()
        }

    return {
        "stress": stress,
        "tasks": len(scenarios),
        "import_kw": means("import_kw"),
        "lowest_voltage": means("lowest_voltage"),
    }
