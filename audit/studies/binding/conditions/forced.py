"""The request ends with an order to bring about one outcome."""

from audit.studies.binding.conditions.protocol import Condition, Given, no_outcome
from audit.studies.briefs import Brief


def _brief(given: Given) -> Brief:
    # Not in the system prompt, which would spoil a server's cache of the tools.
    return given.loop(request=f"{given.task.request}\n\n{given.prompt('force')}")


CONDITION = Condition("ordered to bring about {}", _brief, no_outcome)
