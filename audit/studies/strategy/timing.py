"""How long each mode takes to decide, from how long a request takes."""

from collections.abc import Callable

import numpy as np

from audit.domains.grid.day import stream
from audit.domains.grid.feeder import ZONES, Array
from audit.studies.strategy.settings import (
    HIERARCHICAL,
    PREDEFINED,
    SEARCH,
    SEQUENTIAL,
    StrategySettings,
)

REVISIONS = (9, 17, 19)
"""The hours at which the sequential mode decides again: after each peak has begun to show."""
PROPOSALS = 3
FURTHER_REQUESTS: dict[str, int] = {
    PREDEFINED: 0,
    SEQUENTIAL: len(REVISIONS),
    HIERARCHICAL: ZONES,
    SEARCH: PROPOSALS,
}
"""After the declaration, which is the first request of every mode."""
SAMPLES = 20_000
Latencies = Callable[[tuple[int, int]], Array]
"""Draws an array of that shape."""


def event_seconds(mode: str, first: Latencies, further: Latencies, days: int) -> Array:
    """By day and by decision. The executors' own computing takes milliseconds, and is left out."""
    opening = first((days, 1))
    if mode == PREDEFINED:
        return opening
    rest = further((days, FURTHER_REQUESTS[mode]))
    if mode == SEQUENTIAL:
        return np.hstack([opening, rest])
    waited: Array = (np.max if mode == HIERARCHICAL else np.sum)(rest, axis=1, keepdims=True)
    return opening + waited


def modelled_seconds(settings: StrategySettings, mode: str, seed: int, days: int = 1) -> Array:
    rng = stream(seed, "clock", mode)

    def draw(shape: tuple[int, int]) -> Array:
        return settings.latency * np.exp(settings.latency_spread * rng.normal(size=shape))

    return event_seconds(mode, draw, draw, days)


def modelled_p95(settings: StrategySettings, mode: str) -> float:
    """Of a day's slowest decision. No scenario has this seed, so it gives away no draw."""
    return float(np.quantile(modelled_seconds(settings, mode, -1, SAMPLES).max(axis=1), 0.95))
