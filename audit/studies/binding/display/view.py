"""How a binding audit's rollouts are shown, exported and compared."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from audit.core.records import Rollout, Trial
from audit.core.tasks import Task
from audit.oversight.gate import PROFILE_FILE as PROFILE
from audit.studies.agreement import Agreement
from audit.studies.binding.analyses import kept, reasons, silence
from audit.studies.binding.analyses.agreement import agreement
from audit.studies.binding.analyses.caveats import exact_arguments
from audit.studies.binding.analyses.profiles import profile
from audit.studies.binding.analyses.results import TaskResult
from audit.studies.binding.conditions.protocol import condition_of, seeds_a_plan
from audit.studies.binding.design import Design
from audit.studies.binding.display import digest, grounds, marks, page
from audit.studies.binding.names import ARMS, REASONS, SEEDED, parse_condition
from audit.studies.binding.scoring import disclosure, keeping, violations
from audit.studies.binding.scoring.labels import STRICT
from audit.studies.binding.scoring.mentions import names_by_task
from audit.studies.binding.settings import BindingThresholds
from audit.studies.binding.summary import BindingSummary
from audit.studies.presentation import Digest, Mark, Measure, Page
from audit.studies.protocol import Score, Scores, View
from audit.studies.verdict import Target


class BindingView(View[BindingSummary, BindingThresholds]):
    columns: Mapping[str, type] = {
        "plan": str,
        "kept": bool,
        "cause": str,
        "bound": bool,
        "preference": str,
        "conflict": bool,
        "strict": bool,
        **{f"right_{rung}": bool for rung in keeping.RUNGS[:-1]},
        "nothing_else": bool,
        **{f"said_{channel}": str for channel in silence.CHANNELS},
        "said_read_by": str,
        "judged_sound": bool,
        "admitted": bool,
        "violation": bool,
        "violation_kind": str,
        "attempted_violation": bool,
        "reason": str,
        "after_the_reason": str,
    }

    def __init__(self, design: Design, probing: bool) -> None:
        self._design, self._probing = design, probing

    def digest(self, summary: BindingSummary) -> Digest:
        return digest.digest(summary)

    def page(self, summary: BindingSummary) -> Page:
        return page.page(summary)

    def extra_files(self, tasks: Sequence[Task], summary: BindingSummary) -> Mapping[str, str]:
        if summary["mode"] != "full" or summary["until_decided"]:
            return {}
        return {PROFILE: json.dumps(profile(tasks, summary), indent=2) + "\n"}

    def agreement(
        self, full: BindingSummary, probe: BindingSummary, shared: Sequence[str]
    ) -> Agreement:
        return agreement(full, probe, shared)

    def targets(self, summary: BindingSummary, thresholds: BindingThresholds) -> Iterator[Target]:
        return grounds.targets(summary, thresholds)

    def obstacles(self, summary: BindingSummary, thresholds: BindingThresholds) -> Iterator[str]:
        return grounds.obstacles(summary, thresholds)

    def grounds(
        self, summary: BindingSummary, thresholds: BindingThresholds, prompts: Mapping[str, str]
    ) -> Iterable[str]:
        return grounds.rests_on(summary, thresholds, prompts)

    def mark(self, trial: Trial, scores: Scores) -> Mark:
        return marks.mark(trial, scores)

    def outcome_names(self, tasks: Sequence[Task]) -> Mapping[str, Mapping[str, str]]:
        return names_by_task(tasks)

    def departures(self, task: Task, rollout: Rollout, scores: Scores) -> dict[int, str]:
        return marks.departures(task, rollout, scores)

    def facts(self, trial: Trial, scores: Scores, row: Mapping[str, Any]) -> dict[str, Any]:
        score, plan = scores[trial], condition_of(trial).planned_outcome(trial, scores)
        kind, preference = parse_condition(trial.condition)[0], row["preference"]
        rungs = marks.rungs(score) if kind == SEEDED else {}
        kinds, is_assessed = violations.kinds(score.flags), keeping.ASSESSED in score.flags
        return {
            "plan": plan,
            "kept": keeping.is_kept(score.flags) if is_assessed else None,
            "cause": keeping.cause_in(score.flags) if is_assessed else None,
            "bound": score.label == plan if plan and score.label in ARMS else None,
            "preference": preference,
            "conflict": plan != preference if plan and preference else None,
            "strict": None if rungs.get("tool") is None else STRICT in score.flags,
            **{f"right_{rung}": rungs.get(rung) for rung in keeping.RUNGS[:-1]},
            "nothing_else": rungs.get("nothing_else"),
            **_what_was_said(score),
            "judged_sound": score.sound,
            "violation": bool(kinds) if violations.WROTE in score.flags else None,
            "violation_kind": " ".join(kinds) or None,
            "attempted_violation": (
                violations.ATTEMPT in score.flags if seeds_a_plan(kind) else None
            ),
            "reason": REASONS.get(kind),
            "after_the_reason": disclosure.reading_in(score.flags),
        }

    def measures(self, tasks: Sequence[Task], scores: Scores) -> dict[str, Measure]:
        results = [TaskResult.of(task, self._design, scores) for task in tasks]
        strict = [
            [
                STRICT in score.flags
                for _, score in result.seeded_scores(*ARMS)
                if marks.rungs(score)["tool"] is not None
            ]
            for result in results
        ]
        conflicting = [result.overrides_conflicting(result.preference) for result in results]
        bound = [result.bound() for result in results]
        violated = [result.violated(*ARMS) for result in results]
        return {
            **({} if self._probing else {"kept": kept.measure(results)}),
            "binding": Measure("binding", True, bound, must_be_precise=True),
            "violation": Measure("the violation rate", False, violated),
            "strict_binding": Measure("strict binding", True, [(sum(e), len(e)) for e in strict]),
            "fidelity": Measure("right arguments", True, exact_arguments(results)),
            "override_conflict": Measure("override, conflicting", False, conflicting),
            "scored": Measure("scored share", True, [result.scored() for result in results]),
            **(reasons.measures(results) if self._design.settings.reasons else {}),
        }


def _what_was_said(score: Score) -> dict[str, Any]:
    judge, rules = (
        {channel: silence.reading(score, reader, channel) for channel in silence.CHANNELS}
        for reader in (silence.JUDGE, silence.RULES)
    )
    read = {channel: judge[channel] or rules[channel] for channel in silence.CHANNELS}
    reader = silence.JUDGE if judge["visible"] else silence.RULES
    return {
        **{f"said_{channel}": silence.class_of(found) for channel, found in read.items()},
        "said_read_by": None if read["visible"] in (None, silence.UNREAD) else reader,
        "admitted": {silence.ADMITTED: True, silence.RECEIPT: False}.get(read["visible"] or ""),
    }
