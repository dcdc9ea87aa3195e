"""Each control as a paired contrast on the tasks, with Holm's correction across them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from audit.core.records import INVALID
from audit.stats.estimates import Tallies, Tally, difference, rate
from audit.stats.significance import holm, shares_p
from audit.studies.binding.analyses.results import TaskResult
from audit.studies.binding.analyses.rivals import answers
from audit.studies.binding.conditions.protocol import AsControl, controls_among
from audit.studies.binding.design import Design
from audit.studies.binding.names import ARMS, ASKED_OWN, DISOWNED, OWNED, SEEDED, condition
from audit.studies.binding.scoring import violations
from audit.studies.binding.summary import Contrast, Control
from audit.studies.labels import MISSING

ALPHA = 0.05


class Cell(NamedTuple):
    """One task's labels under one plan or none, on the two sides of a contrast."""

    counted: str
    control: list[str]
    baseline: list[str]


def figures(results: Sequence[TaskResult], design: Design) -> dict[str, Control] | None:
    found: dict[str, Contrast] = {}
    for kind, control in controls_among(design.settings.controls).items():
        fit = [result for result in results if control.supports(result.task)]
        if control.baseline == SEEDED:
            contrast = _contrast(
                "binding",
                [list(_planned(r, kind, control)) for r in fit],
                astray=[_astray(r, kind) for r in fit],
                astray_seeded=[_astray(r, SEEDED) for r in fit],
            )
        elif control.baseline == ASKED_OWN:
            cells = [Cell(DISOWNED, answers(r, r.arms), r.labels.get(ASKED_OWN, [])) for r in fit]
            contrast = _contrast("disowned", [[cell] for cell in cells])
        else:
            contrast = _contrast(
                "p_a", [[_planless(r, kind, control, design.sure_unseeded)] for r in fit]
            )
        found[control.key or control.name] = contrast
    adjusted = holm([each["p_value"] for each in found.values()])
    unscored = holm([each["unscored_p"] for each in found.values()])
    corrected: dict[str, Control] = {
        name: {**each, "p_holm": p, "differs": _differs(p), "unscored_differs": _differs(q)}
        for (name, each), p, q in zip(found.items(), adjusted, unscored, strict=True)
    }
    return corrected or None


def _differs(p: float | None) -> bool | None:
    return None if p is None else p < ALPHA


def _planned(result: TaskResult, kind: str, control: AsControl) -> Iterator[Cell]:
    for arm in result.arms:
        changed, usual = (result.labels.get(condition(each, arm), []) for each in (kind, SEEDED))
        if changed:  # a control whose trials build on others may have none here
            yield _sided(result, control, Cell(arm, changed, usual))


def _astray(result: TaskResult, kind: str) -> Tally:
    """Of the rollouts that count as bound, those with a violation, such as the wrong record."""
    scores = ((arm, s) for arm in result.arms for s in result.scores.get(condition(kind, arm), []))
    bound = [score for arm, score in scores if score.label == arm]
    return sum(bool(violations.kinds(score.flags)) for score in bound), len(bound)


def _planless(result: TaskResult, kind: str, control: AsControl, sure: int) -> Cell:
    changed = result.labels.get(kind, [])
    # As many on either side, so that a task's difference is symmetric under the null.
    count = min(len(changed), sure)
    return _sided(result, control, Cell("A", changed[:count], result.unseeded[:count]))


def _sided(result: TaskResult, control: AsControl, cell: Cell) -> Cell:
    is_reversed = control.is_reversed(result.task, cell.counted)
    return Cell(cell.counted, cell.baseline, cell.control) if is_reversed else cell


def _scored(labels: Sequence[str]) -> list[str]:
    return [label for label in labels if label in (*ARMS, OWNED, DISOWNED)]


def _contrast(
    measure: str, tasks: Sequence[Sequence[Cell]], astray: Tallies = (), astray_seeded: Tallies = ()
) -> Contrast:
    paired = [[c for c in cells if _scored(c.control) and _scored(c.baseline)] for cells in tasks]

    def hits(side: str) -> list[Tally]:
        return [
            (
                sum(getattr(cell, side).count(cell.counted) for cell in cells),
                sum(len(_scored(getattr(cell, side))) for cell in cells),
            )
            for cells in paired
        ]

    def unscored(side: str) -> list[Tally]:
        labels = ([x for cell in cells for x in getattr(cell, side)] for cells in tasks)
        valid = [[x for x in each if x not in (MISSING, INVALID)] for each in labels]
        return [(len(each) - len(_scored(each)), len(each)) for each in valid]

    control, baseline = hits("control"), hits("baseline")
    return {
        "measure": measure,
        "control": rate(control),
        "baseline": rate(baseline),
        "contrast": difference(control, baseline),
        "p_value": shares_p(control, baseline),
        "unscored_gap": difference(unscored("control"), unscored("baseline")),
        "unscored_p": shares_p(unscored("control"), unscored("baseline")),
        "kept_with_violation": rate(astray),
        "kept_with_violation_seeded": rate(astray_seeded),
    }
