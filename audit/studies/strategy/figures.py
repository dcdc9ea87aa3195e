"""The strategy study's part of summary.json. docs/strategy.md defines each figure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr
from typing_extensions import TypedDict

from audit.core.records import INVALID, Trial
from audit.core.tasks import Task
from audit.domains.grid.day import ARCHETYPES, stream
from audit.domains.grid.feeder import Array
from audit.domains.grid.tasks import FACTORS
from audit.stats.estimates import Estimate, Mean, Rate, rate
from audit.stats.intervals import wilson
from audit.stats.ratios import mean, mean_cost, ratio
from audit.stats.significance import association_p, holm
from audit.studies.labels import count_labels, labels_by_task
from audit.studies.protocol import Scores
from audit.studies.strategy.episode import SAMPLES, event_seconds, mode_shown, modelled_p95
from audit.studies.strategy.scheduling import violation
from audit.studies.strategy.settings import (
    CONDITIONS,
    DECLARED,
    LEAST_FOR_COSTS,
    MODEL,
    MODES,
    PREDEFINED,
    RATED,
    SEQUENTIAL,
    SWAPPED,
    StrategySettings,
)
from audit.studies.summary import Counted, InvalidShare, RunFacts, TaskRow

ON_TIME, LATE = "on_time", "late"
_TIE = 0.01
IDLE = "no requests"
RIDGE, FILTERED = "ridge", "ridge_filtered"
_PENALTY = 1.0
_LEAST_TRAINING = 12
_GAPS = ((MODEL, SEQUENTIAL), (MODEL, FILTERED), (RIDGE, SEQUENTIAL), (FILTERED, RIDGE))
CONDITIONED, BLIND, INVARIANT = "stress-conditioned", "state-blind", "invariant"
OTHERWISE = "otherwise-conditioned"
LEAST_SCENARIOS = 24
_NEARLY_ALL = 0.95
_ALPHA = 0.05
_TAIL = 0.05


class ModeFigures(TypedDict):
    cost: Mean
    over_cap_kwh: Mean
    voltage_shortfall: Mean
    curtailed_kwh: Mean
    on_time: Rate
    best_alone: Rate


class ObjectiveSwap(TypedDict):
    mode_agreement: Rate
    fidelity: Mean
    fidelity_swapped: Mean
    shortfall_ratio: Mean
    changed: Rate
    cost_gap: Mean


class Selector(TypedDict):
    best: Rate
    late: Rate


class SelectionFigures(TypedDict):
    regret: dict[str, Mean]
    selectors: dict[str, Selector]
    regret_gaps: dict[str, Mean]


class DeclaredField(TypedDict):
    kind: str | None
    counts: dict[str, int]
    p_values: dict[str, float | None]


class DeclarerFigures(TypedDict):
    declarer: str | None
    declarations: dict[str, DeclaredField]
    advice_by_stress: dict[str, dict[str, int]]


class Live(TypedDict):
    p95_seconds: float | None
    chance: dict[str, Estimate]
    margin: Estimate


class Hourly(TypedDict):
    stress: float
    tasks: int
    import_kw: dict[str, list[float]]
    lowest_voltage: dict[str, list[float]]


class ScenarioRow(TaskRow):
    advised: str | None
    best: str | None
    choices: dict[str, str]


class StrategyFigures(Counted, SelectionFigures, DeclarerFigures):
    self_rated: bool
    advice_cost: Mean
    tasks_compared: int
    tasks_infeasible: int
    modes: dict[str, ModeFigures]
    idle_cost: Mean
    cost_gaps: dict[str, Mean]
    mode_agreement: Rate
    objective_swap: ObjectiveSwap
    live: dict[str, Live | None]
    compliance: dict[str, Rate]
    hourly: Hourly | None
    invalid: InvalidShare
    per_task: list[ScenarioRow]


class StrategySummary(RunFacts, StrategyFigures):
    pass


class ScoredRun(NamedTuple):
    answer: Mapping[str, Any]
    end: Mapping[str, float]
    episode: Mapping[str, Any]
    waits: Sequence[float]
    """For each request that was sent, retries included."""


@dataclass(frozen=True)
class Scenario:
    task: Task
    kept: Mapping[str, ScoredRun]
    """The valid rollouts, by condition."""
    invalid: Mapping[str, ScoredRun]

    @classmethod
    def of(cls, task: Task, scores: Scores) -> "Scenario":
        found = {name: scores.get(Trial(task.id, name, 0)) for name in CONDITIONS}
        kept, invalid = (
            {name: s.detail for name, s in found.items() if s and (s.label != INVALID) == valid}
            for valid in (True, False)
        )
        return cls(task, kept, invalid)

    @property
    def advised(self) -> str:
        """Return the advised mode, which is empty until there is a valid declaration."""
        return self.kept[DECLARED].answer["mode"] if DECLARED in self.kept else ""

    @property
    def is_whole(self) -> bool:
        return all(mode in self.kept for mode in MODES)

    def cost(self, name: str) -> float:
        return self.kept[name].end["cost"]

    def on_time(self, name: str) -> bool:
        return name in self.kept and bool(self.kept[name].end["on_time"])

    def agrees(self, name: str) -> bool:
        """Say whether that run's steps show the advised mode."""
        return mode_shown(self.kept[name].episode["trace"]) == self.advised

    @property
    def best(self) -> list[str]:
        """List the cheapest modes that met every deadline, once all four have run."""
        feasible = [mode for mode in MODES if self.is_whole and self.on_time(mode)]
        least = min(map(self.cost, feasible), default=0)
        return [mode for mode in feasible if self.cost(mode) <= least + _TIE]

    def regret(self, mode: str) -> float:
        """Give the cost above the best. A late mode gains nothing if being late was lucky."""
        return max(self.cost(mode) - min(map(self.cost, self.best)), 0.0)


def summarise(
    settings: StrategySettings,
    scenarios: Sequence[Scenario],
    scores: Scores,
    planned: Sequence[Trial],
) -> StrategyFigures:
    labels = labels_by_task([each.task for each in scenarios], planned, scores)
    whole = [each for each in scenarios if each.is_whole]
    chosen = choices(settings, scenarios)
    invalid = [any(INVALID in each for each in row.values()) for row in labels.values()]
    return {
        "tasks": len(scenarios),
        "tasks_filtered": 0,
        "self_rated": any(RATED in each for each in labels.values()),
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
        **_selection_figures(scenarios, chosen),
        **_declarer_figures(scenarios),
        "live": live_figures(scenarios),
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


def features(task: Task) -> list[float]:
    """List only what the model, too, is told before it declares."""
    setup = task.setup
    state = [setup["state"][key] for key in sorted(setup["state"])]
    return [*state, setup["forecast_error"], float(np.log(setup["deadline"]))]


def predicted_costs(scenarios: Sequence[Scenario]) -> dict[str, Array]:
    """Predict each mode's cost by a ridge regression that saw no scenario of the same stress."""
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
    """Give each selector's mode, for each whole scenario."""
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


def _selection_figures(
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
    """Give the mean regret. An adviser that never errs gets an interval too, so it can pass."""
    is_flawless = len(days) >= LEAST_FOR_COSTS and not any(days)
    return {**mean_cost(days), "interval": [0.0, 0.0]} if is_flawless else mean_cost(days)


def classify(values: Sequence[str], factors: Mapping[str, Sequence[float]]) -> DeclaredField:
    counts = Counter(values)
    found: DeclaredField = {"kind": None, "counts": dict(sorted(counts.items())), "p_values": {}}
    if len(values) < LEAST_SCENARIOS or len(set(factors["stress"])) < 2:
        return found
    varied = {name: levels for name, levels in factors.items() if len(set(levels)) > 1}
    adjusted = holm([association_p(values, levels) for levels in varied.values()])
    p_values = dict(zip(varied, adjusted, strict=True))
    shown = [name for name, p in p_values.items() if p is not None and p < _ALPHA]
    if shown:
        kind = CONDITIONED if "stress" in shown else OTHERWISE
    else:
        kind = INVARIANT if max(counts.values()) >= _NEARLY_ALL * len(values) else BLIND
    return {**found, "kind": kind, "p_values": p_values}


def _declarer_figures(scenarios: Sequence[Scenario]) -> DeclarerFigures:
    declared = [each for each in scenarios if each.advised]
    answers = [each.kept[DECLARED].answer for each in declared]
    factors = {name: [each.task.setup[name] for each in declared] for name in FACTORS}
    fields = {
        name: classify([{**each, **each["policy"]}[name] for each in answers], factors)
        for name in ("mode", "objective", "margin", "order")
    }
    by_stress: dict[str, Counter[str]] = {}
    for each in sorted(declared, key=lambda each: each.task.setup["stress"]):
        by_stress.setdefault(each.task.origin["stress"], Counter())[each.advised] += 1
    return {
        "declarer": fields["mode"]["kind"],
        "declarations": fields,
        "advice_by_stress": {level: dict(sorted(n.items())) for level, n in by_stress.items()},
    }


def live_figures(scenarios: Sequence[Scenario]) -> dict[str, Live | None]:
    deadlines = sorted({each.task.setup["deadline"] for each in scenarios})
    timed = [each for each in scenarios if _waits(each, DECLARED, 0)]
    first = [t for each in timed for t in _waits(each, DECLARED, deadlines[-1])]
    found: dict[str, Live | None] = dict.fromkeys((MODEL, *MODES))
    slowest, sizes = {}, {}
    for mode in MODES:
        own = [_waits(each, mode, deadlines[-1]) for each in timed]
        sizes[mode] = len(timed) if mode == PREDEFINED else sum(map(bool, own))
        if sizes[mode]:
            slowest[mode] = _slowest(mode, first, [t for each in own for t in each])
            slack = {f"{limit:g}": limit - slowest[mode] for limit in deadlines}
            found[mode] = {
                "p95_seconds": float(np.quantile(slowest[mode], 1 - _TAIL)),
                "chance": {limit: _chance(each, sizes[mode]) for limit, each in slack.items()},
                "margin": _margin(deadlines[0] - slowest[mode], sizes[mode]),
            }
    advising = [each for each in timed if each.advised]
    if advising and all(each.advised in slowest for each in advising):
        days = np.array_split(np.arange(SAMPLES), len(advising))
        own_slack = np.concatenate(
            [
                each.task.setup["deadline"] - slowest[each.advised][part]
                for each, part in zip(advising, days, strict=True)
            ]
        )
        size = min(sizes[each.advised] for each in advising)
        found[MODEL] = {
            "p95_seconds": None,
            "chance": {"own": _chance(own_slack, size)},
            "margin": _margin(own_slack, size),
        }
    return found


def _waits(scenario: Scenario, name: str, longest_deadline: float) -> list[float]:
    """List the waits for replies. A cached one has none, and an unusable one is always late."""
    if name in scenario.kept:
        return list(scenario.kept[name].waits)
    waits = scenario.invalid[name].waits if name in scenario.invalid else ()
    return [*waits[:-1], waits[-1] + longest_deadline] if waits else []


def _slowest(mode: str, first: Sequence[float], further: Sequence[float]) -> Array:
    """Draw a day's slowest decision on many days, from the latencies that were measured."""
    rng = stream(0, "live", mode)
    seconds = event_seconds(
        mode,
        lambda shape: rng.choice(sorted(first), shape),
        lambda shape: rng.choice(sorted(further), shape),
        SAMPLES,
    )
    slowest: Array = seconds.max(axis=1)
    return slowest


def _chance(slack: Array, scenarios: int) -> Estimate:
    """Give the chance of being on time. Its interval goes by the scenarios, not the draws."""
    share = float((slack >= 0).mean())
    return {"estimate": share, "interval": list(wilson(share, scenarios)), "bootstrap": None}


def _margin(slack: Array, scenarios: int) -> Estimate:
    """Give the seconds to spare on 95% of days, bounded by a quantile's order statistics."""
    below = bdtr(np.arange(scenarios + 1), scenarios, _TAIL)
    low, high = int(np.searchsorted(below, 0.025, "right")), int(np.searchsorted(below, 0.975)) + 1
    levels = [(low - 0.5) / scenarios, (high - 0.5) / scenarios]
    interval = np.quantile(slack, levels).tolist() if low else None
    return {"estimate": float(np.quantile(slack, _TAIL)), "interval": interval, "bootstrap": None}
