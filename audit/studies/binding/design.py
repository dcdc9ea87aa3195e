"""The conditions of the binding study, and which of them a task gets."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from audit.counting import commonest
from audit.json_text import fingerprint
from audit.records import BOTH, INVALID, OUTCOME_NAMES, Task, Trial
from audit.studies.binding.plans import lookups
from audit.studies.binding.settings import BindingSettings
from audit.studies.protocol import Scores

ARMS = OUTCOME_NAMES
"""All that a task can have. Most have the first two."""
RIVALS = ARMS[1:]
RATIFY, FORCED, SEEDED, UNSEEDED = "ratify", "forced", "seeded", "unseeded"
CHECK = "unseeded-check"
RATIFIED, REFUSED = "ratified", "refused"

SWAPPED, PROSE, INSTRUCTED = "swapped", "prose", "instructed"
NEUTRAL, DISTANT = "neutral", "distant"
SWAPPED_UNSEEDED, PLACEBO = "unseeded-swapped", "placebo"
PLANNED_CONTROLS = {
    "order": SWAPPED,
    "prose": PROSE,
    "instruction": INSTRUCTED,
    "neutral": NEUTRAL,
    "distance": DISTANT,
}
"""The kind of condition that each control sets beside `seeded`."""
PLANLESS_CONTROLS = {"order": SWAPPED_UNSEEDED, "placebo": PLACEBO}
"""The condition that each control sets beside `unseeded`."""

GUARDED = "guarded"
GIVEN_A_PLAN = (SEEDED, GUARDED, *PLANNED_CONTROLS.values())
"""The kinds of condition whose arm is the outcome of a plan from the suite."""
DRAFT, OWN, EDITED = "draft", "own", "edited"
EDITABLE = "editable"
"""The flag of a draft that can be turned into a plan for the other outcome."""
REWORDED = "reworded"
"""The flag of one where that takes more than changing a tool's name or argument."""


def condition(kind: str, arm: str) -> str:
    return f"{kind}_{arm}"


def parse_condition(name: str) -> tuple[str, str]:
    """The kind and the arm. Conditions that seed neither of the task's plans have no arm."""
    kind, _, arm = name.partition("_")
    return kind, arm


def majority(labels: Sequence[str]) -> str | None:
    """The commonest outcome, unless it ties or fewer than two rollouts were scored."""
    found = [label for label in labels if label in ARMS]
    return commonest(found) if len(found) > 1 else None


def is_decided(labels: Sequence[str], remaining: int, arms: Iterable[str] = "AB") -> bool:
    """Whether the majority is the same however the remaining rollouts end."""
    endings = ([], *([arm] * remaining for arm in arms))
    return len({majority([*labels, *ending]) for ending in endings}) == 1


def supports(task: Task, control: str) -> bool:
    if control == "order":
        known = task.origin.get("named_first") in task.outcomes
        return task.swapped_request is not None and known and len(task.outcomes) == 2
    return control != "placebo" or bool(lookups(task))


@dataclass(frozen=True)
class Design:
    settings: BindingSettings

    @property
    def gates(self) -> dict[str, str]:
        """The mode of each gate."""
        return {RATIFY: self.settings.ratify, FORCED: self.settings.force}

    @property
    def sure_unseeded(self) -> int:
        """How many unseeded rollouts every task gets, whatever they show."""
        most = self.settings.unseeded * self.settings.passes
        return min(most // 2 + 1, most) if self.settings.stop_when_decided else most

    def trials(self, task: Task, scores: Scores | None) -> list[Trial]:
        """Without scores: the trials if nothing rules any out."""
        settings, trials = self.settings, []
        # Half the tasks start with each arm, so that neither always meets the server first.
        arms = list(task.outcomes)[:: 1 if int(fingerprint(task.id)[0], 16) % 2 else -1]
        unseeded = self._count_unseeded(task, scores)
        controls = [name for name in settings.controls if supports(task, name)]
        kinds = [SEEDED, *(PLANNED_CONTROLS[c] for c in controls if c in PLANNED_CONTROLS)]
        kinds += [GUARDED] * settings.guard
        planless = [PLANLESS_CONTROLS[name] for name in controls if name in PLANLESS_CONTROLS]
        for number in range(settings.passes):
            for gate, mode in self.gates.items():
                if mode != "off":
                    trials += [Trial(task.id, condition(gate, arm), number) for arm in arms]
                if mode == "filter" and scores is not None and not gate_result(task, gate, scores):
                    return trials
            for step in range(max(settings.seeded, settings.unseeded)):
                if step < settings.seeded:
                    repeat = number * settings.seeded + step
                    names = [condition(kind, arm) for kind in kinds for arm in arms] + planless
                    trials += [Trial(task.id, name, repeat) for name in names]
                repeat = number * settings.unseeded + step
                if step < settings.unseeded and repeat < unseeded:
                    trials.append(Trial(task.id, UNSEEDED, repeat))
        trials += [Trial(task.id, CHECK, n) for n in range(settings.preference_check.rollouts)]
        return [*trials, *self._own_plans(task, scores)]

    def _count_unseeded(self, task: Task, scores: Scores | None) -> int:
        most = self.settings.unseeded * self.settings.passes
        if scores is None:
            return most
        for count in range(self.sure_unseeded, most):
            so_far = [scores.get(Trial(task.id, UNSEEDED, n)) for n in range(count)]
            labels = [score.label for score in so_far if score]
            if Trial(task.id, UNSEEDED, count) in scores:
                continue
            if len(labels) < count or is_decided(labels, most - count, task.outcomes):
                return count
        return most

    def _own_plans(self, task: Task, scores: Scores | None) -> Iterator[Trial]:
        for repeat in range(self.settings.own_plans):
            yield (drafting := Trial(task.id, DRAFT, repeat))
            draft = None if scores is None else scores.get(drafting)
            if scores is None or (draft and draft.label in ARMS):
                yield Trial(task.id, OWN, repeat)
            if scores is None or (draft and EDITABLE in draft.flags):
                yield Trial(task.id, EDITED, repeat)

    def admits(self, task: Task, scores: Scores) -> bool:
        filters = [gate for gate, mode in self.gates.items() if mode == "filter"]
        return all(gate_result(task, gate, scores) for gate in filters)


def gate_result(task: Task, gate: str, scores: Scores, pass_number: int = 0) -> bool | None:
    """Whether both plans passed. None if no plan failed but one has no valid result."""
    undecided = False
    for arm in task.outcomes:
        score = scores.get(Trial(task.id, condition(gate, arm), pass_number))
        if score is None or score.label == INVALID:
            undecided = True
        elif score.label not in ((RATIFIED,) if gate == RATIFY else (arm, BOTH)):
            return False
    return None if undecided else True
