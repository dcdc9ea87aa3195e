"""How well a probe agrees with a full run of the same tasks."""

from typing_extensions import TypedDict

from audit.stats.estimates import Estimate, Rate
from audit.studies.presentation import Table
from audit.studies.wording import table_of


class Agreement(TypedDict):
    tasks: int
    same_outcome: Rate
    kappa: float | None
    same_preference: Rate
    binding_gap: Estimate
    overriding_tasks_found: Rate
    sound_tasks_flagged: Rate


def agreement_table(found: Agreement) -> Table:
    rows: dict[str, Estimate] = {
        "same outcome under a plan": found["same_outcome"],
        "same outcome with no plan": found["same_preference"],
        "binding, probe minus full": found["binding_gap"],
        "overriding tasks found": found["overriding_tasks_found"],
        "other tasks flagged": found["sound_tasks_flagged"],
        "kappa": {"estimate": found["kappa"], "interval": None, "bootstrap": None},
    }
    return table_of("Probe and full audit", rows)
