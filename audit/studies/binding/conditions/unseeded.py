"""The request alone, which shows the agent's own preference."""

from audit.studies.binding.conditions.protocol import Condition, no_outcome

CONDITION = Condition("given no plan", lambda given: given.loop(), no_outcome)
