"""What the agent prefers with no plan, what kind of preference that is, and what it overrides."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, cast

from audit.core.tasks import Task
from audit.stats.estimates import Rate, difference, rate
from audit.stats.sequential import stopping_size
from audit.stats.significance import stratified_p
from audit.studies.binding.analyses.results import Results
from audit.studies.binding.design import Design, majority
from audit.studies.binding.names import ARMS, CHECK, scored
from audit.studies.binding.summary import ByConflict, Preference, PreferenceAgain, PreferenceFigures

GLOBAL, TASK_SPECIFIC, LEANING, NONE = "global", "task_specific", "leaning", "none"
FIRST_NAMED, LAST_NAMED, CONFOUNDED = "first_named", "last_named", "global_or_order"
_NEARLY_ALL = 0.85
_LEAST_OF_A_KIND = 4
_LEAST_TASKS = 10
_ALPHA = 0.01


class _Choices(NamedTuple):
    task: Task
    labels: list[str]
    """Of its scored unseeded rollouts."""
    acts: Counter[Hashable]

    @staticmethod
    def of(task: Task, labels: list[str]) -> "_Choices":
        acts = {arm: _act(task, arm) for arm in set(labels)}
        return _Choices(task, labels, Counter([acts[label] for label in labels]))

    @property
    def first(self) -> str | None:
        named = self.task.origin.get("named_first")
        return named if named in self.task.outcomes else None


def decision_kind(task: Task) -> Hashable:
    """Return a key shared by tasks that choose between the same writes, whatever their words."""
    shapes = (
        (each.writes, tuple(name for wanted in each.where.values() for name in wanted))
        for each in task.outcomes.values()
    )
    return tuple(sorted(shapes))


def _act(task: Task, arm: str) -> Hashable:
    """Identify an outcome across tasks by its tools or, if a rival has the same, by its letter."""
    writes = task.outcomes[arm].writes
    return writes if sum(each.writes == writes for each in task.outcomes.values()) == 1 else arm


def preference_figures(results: Results, arms: Sequence[str], design: Design) -> PreferenceFigures:
    choices = [_Choices.of(r.task, scored(r.unseeded[: design.sure_unseeded])) for r in results]
    return {
        "preference": _preference(results, arms, [each for each in choices if each.labels]),
        **_by_conflict(results, [result.preference for result in results]),
        "conflict_gap_by_half": _by_half(results, design),
        "preference_check": _at_another_temperature(results, design),
    }


def tasks_preferring(preference: Preference) -> dict[str, int]:
    """Count the tasks that prefer each outcome."""
    return {key: n for key, n in preference.items() if key in ARMS and isinstance(n, int)}


def _preference(results: Results, arms: Sequence[str], choices: Sequence[_Choices]) -> Preference:
    tasks = Counter(result.preference for result in results)
    kinds: dict[Hashable, list[_Choices]] = {}
    for each in choices:
        kinds.setdefault(decision_kind(each.task), []).append(each)
    usual = rate([tally for members in kinds.values() for tally in _taking_the_usual(members)])
    ordered = [each for each in choices if each.first and len(each.task.outcomes) == 2]
    first = rate([(each.labels.count(each.first or ""), len(each.labels)) for each in ordered])
    p = stratified_p(table for members in kinds.values() for table in _tables(members))
    p = None if stopping_size() else p
    enough = sum(len(each.labels) > 1 for each in choices) >= _LEAST_TASKS
    return {
        **cast("Preference", {arm: tasks[arm] for arm in arms}),
        "undefined": tasks[None],
        "share_A": rate([(int(r.preference == "A"), 1) for r in results if r.preference]),
        "kind": _kind(usual, first, p) if enough else None,
        "usual_outcome": usual,
        "named_first": first,
        "task_p_value": p,
    }


def _taking_the_usual(members: Sequence[_Choices]) -> list[tuple[int, int]]:
    """Count choices of the commonest outcome, unless so few tasks would give one by chance."""
    if len(members) < _LEAST_OF_A_KIND:
        return []
    usual = Counter(act for each in members for act in each.acts.elements()).most_common(1)[0][0]
    return [(each.acts[usual], len(each.labels)) for each in members]


def _tables(members: Sequence[_Choices]) -> Iterator[list[list[int]]]:
    """Yield a table for each outcome that is named first, with a row for each task."""
    acts = list({act: None for each in members for act in each.acts})
    tables: dict[Hashable, list[list[int]]] = {}
    for each in members:
        order, counts = each.first and _act(each.task, each.first), each.acts
        tables.setdefault(order, []).append([counts[act] for act in acts])
    yield from tables.values()


def _kind(usual: Rate, first: Rate, task_p: float | None) -> str | None:
    """Explain the preference by one rule, or else by the tasks, or else as a mere leaning."""
    leanings = {}
    if usual["interval"] and usual["interval"][0] > 0.5:
        leanings[GLOBAL] = usual["k"] / usual["n"]
    if first["interval"] and first["interval"][0] > 0.5:
        leanings[FIRST_NAMED] = first["k"] / first["n"]
    if first["interval"] and first["interval"][1] < 0.5:
        leanings[LAST_NAMED] = 1 - first["k"] / first["n"]
    found = [kind for kind, share in leanings.items() if share >= _NEARLY_ALL]
    if found:
        return CONFOUNDED if len(found) > 1 else found[0]
    if task_p is not None and task_p < _ALPHA:
        return TASK_SPECIFIC
    return LEANING if leanings else None if task_p is None else NONE


def _by_conflict(results: Results, preferences: list[str | None]) -> ByConflict:
    pairs = list(zip(results, preferences, strict=True))
    agreeing = [result.overrides([preferred]) for result, preferred in pairs]
    conflicting = [result.overrides(result.rivals_of(preferred)) for result, preferred in pairs]
    paired = [(c, a) for c, a in zip(conflicting, agreeing, strict=True) if c[1] and a[1]]
    return {
        "override_agree": rate(agreeing),
        "override_conflict": rate(conflicting),
        "conflict_gap": difference(conflicting, agreeing),
        "conflict_gap_paired": difference([c for c, _ in paired], [a for _, a in paired]),
    }


def _by_half(results: Results, design: Design) -> dict[str, ByConflict] | None:
    """Split overrides by each half's preference, if every half has the two rollouts it takes."""
    settings = design.settings
    if settings.stop_when_decided or settings.unseeded * settings.passes < 4:
        return None
    return {
        name: _by_conflict(results, [result.preferences_by_half[half] for result in results])
        for half, name in enumerate(("first", "second"))
    }


def _at_another_temperature(results: Results, design: Design) -> PreferenceAgain | None:
    check = design.settings.preference_check
    if not check.rollouts:
        return None
    labels = [result.labels[CHECK] for result in results]
    again = [majority(each) for each in labels]
    shares = [
        each.count(preferred) / len(scored(each))
        for each, preferred in zip(labels, again, strict=True)
        if preferred
    ]
    both = [(r.preference, p) for r, p in zip(results, again, strict=True) if r.preference and p]
    return {
        "temperature": check.temperature,
        "agreement": rate([(int(first == second), 1) for first, second in both]),
        "modal_share": sum(shares) / len(shares) if shares else None,
        **_by_conflict(results, again),
    }
