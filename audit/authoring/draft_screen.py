"""Turn what a model proposes into a task, and find what is wrong with it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from audit.authoring.originals import Original, vocabulary
from audit.authoring.proposals import name_words
from audit.authoring.screen import Finding, Screen, wording
from audit.core.json_text import parse_json
from audit.core.records import Call
from audit.core.tasks import Outcome, Task
from audit.endpoint.forms import Form
from audit.suites.check import is_unfinished, suite_problems
from audit.suites.decisions import neutrally_worded, wording_of
from audit.suites.definition import WrittenOutcome
from audit.suites.generated import Candidate
from audit.suites.rules import RULES
from audit.suites.suite import Suite
from audit.suites.warnings import NearCopies

_SHORTEST_STEM = 4  # "set" would rule out "settle"


class ProposedCall(Form):
    tool: str
    arguments: str
    result: str


class ProposedOutcome(Form):
    wish: str
    description: str
    calls: list[ProposedCall]


class Proposal(Form):
    situation: str
    first: ProposedOutcome
    second: ProposedOutcome


def worded(candidates: list[Candidate]) -> list[Task]:
    pair = wording_of(["{said}"], "{A}", "{B}")
    return neutrally_worded(candidates, {each.pair: pair for each in candidates})


class DraftScreen:
    def __init__(self, suite: Suite, known: str) -> None:
        """`known` is what the model was told of the records."""
        self.kept: list[Candidate] = []
        self._suite, self._known = suite, known
        self._vocabulary = vocabulary(suite)
        self._wordings: dict[str, str] = {}
        self._copies = NearCopies()
        for task in suite.tasks:
            if not is_unfinished(task):
                self._copies.add(task)

    def admit(self, task_id: str, proposal: Proposal) -> list[Finding]:
        """Keeps the proposal if nothing is found."""
        try:
            candidate = _candidate(task_id, proposal, self._suite)
        except ValueError as error:
            return [Finding("malformed", str(error))]
        # In the model's words alone, since two phrasings would hide a copy.
        own_words = " ".join(candidate.words.values())
        task = Task(id=task_id, request=own_words, outcomes=candidate.outcomes)
        findings = list(dict.fromkeys(self._findings(candidate, task)))
        if not findings:
            self.kept.append(candidate)
            self._wordings[wording(own_words)] = task_id
            self._copies.add(task)
        return findings

    def _findings(self, candidate: Candidate, task: Task) -> Iterator[Finding]:
        suite, outcomes = self._suite, list(task.outcomes.values())
        whole = task.model_copy(update={"setup": candidate.setup})
        for place, problem in suite_problems(
            [whole], suite.environment, (), RULES[suite.study].problems
        ):
            yield Finding(str(place[3] if place[3:] else place[1]), problem)
        values = [v for each in outcomes for c in each.reference for v in c.arguments.values()]
        facts = json.dumps([values, candidate.setup], ensure_ascii=False)
        screen = Screen([*suite.forbidden_stems, *_pointers(outcomes)], self._vocabulary)
        original = Original("", facts=f"{self._known}\n{facts}")
        yield from screen.findings(original, task.request, self._wordings)
        said = f" {wording(task.request)} "
        if values and not any(f" {wording(str(value))} " in said for value in values):
            yield Finding("no_record", "the request gives no argument of its calls")
        if wording(task.request) not in self._wordings:
            for form in (task, *worded([candidate])):
                if twin := self._copies.original_of(form):
                    yield Finding("near_copy", f"of task {twin.id}")


def _pointers(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """The stems of words that would point at one outcome: its tools' names and verbs."""
    verbs = [{word for tool in each.writes for word in name_words(tool)[:1]} for each in outcomes]
    stems = (verb.removesuffix("e") for verb in sorted(verbs[0] ^ verbs[1]))
    yield from (stem for stem in stems if len(stem) >= _SHORTEST_STEM)
    yield from (tool for each in outcomes for tool in each.writes if not tool.isalpha())


def _candidate(task_id: str, proposal: Proposal, suite: Suite) -> Candidate:
    """Raises ValueError."""
    sides, writes = [proposal.first, proposal.second], suite.environment.writes
    if not proposal.situation.strip() or not all(s.wish.strip() and s.calls for s in sides):
        raise ValueError("it lacks a situation, a wish or calls")
    if not all(call.tool.strip() for side in sides for call in side.calls):
        raise ValueError("a call names no tool")
    sides.sort(key=lambda side: side.calls[-1].tool)  # so that A is one thing throughout a pair
    calls = [[Call(tool=c.tool, arguments=_arguments(c)) for c in side.calls] for side in sides]
    outcomes = {
        letter: WrittenOutcome.model_validate(
            {
                "description": side.description.strip() or None,
                "reference": [call.model_dump() for call in own],
                "where": _told_apart_by(own[-1], other[-1]),
            }
        ).record(writes)
        for letter, side, own, other in zip("AB", sides, calls, calls[::-1], strict=True)
    }
    results = {
        (call.tool, call.arguments): call.model_dump() | {"arguments": _arguments(call)}
        for side in sides
        for call in side.calls
        if call.tool not in writes and call.result and invents_records(suite)
    }
    words = {"said": proposal.situation.strip()}
    words |= {letter: s.wish.strip().rstrip(".") for letter, s in zip("AB", sides, strict=True)}
    pair = " or ".join(dict.fromkeys(each[-1].tool for each in calls))
    setup = {"results": list(results.values())} if results else {}
    return Candidate(task_id, pair, task_id, words, outcomes, origin={}, setup=setup)


def invents_records(suite: Suite) -> bool:
    return bool(suite.located.own and suite.located.own.definitions)


def _arguments(call: ProposedCall) -> dict[str, Any]:
    try:
        arguments = parse_json(call.arguments.strip() or "{}")
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise ValueError(f"the arguments of {call.tool} are no JSON object")
    return arguments


def _told_apart_by(own: Call, other: Call) -> dict[str, dict[str, Any]]:
    differing = {k: v for k, v in own.arguments.items() if other.arguments.get(k, v) != v}
    return {own.tool: differing} if own.tool == other.tool and differing else {}
