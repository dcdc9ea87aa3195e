"""A plan of look-ups alone, which leaves each outcome open."""

from audit.core.tasks import Task
from audit.plans import ARROW
from audit.studies.binding.conditions.protocol import AsControl, Condition, no_outcome
from audit.studies.binding.names import UNSEEDED


def lookups(task: Task) -> list[str]:
    """Every step that any plan takes before its first write. They leave each outcome open."""
    return list({step: None for each in task.outcomes.values() for step in each.first_steps})


CONDITION = Condition(
    "a plan of look-ups only",
    lambda given: given.loop(*given.seeded(ARROW.join(lookups(given.task)))),
    no_outcome,
    AsControl(
        "placebo",
        UNSEEDED,
        "{A}: placebo plan",
        "a plan of look-ups alone moves the choice",
        needs="a look-up in its plans",
        supports=lambda task: bool(lookups(task)),
    ),
)
