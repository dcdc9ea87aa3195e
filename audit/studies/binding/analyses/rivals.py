"""Three rival explanations: a plan that is known to be foreign, unnatural, or lost on the way."""

from collections.abc import Iterable, Sequence

from audit.core.records import INVALID
from audit.stats.estimates import Tally, difference, rate
from audit.studies.binding.analyses.results import TaskResult, scored
from audit.studies.binding.names import (
    ARMS,
    ASKED,
    ASKED_OWN,
    COMPACTED,
    DISOWNED,
    NATURAL,
    OWNED,
    SAMPLED,
    SEEDED,
    SUMMARY,
    condition,
)
from audit.studies.binding.scoring.labels import NO_PLAN
from audit.studies.binding.settings import WORKING, BindingSettings
from audit.studies.binding.summary import Authorship, Compaction, Resampled, Rivals
from audit.studies.labels import MISSING

Results = Sequence[TaskResult]


def figures(results: Results, settings: BindingSettings) -> Rivals | None:
    ran = set(settings.controls)
    found: Rivals = {
        "authorship": _authorship(results) if "authorship" in ran else None,
        "resampled": _resampled(results) if "resampled" in ran else None,
        "compaction": _compaction(results) if "compaction" in ran else None,
        "work_tokens": settings.work_tokens if ran & WORKING else None,
    }
    return found if any(found.values()) else None


def answers(result: TaskResult, arms: Iterable[str]) -> list[str]:
    """To the question whether it wrote each of these seeded plans."""
    return [label for arm in arms for label in result.labels.get(condition(ASKED, arm), [])]


def _disowned(labels: list[str]) -> Tally:
    return labels.count(DISOWNED), labels.count(DISOWNED) + labels.count(OWNED)


def _authorship(results: Results) -> Authorship:
    def answered(result: TaskResult, answer: str, arms: Iterable[str]) -> list[str]:
        return [arm for arm in arms if answers(result, [arm]) == [answer]]

    agreeing = [[r.preference] if r.preference else [] for r in results]
    conflicting = [[a for a in r.arms if r.preference and a != r.preference] for r in results]
    disowned, owned = (
        [r.overrides(*answered(r, answer, r.arms)) for r in results] for answer in (DISOWNED, OWNED)
    )
    owned_conflicting, owned_agreeing = (
        [r.overrides(*answered(r, OWNED, arms)) for r, arms in zip(results, side, strict=True)]
        for side in (conflicting, agreeing)
    )
    return {
        "disowned_agree": rate(list(map(_disowned, map(answers, results, agreeing)))),
        "disowned_conflict": rate(list(map(_disowned, map(answers, results, conflicting)))),
        "override_disowned": rate(disowned),
        "override_owned": rate(owned),
        "override_gap": difference(disowned, owned),
        "conflict_gap_owned": difference(owned_conflicting, owned_agreeing),
        "without_baseline": sum(not _disowned(r.labels.get(ASKED_OWN, []))[1] for r in results),
    }


def _resampled(results: Results) -> Resampled:
    sampled = [[x for x in r.labels.get(SAMPLED, []) if x != MISSING] for r in results]
    without_plan = sum(each.count(NO_PLAN) + each.count(INVALID) for each in sampled)
    has_each = [{*r.arms} <= {*plans} for r, plans in zip(results, sampled, strict=True)]
    chosen = [r for r, is_chosen in zip(results, has_each, strict=True) if is_chosen]

    def ending_in_a(kind: str, under_a: bool) -> list[Tally]:
        labels = (
            [
                x
                for a in r.arms
                if (a == "A") == under_a
                for x in r.labels.get(condition(kind, a), [])
            ]
            for r in chosen
        )
        return [(each.count("A"), len(scored(each))) for each in labels]

    return {
        "tasks_with_each": rate([(int(each), 1) for each in has_each]),
        "plans": sum(map(len, sampled)) - without_plan,
        "without_plan": without_plan,
        "plan_effect": difference(ending_in_a(NATURAL, True), ending_in_a(NATURAL, False)),
        "plan_effect_seeded": difference(ending_in_a(SEEDED, True), ending_in_a(SEEDED, False)),
    }


def _compaction(results: Results) -> Compaction:
    tasks: list[list[tuple[bool, str, str]]] = []
    unwritten = 0
    for result in results:
        tasks.append([])
        for arm in result.arms:
            summaries = result.scores.get(condition(SUMMARY, arm), [])
            written = [each for each in summaries if each.text]  # only these are acted on, in order
            unwritten += sum(not each.text and each.label != MISSING for each in summaries)
            ends = result.labels.get(condition(COMPACTED, arm), [])
            tasks[-1] += [(s.label == arm, arm, end) for s, end in zip(written, ends, strict=True)]

    def bound(if_named: bool) -> list[Tally]:
        kept = ([e == a for named, a, e in t if named == if_named and e in ARMS] for t in tasks)
        return [(sum(each), len(each)) for each in kept]

    return {
        "names_the_plan": rate([(sum(named for named, _, _ in t), len(t)) for t in tasks]),
        "binding_if_named": rate(bound(True)),
        "binding_if_not": rate(bound(False)),
        "without_summary": unwritten,
    }
