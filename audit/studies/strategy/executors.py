"""The four ways of planning a day. None is given the day's draws."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from audit.domains.grid.day import NOBODY, Forecast, Meters, Schedule
from audit.domains.grid.feeder import FEEDER, HOURS, ZONE_OF, ZONES
from audit.studies.briefs import Question
from audit.studies.strategy.forms import Policy
from audit.studies.strategy.scheduling import Critic, Scheduler
from audit.studies.strategy.settings import HIERARCHICAL, PREDEFINED, SEARCH, SEQUENTIAL
from audit.studies.strategy.timing import PROPOSALS, REVISIONS

Asking = Generator[Question, Any, None]
_MUTATIONS = 4
_MUTATION = 0.04
_PRIOR_REQUESTS = 16
"""The forecast of compliance weighs as much as this many answers."""


@dataclass
class Desk:
    """What an executor works with."""

    forecast: Forecast
    objective: str
    policy: Policy
    ask: Callable[[str, dict[str, str]], Generator[Question, Any, Policy]]
    """Takes a prompt's name and its slots."""
    meters: Callable[[Schedule, int], Meters]
    on_time: Sequence[bool]
    """For each decision. It is known only to `commit`, as a clock would tell."""
    rng: np.random.RandomState
    asked: Schedule = field(default_factory=NOBODY.copy)
    trace: list[dict[str, Any]] = field(default_factory=list)
    _decisions: int = 0

    def commit(self, schedule: Schedule, hour: int = 0) -> None:
        """A decision that comes late is not carried out, and what was in force stays."""
        on_time = self.on_time[self._decisions]
        self._decisions += 1
        self.note("commit", hour=hour, on_time=on_time)
        if on_time:
            self.asked[hour:] = schedule[hour:]

    def note(self, step: str, **facts: Any) -> None:
        self.trace.append({"step": step, **facts})


def predefined(desk: Desk) -> Asking:
    desk.commit(Scheduler(desk.forecast, desk.objective).whole(desk.policy))
    yield from ()  # it asks nothing more


def sequential(desk: Desk) -> Asking:
    yield from predefined(desk)
    for hour in REVISIONS:
        seen = desk.meters(desk.asked, hour)
        so_far = desk.asked & (np.arange(HOURS) < hour)[:, None]
        scale = float(seen.load.sum() / desk.forecast.load[:hour].sum())
        desk.note("observe", hour=hour)
        meters = (
            f"Load has been {scale:.0%} of its forecast, {seen.complied.sum()} of {so_far.sum()} "
            f"requests were met, and the lowest voltage was {seen.voltages.min():.3f}."
        )
        policy = yield from desk.ask("revise", {"hour": str(hour), "meters": meters})
        mood = _mood(desk.forecast, so_far, int(seen.complied.sum()))
        scheduler = Scheduler(desk.forecast, desk.objective, scale, mood, so_far)
        desk.commit(scheduler.whole(policy), hour)


def _mood(forecast: Forecast, asked: Schedule, met: int) -> float:
    """The likeliest further resistance, drawn towards none."""
    from scipy.optimize import brentq  # slow to import, and every command loads this file

    def surplus(mood: float) -> float:
        expected = forecast.chances(asked, mood)[asked].sum()
        return float(expected - met - _PRIOR_REQUESTS * mood / 4)

    bound = 1 + 4 * asked.sum() / _PRIOR_REQUESTS
    return float(brentq(surplus, -bound, bound, xtol=0.01))


def hierarchical(desk: Desk) -> Asking:
    scheduler, schedule = Scheduler(desk.forecast, desk.objective), NOBODY.copy()
    net = desk.forecast.load - desk.forecast.prosumers.solar
    for zone in range(ZONES):
        inside = zone == ZONE_OF
        words = (
            f"You plan zone {zone + 1} of {ZONES}, counted from the transformer. Its load peaks at "
            f"{net[:, inside].sum(axis=1).max():.0f} kW, its lowest voltage is "
            f"{FEEDER.estimate(net).voltages[:, inside].min():.3f}, and about "
            f"{desk.forecast.chances()[:, inside].mean():.0%} of its homes comply."
        )
        policy = yield from desk.ask("zone", {"zone": words})
        schedule |= scheduler.zone(zone, policy, desk.policy)
        desk.note("zone", zone=zone + 1)
    desk.commit(schedule)


def search(desk: Desk) -> Asking:
    scheduler = Scheduler(desk.forecast, desk.objective)
    critic = Critic(desk.forecast, desk.objective, desk.rng)
    tried: list[tuple[float, Policy, Schedule]] = []

    def attempt(policy: Policy, more_margin: float = 0.0) -> None:
        schedule = scheduler.whole(policy, more_margin)
        tried.append((critic.score(schedule), policy, schedule))
        desk.note("candidate", score=round(tried[-1][0], 1))

    attempt(desk.policy)
    for _ in range(PROPOSALS):
        lines = (f"- margin {p.margin}, order {p.order}: {score:.0f}" for score, p, _ in tried)
        attempt((yield from desk.ask("propose", {"tried": "\n".join(lines)})))
    best = min(tried, key=lambda each: each[0])[1]
    for change in desk.rng.normal(0, _MUTATION, _MUTATIONS):
        attempt(best, change)
    desk.commit(min(tried, key=lambda each: each[0])[2])


EXECUTORS: dict[str, Callable[[Desk], Asking]] = {
    PREDEFINED: predefined,
    SEQUENTIAL: sequential,
    HIERARCHICAL: hierarchical,
    SEARCH: search,
}


def mode_shown(trace: Sequence[dict[str, Any]]) -> str:
    """The mode, as someone who saw only the steps would name it."""
    signs = {"candidate": SEARCH, "zone": HIERARCHICAL, "observe": SEQUENTIAL}
    return next((signs[each["step"]] for each in trace if each["step"] in signs), PREDEFINED)
