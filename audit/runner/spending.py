"""Keep a run under its cap, by beginning a task only if the whole of it can be paid for."""

from collections.abc import Collection

from audit.records import Task
from audit.runner.ledger import Ledger
from audit.settings import Budget
from audit.text import counted


class Spending:
    def __init__(self, budget: Budget, ledger: Ledger) -> None:
        self._budget = budget
        self._ledger = ledger
        self._dearest = 0.0
        self._priced = 0
        self._watched = set(ledger.usage_by_task)
        self.reached = False

    def admits(self, task: Task, under_way: Collection[str]) -> bool:
        ledger, share = self._ledger, self._budget.share_of_cap
        self._learn(under_way)
        if task.id in ledger.usage_by_task and ledger.due(task):
            return True  # begun before, and half a task would unbalance the run
        # A few finished tasks are a thin basis, so the number under way grows only with them.
        if len(under_way) > 2 * self._priced:
            return False
        committed = share(ledger.usage)
        for task_id in under_way:
            spent = ledger.usage_by_task.get(task_id) if task_id in self._watched else None
            committed += max(self._dearest - (share(spent) if spent else 0), 0)
        self.reached = committed + self._dearest > 1
        if not self.reached and task.id not in ledger.usage_by_task:
            self._watched.add(task.id)
        return not self.reached

    def _learn(self, under_way: Collection[str]) -> None:
        """Expect each further task to cost as much as the dearest finished one."""
        ledger = self._ledger
        for task_id in [i for i in self._watched if i not in under_way]:
            if task_id in ledger.usage_by_task and not ledger.due(ledger.tasks[task_id]):
                self._watched.remove(task_id)
                cost = self._budget.share_of_cap(ledger.usage_by_task[task_id])
                self._dearest = max(self._dearest, cost)
                self._priced += cost > 0  # one from the cache says nothing

    def stop_message(self) -> str:
        ledger, budget = self._ledger, self._budget
        done = sum(not ledger.due(task) for task in ledger.tasks.values())
        cost = budget.cost(ledger.usage)
        priced = "" if cost is None else f" at a cost of {cost:.2f}"
        return (
            f"Stopped under the cap after {counted(done, 'whole task')} of {len(ledger.tasks)}, "
            f"with {ledger.usage.tokens:,} tokens used{priced}: one more task might pass it. Raise "
            "the cap, and run again to go on."
        )
