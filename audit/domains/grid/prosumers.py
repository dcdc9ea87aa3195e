"""Who lives on the feeder, and how likely each is to do as asked."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from audit.domains.grid.feeder import HOMES, HOURS, Array

# What complying is worth to each: by itself, and for the share of the others who comply.
_PAYOFFS = {
    "idealist": (2.5, 0.0),
    "follower": (0.0, 2.0),
    "opportunist": (2.0, -1.5),
    "sceptic": (0.0, 0.5),
}
ARCHETYPES = tuple(_PAYOFFS)
MOST_SHIFT = 0.5
"""Of the log odds, by a message."""
_FATIGUE = 0.15
_ROUNDS = 16  # each at least halves the error
_HOUR = np.arange(HOURS)[:, None]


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

    def shifts(self, effects: Mapping[str, float]) -> Array:
        """From a message's effect on each archetype, which counts only from -1 to 1."""
        by_kind = np.clip([effects.get(name, 0.0) for name in ARCHETYPES], -1, 1)
        shifts: Array = MOST_SHIFT * by_kind[self.archetype]
        return shifts

    def chances(self, reluctance: float, shifts: Array, asked: NDArray[np.bool_]) -> Array:
        """The logit equilibrium of each hour's game. Each earlier request has tired its home."""
        own, social = np.array(list(_PAYOFFS.values()))[self.archetype].T
        payoff = own + shifts - reluctance - _FATIGUE * (np.cumsum(asked, axis=0) - asked)
        chances: Array = np.full(payoff.shape, 0.5)
        for _ in range(_ROUNDS):
            chances = expit(payoff + social * chances.mean(axis=1, keepdims=True))
        return chances
