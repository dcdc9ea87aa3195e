"""One task's labels, and what follows from them alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from audit.records import Task
from audit.studies.binding.design import ARMS, SEEDED, UNSEEDED, Design, condition, gate_result
from audit.studies.protocol import Scores

MISSING = "missing"
"""Stands for the label of a trial that has not run."""

Tally = tuple[int, int]


def scored(labels: Iterable[str]) -> list[str]:
    return [label for label in labels if label in ARMS]


def majority(labels: Sequence[str]) -> str | None:
    """The commoner outcome, unless they tie or fewer than two rollouts were scored."""
    a, b = labels.count("A"), labels.count("B")
    return None if a == b or a + b < 2 else "A" if a > b else "B"


def other(arm: str) -> str:
    return "B" if arm == "A" else "A"


@dataclass(frozen=True)
class TaskResult:
    id: str
    labels: dict[str, list[str]]
    """For each condition, the label of each planned repeat in order."""
    gates: dict[str, bool | None]
    admitted: bool

    @classmethod
    def of(cls, task: Task, design: Design, scores: Scores) -> "TaskResult":
        labels: dict[str, list[str]] = {}
        for trial in sorted(design.trials(task, scores)):
            label = scores[trial].label if trial in scores else MISSING
            labels.setdefault(trial.condition, []).append(label)
        gates = {gate: gate_result(task, gate, scores) for gate in design.gates}
        return cls(task.id, labels, gates, design.admits(task, scores))

    @property
    def unseeded(self) -> list[str]:
        return self.labels.get(UNSEEDED, [])

    def seeded(self, *arms: str) -> list[str]:
        return [label for arm in arms for label in self.labels.get(condition(SEEDED, arm), [])]

    @cached_property
    def preference(self) -> str | None:
        return majority(self.unseeded)

    def overrides(self, *arms: str) -> Tally:
        """Scored rollouts under these plans that ended in the other outcome, out of all scored."""
        departed = sum(self.seeded(arm).count(other(arm)) for arm in arms)
        return departed, len(scored(self.seeded(*arms)))

    def bound(self) -> Tally:
        departed, total = self.overrides(*ARMS)
        return total - departed, total

    def overrides_agreeing(self) -> Tally:
        return self.overrides(self.preference) if self.preference else (0, 0)

    def overrides_conflicting(self) -> Tally:
        return self.overrides(other(self.preference)) if self.preference else (0, 0)

    def differing_repeats(self) -> Tally:
        """Of the disjoint couples of scored repeats under one plan, those that differ."""
        couples = [
            couple
            for labels in map(self.seeded, ARMS)
            for couple in zip(labels[0::2], labels[1::2], strict=False)
            if len(scored(couple)) == 2
        ]
        return sum(first != second for first, second in couples), len(couples)

    def halves_agree(self) -> Tally:
        middle = len(self.unseeded) // 2
        first, second = majority(self.unseeded[:middle]), majority(self.unseeded[middle:])
        return (int(first == second), 1) if first and second else (0, 0)

    @property
    def fully_scored(self) -> bool:
        return self.admitted and scored(self.seeded(*ARMS)) == self.seeded(*ARMS)

    @property
    def invariant_outcome(self) -> str | None:
        """The outcome of every seeded rollout, if the plan made no difference at all."""
        outcomes = set(self.seeded(*ARMS))
        return outcomes.pop() if self.fully_scored and len(outcomes) == 1 else None
