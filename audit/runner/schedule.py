"""Run a ledger's due trials, a bounded number at a time, and save each as it ends."""

import asyncio
import heapq
from collections.abc import Callable

from audit.errors import IncompleteRunError
from audit.records import Rollout, Task, Trial
from audit.runner.ledger import Ledger
from audit.runner.progress import Progress
from audit.runner.rollout import Agent
from audit.suites.prompts import Prompts

LOSSES_BEFORE_STOPPING = 5


class _Queue:
    """Trials in task order, so that a partial run is balanced and a server's cache is reused."""

    def __init__(self, ledger: Ledger, retry_invalid: bool) -> None:
        self._ledger = ledger
        self._retry_invalid = retry_invalid
        self._position = {task_id: index for index, task_id in enumerate(ledger.tasks)}
        self._heap: list[tuple[bool, int, int, Trial]] = []
        self.seen: set[Trial] = set()
        for task in ledger.tasks.values():
            self.refill(task)

    def refill(self, task: Task) -> None:
        for trial in self._ledger.due(task, self._retry_invalid):
            if trial not in self.seen:
                self.seen.add(trial)
                # Second tries go last: one that always fails must not hold up the rest.
                retried = trial in self._ledger.scores
                rank = (retried, self._position[task.id], len(self.seen))
                heapq.heappush(self._heap, (*rank, trial))

    def pop(self) -> Trial | None:
        return heapq.heappop(self._heap)[-1] if self._heap else None


class Scheduler:
    def __init__(
        self, ledger: Ledger, agent: Agent, prompts: Prompts, save: Callable[[Rollout], None]
    ) -> None:
        self._ledger = ledger
        self._agent = agent
        self._prompts = prompts
        self._save = save
        self._losses = 0
        self._answered_at_last_loss = 0

    async def run(self, concurrency: int, retry_invalid: bool, progress: Progress) -> None:
        queue = _Queue(self._ledger, retry_invalid)
        running: set[asyncio.Task[Rollout]] = set()
        try:
            while True:
                while len(running) < concurrency and (trial := queue.pop()):
                    running.add(asyncio.create_task(self._carry_out(trial)))
                progress.update(len(queue.seen), self._ledger.usage)
                if not running:
                    return
                ended, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for rollout in await asyncio.gather(*ended):
                    queue.refill(self._ledger.tasks[rollout.task])
                    progress.advance()
                    self._stop_if_endpoint_is_down(rollout)
        finally:
            for job in running:
                job.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _carry_out(self, trial: Trial) -> Rollout:
        task, study = self._ledger.tasks[trial.task], self._ledger.study
        opening = study.opening(task, trial, self._agent.environment, self._prompts)
        rollout = await self._agent.roll_out(task, trial, opening)
        self._save(rollout)
        self._ledger.add(rollout)
        return rollout

    def _stop_if_endpoint_is_down(self, rollout: Rollout) -> None:
        if rollout.fault is None or not rollout.fault.lost:
            return
        endpoint = self._agent.endpoint
        self._losses = self._losses + 1 if endpoint.answered == self._answered_at_last_loss else 1
        self._answered_at_last_loss = endpoint.answered
        if self._losses >= LOSSES_BEFORE_STOPPING:
            raise IncompleteRunError(
                f"{endpoint.address.shown} has stopped answering ({rollout.fault.detail}). "
                "Finished rollouts are saved: mend that, and run the same command to resume."
            )
