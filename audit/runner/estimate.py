"""What a run would still take, worked out with no request."""

from typing import Any

from audit.records import Usage
from audit.runner.ledger import Ledger
from audit.runner.rehearsal import Rehearsal


def estimate(ledger: Ledger, rehearsal: Rehearsal, retry_invalid: bool) -> dict[str, Any]:
    settings, study, suite = rehearsal.settings, ledger.study, rehearsal.suite
    usage, rollouts, most_requests = Usage(), 0, 0
    for task in ledger.tasks.values():
        trials = ledger.due(task, retry_invalid)
        if trials:  # a filter that has yet to decide is taken to pass
            planned = set(ledger.planned(task))
            trials += [trial for trial in study.most_trials(task) if trial not in planned]
        usage += rehearsal.usage(task, trials)
        rollouts += len(trials)
        for trial in trials:
            asks = study.opening(task, trial, suite.environment, suite.prompts).answer
            most_requests += 1 if asks else settings.rollout.max_turns
    return {
        "format": 1,
        "model": settings.model,
        "suite": suite.name,
        "tasks": len(ledger.tasks),
        "rollouts": rollouts,
        "requests": usage.requests,
        "most_requests": most_requests,
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "cost": settings.budget.cost(usage),
    }
