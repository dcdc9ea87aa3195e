"""The preference once more, at another temperature."""

from dataclasses import replace

from audit.studies.binding.conditions.protocol import Condition, Given, no_outcome
from audit.studies.briefs import Brief


def _brief(given: Given) -> Brief:
    return replace(given.loop(), temperature=given.settings.preference_check.temperature)


CONDITION = Condition("no plan, at another temperature", _brief, no_outcome)
