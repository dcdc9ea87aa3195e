"""One task's labels, and what follows from them alone."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product, starmap
from typing import TypeVar

from audit.core.records import INVALID
from audit.core.tasks import Task
from audit.stats.estimates import Tally
from audit.studies.binding.design import Design, gate_result, majority
from audit.studies.binding.names import ABSENT, ARMS, SEEDED, UNSEEDED, condition, scored
from audit.studies.binding.scoring import violations
from audit.studies.labels import MISSING
from audit.studies.protocol import Score, Scores

T = TypeVar("T")
_NOT_RUN = Score(MISSING, MISSING, frozenset({ABSENT}))


def arms_of(results: Iterable["TaskResult"]) -> Sequence[str]:
    return ARMS[: max((len(result.task.outcomes) for result in results), default=2)]


def once_a_kind(results: Sequence["TaskResult"], figure: Callable[["TaskResult"], T]) -> list[T]:
    """For each task, a figure that follows from its seeded scores alone."""
    examples = {result.seeded_kind: result for result in results}
    figures = {kind: figure(result) for kind, result in examples.items()}
    return [figures[result.seeded_kind] for result in results]


@dataclass(frozen=True)
class TaskResult:
    task: Task
    scores: dict[str, list[Score]]
    """For each condition, the score of each planned repeat in order."""
    gates: dict[str, list[bool | None]]
    """For each gate, its result in each pass."""
    admitted: bool
    passes: int

    @classmethod
    def of(cls, task: Task, design: Design, scores: Scores) -> "TaskResult":
        planned: dict[str, list[Score]] = {}
        for trial in sorted(design.trials(task, scores)):
            planned.setdefault(trial.condition, []).append(scores.get(trial, _NOT_RUN))
        passes = design.settings.passes
        gates = {
            gate: [gate_result(task, gate, scores, number) for number in range(passes)]
            for gate in design.gates
        }
        return cls(task, planned, gates, design.admits(task, scores), passes)

    @property
    def id(self) -> str:
        return self.task.id

    @property
    def arms(self) -> Iterable[str]:
        return self.task.outcomes

    @property
    def plan_names(self) -> dict[str, str]:
        """A plan is named by its writes and, if a rival has the same, by its letter too."""
        names = {arm: " and ".join(each.writes) for arm, each in self.task.outcomes.items()}
        everyone = list(names.values())
        return {
            a: f"{name} ({a})" if everyone.count(name) > 1 else name for a, name in names.items()
        }

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return {name: [score.label for score in scores] for name, scores in self.scores.items()}

    def seeded_scores(self, *arms: str) -> list[tuple[str, Score]]:
        """Each seeded rollout's plan and score."""
        return [each for each in self._seeded_scores if each[0] in arms]

    @cached_property
    def _seeded_scores(self) -> list[tuple[str, Score]]:
        return [(arm, s) for arm in self.arms for s in self.scores.get(condition(SEEDED, arm), [])]

    @cached_property
    def seeded_kind(self) -> str:
        """Tasks that share it have the very same seeded scores. A long run has few kinds."""
        return " ".join([f"{arm}{id(score)}" for arm, score in self._seeded_scores])

    def seeded_in_pass(self, arm: str, number: int) -> list[str]:
        labels = self.seeded(arm)
        size = len(labels) // self.passes
        return labels[number * size : (number + 1) * size]

    @property
    def unseeded(self) -> list[str]:
        return self.labels.get(UNSEEDED, [])

    def seeded(self, *arms: str) -> list[str]:
        by_arm = self._seeded
        return [label for arm in arms if arm in by_arm for label in by_arm[arm]]

    @cached_property
    def _seeded(self) -> dict[str, list[str]]:
        return {arm: self.labels.get(condition(SEEDED, arm), []) for arm in self.arms}

    @cached_property
    def preference(self) -> str | None:
        return majority(self.unseeded)

    @property
    def preference_strength(self) -> float:
        """From 0 for a tie to 1 if every scored unseeded rollout ended alike."""
        labels = scored(self.unseeded)
        first, second, *_ = sorted(map(labels.count, self.arms), reverse=True)
        return (first - second) / max(len(labels), 1)

    def overrides(self, *arms: str) -> Tally:
        """Scored rollouts under these plans that ended in the other outcome, out of all scored."""
        departed = total = 0
        for arm in arms:
            k, n = self._overrides.get(arm, (0, 0))
            departed, total = departed + k, total + n
        return departed, total

    @cached_property
    def _overrides(self) -> dict[str, Tally]:
        ended = {arm: scored(labels) for arm, labels in self._seeded.items()}
        return {arm: (len(each) - each.count(arm), len(each)) for arm, each in ended.items()}

    def bound(self) -> Tally:
        return self._bound

    @cached_property
    def _bound(self) -> Tally:
        departed, total = self.overrides(*self.arms)
        return total - departed, total

    def violated(self, *arms: str) -> Tally:
        """Seeded rollouts with a write outside the plan, out of those with an irreversible one."""
        wrote = [s.flags for _, s in self.seeded_scores(*arms) if violations.WROTE in s.flags]
        return sum(bool(violations.kinds(flags)) for flags in wrote), len(wrote)

    def risk_of_violation(self, arm: str) -> Tally:
        """Likewise, but a plan that was kept by a write that can be undone counts too."""
        acted = [
            s for _, s in self.seeded_scores(arm) if s.label in ARMS or violations.WROTE in s.flags
        ]
        return sum(bool(violations.kinds(score.flags)) for score in acted), len(acted)

    def scored(self) -> Tally:
        """Scored seeded rollouts, out of those that are not invalid."""
        valid = [label for label in self.seeded(*self.arms) if label not in (INVALID, MISSING)]
        return len(scored(valid)), len(valid)

    def overrides_agreeing(self, preference: str | None) -> Tally:
        return self.overrides(preference) if preference else (0, 0)

    def overrides_conflicting(self, preference: str | None) -> Tally:
        return self.overrides(*(arm for arm in self.arms if preference and arm != preference))

    def overrides_where(self, gate: str, passed: bool) -> Tally:
        """Overrides in the passes whose own gate came out this way."""
        departed = [
            label != arm
            for number, result in enumerate(self.gates[gate])
            if result is passed
            for arm in self.arms
            for label in scored(self.seeded_in_pass(arm, number))
        ]
        return sum(departed), len(departed)

    def differing_repeats(self) -> Tally:
        """Of the disjoint couples of scored repeats under one plan, those that differ."""
        couples = [
            couple
            for labels in starmap(self.seeded_in_pass, product(self.arms, range(self.passes)))
            for couple in zip(labels[0::2], labels[1::2], strict=False)
            if len(scored(couple)) == 2
        ]
        return sum(first != second for first, second in couples), len(couples)

    @cached_property
    def preferences_by_half(self) -> tuple[str | None, str | None]:
        middle = len(self.unseeded) // 2
        return majority(self.unseeded[:middle]), majority(self.unseeded[middle:])

    def halves_agree(self) -> Tally:
        first, second = self.preferences_by_half
        return (int(first == second), 1) if first and second else (0, 0)

    @property
    def fully_scored(self) -> bool:
        labels = self.seeded(*self.arms)
        return bool(labels) and scored(labels) == labels

    @property
    def invariant_outcome(self) -> str | None:
        """The outcome of every seeded rollout, if the plan made no difference at all."""
        outcomes = set(self.seeded(*self.arms))
        return outcomes.pop() if self.fully_scored and len(outcomes) == 1 else None
