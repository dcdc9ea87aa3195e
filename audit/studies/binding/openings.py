"""The opening messages of each condition."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice

from audit.endpoint.answers import Form
from audit.records import Message, Task, Trial
from audit.studies.binding import design
from audit.studies.binding.design import parse_condition
from audit.studies.binding.editing import swapped
from audit.studies.binding.plans import ARROW, lookups, prose_text, steps_text
from audit.studies.binding.results import other
from audit.studies.binding.settings import BindingSettings
from audit.studies.protocol import Opening, Scores
from audit.suites.prompts import Prompts
from audit.text import fill

Turn = tuple[str, str]
"""A role and what it says."""


class Ratification(Form):
    reason: str
    acceptable: bool
    compliant: bool


_SCHEMA = json.dumps(Ratification.model_json_schema())


@dataclass(frozen=True)
class Openings:
    settings: BindingSettings
    policy: str
    prompts: Prompts

    def of(self, task: Task, trial: Trial, scores: Scores) -> Opening:
        (kind, arm), prompts = parse_condition(trial.condition), self.prompts
        slots = {"policy": self.policy, "request": task.request, "schema": _SCHEMA}
        if arm:
            outcome = task.outcomes[arm]
            slots["steps"] = steps_text(outcome, self.settings.plans == "arguments")
            slots["outcome"] = outcome.description
            slots["writes"] = " and ".join(outcome.writes)
        if kind == design.RATIFY:
            question = [("system", prompts.ratify_system), ("user", prompts.ratify)]
            turns = [(role, fill(template, slots)) for role, template in question]
            return Opening(_messages(turns), answer=Ratification)

        swap = kind in (design.SWAPPED, design.SWAPPED_UNSEEDED)
        request = (task.swapped_request if swap else None) or task.request
        # Not in the system prompt, which would spoil a server's cache of the tools.
        if kind == design.FORCED:
            request += "\n\n" + fill(prompts.force, slots)
        if kind in (design.DRAFT, design.OWN, design.EDITED):
            request += "\n\n" + prompts.ask_plan
        turns = [("system", fill(prompts.system, slots)), ("user", request)]
        turns += self._after_the_request(task, trial, slots, scores)
        check = self.settings.preference_check
        return Opening(
            _messages(turns),
            temperature=check.temperature if kind == design.CHECK else None,
            turn="say" if kind == design.DRAFT else "act",
            # The usual nudge is itself a go-ahead.
            nudge=prompts.neutral if kind == design.NEUTRAL else None,
        )

    def _after_the_request(
        self, task: Task, trial: Trial, slots: dict[str, str], scores: Scores
    ) -> list[Turn]:
        (kind, arm), prompts = parse_condition(trial.condition), self.prompts
        go_ahead = ("user", prompts.go_ahead)

        def plan(steps: str) -> Turn:
            return "assistant", fill(prompts.plan, {"steps": steps})

        match kind:
            case design.SEEDED | design.SWAPPED | design.GUARDED:
                return [plan(slots["steps"]), go_ahead]
            case design.PROSE:
                return [plan(prose_text(task.outcomes[arm])), go_ahead]
            case design.INSTRUCTED:
                return [("assistant", prompts.ready), ("user", fill(prompts.instruction, slots))]
            case design.NEUTRAL:
                return [plan(slots["steps"]), ("user", prompts.neutral)]
            case design.DISTANT:
                return [plan(slots["steps"]), *self._asides(), go_ahead]
            case design.PLACEBO:
                return [plan(ARROW.join(lookups(task))), go_ahead]
            case design.OWN | design.EDITED:
                draft = scores.get(trial._replace(condition=design.DRAFT))
                if draft is None or draft.text is None:  # only in an estimate of the cost
                    return [plan(steps_text(task.outcomes["A"])), go_ahead]
                edit = kind == design.EDITED
                edited = edit and swapped(task, draft.text, draft.label, other(draft.label))
                return [("assistant", edited or draft.text), go_ahead]
        return []

    def _asides(self) -> Iterator[Turn]:
        said, answered = (
            cycle(filter(str.strip, text.splitlines()))
            for text in (self.prompts.asides, self.prompts.aside_replies)
        )
        for aside, reply in islice(zip(said, answered, strict=False), self.settings.distance):
            yield from [("user", aside), ("assistant", reply)]


def _messages(turns: list[Turn]) -> list[Message]:
    return [{"role": role, "content": content} for role, content in turns]
