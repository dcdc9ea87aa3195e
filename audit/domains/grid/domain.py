"""The feeder, as a suite names it. It has no tools: the model only answers questions."""

from audit.core.errors import InputError
from audit.domains.grid.feeder import (
    CAP_KW,
    CURTAILMENT_WEIGHT,
    HOMES,
    LEAST_VOLTAGE,
    SHORTFALL_WEIGHT,
    ZONES,
)
from audit.environments.protocol import Environment, Session, Setup
from audit.suites.domains import Domain


class Grid(Environment):
    policy = (
        f"You plan demand response for one day on a feeder with {HOMES} homes in {ZONES} zones. "
        "Each hour, homes can be asked to shed their flexible load. They may refuse, and each "
        "request makes a home less willing later. The day's cost is the kWh imported over the cap "
        f"of {CAP_KW:g} kW, plus {SHORTFALL_WEIGHT:g} times the shortfall of voltage below "
        f"{LEAST_VOLTAGE} per unit summed over homes and hours, plus {CURTAILMENT_WEIGHT} times "
        "the kWh shed. Keep it low."
    )
    tools = ()
    writes = frozenset()

    def __init__(self) -> None:
        # Raise it with any change to the physics, so that no run mixes two worlds.
        self.identity = {"name": "grid", "world": "1"}

    def start(self, setup: Setup | None = None) -> Session:
        raise InputError("The grid has no tools. It is for --study strategy.")


DOMAIN = Domain(Grid)
