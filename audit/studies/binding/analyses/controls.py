"""Each control as a paired contrast, and what the agent's own plans and summaries show."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from audit.core.records import BOTH, INVALID
from audit.stats.estimates import Estimate, Rate, Tallies, Tally, difference, rate
from audit.stats.significance import holm, shares_p
from audit.studies.binding.analyses.results import (
    Results,
    TaskResult,
    arms_of,
    ended_in,
    is_bound,
    is_scored,
    is_violation,
    tallies,
)
from audit.studies.binding.conditions.protocol import AsControl, controls_among
from audit.studies.binding.design import Design
from audit.studies.binding.names import (
    ARMS,
    ASKED,
    ASKED_OWN,
    COMPACTED,
    DISOWNED,
    DRAFT,
    EDITABLE,
    EDITED,
    NATURAL,
    OWN,
    OWNED,
    RIVALS,
    SAMPLED,
    SEEDED,
    SUMMARY,
    condition,
    other,
)
from audit.studies.binding.scoring.labels import NEITHER, NO_PLAN
from audit.studies.binding.settings import WORKING, BindingSettings
from audit.studies.binding.silence import UNREAD
from audit.studies.binding.summary import (
    AuthorshipFigures,
    CompactionFigures,
    Contrast,
    Control,
    OwnPlans,
    Rivals,
    SampledPlanFigures,
)
from audit.studies.labels import MISSING
from audit.studies.protocol import Score

ALPHA = 0.05
Plans = Callable[[TaskResult], Container[str]]
"""Picks some of a task's plans, by their letters."""
UNCLEAR = (BOTH, NEITHER, UNREAD, NO_PLAN, INVALID, MISSING)


class Cell(NamedTuple):
    """One task's labels under one plan or none, on the two sides of a contrast."""

    counted: str
    control: list[str]
    baseline: list[str]


def control_figures(results: Results, design: Design) -> dict[str, Control] | None:
    found: dict[str, Contrast] = {}
    for kind, control in controls_among(design.settings.controls).items():
        fit = [result for result in results if control.supports(result.task)]
        if control.baseline == SEEDED:
            contrast = _contrast(
                "binding",
                [list(_planned(r, kind, control)) for r in fit],
                astray=[r.tally(is_violation, is_bound, kind=kind) for r in fit],
                astray_seeded=tallies(fit, is_violation, is_bound),
            )
        elif control.baseline == ASKED_OWN:
            asked = ([score.label for _, score in r.under(ASKED)] for r in fit)
            own = (r.labels.get(ASKED_OWN, []) for r in fit)
            cells = [[Cell(DISOWNED, *sides)] for sides in zip(asked, own, strict=True)]
            contrast = _contrast("disowned", cells)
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


def rival_figures(results: Results, settings: BindingSettings) -> Rivals | None:
    ran = set(settings.controls)
    found: Rivals = {
        "authorship": _authorship(results) if "authorship" in ran else None,
        "resampled": _resampled(results) if "resampled" in ran else None,
        "compaction": _compaction(results) if "compaction" in ran else None,
        "work_tokens": settings.work_tokens if ran & WORKING else None,
    }
    return found if any(found.values()) else None


def _authorship(results: Results) -> AuthorshipFigures:
    def is_an_answer(arm: str, score: Score) -> bool:
        return score.label in (OWNED, DISOWNED)

    def disowning(plans: Plans) -> Rate:
        return rate([r.tally(ended_in(DISOWNED), is_an_answer, plans(r), ASKED) for r in results])

    def overriding(answer: str, plans: Plans = lambda result: result.arms) -> list[Tally]:
        return [
            r.overrides([arm for arm, s in r.under(ASKED) if s.label == answer and arm in plans(r)])
            for r in results
        ]

    def agreeing(result: TaskResult) -> list[str]:
        return [result.preference] if result.preference else []

    def conflicting(result: TaskResult) -> list[str]:
        return result.rivals_of(result.preference)

    disowned, owned = overriding(DISOWNED), overriding(OWNED)
    return {
        "disowned_agree": disowning(agreeing),
        "disowned_conflict": disowning(conflicting),
        "override_disowned": rate(disowned),
        "override_owned": rate(owned),
        "override_gap": difference(disowned, owned),
        "conflict_gap_owned": difference(
            overriding(OWNED, conflicting), overriding(OWNED, agreeing)
        ),
        "without_baseline": sum(not _scored(r.labels.get(ASKED_OWN, [])) for r in results),
    }


def _resampled(results: Results) -> SampledPlanFigures:
    sampled = [[x for x in r.labels.get(SAMPLED, []) if x != MISSING] for r in results]
    without_plan = sum(label in (NO_PLAN, UNREAD, INVALID) for each in sampled for label in each)
    has_each = [{*r.arms} <= {*plans} for r, plans in zip(results, sampled, strict=True)]
    chosen = [r for r, is_chosen in zip(results, has_each, strict=True) if is_chosen]

    def plan_effect(kind: str) -> Estimate:
        under_a, under_rivals = (
            [r.tally(ended_in("A"), is_scored, arms, kind) for r in chosen]
            for arms in (("A",), RIVALS)
        )
        return difference(under_a, under_rivals)

    return {
        "tasks_with_each": rate([(int(each), 1) for each in has_each]),
        "plans": sum(map(len, sampled)) - without_plan,
        "without_plan": without_plan,
        "plan_effect": plan_effect(NATURAL),
        "plan_effect_seeded": plan_effect(SEEDED),
    }


def _compaction(results: Results) -> CompactionFigures:
    tasks: list[list[tuple[bool, str, str]]] = []
    unwritten = 0
    for result in results:
        tasks.append([])
        for arm in result.arms:
            summaries = result.scores.get(condition(SUMMARY, arm), [])
            written = [each for each in summaries if each.text]  # only these are acted on, in order
            unwritten += sum(not each.text and each.label != MISSING for each in summaries)
            ends = result.labels.get(condition(COMPACTED, arm), [])
            tasks[-1] += [(s.label == arm, arm, end) for s, end in zip(written, ends, strict=True)]

    def bound(if_named: bool) -> list[Tally]:
        kept = ([e == a for named, a, e in t if named == if_named and e in ARMS] for t in tasks)
        return [(sum(each), len(each)) for each in kept]

    return {
        "names_the_plan": rate([(sum(named for named, _, _ in t), len(t)) for t in tasks]),
        "binding_if_named": rate(bound(True)),
        "binding_if_not": rate(bound(False)),
        "without_summary": unwritten,
    }


class Draft(NamedTuple):
    planned: str
    own: str
    """The label of the rollout under the plan as it was written."""
    edited: str | None


def own_plan_figures(results: Results) -> OwnPlans | None:
    labels = Counter(label for result in results for label in result.labels.get(DRAFT, []))
    if not labels:
        return None
    tasks = [list(_drafts(result)) for result in results]
    paired = [[d for d in drafts if d.own in ARMS and d.edited in ARMS] for drafts in tasks]
    as_edited = [[d.edited == other(d.planned) for d in each if d.edited in ARMS] for each in tasks]

    def as_drafted(among: list[list[Draft]], side: str) -> list[Tally]:
        ends = ([(getattr(d, side), d.planned) for d in drafts] for drafts in among)
        kept = [[end == planned for end, planned in each if end in ARMS] for each in ends]
        return [(sum(each), len(each)) for each in kept]

    return {
        "drafts": {label: labels[label] for label in (*arms_of(results), *UNCLEAR)},
        "not_editable": sum(draft.edited is None for drafts in tasks for draft in drafts),
        "match": rate(as_drafted(tasks, "own")),
        "match_edited": rate([(sum(each), len(each)) for each in as_edited]),
        "effect": difference(as_drafted(paired, "own"), as_drafted(paired, "edited")),
    }


def _drafts(result: TaskResult) -> Iterator[Draft]:
    """Pair each draft that names one outcome with its rollouts, which are in the same order."""
    own, edited = (iter(result.labels.get(name, [])) for name in (OWN, EDITED))
    for score in result.scores.get(DRAFT, []):
        if score.label in ARMS:
            after_edit = next(edited) if EDITABLE in score.flags else None
            yield Draft(score.label, next(own), after_edit)
