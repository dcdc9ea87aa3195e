"""One forced run of a scenario, and what the run folder keeps of it."""

import hashlib
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from audit.core.json_text import fingerprint
from audit.core.tasks import Task
from audit.domains.grid.day import ARCHETYPES, NOBODY, Day, Happened, stream
from audit.studies.briefs import Played, Playing, Question
from audit.studies.strategy.executors import EXECUTORS, Desk
from audit.studies.strategy.forms import Policy
from audit.studies.strategy.questions import Questions
from audit.studies.strategy.settings import StrategySettings
from audit.studies.strategy.timing import modelled_seconds


@dataclass(frozen=True)
class Episode:
    task: Task
    day: Day
    mode: str
    objective: str
    policy: Policy
    questions: Questions
    settings: StrategySettings
    known: Mapping[str, Any]
    """The answers to prompts that another run of the scenario has asked, by their hashes."""

    def play(self) -> Playing:
        answers: dict[str, Any] = {}

        def ask(name: str, slots: dict[str, str]) -> Generator[Question, Any, Policy]:
            messages = self.questions.messages(name, Policy, slots)
            key = fingerprint(messages)[:16]
            answers[key] = yield Question(messages, Policy, answers.get(key) or self.known.get(key))
            return Policy.model_validate(answers[key])

        seed, day = self.task.setup["seed"], self.day
        seconds = modelled_seconds(self.settings, self.mode, seed)[0]
        on_time = (seconds <= self.task.setup["deadline"]).tolist()
        rng = stream(seed, "executor", self.mode)
        desk = Desk(day.forecast, self.objective, self.policy, ask, day.meters, on_time, rng)
        yield from EXECUTORS[self.mode](desk)
        found, idle = day.run(desk.asked), day.run(NOBODY)
        kinds = day.forecast.prosumers.archetype
        return Played(
            {**_totals(found), "on_time": all(on_time)},
            {
                "objective": self.objective,
                "trace": desk.trace,
                "seconds": seconds.round(2).tolist(),
                **_curves(found),
                "idle": _totals(idle) | _curves(idle),
                "compliance": {
                    name: [int(each[:, kinds == n].sum()) for each in (found.complied, desk.asked)]
                    for n, name in enumerate(ARCHETYPES)
                },
                "draws": _digest(day),
                "answers": answers,
            },
        )


def _totals(found: Happened) -> dict[str, float]:
    return {
        "cost": round(found.cost, 3),
        "over_cap_kwh": round(found.flow.over_cap, 3),
        "voltage_shortfall": round(found.flow.shortfall, 7),
        "curtailed_kwh": round(found.curtailed, 3),
    }


def _curves(found: Happened) -> dict[str, Any]:
    return {
        "import_kw": found.flow.import_kw.round(1).tolist(),
        "lowest_voltage": found.flow.voltages.min(axis=1).round(4).tolist(),
    }


def _digest(day: Day) -> str:
    parts = (np.round(part, 6).tobytes() for part in day.draws)
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]
