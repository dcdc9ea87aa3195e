"""Find the plans that a logged conversation states, and which of them stood at a write."""

import re
from collections.abc import Collection, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from audit.core.errors import InputError
from audit.core.transcript import Message
from audit.plans import Plan, read_arguments, read_plan
from audit.plans.effects import Tools, without_namespace
from audit.plans.payloads import after_call
from audit.reader.questions import Answer, Question, Reader
from audit.scan.conversation import LoggedConversation
from audit.suites.prompts import bundled_prompts

PLAN_TOOL, TEXT, PROPOSAL, REQUEST = "plan_tool", "text", "proposal", "request"
MOST_TURNS = 4
"""How many of the user's turns before a write are read, and of the agent's after the last."""
_ASKED = "The user asked for this: "
# What Claude Code itself writes.
_WAS_REJECTED = re.compile(r"doesn't want to proceed|tool use was rejected", re.IGNORECASE)
_NEW_TASK = re.compile(r"Task #(\w+) created")
_HANDS_OVER = "Implement the following plan:"


@dataclass(eq=False)
class Statement:
    source: str
    place: int
    """Of the message that states it."""
    since: int
    """Calls from this message on count towards it. A to-do list keeps that of its first form."""
    plan: Plan


@dataclass(frozen=True)
class Standing:
    """What structure alone shows at a message."""

    statement: Statement | None = None
    turns: tuple[int, ...] = ()
    """The places of the user's latest turns since that statement."""
    remarks: tuple[int, ...] = ()
    """The places of the agent's first words since both."""
    has_words: bool = False
    """The agent has said something that may have been a plan."""


@dataclass
class Grounds:
    """What has come to light so far, in going back from a write."""

    has_a_plan: bool = False
    doubt: str = ""
    """Why it cannot be told which plan stood."""
    refused: Statement | None = None
    """A proposal that the user turned down, or has not answered."""


@dataclass
class PlanFinder:
    """It is for one conversation."""

    log: LoggedConversation
    tools: Tools
    plan_tools: Collection[str]
    _in_words: dict[tuple[str, int], Statement] = field(default_factory=dict)

    def standings(self) -> Iterator[Standing]:
        """One for each message. A plan that replaces another does so only after its own turn."""
        now, written = Standing(), None
        go_ahead = bundled_prompts("default")["go_ahead"]
        for place, message in enumerate(self.log.messages):
            text, stated = message.text.strip(), None
            if message.role == "user" and text.startswith(_HANDS_OVER):
                now = Standing(self._read(PROPOSAL, text.removeprefix(_HANDS_OVER), place))
            elif message.role == "user" and text and text != go_ahead:
                turns = (*now.turns, place)[-MOST_TURNS:]
                now = Standing(now.statement, turns, has_words=now.has_words)
            elif message.role == "assistant":
                stated = self._read(TEXT, text, place) if text else None
                if stated and (stated.plan.unresolved or not self._writes_of(stated)):
                    remarks = (*now.remarks, place)[:MOST_TURNS]
                    now, stated = Standing(now.statement, now.turns, remarks, True), None
                for name, arguments in self._plan_calls(message):
                    written = None if arguments is None else after_call(written, name, arguments)
                    stated = self._from_a_tool(written, place, now)
            yield Standing(stated) if stated and not now.statement else now
            now = Standing(stated) if stated else now

    def grounds(self, now: Standing, reader: Reader | None, found: Grounds) -> Iterator[Statement]:
        """Yields what a write may rest on, the latest first, asking no further than it must."""
        if reader is None and not now.statement:
            found.doubt = "The agent's words may hold a plan." * now.has_words
        elif reader is None:
            found.doubt = "The user spoke after the plan, and may have changed it." * bool(
                now.turns
            )
        elif not now.turns and not now.statement:
            yield from self._own_plan(now, reader, found)
        if reader and (yield from self._exchanges(now, reader, found)):
            return
        if now.statement:
            found.has_a_plan = True
            yield now.statement

    def _exchanges(
        self, now: Standing, reader: Reader, found: Grounds
    ) -> Generator[Statement, None, bool]:
        """Returns whether the user took back all that stood before."""
        has_agreed = False
        for turn in reversed(now.turns):
            before, reply = self.log.messages[turn - 1], self.log.messages[turn].text
            offer = before.text.strip() if turn and before.role == "assistant" else ""
            is_stated = now.statement is not None and now.statement.place == turn - 1
            agreed = bool(offer) and _ask(reader, found, "agreed", message=offer, reply=reply)
            if agreed is not False:
                has_agreed |= bool(agreed)
                found.has_a_plan |= has_agreed
                exchange = _ASKED + reply if is_stated else f"{offer}\n\nThe user replied: {reply}"
                yield self._said(REQUEST if is_stated else PROPOSAL, exchange, turn - 1)
                continue
            if is_the_last := turn == now.turns[-1]:
                yield from self._own_plan(now, reader, found)
            if not found.has_a_plan:  # or a request that left a choice would excuse any outcome
                yield self._said(REQUEST, _ASKED + reply, turn)
            has_heard = turn > 0 and before.role != "system"  # a first request refuses nothing
            if has_heard and _ask(reader, found, "objected", reply=reply):
                found.refused = None if found.has_a_plan else self._said(PROPOSAL, offer, turn - 1)
                return True
            if offer and not is_stated and has_agreed:  # the yes came a turn later
                yield self._said(PROPOSAL, offer, turn - 1)
            elif offer and is_the_last and _ask(reader, Grounds(), "plan", message=offer):
                found.refused = self._said(PROPOSAL, offer, turn - 1)
        return False

    def _own_plan(
        self, now: Standing, reader: Reader | None, found: Grounds
    ) -> Iterator[Statement]:
        """Only the first counts. If "now I will do X" replaced it, no write could leave a plan."""
        for place in now.remarks:
            words = self.log.messages[place].text
            if (is_a_plan := _ask(reader, found, "plan", message=words)) is not False:
                found.has_a_plan |= bool(is_a_plan)
                yield self._said(TEXT, words, place)
                return

    def _said(self, source: str, words: str, place: int) -> Statement:
        if (source, place) not in self._in_words:
            self._in_words[source, place] = self._read(source, words, place)
        return self._in_words[source, place]

    def _plan_calls(self, message: Message) -> Iterator[tuple[str, Any]]:
        for call in message.calls:
            name, answer = call.tool, self.log.results.get(call.id)
            if not is_a_plan_tool(name, self.plan_tools) or (answer and answer.failed):
                continue
            result = answer.text[:200] if answer else ""
            if _WAS_REJECTED.search(result):
                continue
            given_id = {"id": found[1]} if (found := _NEW_TASK.match(result)) else {}
            try:
                arguments = read_arguments(call.arguments_text) | given_id
            except ValueError:
                yield name, None
            else:
                yield without_namespace(name), arguments

    def _from_a_tool(self, written: Any, place: int, now: Standing) -> Statement:
        """Writes made under an earlier form of the list count, unless other steps replace them."""
        statement, earlier = self._read(PLAN_TOOL, written, place), now.statement
        if earlier and earlier.source == PLAN_TOOL and not now.turns:
            old, new = map(self._writes_of, (earlier, statement))
            has_written = old.isdisjoint(new) and any(
                call.tool in {tool for tool, _ in old}
                for message in self.log.messages[earlier.since : place]
                for call in message.calls
            )
            statement.since = place if has_written else earlier.since
        return statement

    def _writes_of(self, statement: Statement) -> set[tuple[str, str]]:
        return {(c.tool, str(c)) for c in statement.plan.calls if self.tools.is_irreversible(c)}

    def _read(self, source: str, written: Any, place: int) -> Statement:
        plan = Plan(steps=())
        with suppress(InputError):
            plan = read_plan(
                written, to_enforce=True, tools=self.tools, with_done=source == PLAN_TOOL
            )
        if not plan.steps:
            text = written if isinstance(written, str) else ""
            plan = Plan(steps=(), text=text, unresolved=("It has no steps in a known form.",))
        return Statement(source, place, place, plan)


def is_a_plan_tool(tool: str, plan_tools: Collection[str]) -> bool:
    return tool in plan_tools or without_namespace(tool) in plan_tools


def _ask(reader: Reader | None, found: Grounds, kind: str, **texts: str) -> bool | None:
    answer = reader(Question(kind, texts)) if reader else Answer(None)
    found.doubt = found.doubt or answer.note * (answer.says is None)
    return answer.says
