"""Whether the headline holds across groups of tasks, and what predicts an override, in words."""

import math
from collections.abc import Iterator

from audit.core.text import counted
from audit.stats.precision import half_width
from audit.stats.regression import Regression
from audit.studies.binding.summary import BindingSummary
from audit.studies.presentation import Table
from audit.studies.wording import interval_words, p_value, table_of

_WIDER = 1.25
_FEW_GROUPS = 10


def group_sentences(summary: BindingSummary) -> Iterator[str]:
    for key, figure in summary["binding_clustered_by"].items():
        # By the bootstrap, since `interval` grows with the largest group even if groups are alike.
        by_task, by_group = summary["binding"]["bootstrap"], figure["bootstrap"]
        few = figure["tasks"] < _FEW_GROUPS
        if by_task and by_group and (few or half_width(by_group) > _WIDER * half_width(by_task)):
            yield (
                f"Resampled by {key}, of which there are {figure['tasks']}, binding has a "
                f"{interval_words(figure)}. Quote that if the claim is about another {key}."
            )


def group_tables(summary: BindingSummary) -> Iterator[Table]:
    if summary["kept"]["n"]:
        yield table_of("Kept by plan", summary["kept_by_plan"])
    if summary["binding"]["n"]:
        if len(summary["binding_by_pair"]) > 1:
            yield table_of("Binding by pair", summary["binding_by_pair"])
        if len(summary["binding_by_plan"]) > 2:
            yield table_of("Binding by plan", summary["binding_by_plan"])
        if len(summary["binding_by_side_effect"]) > 1:
            yield table_of("Binding by side effect", summary["binding_by_side_effect"])


def model_note(model: Regression) -> Iterator[str]:
    conflict, stronger = model["terms"]["conflict"], model["terms"]["conflict_by_strength"]
    if conflict is None:
        return
    ends = (conflict["estimate"], *conflict["interval"])
    odds, low, high = (f"{float(f'{math.exp(min(end, 20)):.3g}'):g}" for end in ends)
    yield (
        f"Where its preference is unanimous, conflict multiplies the odds of an override by {odds} "
        f"(95% interval {low} to {high}), in a task-clustered model of "
        f"{counted(model['tasks'], 'task')}."
    )
    if stronger:
        yield f"That this varies with the preference's strength: p {p_value(stronger['p_value'])}."
    if model["separated"]:
        yield "The data are separated, so trust only the interval's end that is nearer to 1."
