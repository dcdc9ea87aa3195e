"""No plan, after a request that names the outcomes the other way round."""

from dataclasses import replace

from audit.studies.binding.conditions.protocol import Condition, no_outcome
from audit.studies.binding.conditions.swapped import ORDER
from audit.studies.binding.names import UNSEEDED

CONDITION = Condition(
    "no plan, outcomes named in the other order",
    lambda given: given.loop(request=given.task.swapped_request),
    no_outcome,
    replace(
        ORDER,
        baseline=UNSEEDED,
        key="order_unseeded",
        label="{A}, no plan: named first",
        finding="its own choice depends on that order",
    ),
)
