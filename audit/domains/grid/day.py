"""One day: who lives on the feeder, what a planner may know beforehand, and what then happens."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from audit.core.json_text import fingerprint
from audit.domains.grid.feeder import FEEDER, HOMES, HOURS, Array, Flow, cost

# What complying is worth to each: by itself, and for the share of the others who comply.
_PAYOFFS = {
    "idealist": (2.5, 0.0),
    "follower": (0.0, 2.0),
    "opportunist": (2.0, -1.5),
    "sceptic": (0.0, 0.5),
}
ARCHETYPES = tuple(_PAYOFFS)
_FATIGUE = 0.15
_ROUNDS = 16  # each at least halves the error
_HOUR = np.arange(HOURS)[:, None]
Schedule = NDArray[np.bool_]
"""Whether each home is asked, in each hour, to shed its flexible load."""
NOBODY: Schedule = np.zeros((HOURS, HOMES), dtype=bool)
_MOOD = 0.5
_MOST_ERROR = 1.6


def _bell(centre: Array | float, width: float) -> Array:
    curve: Array = np.exp(-0.5 * ((_HOUR - centre) / width) ** 2)
    return curve


@dataclass(frozen=True)
class Prosumers:
    load: Array
    """In kW, on a day of stress 1."""
    solar: Array
    flexible: Array
    """The share of each one's load that it can shed."""
    archetype: NDArray[np.int64]

    @classmethod
    def drawn(cls, rng: np.random.RandomState) -> "Prosumers":
        size = rng.uniform(0.6, 1.4, HOMES)
        morning, evening = (_bell(rng.normal(at, 0.8, HOMES), 1.9) for at in (7.5, 18.5))
        panels = rng.uniform(2, 6, HOMES) * (rng.uniform(size=HOMES) < 0.5)
        return cls(
            load=size / size.mean() * (0.9 + 1.5 * morning + 2.6 * evening),
            solar=panels * rng.uniform(0.2, 0.8) * _bell(12.5, 2.2),
            flexible=rng.uniform(0.2, 0.6, HOMES),
            archetype=rng.permutation(np.arange(HOMES) % len(ARCHETYPES)),
        )

    def chances(self, reluctance: float, asked: NDArray[np.bool_]) -> Array:
        """Solve each hour's game for its logit equilibrium. Each earlier request tires its home."""
        own, social = np.array(list(_PAYOFFS.values()))[self.archetype].T
        payoff = own - reluctance - _FATIGUE * (np.cumsum(asked, axis=0) - asked)
        # After an hour in which nobody was asked, the game is the same and is not solved again.
        is_new = np.append(True, asked[:-1].any(axis=1))
        payoff = payoff[is_new]
        chances: Array = np.full(payoff.shape, 0.5)
        for _ in range(_ROUNDS):
            chances = expit(payoff + social * (chances.sum(axis=1, keepdims=True) / HOMES))
        by_hour: Array = chances[np.cumsum(is_new) - 1]
        return by_hour


def stream(seed: int, *purpose: str) -> np.random.RandomState:
    """Make a generator for one purpose, of the kind whose draws numpy promises to keep."""
    return np.random.RandomState(int(fingerprint([seed, *purpose])[:8], 16))


class Draws(NamedTuple):
    """All that chance decides about a day."""

    errors: Array
    """The true load over the forecast."""
    mood: float
    """Added to everyone's resistance."""
    luck: Array
    """A home complies if this is below its chance."""

    @classmethod
    def of(cls, rng: np.random.RandomState, error: float) -> "Draws":
        # Most of a forecast's error is the weather's, which all share and which lasts.
        shared = rng.normal() * 0.9 + rng.normal(size=(HOURS, 1)) * 0.4
        errors = np.exp(error * (shared + rng.normal(size=(HOURS, HOMES))) - error**2)
        # Without a bound, a rare day would ask more of the feeder than any voltage can carry.
        bounded = np.minimum(errors, _MOST_ERROR)
        return cls(bounded, rng.normal() * _MOOD, rng.uniform(size=(HOURS, HOMES)))


@dataclass(frozen=True)
class Forecast:
    """All that is known before the day. It holds no draw."""

    prosumers: Prosumers
    load: Array
    error: float
    resistance: float

    @classmethod
    def of(cls, setup: Mapping[str, Any]) -> "Forecast":
        homes = Prosumers.drawn(stream(setup["seed"], "prosumers"))
        load = homes.load * setup["stress"]
        return cls(homes, load, setup["forecast_error"], setup["resistance"])

    def chances(self, asked: Schedule = NOBODY, mood: float = 0) -> Array:
        return self.prosumers.chances(self.resistance + mood, asked)


class Happened(NamedTuple):
    flow: Flow
    load: Array
    """Before any was shed."""
    complied: Schedule
    curtailed: float

    @property
    def cost(self) -> float:
        return cost(self.flow.over_cap, self.flow.shortfall, self.curtailed)


def play(forecast: Forecast, draws: Draws, asked: Schedule, exact: bool) -> Happened:
    """Play out a day, by the true power flow if `exact` and else by the planner's estimate."""
    load, homes = forecast.load * draws.errors, forecast.prosumers
    complied = asked & (draws.luck < forecast.chances(asked, draws.mood))
    shed = load * homes.flexible * complied
    flow = (FEEDER.solve if exact else FEEDER.estimate)(load - shed - homes.solar)
    return Happened(flow, load, complied, float(shed.sum()))


class Meters(NamedTuple):
    """What has been measured so far: each has a row for each past hour."""

    load: Array
    complied: Schedule
    voltages: Array


@dataclass(frozen=True)
class Day:
    forecast: Forecast
    draws: Draws

    @classmethod
    def of(cls, setup: Mapping[str, Any]) -> "Day":
        forecast = Forecast.of(setup)
        return cls(forecast, Draws.of(stream(setup["seed"], "truth"), forecast.error))

    def run(self, asked: Schedule) -> Happened:
        return play(self.forecast, self.draws, asked, exact=True)

    def meters(self, asked: Schedule, hour: int) -> Meters:
        found = self.run(asked)
        return Meters(found.load[:hour], found.complied[:hour], found.flow.voltages[:hour])
