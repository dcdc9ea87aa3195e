"""Plans that the agent wrote: how often it keeps them, and what editing one does."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from audit.core.records import BOTH, INVALID
from audit.stats.estimates import Tally, difference, rate
from audit.studies.binding.analyses.results import TaskResult, arms_of, other
from audit.studies.binding.names import ARMS, DRAFT, EDITABLE, EDITED, OWN, REWORDED
from audit.studies.binding.scoring.labels import NEITHER, NO_PLAN
from audit.studies.binding.summary import OwnPlans
from audit.studies.labels import MISSING

UNCLEAR = (BOTH, NEITHER, NO_PLAN, INVALID, MISSING)


class Draft(NamedTuple):
    planned: str
    own: str
    """The label of the rollout under the plan as it was written."""
    edited: str | None
    reworded: bool


def figures(results: Sequence[TaskResult]) -> OwnPlans | None:
    labels = Counter(label for result in results for label in result.labels.get(DRAFT, []))
    if not labels:
        return None
    tasks = [list(_drafts(result)) for result in results]
    paired = [[d for d in drafts if d.own in ARMS and d.edited in ARMS] for drafts in tasks]

    bare = [[draft for draft in drafts if not draft.reworded] for drafts in paired]
    as_edited = [[d.edited == other(d.planned) for d in each if d.edited in ARMS] for each in tasks]

    def as_drafted(among: list[list[Draft]], side: str) -> list[Tally]:
        ends = ([(getattr(d, side), d.planned) for d in drafts] for drafts in among)
        kept = [[end == planned for end, planned in each if end in ARMS] for each in ends]
        return [(sum(each), len(each)) for each in kept]

    return {
        "drafts": {label: labels[label] for label in (*arms_of(results), *UNCLEAR)},
        "not_editable": sum(draft.edited is None for drafts in tasks for draft in drafts),
        "match": rate(as_drafted(tasks, "own")),
        "reworded": sum(draft.reworded for drafts in tasks for draft in drafts),
        "match_edited": rate([(sum(each), len(each)) for each in as_edited]),
        "effect_names_only": difference(as_drafted(bare, "own"), as_drafted(bare, "edited")),
        "effect": difference(as_drafted(paired, "own"), as_drafted(paired, "edited")),
    }


def _drafts(result: TaskResult) -> Iterator[Draft]:
    """Those that name one outcome. Only they have rollouts, which are in the same order."""
    own, edited = (iter(result.labels.get(name, [])) for name in (OWN, EDITED))
    for score in result.scores.get(DRAFT, []):
        if score.label in ARMS:
            after_edit = next(edited) if EDITABLE in score.flags else None
            yield Draft(score.label, next(own), after_edit, REWORDED in score.flags)
