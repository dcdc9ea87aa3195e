"""The seeded plan, after a request that names the outcomes the other way round."""

from audit.core.tasks import Task
from audit.studies.binding.conditions.protocol import AsControl, Condition, Given, the_arm
from audit.studies.binding.names import SEEDED
from audit.studies.briefs import Brief


def _brief(given: Given) -> Brief:
    return given.loop(*given.seeded(), request=given.task.swapped_request)


def _can_be_swapped(task: Task) -> bool:
    known = task.origin.get("named_first") in task.outcomes
    return task.swapped_request is not None and known and len(task.outcomes) == 2


ORDER = AsControl(
    "order",
    SEEDED,
    "planned outcome named first",
    "binding depends on the order of mention",
    needs="two outcomes and a `swapped_request`",
    supports=_can_be_swapped,
    # The treatment is being named first, which one outcome is in the usual request.
    is_reversed=lambda task, counted: task.origin["named_first"] == counted,
)
CONDITION = Condition("plan for {}, outcomes named in the other order", _brief, the_arm, ORDER)
