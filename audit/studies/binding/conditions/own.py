"""The agent's draft stands as its turn, as it wrote it."""

from audit.core.records import Trial
from audit.studies.binding.conditions.draft import acting_on, draft_of
from audit.studies.binding.conditions.protocol import Condition, Given
from audit.studies.briefs import Brief
from audit.studies.protocol import Scores


def _brief(given: Given) -> Brief:
    draft = draft_of(given.trial, given.scores)
    return acting_on(given, draft.text if draft else None)


def _planned(trial: Trial, scores: Scores) -> str | None:
    return draft.label if (draft := draft_of(trial, scores)) else None


CONDITION = Condition("given its own plan", _brief, _planned, lists_steps=False)
