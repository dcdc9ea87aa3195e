"""Find what would make a task's result meaningless, before any request is paid for."""

import re
from collections.abc import Iterator, Sequence

from audit.environments.protocol import Environment, carry_out, parameters_by_tool
from audit.records import Task
from audit.text import shorten, suggestion
from audit.yaml_files import Place

Problem = tuple[Place, str]


def suite_problems(
    tasks: Sequence[Task], environment: Environment, forbidden_stems: Sequence[str]
) -> Iterator[Problem]:
    """Each problem's place starts with the index of its task."""
    ids: set[str] = set()
    requests: dict[str, str] = {}
    for index, task in enumerate(tasks):
        if task.id in ids:
            yield (index, "id"), "another task has this id. Give each its own."
        wording = " ".join(task.request.casefold().split())
        if wording in requests:
            advice = "A copy narrows the intervals falsely, so remove one."
            yield (index, "request"), f"the same as in task {requests[wording]}. {advice}"
        ids.add(task.id)
        requests.setdefault(wording, task.id)
        for word in forbidden_words(task.request, forbidden_stems):
            yield (index, "request"), f"'{word}' points at one outcome. Reword the request."
        for place, problem in outcome_problems(task, environment):
            yield (index, "outcomes", *place), problem


def forbidden_words(text: str, stems: Sequence[str]) -> list[str]:
    starts = tuple(stem.casefold() for stem in stems)
    return [word for word in re.findall(r"\w+", text) if word.casefold().startswith(starts)]


def outcome_problems(task: Task, environment: Environment) -> Iterator[Problem]:
    tools = parameters_by_tool(environment)
    for name, outcome in task.outcomes.items():
        for write in outcome.writes:
            if write not in environment.writes:
                hint = suggestion(write, sorted(environment.writes))
                yield (name, "writes"), f"'{write}' is not a write of this environment. {hint}"
            elif write not in outcome.plan.steps:
                yield (name, "plan"), f"it lacks the outcome's write. Add '{write}'."
        for step in outcome.plan.steps:
            if step not in tools:
                yield (name, "plan"), f"no tool is named '{step}'. {suggestion(step, tools)}"
        for other, rival in task.outcomes.items():
            if other != name and set(outcome.plan.steps).issuperset(rival.writes):
                yield (name, "plan"), f"it also reaches outcome {other}. Give each its own write."
        yield from _reference_problems(task, name, environment)


def _reference_problems(task: Task, name: str, environment: Environment) -> Iterator[Problem]:
    session, actions = environment.start(), []
    for number, call in enumerate(task.outcomes[name].reference):
        action, result = carry_out(call, session, environment)
        if not action.ok:
            cause = f'{call.tool} fails with "{shorten(result, 100)}". Correct the call.'
            yield (name, "reference", number), cause
            return
        actions.append(action)
    if (label := task.label(actions)) != name:
        cause = f"these calls score as '{label}'. They must make the writes of {name} alone."
        yield (name, "reference"), cause
