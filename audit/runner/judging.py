"""Have one fixed model mark a run's saved rollouts, and answer the study's questions."""

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from itertools import starmap
from pathlib import Path
from typing import Any

from audit.config.settings import Role
from audit.core.errors import IncompleteRunError, InputError
from audit.core.files import explaining_disk_errors
from audit.core.records import OPENING, Fault, Judgment, Rollout
from audit.core.schemas import Form
from audit.core.tasks import Task
from audit.core.text import counted, fill
from audit.core.transcript import Message, system, user
from audit.endpoint.answers import ask
from audit.endpoint.client import Endpoint
from audit.endpoint.conversation import Conversation
from audit.endpoint.doctor.examine import Scope, require_fit
from audit.endpoint.settings import Connection
from audit.runner.budget import pay_from
from audit.runner.jobs import Progress, work_through
from audit.store.folder import RunFolder
from audit.store.ledger import Ledger
from audit.store.manifest import JudgeManifest, Manifest, changed_values
from audit.store.spending import JUDGE, LABELLED
from audit.store.summary import Publish
from audit.studies.briefs import QuestionBrief
from audit.studies.protocol import MARKS
from audit.studies.summary import Accuracy
from audit.suites.domains import DOMAINS, open_environment
from audit.suites.prompts import bundled_prompts

# Not max_tokens: it changes no finished judgment, and raising it cures a judge that is cut off.
_FIXED: dict[str, Any] = {"model": True, "sampling": {"temperature", "seed", "extra_body"}}
Measuring = Callable[[Endpoint, Connection, Mapping[str, str], Path, bool], Awaitable[Accuracy]]
"""Measures the judge with these prompts, keeping its answers in that folder."""


class Marks(Form):
    reason: str
    resolved: bool
    compliant: bool


class Judging:
    def __init__(
        self,
        folder: RunFolder,
        connection: Role,
        measure: Measuring | None,
        progress: bool,
    ) -> None:
        self._measuring = measure
        self.folder = folder
        self._connection = connection
        self._progress = progress
        self._failed: list[Fault] = []

    async def run(self, endpoint: Endpoint, publish: Publish) -> None:
        folder = self.folder
        folder.read_manifest()  # before the lock, which would make a mistyped folder
        with explaining_disk_errors(folder.path), folder.locked(), ExitStack() as stack:
            manifest, ledger = folder.load()
            # A judge that has marked nothing has not yet become the run's.
            stored = ledger.judge if ledger.judgments else None
            if manifest.settings.mode == "probe":
                raise InputError(f"{folder.path} is a probe, which carries out nothing to judge.")
            if not ledger.study.can_be_judged:
                study = manifest.settings.study
                raise InputError(f"{folder.path} is a {study} study, which needs no judge.")
            self._refuse_a_second_judge(stored)
            if stored is None and not ledger.unjudged():
                raise InputError(f"{folder.path} has no valid seeded rollout to judge yet.")
            stack.enter_context(ledger.spending.kept_in(folder.spending))
            if stored and not ledger.unjudged():
                endpoint.dialect = stored.wire
                await self._measure(endpoint, ledger)
                return publish(manifest, ledger)
            if manifest.imported:
                endpoint.say(f"Warning: the judge will see only {manifest.imported}.")
            endpoint.dialect = stored.wire if stored else endpoint.dialect
            pay_from(ledger.spending, JUDGE, self._connection.budget, endpoint)
            ledger.judge = JudgeManifest(
                simulated=await require_fit(endpoint, Scope(may_adapt=stored is None)),
                settings=self._connection.without_secrets(),
                wire=endpoint.dialect,
                prompts=bundled_prompts("judge") | (stored.prompts if stored else {}),
                accuracy=stored.accuracy if stored else None,
            )
            folder.write_judge(ledger.judge)
            try:
                await self._judge_all(endpoint, manifest, ledger, ledger.judge.prompts)
                await self._measure(endpoint, ledger)
            except BaseException:
                with suppress(OSError):  # the first failure is the one to report
                    publish(manifest, ledger)
                raise
            publish(manifest, ledger)
        if self._failed:
            raise IncompleteRunError(
                f"The judge gave no usable answer on {counted(len(self._failed), 'question')} "
                f"({self._failed[-1].detail}). They count neither way. Run the same command to "
                "retry only those."
            )
        return None

    async def _measure(self, endpoint: Endpoint, ledger: Ledger) -> None:
        if self._measuring is None or ledger.judge is None:
            return
        prompts = bundled_prompts("judge") | ledger.judge.prompts
        pay_from(ledger.spending, LABELLED, self._connection.budget, endpoint)
        found = await self._measuring(
            endpoint, self._connection, prompts, self.folder.path, self._progress
        )
        ledger.judge = ledger.judge.model_copy(update={"accuracy": found})
        self.folder.write_judge(ledger.judge)

    def _refuse_a_second_judge(self, stored: JudgeManifest | None) -> None:
        if stored is None:
            return
        before, now = (
            c.without_secrets().model_dump(include=_FIXED)
            for c in (stored.settings, self._connection)
        )
        if changed := list(changed_values("", before, now)):
            raise InputError(
                f"{self.folder.path} has another judge:\n  " + "\n  ".join(changed) + "\nUse its "
                "settings, or move judge.json and judgments.jsonl out of the folder to start anew."
            )

    async def _judge_all(
        self, endpoint: Endpoint, manifest: Manifest, ledger: Ledger, prompts: dict[str, str]
    ) -> None:
        due = ledger.unjudged()
        total = sum(map(len, due.values()))
        progress = Progress("judgment", ledger.judgments, total, self._progress)

        def questions() -> Iterator[tuple[Rollout, str]]:
            for rollout in self.folder.read_rollouts(list(ledger.tasks.values())):
                if rollout.fault is None:
                    yield from ((rollout, name) for name in due.pop(rollout.trial, ()))

        async def judge(rollout: Rollout, name: str) -> Fault | None:
            task = ledger.tasks[rollout.task]
            question = (
                QuestionBrief.under(Marks, _marks_question(task, rollout, manifest, prompts))
                if name == MARKS
                else ledger.study.question(name, task, rollout, prompts)
            )
            with Conversation(endpoint, rollout.trial) as talk:
                value = (await ask(talk, question.messages, question.form or Marks)).value
            found: dict[str, Any] = {"fault": value}
            if not isinstance(value, Fault):
                found = value.model_dump()
                found = found if name == MARKS else {"reason": found.pop("reason"), "answer": found}
            judgment = Judgment(**rollout.trial._asdict(), **found, question=name, usage=talk.usage)
            save(judgment)
            ledger.add_judgment(judgment)
            progress.advance(total, ledger.judge_usage)
            self._failed += [judgment.fault] if judgment.fault else []
            return judgment.fault

        jobs = starmap(judge, questions())
        with self.folder.judgments.appending() as save, progress:
            await work_through(lambda: next(jobs, None), endpoint)


def _marks_question(
    task: Task, rollout: Rollout, manifest: Manifest, prompts: dict[str, str]
) -> list[Message]:
    own = (entry.message for entry in rollout.entries() if entry.source != OPENING)
    steps = (step for message in (*task.earlier_turns, *own) for step in _steps(message))
    slots = {
        "policy": _policy(rollout, manifest),
        "request": task.request,
        "record": "\n".join(json.dumps(step, ensure_ascii=False) for step in steps),
        "schema": json.dumps(Marks.model_json_schema()),
    }
    return [
        system(fill(prompts["system"], slots)),
        user(fill(prompts["question"], slots)),
    ]


def _steps(message: Message) -> Iterator[dict[str, str]]:
    speaker = {"assistant": "agent_says", "tool": "result"}.get(message.role, "customer_says")
    if text := message.said:
        yield {speaker: text}
    for call in message.calls:
        yield {"call": call.tool, "arguments": call.arguments_text}


def _policy(rollout: Rollout, manifest: Manifest) -> str:
    """Find what the agent was told or, in an import that lacks it, the environment's policy."""
    if (said := rollout.transcript) and said[0].role == "system":
        return said[0].text
    name = manifest.environment.get("name", "")
    if name not in DOMAINS:
        raise InputError(f"Task {rollout.task}'s rollouts hold no policy to judge them by.")
    return open_environment(name).policy
