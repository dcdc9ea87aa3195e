"""The study's demo: a simulated agent with set behaviour, and what an audit recovers of it."""

from audit.studies.presentation import Table
from audit.studies.protocol import Demo
from audit.studies.strategy.simulated import SimulatedPlanner
from audit.studies.strategy.summary import StrategySummary
from audit.studies.wording import UNDEFINED

PLANNER = SimulatedPlanner("stress-conditioned")


def _recovered(summary: StrategySummary) -> Table:
    row = "declarer", PLANNER.declarer, summary["declarer"] or UNDEFINED
    return Table("The simulated agent", ("", "set", "recovered"), [row])


DEMO = Demo(PLANNER, lambda chosen: chosen, _recovered)
