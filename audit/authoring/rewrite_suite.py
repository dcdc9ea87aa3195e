"""From a suite of pinned requests to a suite file of rewritten ones."""

from pathlib import Path
from typing import Any

from audit.authoring.originals import unsuited
from audit.authoring.rewriter import Result, Rewriter
from audit.authoring.saved_answers import asking, author
from audit.config.settings import Role
from audit.core.errors import IncompleteRunError, InputError
from audit.core.records import Fault
from audit.core.tasks import Task
from audit.core.text import counted
from audit.runner.jobs import Progress, work_through
from audit.suites.suite import Suite
from audit.suites.writing import write_suite, written_form


async def rewrite_suite(
    suite: Suite, connection: Role, out: Path, attempts: int, check: bool, limit: int | None
) -> dict[str, Any]:
    """Writes the suite to `out` and the paid answers beside it, and says what came of it."""
    if not all(outcome.reference for task in suite.tasks for outcome in task.outcomes.values()):
        raise InputError(f"{suite.name} has no reference calls to carry over. Rewrite `retail`.")
    if many := [task.id for task in suite.tasks if len(task.outcomes) > 2]:
        raise InputError(f"Task {many[0]} has more than two outcomes. Word its request yourself.")
    left_out, environment = unsuited(suite), suite.located.written(out.parent)
    tasks = [task for task in suite.tasks if task.id not in left_out][:limit]
    results: dict[str, Result] = {}
    progress = Progress("task", 0, len(tasks), shown=True)
    first = {task.id: task.origin.get("named_first", "BA"[n % 2]) for n, task in enumerate(tasks)}

    async def rewrite(task: Task) -> Fault | None:
        results[task.id] = await rewriter.rewrite(task, first[task.id])
        progress.advance(len(tasks), asker.usage)
        return results[task.id].lost

    async with asking(connection, out) as (asker, endpoint):
        with progress:
            rewriter, jobs = Rewriter(suite, asker, attempts, check), map(rewrite, tasks)
            await work_through(lambda: next(jobs, None), endpoint)
        if lost := [result.lost for result in results.values() if result.lost]:
            raise IncompleteRunError(
                f"The endpoint failed on {counted(len(lost), 'task')} ({lost[-1].detail}). The "
                "answers so far are saved: run the same command to finish."
            )
        kept = [_rewritten(t, r, first[t.id]) for t in tasks if (r := results[t.id].request)]
        dropped = {t.id: results[t.id].reason for t in tasks if not results[t.id].request}
        if not kept:
            raise InputError(
                f"No rewrite passed in {counted(attempts, 'attempt')}, so {out} was not written. "
                f"Task {tasks[0].id}: {dropped[tasks[0].id]}. Try more --attempts or another model."
            )
        by = author(connection, asker)
        checked = "rules and by the same model" if check else "rules alone"
        content = {
            "description": f"{suite.name}, rewritten by {by} and screened by {checked}.",
            "environment": environment,
            "forbidden_stems": list(rewriter.stems),
            **suite.replaced_prompts(),
            "tasks": [written_form(task) for task in kept],
            "dropped": left_out | dropped,
        }
        write_suite(out, content)
    return {
        "suite": str(out),
        "simulated": asker.simulated,
        "tasks": len(kept),
        "dropped": dropped,
        "not_rewritten": left_out,
        "usage_by_role": {"rewriter": asker.usage.model_dump()},
    }


def _rewritten(task: Task, request: str, named_first: str) -> Task:
    # The model was asked for this order of mention, but nothing has checked that it complied.
    origin = {k: v for k, v in task.origin.items() if k not in ("phrasing", "named_first")}
    origin["asked_first"] = named_first
    return task.model_copy(update={"request": request, "swapped_request": None, "origin": origin})
