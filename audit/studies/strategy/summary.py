"""The strategy study's part of summary.json. docs/strategy.md defines each key."""

from typing_extensions import TypedDict

from audit.stats.estimates import Estimate, Mean, Rate
from audit.studies.summary import Counted, InvalidShare, RunFacts, TaskRow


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
