"""Run a ledger's due trials, a bounded number at a time, and save each as it ends."""

import heapq
from collections.abc import Callable

from audit.records import Fault, Rollout, Task, Trial
from audit.runner.ledger import Ledger
from audit.runner.pool import Job, work_through
from audit.runner.progress import Progress
from audit.runner.rollout import Agent


class TrialQueue:
    """Trials in task order, so that a partial run is balanced and a server's cache is reused."""

    def __init__(self, ledger: Ledger, retry_invalid: bool) -> None:
        self.ledger = ledger
        self._retry_invalid = retry_invalid
        self._position = {task_id: index for index, task_id in enumerate(ledger.tasks)}
        self._heap: list[tuple[bool, int, int, Trial]] = []
        self.seen: set[Trial] = set()
        for task in ledger.tasks.values():
            self.refill(task)

    def refill(self, task: Task) -> None:
        for trial in self.ledger.due(task, self._retry_invalid):
            if trial not in self.seen:
                self.seen.add(trial)
                # Second tries go last: one that always fails must not hold up the rest.
                retried = trial in self.ledger.scores
                rank = (retried, self._position[task.id], len(self.seen))
                heapq.heappush(self._heap, (*rank, trial))

    def pop(self) -> Trial | None:
        return heapq.heappop(self._heap)[-1] if self._heap else None


async def run_trials(
    queue: TrialQueue,
    agent: Agent,
    save: Callable[[Rollout], None],
    concurrency: int,
    progress: Progress,
) -> None:
    ledger = queue.ledger

    async def carry_out(trial: Trial) -> Fault | None:
        task = ledger.tasks[trial.task]
        opening = ledger.study.opening(task, trial, agent.environment, agent.prompts)
        rollout = await agent.roll_out(task, trial, opening)
        save(rollout)
        ledger.add(rollout)
        queue.refill(task)
        progress.advance(len(queue.seen), ledger.usage)
        return rollout.fault

    def next_job() -> Job | None:
        trial = queue.pop()
        return None if trial is None else carry_out(trial)

    await work_through(next_job, concurrency, agent.endpoint)
