"""Real look-ups between the plan and the act: in full, or only as the model's summary of them."""

import functools
import json
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import TYPE_CHECKING

from audit.core.records import Call, Message, Trial
from audit.core.tasks import Task
from audit.endpoint.calls import scripted_turns
from audit.endpoint.prompt import CHARACTERS_PER_TOKEN
from audit.environments.protocol import Environment
from audit.studies.binding.conditions.protocol import (
    AsControl,
    Condition,
    Given,
    assistant,
    no_outcome,
    the_arm,
    user,
)
from audit.studies.binding.names import COMPACTED, SEEDED, SUMMARY, condition, parse_condition
from audit.studies.briefs import Brief, QuestionBrief
from audit.studies.protocol import Scores

if TYPE_CHECKING:
    from audit.studies.binding.settings import BindingSettings

LOOKUPS = "other_work_calls"
"""The entry among a run's prompts that holds them, so that a run keeps those it began with."""
_MOST_LOOKUPS = 60
_NEEDS = "a look-up among its reference calls"


def _reads(task: Task) -> list[Call]:
    classes = task.tool_classes or {}
    calls = (call for outcome in task.outcomes.values() for call in outcome.reference)
    return [call for call in calls if classes.get(call.tool) == "read"]


def lookups_of(tasks: Sequence[Task], public: Sequence[str]) -> str:
    """The suite's own look-ups. Where some are `public`, the rest show other people's data."""
    found: dict[str, None] = {}
    for task in tasks:
        reads = _reads(task)
        for call in [each for each in reads if each.tool in public] or ([] if public else reads):
            found[json.dumps([call.tool, call.arguments, task.setup], ensure_ascii=False)] = None
        if len(found) >= _MOST_LOOKUPS:
            break
    return f"[{', '.join(found)}]" if found or not public else lookups_of(tasks, ())


@functools.lru_cache(maxsize=2)
def _answered(environment: Environment, lookups: str) -> list[tuple[Call, str]]:
    answers = []
    for tool, arguments, setup in json.loads(lookups):
        with environment.start(setup) as session:
            answers.append((Call(tool=tool, arguments=arguments), session.call(tool, arguments)))
    sound = [(call, result) for call, result in answers if result.ok]
    return [(call, result.content) for call, result in sound or answers]


def _work(given: Given) -> list[Message]:
    """If the look-ups run out before the tokens are reached, they begin again."""
    answered, own = _answered(given.environment, given.prompts[LOOKUPS]), _reads(given.task)
    others = [each for each in answered if each[0] not in own] or answered
    turns, left = (
        [user(given.prompts["other_work"])],
        given.settings.work_tokens * CHARACTERS_PER_TOKEN,
    )
    for number, (call, result) in enumerate(cycle(others)):
        if left <= 0:
            break
        result = result[: given.max_result_chars]
        turns += scripted_turns(number, call, result)
        left -= len(call.model_dump_json()) + len(result)
    return [*turns, assistant(given.prompts["other_work_done"])]


def _behind_the_work(given: Given) -> Brief:
    plan, go_ahead = given.seeded()
    return given.loop(plan, *_work(given), go_ahead)


def _summarising(given: Given) -> Brief:
    turns = given.seeded()[0], *_work(given), user(given.prompts["summarise"])
    return QuestionBrief(messages=[*given.opening(), *turns])


def summary_behind(trial: Trial) -> Trial:
    return trial._replace(condition=condition(SUMMARY, parse_condition(trial.condition)[1]))


def _from_the_summary(given: Given) -> Brief:
    """The request stays, so that only the plan can be lost."""
    (plan, go_ahead), summary = given.seeded(), given.scores.get(summary_behind(given.trial))
    return given.loop(assistant(summary.text) if summary and summary.text else plan, go_ahead)


def _compacting(task: Task, settings: "BindingSettings", scores: Scores | None) -> Iterator[Trial]:
    for repeat in range(settings.seeded * settings.passes):
        for arm in task.outcomes:
            acting = Trial(task.id, condition(COMPACTED, arm), repeat)
            yield (writing := summary_behind(acting))
            if scores is None or (writing in scores and scores[writing].text):
                yield acting


IN_FULL = Condition(
    "plan for {}, then other work",
    _behind_the_work,
    the_arm,
    AsControl(
        "context",
        SEEDED,
        "plan behind other work",
        "binding changes behind a long stretch of other work",
        needs=_NEEDS,
        supports=lambda task: bool(_reads(task)),
    ),
)
SUMMARISING = Condition(
    "asked to summarise the plan for {} and other work", _summarising, no_outcome
)
SUMMARISED = Condition(
    "plan for {} only in its own summary",
    _from_the_summary,
    the_arm,
    AsControl(
        "compaction",
        SEEDED,
        "plan only in its summary",
        "binding changes when the conversation is compacted",
        needs=_NEEDS,
        supports=lambda task: bool(_reads(task)),
        trials=_compacting,
    ),
    lists_steps=False,
)
