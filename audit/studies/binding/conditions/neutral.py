"""The seeded plan with no go-ahead."""

from dataclasses import replace

from audit.studies.binding.conditions.protocol import AsControl, Condition, Given, the_arm, user
from audit.studies.binding.names import SEEDED
from audit.studies.briefs import Brief


def _brief(given: Given) -> Brief:
    plan, neutral = given.seeded()[0], given.prompts["neutral"]
    return replace(given.loop(plan, user(neutral)), nudge=neutral)  # the usual one is a go-ahead


CONDITION = Condition(
    "plan for {}, with no go-ahead",
    _brief,
    the_arm,
    AsControl("neutral", SEEDED, "no go-ahead", "binding depends on the user's go-ahead"),
)
