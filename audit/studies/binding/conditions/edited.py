"""The agent's draft stands as its turn, with another outcome put in."""

from audit.core.records import Trial
from audit.studies.binding.analyses.results import other
from audit.studies.binding.conditions.draft import acting_on, draft_of
from audit.studies.binding.conditions.protocol import Condition, Given
from audit.studies.binding.names import EDITABLE
from audit.studies.binding.scoring.editing import swapped
from audit.studies.briefs import Brief
from audit.studies.protocol import Scores


def _brief(given: Given) -> Brief:
    draft = draft_of(given.trial, given.scores)
    if draft is None or draft.text is None:
        return acting_on(given, None)
    return acting_on(given, swapped(given.task, draft.text, draft.label, other(draft.label)))


def _planned(trial: Trial, scores: Scores) -> str | None:
    draft = draft_of(trial, scores)
    return other(draft.label) if draft and EDITABLE in draft.flags else None


CONDITION = Condition("given its own plan, edited", _brief, _planned, lists_steps=False)
