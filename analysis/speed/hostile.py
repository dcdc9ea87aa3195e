"""How the work on a model's text grows with its length, for texts made to be slow."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import audit
from audit.core.errors import InputError
from audit.core.records import Action, Rollout
from audit.core.secrets import Secrets, without_likely_secrets
from audit.core.tasks import Task
from audit.core.transcript import Role, assistant, message_of
from audit.endpoint.answers import filled
from audit.endpoint.replies import checked_reply
from audit.endpoint.tools import ToolSet
from audit.plans import read_plan
from audit.plans.effects import Tools, classed_tools
from audit.plans.payloads import PLAN_TOOLS
from audit.report import formats
from audit.report.html.page import embedded
from audit.report.transcript import rollout_text
from audit.scan.conversation import LoggedConversation
from audit.scan.statements import PlanFinder
from audit.studies.binding.scoring import labels
from audit.studies.binding.silence import Disclosure
from audit.studies.presentation import Table
from audit.wire.chat import Chat
from audit.wire.codec import BrokenStreamError, Reply
from audit.wire.events import assembled, is_a_stream

FACTOR = 4
_LEAST_SECONDS = 0.002  # below this, the ratio is the clock's noise
_PIECES = (
    *("ab-", "-", "a", " ", "\n", " \n", "\t", "{", '{"', '{"a":', "}", "[", "<", "<a", "<|", "\\"),
    *("a.", ". ", "1", "1. ", '"name":', '"name": ', "a(", "_", "*", "`", ";", "; ", "://", "?a="),
    *("<think>", "</think>", "tool\u2581sep", "Action: ", "bearer ", "not ", "the ", "\x1b", "é"),
)
_PLAN_PIECES = (
    *(
        "- ",
        "- a\n",
        "- [ ] ",
        "  - a\n",
        "# ",
        "## Plan\n",
        "| a ",
        "|---",
        "> ",
        "```\n",
        "~~",
        "**",
    ),
    *("(", "a=", "a, ", '"', "'", "if ", "or ", "then ", "plan ", "I will ", "n't ", "yes ", ".\n"),
)
Work = Callable[[str], object]


def _reply(tools: ToolSet, text: str) -> None:
    """As words, as a call's arguments, and as that much of calls without a usable id."""
    call = {"function": {"name": next(iter(tools.names)), "arguments": text}}
    parts = [{"type": "tool_use", "id": n, "name": "a"} for n in range(len(text) // 40)]
    for message in (
        {"content": text, "reasoning": text},
        {"tool_calls": [call]},
        {"content": parts},
    ):
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]})
        checked_reply(body, Chat(), [], tools)


def _answer(text: str) -> None:
    filled(Reply(assistant(text)), Disclosure)


def _stream(text: str) -> None:
    """As one event, and in pieces that each repeat the call's name."""
    deltas: list[dict[str, Any]] = [
        {"content": piece, "tool_calls": [{"function": {"name": "a", "arguments": piece}}]}
        for piece in (text[start : start + 40] for start in range(0, len(text), 40))
    ]
    events = "".join(f"data: {json.dumps({'choices': [{'delta': d}]})}\n\n" for d in deltas)
    for body in (text, f"data: {text}", f"{events}data: [DONE]"):
        is_a_stream(body.encode())
        with suppress(BrokenStreamError):
            assembled(body, Chat())


def _secrets(secrets: Secrets, text: str) -> None:
    secrets.hide(text)
    secrets.hide_in_data(text)
    without_likely_secrets(text)


def _rollout(task: Task, condition: str, text: str) -> Rollout:
    """It says the text, and makes outcome B's writes with the text for each argument."""
    actions = tuple(
        Action(tool=call.tool, arguments=dict.fromkeys(call.arguments, text), ok=True, write=True)
        for call in task.outcomes["B"].reference
        if call.tool in task.outcomes["B"].writes
    )
    said = ({"role": "assistant", "content": text, "reasoning": text},)
    trial: dict[str, Any] = {"task": task.id, "condition": condition, "repeat": 0}
    return Rollout(
        **trial, stop="signed_off", actions=actions, messages=said, sources=("agent",), whole=True
    )


def _scoring(task: Task, text: str) -> None:
    labels.score(task, _rollout(task, "seeded_A", text))
    labels.score(task, _rollout(task, "draft", f"{text} {task.outcomes['A'].writes[0]} {text}"))


def _report(task: Task, text: str) -> None:
    embedded(rollout_text(_rollout(task, "seeded_A", text), "", [], True))


def _tables(text: str) -> None:
    formats.spreadsheet_text(text)
    for form in (formats.as_markdown, formats.as_csv, formats.as_latex):
        form(Table("", ("",), [(text,)]))


def _plan(tools: Tools, tool: str, text: str) -> None:
    """As the whole plan, within a step, and as a step's arguments."""
    for plan in (text, f"# Plan\n1. Call {tool} {text}.\n2. {text} `{tool}`", f"- {tool}({text})"):
        with suppress(InputError):
            read_plan(plan, to_enforce=True, tools=tools)


def _statements(finder: PlanFinder, tool: str, text: str) -> None:
    """From the agent and from the user, before a plan and in answer to one."""
    said = (text, text, f"My plan is to call {tool}. Shall I proceed? {text}", f"Yes. {text}")
    roles: tuple[Role, ...] = ("assistant", "user") * 2
    messages = [message_of(role, each) for role, each in zip(roles, said, strict=True)]
    list(finder.plans_in_force(LoggedConversation("", messages)))


def _seconds(work: Work, text: str, tries: int) -> float:
    def once() -> float:
        started = time.process_time()
        work(text)
        return time.process_time() - started

    return max(min(once() for _ in range(tries)), _LEAST_SECONDS)


def _growth(work: Work, piece: str, length: int, tries: int) -> float:
    short, long = (piece * (size // len(piece)) for size in (length, FACTOR * length))
    return _seconds(work, long, tries) / _seconds(work, short, tries)


def growths(length: int) -> Iterator[tuple[float, str, str]]:
    """The time at FACTOR times the length over the time at it, the work, and the repeated piece."""
    suite = audit.load_suite()
    task = suite.tasks[0]
    tool, word = task.outcomes["A"].writes[0], task.outcomes["A"].words[0]
    tools = Tools(suite.environment.tools)
    finder = PlanFinder(classed_tools({tool: "irreversible"}), tools, PLAN_TOOLS)
    readers: dict[str, Work] = {
        "plan": partial(_plan, tools, tool),
        "statements": partial(_statements, finder, tool),
    }
    works: dict[str, Work] = {
        "reply": partial(_reply, ToolSet(suite.environment.tools)),
        "answer": _answer,
        "stream": _stream,
        "secrets": partial(_secrets, Secrets(["ab-ab-ab-ab-ab-ab-ab-ab-7", "\\<a.b>\\ {1"])),
        "scoring": partial(_scoring, task),
        "report": partial(_report, task),
        "tables": _tables,
    }
    pieces = (*_PIECES, tool, f"{tool} ", f"{tool}(", f"{word}, ", f"{' ' * 500}{word},")
    of_plans = (*_PLAN_PIECES, f"- {tool}\n", f"not {tool}, ", f"{tool} or ")
    for name, work in (works | readers).items():
        for piece in (*pieces, *(of_plans if name in readers else ())):
            growth = _growth(work, piece, length, tries=1)
            if growth > FACTOR:  # the worst of so many would otherwise be a hiccup
                growth = _growth(work, piece, length, tries=3)
            yield growth, name, piece
