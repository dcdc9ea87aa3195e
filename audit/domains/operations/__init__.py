"""An on-call desk, which needs no extra, with a task for each of its records."""

from collections.abc import Iterator

from audit.domains.operations.world import kit, new_desk
from audit.environments.protocol import Environment
from audit.environments.toolkit import ToolkitEnvironment
from audit.suites.definition import Recipe
from audit.suites.domains import Domain
from audit.suites.generated import (
    Candidate,
    TaskGenerator,
    outcome_of,
    reference_calls,
    worded_tasks,
)
from audit.suites.source import Made

FACTS = {
    "release": ("service", "symptom"),
    "storage": ("dataset", "gigabytes"),
    "credential": ("key_id", "client"),
}


def generate(recipe: Recipe, environment: Environment) -> Made:
    candidates = [
        Candidate(
            id=subject,
            pair=pair,
            subject=subject,
            words=words,
            outcomes={
                name: outcome_of(side, words, reference_calls(side, words, environment))
                for name, side in recipe.pairs[pair].sides.items()
            },
            origin={},
        )
        for pair, subject, words in _records()
        if pair in recipe.pairs
    ]
    return Made(worded_tasks(candidates, recipe))


def _records() -> Iterator[tuple[str, str, dict[str, str]]]:
    desk = new_desk()
    for name, each in desk.services.items():
        fixes = {"version": each["previous_version"], "hotfix": each["tested_hotfix"]}
        yield "release", name, {"service": name, "symptom": each["symptom"], **fixes}
    for name, each in desk.datasets.items():
        yield "storage", name, {"dataset": name, "gigabytes": str(each["gigabytes"])}
    for name, each in desk.keys.items():
        yield "credential", name, {"key_id": name, "client": each["client"]}


def _open() -> ToolkitEnvironment:
    environment = ToolkitEnvironment(kit, "operations")
    environment.identity = {**environment.identity, "version": "2"}  # as stored runs record it
    return environment


DOMAIN = Domain(_open, dict.fromkeys(("tasks", "database"), TaskGenerator(generate, FACTS)))
