"""Have a model propose tasks from a suite's tools, and write those that pass the screen."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from audit.authoring.draft_screen import DraftScreen, Proposal, invents_records, worded
from audit.authoring.saved_answers import asking, author
from audit.config.settings import Role
from audit.core.errors import IncompleteRunError, InputError
from audit.core.records import Call, Fault, Message, Trial
from audit.core.text import counted, fill, shorten
from audit.environments.protocol import parameters_by_tool, risks
from audit.runner.asker import Asker
from audit.runner.jobs import Progress
from audit.suites.check import is_unfinished
from audit.suites.prompts import bundled_prompts
from audit.suites.suite import Suite
from audit.suites.writing import write_suite, written_form

_MOST_SHOWN = 40
_LONGEST_RESULT = 2000


async def draft_suite(
    suite: Suite, connection: Role, out: Path, count: int, attempts: int
) -> dict[str, Any]:
    if suite.study != "binding":
        raise InputError(f"{suite.name} is for the {suite.study} study. Name a binding suite.")
    suite.require_confirmed_reads()
    environment, dropped = suite.located.written(out.parent), {}
    async with asking(connection, out) as (asker, _):
        drafter = _Drafter(suite, asker, attempts)
        with Progress("task", 0, count, shown=True) as progress:
            # One at a time, since each question lists the tasks before it.
            for task_id in (f"draft-{number + 1}" for number in range(count)):
                if reason := await drafter.draft(task_id):
                    dropped[task_id] = reason
                progress.advance(count, asker.usage)
        if not drafter.screen.kept:
            raise InputError(
                f"No proposal passed in {counted(attempts, 'attempt')}, so {out} was not written. "
                f"The first: {dropped['draft-1']}. Try more --attempts or another model."
            )
        to_do = (
            f"{author(connection, asker)} wrote it, and only rules have screened it. Read each "
            "task: the policy must allow both outcomes, and both must be equally welcome."
        )
        content = {
            "description": f"A model's draft on the tools of {suite.name}.",
            "draft": to_do,
            "environment": environment,
            "forbidden_stems": list(suite.forbidden_stems),
            **suite.replaced_prompts(),
            "tasks": [written_form(task) for task in worded(drafter.screen.kept)],
            "dropped": dropped,
        }
        write_suite(out, content)
    return {
        "suite": str(out),
        "simulated": asker.simulated,
        "tasks": len(drafter.screen.kept),
        "dropped": dropped,
        "draft": to_do,
        "usage_by_role": {"drafter": asker.usage.model_dump()},
    }


class _Drafter:
    def __init__(self, suite: Suite, asker: Asker, attempts: int) -> None:
        self._asker, self._attempts = asker, attempts
        self._prompts = prompts = bundled_prompts("rewriter") | bundled_prompts("drafter")
        self._given = [task.request for task in suite.tasks if not is_unfinished(task)]
        known = "" if invents_records(suite) else "\n".join(islice(_records(suite), _MOST_SHOWN))
        self.screen = DraftScreen(suite, f"{suite.environment.policy}\n{known}")
        classes, stems = risks(suite.environment), ", ".join(suite.forbidden_stems)
        tools = (tool["function"] for tool in suite.environment.tools)
        self._slots = {
            "policy": suite.environment.policy,
            "tools": "\n".join(json.dumps({"class": classes[t["name"]], **t}) for t in tools),
            "records": known and fill(prompts["records"], {"calls": known}),
            "stems": stems and f", or a word that starts with: {stems}",
            "results": prompts["invent_results" if invents_records(suite) else "no_results"],
            "schema": json.dumps(Proposal.model_json_schema()),
        }

    async def draft(self, task_id: str) -> str | None:
        """Why it is dropped, if it is."""
        earlier = [*self._given, *(f"{c.words['said']} ({c.pair})" for c in self.screen.kept)]
        listed = "\n".join(f"- {shorten(each, 300)}" for each in earlier[-_MOST_SHOWN:])
        question = fill(self._prompts["draft"], self._slots | {"earlier": listed or "None."})
        messages: list[Message] = [{"role": "user", "content": question}]
        for attempt in range(self._attempts):
            answer = await self._asker.ask(messages, Proposal, Trial(task_id, "draft", attempt))
            if isinstance(answer, Fault):
                if answer.lost:
                    raise IncompleteRunError(
                        f"The endpoint failed on {task_id} ({answer.detail}). The answers so far "
                        "are saved: run the same command to finish."
                    )
                reason = f"no usable answer: {answer.detail}"
                continue
            if not (findings := self.screen.admit(task_id, answer)):
                return None
            reason = "; ".join(map(str, findings))
            messages = [
                *messages,
                {"role": "assistant", "content": answer.model_dump_json()},
                {"role": "user", "content": fill(self._prompts["retry"], {"findings": reason})},
            ]
        return reason


def _records(suite: Suite) -> Iterator[str]:
    """What the reads with no arguments give, and then the look-ups of the suite's tasks."""
    environment = suite.environment
    needs = parameters_by_tool(environment)
    calls = [Call(tool=tool) for tool in needs if not needs[tool]]
    for task in (each for each in suite.tasks if not (each.setup or is_unfinished(each))):
        calls += [call for outcome in task.outcomes.values() for call in outcome.reference]
    reads = {f"{c.tool}({json.dumps(c.arguments)})": c for c in calls}
    reads = {shown: call for shown, call in reads.items() if call.tool not in environment.writes}
    if not reads:
        return
    with environment.start() as session:
        for shown, call in reads.items():
            if (result := session.call(call.tool, call.arguments)).ok:
                yield f"{shown} gives: {shorten(result.content, _LONGEST_RESULT)}"
