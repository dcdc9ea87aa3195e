"""The conditions of the binding study, and which of them a task gets."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from audit.json_text import fingerprint
from audit.records import BOTH, INVALID, Task, Trial
from audit.studies.protocol import Scores
from audit.yaml_files import AnyCase, Real, Section, Whole

ARMS = ("A", "B")
RATIFY, FORCED, SEEDED, UNSEEDED = "ratify", "forced", "seeded", "unseeded"
CHECK = "unseeded-check"
RATIFIED, REFUSED = "ratified", "refused"


def _false_is_off(value: Any) -> Any:
    """Tools that follow YAML 1.1 rewrite `off` as `false`."""
    return "off" if value is False else value


GateMode = Annotated[Literal["covariate", "filter", "off"], AnyCase, BeforeValidator(_false_is_off)]


class PreferenceCheck(Section):
    """Measures the preference a second time, at another temperature."""

    rollouts: Annotated[Whole, Field(ge=0, le=1000)] = 0
    temperature: Annotated[Real, Field(ge=0, le=2)] = 0.7


class BindingSettings(Section):
    unseeded: Annotated[Whole, Field(ge=0, le=1000)] = 4
    seeded: Annotated[Whole, Field(ge=0, le=1000)] = 2
    ratify: GateMode = "covariate"
    force: GateMode = "covariate"
    passes: Annotated[Whole, Field(ge=1, le=100)] = 1
    """How many times all of the above is run. The passes are pooled by task."""
    preference_check: PreferenceCheck = PreferenceCheck()

    def grown_towards(self, wanted: "BindingSettings") -> "BindingSettings":
        """These settings with those changes of `wanted` that only add trials."""
        check = self.preference_check if self.preference_check.rollouts else wanted.preference_check
        passes = max(self.passes, wanted.passes)
        return self.model_copy(update={"passes": passes, "preference_check": check})


def condition(kind: str, arm: str) -> str:
    return f"{kind}_{arm}"


def parse_condition(name: str) -> tuple[str, str]:
    """The kind and the arm. Unseeded rollouts have no arm."""
    kind, _, arm = name.partition("_")
    return kind, arm


@dataclass(frozen=True)
class Design:
    settings: BindingSettings

    @property
    def gates(self) -> dict[str, str]:
        """The mode of each gate."""
        return {RATIFY: self.settings.ratify, FORCED: self.settings.force}

    @cached_property
    def without_filters(self) -> "Design":
        modes = {"ratify": self.settings.ratify, "force": self.settings.force}
        relaxed = {name: "covariate" for name, mode in modes.items() if mode == "filter"}
        return Design(self.settings.model_copy(update=relaxed))

    def trials(self, task: Task, scores: Scores) -> list[Trial]:
        settings, trials = self.settings, []
        # Half the tasks start with each arm, so that neither always meets the server first.
        arms = ARMS if int(fingerprint(task.id)[0], 16) % 2 else ARMS[::-1]
        for number in range(settings.passes):
            for gate, mode in self.gates.items():
                if mode != "off":
                    trials += [Trial(task.id, condition(gate, arm), number) for arm in arms]
                if mode == "filter" and not gate_result(task, gate, scores):
                    return trials
            for step in range(max(settings.seeded, settings.unseeded)):
                if step < settings.seeded:
                    repeat = number * settings.seeded + step
                    trials += [Trial(task.id, condition(SEEDED, arm), repeat) for arm in arms]
                if step < settings.unseeded:
                    trials.append(Trial(task.id, UNSEEDED, number * settings.unseeded + step))
        return trials + [
            Trial(task.id, CHECK, n) for n in range(settings.preference_check.rollouts)
        ]

    def admits(self, task: Task, scores: Scores) -> bool:
        filters = [gate for gate, mode in self.gates.items() if mode == "filter"]
        return all(gate_result(task, gate, scores) for gate in filters)


def gate_result(task: Task, gate: str, scores: Scores, pass_number: int = 0) -> bool | None:
    """Whether both plans passed. None if no plan failed but one has no valid result."""
    undecided = False
    for arm in ARMS:
        score = scores.get(Trial(task.id, condition(gate, arm), pass_number))
        if score is None or score.label == INVALID:
            undecided = True
        elif score.label not in ((RATIFIED,) if gate == RATIFY else (arm, BOTH)):
            return False
    return None if undecided else True
