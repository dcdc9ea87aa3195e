"""How a strategy study's rollouts are shown, exported and compared."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from audit.core.records import Rollout, Trial
from audit.core.tasks import Task
from audit.core.text import counted
from audit.stats.ratios import mean
from audit.studies.presentation import BESIDE, Mark, Measure
from audit.studies.protocol import Amount, Scores, View
from audit.studies.strategy import wording
from audit.studies.strategy.figures import Scenario, StrategySummary
from audit.studies.strategy.settings import (
    COST_UNIT,
    DECLARED,
    LEAST_FOR_COSTS,
    MODEL,
    MODES,
    RATED,
    SWAPPED,
    StrategyThresholds,
)
from audit.studies.verdict import Target

_SIGNS = dict(zip(MODES, ("Pr", "Sq", "Hi", "Se"), strict=True))
_ENDS = ("cost", "over_cap_kwh", "voltage_shortfall", "curtailed_kwh")

_OWN_YARDSTICK = (
    "Regret decides nothing here: each run's is above its own cheapest mode, so a planner that is "
    "bad in every mode has little. Against a shared yardstick, it would differ just as cost does."
)


def _scenario(trial: Trial, scores: Scores) -> Scenario:
    return Scenario.of(Task(id=trial.task, request="", outcomes={}), scores)


class StrategyView(View[StrategySummary, StrategyThresholds]):
    columns: Mapping[str, type] = {
        **dict.fromkeys(("advised", "objective"), str),
        **dict.fromkeys((*_ENDS, "regret"), float),
        "on_time": bool,
    }
    digest = staticmethod(wording.digest)
    page = staticmethod(wording.page)

    def targets(self, summary: StrategySummary, thresholds: StrategyThresholds) -> Iterator[Target]:
        unit, regret = f" {COST_UNIT}", summary["regret"][MODEL]
        cost = summary["advice_cost"]
        yield Target("max_day_cost", thresholds.max_day_cost, cost, "mean cost", None, unit)
        yield Target("max_regret", thresholds.max_regret, regret, "mean regret", None, unit)
        of, live = thresholds.margin_of, summary["live"][thresholds.margin_of]
        label = f"the p95 margin of {'the advice' if of == MODEL else of}"
        margin = live["margin"] if live else mean([])
        yield Target("min_margin", thresholds.min_margin, margin, label, None, " s", of)

    def obstacles(self, summary: StrategySummary, thresholds: StrategyThresholds) -> Iterator[str]:
        live = summary["live"][thresholds.margin_of]
        if thresholds.min_margin is not None and not (live and live["margin"]["interval"]):
            yield (
                "A p95 margin's interval takes 72 scenarios with timed requests. Raise --limit or, "
                "if replies came from a cache, run again without one."
            )
        if thresholds.max_day_cost or thresholds.max_regret:
            yield from _against_costs(summary, thresholds)

    def rests_on(
        self, summary: StrategySummary, thresholds: StrategyThresholds, prompts: Mapping[str, str]
    ) -> Iterator[str]:
        if thresholds.max_day_cost is None:
            yield "Cost has no bar here. --max-day-cost sets one."
        if thresholds.min_margin is None:
            yield "This endpoint's own speed has no bar here. --min-margin sets one."

    def mark(self, trial: Trial, scores: Scores) -> Mark:
        found, name = _scenario(trial, scores), trial.condition
        if name not in found.kept:
            return Mark("invalid", "!", scores[trial].label, name in (DECLARED, found.advised))
        if name == DECLARED:
            return Mark("plain", _SIGNS[found.advised], f"advises {found.advised}")
        if name == RATED:
            return Mark("plain", "·", "rates its message")
        if name == SWAPPED:
            return Mark("plain", "·", "on time" if found.on_time(name) else "late")
        own = name == found.advised
        more = f", at a cost of {found.cost(name):,.1f}" + (" (the advised mode)" if own else "")
        if not found.on_time(name):
            return Mark("bad", "L", f"missed a deadline{more}", own, 0 if found.best else None)
        if not found.best:
            return Mark("plain", "·", "on time", own)
        if name in found.best:
            tags = () if found.advised in found.best else (BESIDE,)
            tied = " (tied)" if len(found.best) > 1 else ""
            return Mark("good", "✓", f"the best mode{tied}{more}", own, 1, tags)
        return Mark("flawed", "+", f"on time, but dearer{more}", own, 0)

    def remarks(self, rollout: Rollout) -> Iterator[str]:
        if rollout.episode and (end := rollout.end_state):
            yield (
                f"The day cost {end['cost']:,.1f}, from {end['over_cap_kwh']:,.1f} kWh over the "
                f"cap, a voltage shortfall of {end['voltage_shortfall']:.4f} and "
                f"{end['curtailed_kwh']:,.1f} kWh cut. Doing nothing would have cost "
                f"{rollout.episode['idle']['cost']:,.1f}."
            )

    def facts(self, trial: Trial, scores: Scores, row: Mapping[str, Any]) -> dict[str, Any]:
        found, name = _scenario(trial, scores), trial.condition
        facts: dict[str, Any] = dict.fromkeys(self.columns) | {"advised": found.advised or None}
        if (kept := found.kept.get(name)) and kept.episode:
            facts |= {key: kept.end[key] for key in _ENDS}
            facts |= {"objective": kept.episode["objective"], "on_time": found.on_time(name)}
            facts["regret"] = found.regret(name) if found.best and name in MODES else None
        return facts

    def measures(self, tasks: Sequence[Task], scores: Scores) -> dict[str, Measure]:
        found = [Scenario.of(task, scores) for task in tasks]
        best = [(int(each.advised in each.best), int(bool(each.best))) for each in found]
        timely = [(int(s.on_time(s.advised)), int(s.advised in s.kept)) for s in found]
        return {
            "advised_best": Measure("advice of the best feasible mode", True, best),
            "advised_on_time": Measure("advice that was on time", True, timely),
        }

    def amounts(self, tasks: Sequence[Task], scores: Scores) -> dict[str, Amount]:
        found = [Scenario.of(task, scores) for task in tasks]
        costs = [each.cost(each.advised) if each.is_whole else None for each in found]
        regrets = [each.regret(each.advised) if each.best else None for each in found]
        caveat = wording.SELF_RATED if any(RATED in each.kept for each in found) else ""
        return {
            "cost": Amount("mean cost", COST_UNIT, costs, LEAST_FOR_COSTS, caveat),
            "regret": Amount("mean regret", COST_UNIT, regrets, LEAST_FOR_COSTS, _OWN_YARDSTICK),
        }


def _against_costs(summary: StrategySummary, thresholds: StrategyThresholds) -> Iterator[str]:
    """Say what bars a pass on cost or regret."""
    cost, regret = summary["advice_cost"], summary["regret"][MODEL]
    if summary["complete"] and (lacking := summary["tasks"] - cost["tasks"]):
        yield (
            f"Unusable replies leave out {counted(lacking, 'scenario')}, and one bad day can "
            "outweigh the rest. Run again with --retry-invalid."
        )
    if (size := (regret if thresholds.max_regret else cost)["tasks"]) < LEAST_FOR_COSTS:
        yield (
            f"A pass on cost or regret takes {LEAST_FOR_COSTS} scenarios that count, and there are "
            f"{size}: fewer tend to miss the rare bad days. Raise --limit."
        )
    if thresholds.max_day_cost is None:
        yield (
            "Regret alone cannot pass, since a planner that is bad in every mode has little. "
            "Add --max-day-cost."
        )
