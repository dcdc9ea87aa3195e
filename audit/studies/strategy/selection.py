"""Ways of choosing a mode before the day, and their regret."""

from collections.abc import Mapping, Sequence

import numpy as np

from audit.core.tasks import Task
from audit.domains.grid.feeder import Array
from audit.stats.estimates import Mean, rate
from audit.stats.ratios import mean, mean_cost
from audit.studies.strategy.results import Scenario
from audit.studies.strategy.settings import (
    LEAST_FOR_COSTS,
    MODEL,
    MODES,
    SEQUENTIAL,
    StrategySettings,
)
from audit.studies.strategy.summary import SelectionFigures
from audit.studies.strategy.timing import modelled_p95

RIDGE, FILTERED = "ridge", "ridge_filtered"
_PENALTY = 1.0
_LEAST_TRAINING = 12
_GAPS = ((MODEL, SEQUENTIAL), (MODEL, FILTERED), (RIDGE, SEQUENTIAL), (FILTERED, RIDGE))


def features(task: Task) -> list[float]:
    """Only what the model, too, is told before it declares."""
    setup = task.setup
    state = [setup["state"][key] for key in sorted(setup["state"])]
    return [*state, setup["forecast_error"], float(np.log(setup["deadline"]))]


def predicted_costs(scenarios: Sequence[Scenario]) -> dict[str, Array]:
    """Of each mode, by a ridge regression that has seen no scenario of the same stress."""
    table = np.array([features(each.task) for each in scenarios])
    costs = np.array([[each.cost(mode) for mode in MODES] for each in scenarios])
    stress = np.array([each.task.setup["stress"] for each in scenarios])
    predicted = {}
    for level in np.unique(stress):
        seen = stress != level
        if seen.sum() < _LEAST_TRAINING:
            continue
        spread = table[seen].std(axis=0)
        scaled = (table - table[seen].mean(axis=0)) / np.where(spread > 1e-9, spread, np.inf)
        gram = scaled[seen].T @ scaled[seen] + _PENALTY * np.eye(table.shape[1])
        usual = costs[seen].mean(axis=0)
        weights = np.linalg.solve(gram, scaled[seen].T @ (costs[seen] - usual))
        for row in np.flatnonzero(~seen).tolist():
            predicted[scenarios[row].task.id] = usual + scaled[row] @ weights
    return predicted


def choices(settings: StrategySettings, scenarios: Sequence[Scenario]) -> dict[str, dict[str, str]]:
    """For each whole scenario, each selector's mode."""
    whole = [each for each in scenarios if each.is_whole]
    predicted, p95 = predicted_costs(whole), {mode: modelled_p95(settings, mode) for mode in MODES}
    found = {}
    for each in whole:
        found[each.task.id] = chosen = {MODEL: each.advised, **{mode: mode for mode in MODES}}
        if (costs := predicted.get(each.task.id)) is not None:
            ranked = [MODES[place] for place in np.argsort(costs, kind="stable")]
            in_time = [mode for mode in ranked if p95[mode] <= each.task.setup["deadline"]]
            chosen |= {RIDGE: ranked[0], FILTERED: (in_time or sorted(p95, key=p95.__getitem__))[0]}
    return found


def figures(
    scenarios: Sequence[Scenario], chosen: Mapping[str, Mapping[str, str]]
) -> SelectionFigures:
    cases = [(each, chosen[each.task.id]) for each in scenarios if each.is_whole]

    def made(name: str, ranked: bool = True) -> list[tuple[Scenario, str]]:
        return [
            (each, modes[name])
            for each, modes in cases
            if name in modes and (each.best or not ranked)
        ]

    names = (MODEL, *MODES, RIDGE, FILTERED)
    return {
        "regret": {
            name: _regret([each.regret(mode) for each, mode in made(name)]) for name in names
        },
        "selectors": {
            name: {
                "best": rate([(mode in each.best, 1) for each, mode in made(name)]),
                "late": rate([(not each.on_time(mode), 1) for each, mode in made(name, False)]),
            }
            for name in names
        },
        "regret_gaps": {
            f"{a} - {b}": mean(
                (
                    [each.regret(modes[a]) - each.regret(modes[b])]
                    for each, modes in cases
                    if each.best and a in modes and b in modes
                ),
                signed=True,
            )
            for a, b in _GAPS
        },
    }


def _regret(days: Sequence[float]) -> Mean:
    """Equal days give no interval, which would keep an adviser that never errs from passing."""
    is_flawless = len(days) >= LEAST_FOR_COSTS and not any(days)
    return {**mean_cost(days), "interval": [0.0, 0.0]} if is_flawless else mean_cost(days)
