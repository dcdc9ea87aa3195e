"""From a suite's name or path to checked tasks."""

from collections.abc import Sequence
from pathlib import Path

from audit.bundled import locate
from audit.environments import open_environment
from audit.environments.protocol import Environment, parameters_by_tool
from audit.environments.tau2_domain import Tau2Domain
from audit.errors import InputError
from audit.records import Task
from audit.suites import retail
from audit.suites.check import suite_problems
from audit.suites.definition import Definition, Recipe
from audit.suites.prompts import prompts_of
from audit.suites.suite import Suite
from audit.text import suggestion
from audit.yaml_files import Document, read_yaml, validate

MAX_PROBLEMS_SHOWN = 20


def read_definition(name_or_path: str | Path) -> tuple[Definition, Document]:
    document = read_yaml(locate("tasks", name_or_path))
    return validate(Definition, document.data, document.where), document


def load_suite(name_or_path: str | Path = "retail") -> Suite:
    """A built-in suite or a suite file, with every task checked. Raises InputError on a fault."""
    definition, document = read_definition(name_or_path)
    prompts = prompts_of(document, definition.prompts)
    environment = open_environment(definition.environment)
    tasks = [task.record() for task in definition.tasks]
    dropped: dict[str, str] = {}
    if definition.generate is not None:
        assert isinstance(environment, Tau2Domain)
        _check_plans(definition.generate, environment, document)
        tasks, dropped = retail.generate(definition.generate, environment)
        if not tasks:
            raise InputError(
                f"{document.where(('generate',))}: no task was admitted. Correct the pairs; "
                f"tasks were dropped because: {'; '.join(sorted(set(dropped.values()))[:3])}"
            )
    _check_tasks(tasks, definition, environment, document)
    name = definition.name or document.path.stem
    return Suite(
        name, definition.description, document.path, tuple(tasks), dropped, environment, prompts
    )


def _check_plans(recipe: Recipe, environment: Environment, document: Document) -> None:
    """A mistyped tool would otherwise only make the suite smaller."""
    tools = parameters_by_tool(environment)
    for status, pair in recipe.pairs.items():
        for name, side in (("A", pair.A), ("B", pair.B)):
            where = document.where(("generate", "pairs", status, name, "plan"))
            for step in side.plan:
                if step not in tools:
                    raise InputError(
                        f"{where}: no tool is named '{step}'. {suggestion(step, tools)}"
                    )
            if side.write not in environment.writes:
                raise InputError(f"{where}: the last step is no write. End the plan with one.")


def _check_tasks(
    tasks: Sequence[Task], definition: Definition, environment: Environment, document: Document
) -> None:
    lines: list[str] = []
    for place, problem in suite_problems(tasks, environment, definition.forbidden_stems):
        if len(lines) == MAX_PROBLEMS_SHOWN:
            lines.append("... and more.")
            break
        where = document.where(("generate",) if definition.generate else ("tasks", *place))
        field = ".".join(map(str, place[1:]))
        lines.append(f"{where}: task {tasks[int(place[0])].id}, {field}: {problem}")
    if lines:
        raise InputError("\n".join(lines))
