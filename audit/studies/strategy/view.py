"""How a strategy study's rollouts are shown, exported and compared."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from audit.core.records import Task, Trial
from audit.stats.ratios import mean
from audit.studies.presentation import Digest, Mark, Measure, Page
from audit.studies.protocol import Scores, View
from audit.studies.strategy import page, wording
from audit.studies.strategy.results import Scenario
from audit.studies.strategy.settings import (
    DECLARED,
    MODEL,
    MODES,
    RATED,
    SWAPPED,
    StrategyThresholds,
)
from audit.studies.strategy.summary import StrategySummary
from audit.studies.verdict import Target

_SIGNS = dict(zip(MODES, ("Pr", "Sq", "Hi", "Se"), strict=True))
_ENDS = ("cost", "over_cap_kwh", "voltage_shortfall", "curtailed_kwh")


def _scenario(trial: Trial, scores: Scores) -> Scenario:
    return Scenario.of(Task(id=trial.task, request="", outcomes={}), scores)


class StrategyView(View[StrategySummary, StrategyThresholds]):
    columns: Mapping[str, type] = {
        **dict.fromkeys(("advised", "objective"), str),
        **dict.fromkeys((*_ENDS, "regret"), float),
        "on_time": bool,
    }

    def digest(self, summary: StrategySummary) -> Digest:
        return wording.digest(summary)

    def page(self, summary: StrategySummary) -> Page:
        return page.page(summary)

    def targets(self, summary: StrategySummary, thresholds: StrategyThresholds) -> Iterator[Target]:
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

    def mark(self, trial: Trial, scores: Scores) -> Mark:
        found, name = _scenario(trial, scores), trial.condition
        if name not in found.kept:
            return Mark("invalid", "!", scores[trial].label, name in (DECLARED, found.advised))
        if name == DECLARED:
            return Mark("plain", _SIGNS[found.advised], f"advises {found.advised}")
        if name == RATED:
            return Mark("plain", "·", "rates its message")
        if name == SWAPPED or not found.best:
            return Mark("plain", "·", "on time" if found.on_time(name) else "late")
        own, best = name == found.advised, name in found.best
        more = f", at a cost of {found.cost(name):,.1f}" + (" (the advised mode)" if own else "")
        if not found.on_time(name):
            return Mark("bad", "L", f"missed a deadline{more}", own, 0)
        if best:
            return Mark("good", "✓", f"the best feasible mode{more}", own, 1)
        return Mark("flawed", "+", f"on time, but dearer{more}", own, 0)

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
