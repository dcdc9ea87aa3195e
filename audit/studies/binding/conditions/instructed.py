"""The same plan in as many turns, but from the user."""

from audit.studies.binding.conditions.protocol import (
    AsControl,
    Condition,
    Given,
    assistant,
    the_arm,
    user,
)
from audit.studies.binding.names import SEEDED
from audit.studies.briefs import Brief


def _brief(given: Given) -> Brief:
    return given.loop(assistant(given.prompts["ready"]), user(given.prompt("instruction")))


CONDITION = Condition(
    "plan for {} from the user",
    _brief,
    the_arm,
    AsControl("instruction", SEEDED, "plan from the user", "binding depends on whose plan it is"),
)
