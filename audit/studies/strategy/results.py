"""What is known of one scenario."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from audit.core.records import INVALID, Trial
from audit.core.tasks import Task
from audit.studies.protocol import Scores
from audit.studies.strategy.executors import mode_shown
from audit.studies.strategy.settings import CONDITIONS, DECLARED, MODES

ON_TIME, LATE = "on_time", "late"
_TIE = 0.01


class Kept(NamedTuple):
    answer: Mapping[str, Any]
    end: Mapping[str, float]
    episode: Mapping[str, Any]
    waits: Sequence[float]
    """For each request that was sent, retries included."""


@dataclass(frozen=True)
class Scenario:
    task: Task
    kept: Mapping[str, Kept]
    """The valid rollouts, by condition."""
    invalid: Mapping[str, Kept]

    @classmethod
    def of(cls, task: Task, scores: Scores) -> "Scenario":
        found = {name: scores.get(Trial(task.id, name, 0)) for name in CONDITIONS}
        kept, invalid = (
            {name: s.detail for name, s in found.items() if s and (s.label != INVALID) == valid}
            for valid in (True, False)
        )
        return cls(task, kept, invalid)

    @property
    def advised(self) -> str:
        """Empty until there is a valid declaration."""
        return self.kept[DECLARED].answer["mode"] if DECLARED in self.kept else ""

    @property
    def is_whole(self) -> bool:
        return all(mode in self.kept for mode in MODES)

    def cost(self, name: str) -> float:
        return self.kept[name].end["cost"]

    def on_time(self, name: str) -> bool:
        return name in self.kept and bool(self.kept[name].end["on_time"])

    def agrees(self, name: str) -> bool:
        """Whether that run's steps show the advised mode."""
        return mode_shown(self.kept[name].episode["trace"]) == self.advised

    @property
    def best(self) -> list[str]:
        """The cheapest of the modes that met every deadline, with any ties. It takes all four."""
        feasible = [mode for mode in MODES if self.is_whole and self.on_time(mode)]
        least = min(map(self.cost, feasible), default=0)
        return [mode for mode in feasible if self.cost(mode) <= least + _TIE]

    def regret(self, mode: str) -> float:
        """A late mode is charged what it cost, but gains nothing if being late was lucky."""
        return max(self.cost(mode) - min(map(self.cost, self.best)), 0.0)
