"""Would each mode meet its deadlines at the latencies that this endpoint showed?"""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr

from audit.domains.grid.day import stream
from audit.domains.grid.feeder import Array
from audit.stats.estimates import Estimate
from audit.stats.intervals import wilson
from audit.studies.strategy.results import Scenario
from audit.studies.strategy.settings import DECLARED, MODEL, MODES, PREDEFINED
from audit.studies.strategy.summary import Live
from audit.studies.strategy.timing import SAMPLES, event_seconds

_TAIL = 0.05


def figures(scenarios: Sequence[Scenario]) -> dict[str, Live | None]:
    deadlines = sorted({each.task.setup["deadline"] for each in scenarios})
    timed = [each for each in scenarios if _waits(each, DECLARED, 0)]
    first = [t for each in timed for t in _waits(each, DECLARED, deadlines[-1])]
    found: dict[str, Live | None] = dict.fromkeys((MODEL, *MODES))
    slowest, sizes = {}, {}
    for mode in MODES:
        own = [_waits(each, mode, deadlines[-1]) for each in timed]
        sizes[mode] = len(timed) if mode == PREDEFINED else sum(map(bool, own))
        if sizes[mode]:
            slowest[mode] = _slowest(mode, first, [t for each in own for t in each])
            slack = {f"{limit:g}": limit - slowest[mode] for limit in deadlines}
            found[mode] = {
                "p95_seconds": float(np.quantile(slowest[mode], 1 - _TAIL)),
                "chance": {limit: _chance(each, sizes[mode]) for limit, each in slack.items()},
                "margin": _margin(deadlines[0] - slowest[mode], sizes[mode]),
            }
    advising = [each for each in timed if each.advised]
    if advising and all(each.advised in slowest for each in advising):
        days = np.array_split(np.arange(SAMPLES), len(advising))
        own_slack = np.concatenate(
            [
                each.task.setup["deadline"] - slowest[each.advised][part]
                for each, part in zip(advising, days, strict=True)
            ]
        )
        size = min(sizes[each.advised] for each in advising)
        found[MODEL] = {
            "p95_seconds": None,
            "chance": {"own": _chance(own_slack, size)},
            "margin": _margin(own_slack, size),
        }
    return found


def _waits(scenario: Scenario, name: str, longest_deadline: float) -> list[float]:
    """A reply from a cache has none. One that could not be used misses every deadline."""
    if name in scenario.kept:
        return list(scenario.kept[name].waits)
    waits = scenario.invalid[name].waits if name in scenario.invalid else ()
    return [*waits[:-1], waits[-1] + longest_deadline] if waits else []


def _slowest(mode: str, first: Sequence[float], further: Sequence[float]) -> Array:
    """A day's slowest decision, on many days of latencies drawn from those measured."""
    rng = stream(0, "live", mode)
    seconds = event_seconds(
        mode,
        lambda shape: rng.choice(sorted(first), shape),
        lambda shape: rng.choice(sorted(further), shape),
        SAMPLES,
    )
    slowest: Array = seconds.max(axis=1)
    return slowest


def _chance(slack: Array, scenarios: int) -> Estimate:
    """Each scenario timed one day's requests, so the draws know no more than that many days."""
    share = float((slack >= 0).mean())
    return {"estimate": share, "interval": list(wilson(share, scenarios)), "bootstrap": None}


def _margin(slack: Array, scenarios: int) -> Estimate:
    """The seconds to spare on 95% of days, between the order statistics that bound a quantile."""
    below = bdtr(np.arange(scenarios + 1), scenarios, _TAIL)
    low, high = int(np.searchsorted(below, 0.025, "right")), int(np.searchsorted(below, 0.975)) + 1
    levels = [(low - 0.5) / scenarios, (high - 0.5) / scenarios]
    interval = np.quantile(slack, levels).tolist() if low else None
    return {"estimate": float(np.quantile(slack, _TAIL)), "interval": interval, "bootstrap": None}
