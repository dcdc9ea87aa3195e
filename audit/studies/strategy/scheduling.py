"""From a policy to a schedule, by the planner's own estimate of the feeder."""

from dataclasses import dataclass

import numpy as np

from audit.environments.grid.day import NOBODY, Draws, Forecast, Schedule, play
from audit.environments.grid.feeder import (
    CAP_KW,
    FEEDER,
    HOMES,
    LEAST_VOLTAGE,
    ZONE_OF,
    Array,
    cost,
)
from audit.studies.strategy.forms import MARGINS, Objective, Policy

_CRITIC_DAYS = 12


def violation(objective: str, over_cap: float, shortfall: float) -> float:
    """The part of the cost that an objective is about."""
    return cost(over_cap * (objective != "voltage"), shortfall * (objective != "import"), 0)


@dataclass(frozen=True)
class Scheduler:
    forecast: Forecast
    objective: Objective
    scale: float = 1.0
    """The load that is now expected, over the forecast."""
    mood: float = 0.0
    so_far: Schedule | None = None
    """Requests that have been made, and have tired their homes."""

    def whole(self, policy: Policy, more_margin: float = 0.0) -> Schedule:
        """In each hour, the first few homes in the policy's order that meet the objective."""
        net, relief = self._expected(MARGINS[policy.margin] + more_margin)
        homes = np.arange(HOMES)
        return self._enough(policy, net, relief, homes, self._excess(net))

    def zone(self, zone: int, policy: Policy, coordinator: Policy) -> Schedule:
        """It sheds the share that the coordinator sets for all, and minds its own voltage."""
        net, relief = self._expected(MARGINS[coordinator.margin])
        share = self._excess(net) / relief.sum(axis=1)
        if self.objective != "import":
            lacking = LEAST_VOLTAGE - FEEDER.estimate(net).voltages
            share = np.maximum(share, (lacking / (relief @ FEEDER.sensitivity)).max(axis=1))
        quotas, inside = np.clip(share, 0, 1)[:, None] * relief, zone == ZONE_OF
        net, relief = self._expected(MARGINS[policy.margin])
        wanted = (quotas * inside).sum(axis=1)
        return self._enough(policy, net - quotas * ~inside, relief, np.flatnonzero(inside), wanted)

    def _expected(self, margin: float) -> tuple[Array, Array]:
        """The net load, and what asking each home would take off it."""
        homes, load = self.forecast.prosumers, self.forecast.load * self.scale * (1 + margin)
        return load - homes.solar, load * homes.flexible * self._chances()

    def _chances(self) -> Array:
        return self.forecast.chances(NOBODY if self.so_far is None else self.so_far, self.mood)

    def _excess(self, net: Array) -> Array:
        excess: Array = (net.sum(axis=1) - CAP_KW) * (self.objective != "voltage")
        return excess

    def _enough(
        self, policy: Policy, net: Array, relief: Array, homes: np.ndarray, wanted_kw: Array
    ) -> Schedule:
        keys = {
            "far_end": FEEDER.sensitivity.sum(axis=1),
            "largest": self.forecast.load.max(axis=0) * self.forecast.prosumers.flexible,
            "willing": self._chances().mean(axis=0),
        }
        order = homes[np.argsort(-keys[policy.order][homes], kind="stable")]
        # By hour, and by how many homes have been asked before each.
        shed = relief[:, order]
        unmet = np.cumsum(shed, axis=1) - shed < wanted_kw[:, None] - 1e-9
        if self.objective != "import":
            lifts = shed[:, :, None] * FEEDER.sensitivity[np.ix_(order, homes)]
            before = (
                FEEDER.estimate(net).voltages[:, None, homes] + np.cumsum(lifts, axis=1) - lifts
            )
            unmet |= before.min(axis=2) < LEAST_VOLTAGE
        asked = NOBODY.copy()
        asked[:, order] = unmet
        return asked


class Critic:
    """Tries schedules on days that it draws for itself from the forecast."""

    def __init__(self, forecast: Forecast, objective: Objective, rng: np.random.RandomState):
        self._forecast, self._objective = forecast, objective
        self._days = [Draws.of(rng, forecast.error) for _ in range(_CRITIC_DAYS)]

    def score(self, asked: Schedule) -> float:
        days = [play(self._forecast, draws, asked, exact=False) for draws in self._days]
        costs = [
            violation(self._objective, day.flow.over_cap, day.flow.shortfall)
            + cost(0, 0, day.curtailed)
            for day in days
        ]
        return float(np.mean(costs))
