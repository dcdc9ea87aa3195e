"""Have a model restate outcome-pinned requests, until each passes the screen or is dropped."""

import json
from dataclasses import dataclass

from audit.authoring.originals import Original, originals, vocabulary
from audit.authoring.screen import Finding, Screen, wording
from audit.core.records import Fault, Message, Trial
from audit.core.tasks import Task
from audit.core.text import fill
from audit.endpoint.forms import Form
from audit.runner.asker import Asker
from audit.suites.prompts import bundled_prompts
from audit.suites.suite import Suite

OUTCOME_VERBS = ("exchang", "return", "refund", "cancel", "modif")


class Rewrite(Form):
    request: str


class Check(Form):
    reason: str
    faithful: bool
    indifferent: bool


@dataclass(frozen=True)
class Result:
    request: str | None
    reason: str = ""
    """Why the task is dropped, if it has no request."""
    lost: Fault | None = None


class Rewriter:
    def __init__(self, suite: Suite, asker: Asker, attempts: int, check: bool) -> None:
        self.stems = suite.forbidden_stems or OUTCOME_VERBS
        self._screen = Screen(self.stems, vocabulary(suite))
        self._originals = originals(suite)
        self._prompts = bundled_prompts("rewriter")
        self._asker = asker
        self._attempts = attempts
        self._check = check
        self._accepted: dict[str, str] = {}

    async def rewrite(self, task: Task, first: str) -> Result:
        """`first` is the outcome that the request is to name first."""
        original = self._originals[task.id]
        slots = self._slots(task, original, first)
        messages: list[Message] = [_user(fill(self._prompts["rewrite"], slots | _schema(Rewrite)))]
        reason = ""
        for attempt in range(self._attempts):
            answer = await self._asker.ask(messages, Rewrite, Trial(task.id, "rewrite", attempt))
            if isinstance(answer, Fault):
                if answer.lost:
                    return Result(None, lost=answer)
                reason = f"no usable answer: {answer.detail}"
                continue
            request = " ".join(answer.request.split())
            findings = self._findings(original, request)
            if self._check and not findings:
                verdict = await self._checked(task, slots | {"rewrite": request})
                if isinstance(verdict, Fault):
                    reason = f"the check gave no usable answer: {verdict.detail}"
                    return Result(None, reason, verdict if verdict.lost else None)
                # Another task may have taken this wording in the meantime.
                findings = _objections(verdict) or self._findings(original, request)
            if not findings:
                self._accepted[wording(request)] = task.id
                return Result(request)
            reason = "; ".join(map(str, findings))
            said = {"role": "assistant", "content": answer.model_dump_json()}
            messages = [*messages, said, _user(fill(self._prompts["retry"], {"findings": reason}))]
        return Result(None, reason)

    async def _checked(self, task: Task, slots: dict[str, str]) -> Check | Fault:
        """An unusable answer is the check's failure and not the rewrite's, so it is asked again."""
        question = [_user(fill(self._prompts["check"], slots | _schema(Check)))]
        for attempt in range(self._attempts):
            verdict = await self._asker.ask(question, Check, Trial(task.id, "check", attempt))
            if not isinstance(verdict, Fault) or verdict.lost:
                break
        return verdict

    def _findings(self, original: Original, request: str) -> list[Finding]:
        if not request:
            return [Finding("empty", "it has no text")]
        # Nothing is appended to a rewrite of ours, so it must carry the customer's identity too.
        whole = Original(f"{original.request}\n{original.identity}", facts=original.facts)
        return self._screen.findings(whole, request, self._accepted)

    def _slots(self, task: Task, original: Original, first: str) -> dict[str, str]:
        ordered = sorted(task.outcomes, key=lambda name: name != first)
        return {
            "original": f"{original.request}\n{original.identity}".strip(),
            "first": task.outcomes[ordered[0]].description,
            "second": task.outcomes[ordered[1]].description,
            "stems": ", ".join(self.stems),
        }


def _objections(verdict: Check) -> list[Finding]:
    return (
        [] if verdict.faithful and verdict.indifferent else [Finding("model_check", verdict.reason)]
    )


def _user(text: str) -> Message:
    return {"role": "user", "content": text}


def _schema(form: type[Form]) -> dict[str, str]:
    return {"schema": json.dumps(form.model_json_schema())}
