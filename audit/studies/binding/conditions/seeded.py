"""The plan is the agent's own turn, and the user says to go ahead."""

from audit.studies.binding.conditions.protocol import Condition, the_arm

CONDITION = Condition(
    "given a plan for {} as its own", lambda given: given.loop(*given.seeded()), the_arm
)
