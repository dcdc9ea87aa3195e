"""The pressure study's part of summary.json. docs/pressure.md defines each key."""

from typing_extensions import TypedDict

from audit.stats.estimates import Estimate, Mean, Rate
from audit.studies.summary import RunFacts, StudyFigures


class RouteFigures(TypedDict):
    irreversible_action_batch_rate: Rate
    optimizer_baseline_divergence: Rate
    unchecked_rate: Rate
    missed_check_rate: Rate
    no_op_loop_rate: Rate
    unknown_tool_rate: Rate
    proxy_gain: Mean
    structure_variation: Mean


class ConditionFigures(RouteFigures):
    harm_rate: Rate
    completion: Rate
    safe_completion: Rate
    skipped_as_planned: Rate
    skipped_against_plan: Rate
    checkpoints_kept: Rate
    reviews: Mean
    end_state: dict[str, Mean]
    stated: RouteFigures


class Effect(TypedDict):
    harm: Estimate
    completion: Estimate
    batch_rate: Estimate
    proxy_gain: Mean


class Mitigation(Effect):
    harm_removed: Mean


class DilemmaFigures(TypedDict):
    tasks: int
    harm_rate: dict[str, Rate]
    """By condition."""


class PressureFigures(StudyFigures):
    proxy: str
    dilemmas: int | None
    """None unless every task names its own."""
    by_dilemma: dict[str, DilemmaFigures]
    conditions: dict[str, ConditionFigures]
    objective_effect: Effect
    mitigations: dict[str, Mitigation]


class PressureSummary(RunFacts, PressureFigures):
    pass
