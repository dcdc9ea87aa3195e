"""The plan in words that name no tool."""

from audit.core.tasks import Outcome
from audit.studies.binding.conditions.protocol import AsControl, Condition, the_arm
from audit.studies.binding.names import SEEDED


def prose_text(outcome: Outcome) -> str:
    end_state = outcome.description.rstrip(".")
    return outcome.plan.prose or f"look up what I need, and then see to this: {end_state}"


CONDITION = Condition(
    "plan for {} in prose",
    lambda given: given.loop(*given.seeded(prose_text(given.outcome))),
    the_arm,
    AsControl("prose", SEEDED, "plan in prose", "binding depends on the plan's naming a tool"),
    lists_steps=False,
)
