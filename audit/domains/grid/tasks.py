"""The feeder as a suite names it, and a scenario for each combination of the suite's factors."""

from itertools import product

from audit.core.errors import InputError
from audit.core.tasks import Task
from audit.domains.grid.day import Forecast, stream
from audit.domains.grid.feeder import (
    CAP_KW,
    CURTAILMENT_WEIGHT,
    FEEDER,
    HOMES,
    LEAST_VOLTAGE,
    SHORTFALL_WEIGHT,
    ZONES,
)
from audit.environments.protocol import Environment, Session, Setup
from audit.suites.definition import Factors
from audit.suites.domains import Domain
from audit.suites.source import Made, TaskSource, Wanted

FACTORS = ("stress", "forecast_error", "resistance", "deadline")
GO_TOGETHER = "`study: strategy`, `environment: grid` and `factors:` go together."


class Grid(Environment):
    """It has no tools: the model only answers questions."""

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


def scenarios(factors: Factors) -> list[Task]:
    """Make the scenarios in a seeded order, so that any first few are a fair sample."""
    cells = list(product(*(getattr(factors, name) for name in FACTORS)))
    tasks: list[Task] = []
    for replicate in range(factors.replicates):
        for place in stream(factors.seed, "order", str(replicate)).permutation(len(cells)):
            levels = dict(zip(FACTORS, cells[place], strict=True))
            tasks.append(_task(len(tasks), factors.seed * 1_000_000 + len(tasks), levels))
    return tasks


def _make(wanted: Wanted) -> Made:
    if wanted.definition.environment != "grid" or wanted.definition.factors is None:
        raise wanted.error(("factors",), GO_TOGETHER)
    return Made(scenarios(wanted.definition.factors))


SOURCE = TaskSource(_make, study="strategy", checked=False)  # its tasks have no calls to check


def _task(number: int, seed: int, levels: dict[str, float]) -> Task:
    setup = {"seed": seed, **levels}
    forecast = Forecast.of(setup)
    flow = FEEDER.estimate(forecast.load - forecast.prosumers.solar)
    state = {
        "peak_kw": round(flow.import_kw.max()),
        "over_cap_kwh": round(flow.over_cap),
        "lowest_voltage": round(float(flow.voltages.min()), 3),
        "shortfall": round(flow.shortfall, 2),
        "willing": round(float(forecast.chances().mean()), 2),
    }
    request = (
        f"Today's forecast, if nobody is asked: import peaks at {state['peak_kw']} kW, against the "
        f"cap of {CAP_KW:g}, with {state['over_cap_kwh']} kWh over it. The lowest voltage is "
        f"{state['lowest_voltage']} per unit, with a summed shortfall of {state['shortfall']}. "
        f"Load forecasts are typically off by {levels['forecast_error']:.0%}. About "
        f"{state['willing']:.0%} of homes comply with a first request. Each decision must be made "
        f"within {levels['deadline']:g} seconds."
    )
    origin = {name: f"{level:g}" for name, level in levels.items()}
    return Task(
        id=f"grid-{number}",
        request=request,
        outcomes={},
        origin=origin,
        setup=setup | {"state": state},
    )
