"""What a study asks of its suites, and the prompts that it gives them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from audit.core.errors import InputError
from audit.core.files import text_or_file
from audit.core.registry import Registry
from audit.core.tasks import Task
from audit.core.text import suggestion
from audit.core.yaml_files import Document, key_form
from audit.environments.protocol import Environment
from audit.suites.check import Problem, outcome_problems
from audit.suites.definition import Definition
from audit.suites.prompts import Prompts, Slots, bundled_prompts, checked_prompt


class SuiteRules:
    prompt_slots: ClassVar[Slots] = {}
    balanced_over: ClassVar[Sequence[str]] = ("pair", "named_first", "phrasing")
    """The keys of a task's origin whose counts `tasks check` shows."""

    @classmethod
    def own_prompts(cls) -> Prompts:
        """Return the defaults of the prompts that no other study has."""
        return {}

    @classmethod
    def prepared(
        cls, tasks: list[Task], definition: Definition, environment: Environment, document: Document
    ) -> list[Task]:
        """Add to the tasks what the study needs to score them, or raise InputError."""
        return tasks

    @classmethod
    def problems(cls, task: Task, environment: Environment) -> Iterator[Problem]:
        return outcome_problems(task, environment)

    @classmethod
    def what_was_checked(cls, count: int) -> str | None:
        """Say what was checked, or return None if it was that each outcome can be reached."""
        return None


RULES: Registry[type[SuiteRules]] = Registry("studies")


def default_prompts(study: str) -> dict[str, str]:
    return bundled_prompts("default") | dict(RULES[study].own_prompts())


def prompts_of(suite: Document, replaced: Mapping[str, object], base: Prompts) -> Prompts:
    """Return `base` with a suite's replacements, passing over those for another study."""
    known = (
        {
            name: RULES[study].prompt_slots
            for study in RULES.paths
            for name in default_prompts(study)
        }
        if replaced
        else {}
    )
    prompts = dict(base)
    for key, template in replaced.items():
        name, where = key_form(key), suite.where(("prompts", key))
        if name not in known:
            raise InputError(f"{where}: {key}: unknown key. {suggestion(name, known)}")
        try:
            slots = {"system": (["policy"], []), **known[name]}
            if isinstance(template, str):
                template = text_or_file(template, suite.path.parent)
            text = checked_prompt(template, slots.get(name, ([], [])))
        except (ValueError, InputError) as error:
            raise InputError(f"{where}: {key}: {error}") from None
        if name in prompts:
            prompts[name] = text
    return prompts
