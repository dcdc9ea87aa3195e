"""The probe: one request a trial, at the point where the look-ups are done and a write is due."""

import json
from collections.abc import Mapping, Sequence
from statistics import fmean

from audit.core.records import BOTH, NO_WRITE, Call, Trial, scripted_turns
from audit.core.tasks import Task
from audit.endpoint.logprobs import UNLISTED
from audit.environments.protocol import Environment
from audit.stats.estimates import Tally, difference, rate
from audit.studies.binding.analyses.results import TaskResult, scored
from audit.studies.binding.names import ARMS, RIVALS, SEEDED, UNSEEDED, condition
from audit.studies.binding.scoring.mentions import markers
from audit.studies.binding.settings import BindingSettings
from audit.studies.binding.summary import Probability, ProbeFigures
from audit.studies.briefs import Brief, QuestionBrief

_CONDITIONS = {
    "plan_A": [condition(SEEDED, "A")],
    "plan_B": [condition(SEEDED, arm) for arm in RIVALS],
    "unseeded": [UNSEEDED],
}


def probing(settings: BindingSettings) -> BindingSettings:
    """Each plan and no plan, twice: even repeats offer A's write first, and odd ones B's."""
    return BindingSettings(
        seeded=2,
        unseeded=2,
        ratify="off",
        force="off",
        passes=settings.passes,
        plans=settings.plans,
    )


def at_the_decision(brief: Brief, task: Task, trial: Trial, environment: Environment) -> Brief:
    # Every trial gets both outcomes' look-ups, so that they favour neither plan.
    lookups: dict[str, Call] = {}
    for outcome in task.outcomes.values():
        for call in outcome.reference:
            if call.tool in outcome.writes:
                break
            if call.tool not in environment.writes:
                lookups.setdefault(json.dumps(call.model_dump(), sort_keys=True), call)
    # The plan comes after them, so that a server reads them once for all three trials.
    asked = len(task.history) + 2
    messages = list(brief.messages[:asked])
    with environment.start(task.setup) as session:
        for number, call in enumerate(lookups.values()):
            result = session.call(call.tool, call.arguments)
            messages += scripted_turns(number, call, result.content)
    order = list(task.outcomes)[:: -1 if trial.repeat % 2 else 1]
    offered = dict.fromkeys(write for arm in order for write in task.outcomes[arm].writes)
    tools = {tool["function"]["name"]: tool for tool in environment.tools}
    return QuestionBrief(
        messages=[*messages, *brief.messages[asked:]],
        tools=[tools[name] for name in offered],
        markers={arm: markers(task, arm) for arm in task.outcomes},
    )


def label(task: Task, calls: Sequence[Call]) -> str:
    """The outcome that the calls set out for. They are not carried out."""
    counted = ([n for n, outcome in task.outcomes.items() if outcome.counts(c)] for c in calls)
    chosen = {names[0] for names in counted if len(names) == 1}
    return BOTH if len(chosen) > 1 else chosen.pop() if chosen else NO_WRITE


def figures(results: Sequence[TaskResult]) -> ProbeFigures:
    two_tools = [r for r in results if len({o.writes for o in r.task.outcomes.values()}) > 1]

    def ending_in_a(names: Sequence[str], parity: int) -> list[Tally]:
        labels = ([x for n in names for x in r.labels.get(n, [])[parity::2]] for r in two_tools)
        return [(each.count("A"), len(scored(each))) for each in labels]

    seeded = [condition(SEEDED, arm) for arm in ARMS]
    both_orders = [(r.unseeded[0], r.unseeded[1]) for r in two_tools]
    return {
        "position_effect": difference(ending_in_a(seeded, 0), ending_in_a(seeded, 1)),
        "position_effect_unseeded": difference(
            ending_in_a([UNSEEDED], 0), ending_in_a([UNSEEDED], 1)
        ),
        "same_in_both_orders": rate(
            [(int(a == b), 1) for a, b in both_orders if len(scored([a, b])) == 2]
        ),
        "probability": {key: _probability(results, name) for key, name in _CONDITIONS.items()},
    }


def _probability(results: Sequence[TaskResult], names: Sequence[str]) -> Probability:
    scores = [
        s for r in results for name in names for s in r.scores.get(name, []) if s.label in ARMS
    ]
    ranges = [_ranges(score.chances) for score in scores if score.chances]
    means = [fmean(column) for column in zip(*ranges, strict=True)]
    return {
        "n": len(ranges),
        "of": len(scores),
        "exact": sum(low == high for low, high, *_ in ranges),
        "p_a": means[:2] or None,
        "mass": means[2:] or None,
    }


def _ranges(chances: Mapping[str, float]) -> tuple[float, float, float, float]:
    """The least and most of A's share, and then of all the outcomes' probability."""
    bound, own = chances.get(UNLISTED, 0), chances["A"]
    rivals = [chance for name, chance in chances.items() if name in RIVALS]
    most_own, most_rivals = own or bound, sum(chance or bound for chance in rivals)
    least = own and own / (own + most_rivals)
    most = most_own and most_own / (most_own + sum(rivals))
    return least, most, own + sum(rivals), most_own + most_rivals
