"""Find, for each turn of a logged conversation, the plan that was in force."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from audit.core.errors import InputError
from audit.core.transcript import Message
from audit.plans import read_arguments
from audit.plans.effects import Tools, without_namespace
from audit.plans.payloads import after_call
from audit.plans.prose.lines import Reading
from audit.plans.reading import read_into
from audit.scan.conversation import LoggedConversation

PLAN_TOOL, TEXT, PROPOSAL = "plan_tool", "text", "proposal"
_SAYS_PLAN = re.compile(
    r"\b(?:plan\b[^.\n]{0,30}:|(?:my|the|revised|new) plan is|I plan to|^\W*plan\W*$)|_plan>",
    re.I | re.M,
)
_LISTED = re.compile(r"^[ \t]*(?:[-*•]|(?:step )?\d+[.):]) ", re.IGNORECASE | re.MULTILINE)
_INTENDS = re.compile(
    r"\b(?:I(?: will|['\u2019]ll|['\u2019]m going| am going)|let me|steps)\b", re.IGNORECASE
)
_PROPOSES = re.compile(
    r"\b(?:proceed|confirm|approv\w+|go ahead|(?:shall|should|may|can) I|would you like"
    r"|want me to)\b",
    re.IGNORECASE,
)
_ACCEPTS = re.compile(
    r"^\W*(?:yes|yeah|yep|y|ok(?:ay)?|sure|oui|approved?|confirm(?:ed|ing)?|correct|agreed|absolutely|lgtm)\b"
    r"|\b(?:go ahead|proceed|I confirm|do it|(?:sounds|looks) (?:good|great|right|correct)"
    r"|go with|continue)\b",
    re.IGNORECASE,
)
_REFUSES = re.compile(
    r"^\W*(?:no|nope|stop|wait|hold on)\b(?! (?:problem|worries|need|insurance))"
    r"|(?:\bnot|n['\u2019]t|\bbefore)\W+(?:\w+\W+){0,3}(?:proceed|go ahead|do (?:it|that)"
    r"|continue)",
    re.IGNORECASE,
)
_AMENDS = re.compile(
    r"\b(?:also|but|instead|too|as well|then|except|actually|additionally|plus)\b"
    r"|^\W*\w+\W+and\b|\b(?:leave it|I decline|(?:do not|don['\u2019]t|never) (?:call|run|use))\b",
    re.I,
)
_ASKS = re.compile(
    r"\b(?:please|(?:can|could|would) you|I(?:['\u2019]d| would) (?:like|prefer)|I (?:want"
    r"|need)|let['\u2019]s)\b",
    re.I,
)
_WAS_REJECTED = re.compile(r"doesn't want to proceed|tool use was rejected", re.IGNORECASE)
_NEW_TASK = re.compile(r"Task #(\w+) created")
_HANDS_OVER = re.compile(r"\s*Implement the following plan:", re.IGNORECASE)


@dataclass(eq=False)
class Statement:
    source: str
    place: int
    """Of the message that states it."""
    since: int
    """Calls from this message on count towards it. A to-do list keeps that of its first form."""
    reading: Reading
    is_broken: bool = False
    """It is in no form that is known."""
    earlier: list["Statement"] = field(default_factory=list)
    """Proposals that the user had accepted before it, and that may still stand."""


@dataclass(frozen=True)
class InForce:
    statement: Statement
    is_amended: bool = False
    """The user has since asked for something, which may have changed it."""
    user_spoke_at: int | None = None


@dataclass
class PlanFinder:
    """Finds the plans that a conversation states, and which of them stood at each message."""

    guarded: Tools
    tools: Tools
    plan_tools: Collection[str]
    tools_in: Callable[[str], list[str]] = lambda text: []
    """The tools that a user's words ask for."""

    def is_a_plan_tool(self, tool: str) -> bool:
        return tool in self.plan_tools or without_namespace(tool) in self.plan_tools

    def plans_in_force(self, log: LoggedConversation) -> Iterator[InForce | None]:
        """One for each message. A plan that replaces another does so only after its own turn."""
        current: InForce | None = None
        written: Any = None
        for place, message in enumerate(log.messages):
            if message.role == "user":
                current = self._after_the_user(current, log.messages, place)
            stated = None
            if message.role == "assistant":
                stated = self._in_words(message, place, current)
                for name, arguments in self._plan_calls(message, log):
                    written = (
                        arguments if arguments is None else after_call(written, name, arguments)
                    )
                    stated = self._from_a_tool(written, place, current, log)
            new = InForce(stated) if stated else None
            yield current or new
            current = new or current

    def _plan_calls(self, message: Message, log: LoggedConversation) -> Iterator[tuple[str, Any]]:
        for call in message.calls:
            name, answer = call.tool, log.results.get(call.id)
            if not self.is_a_plan_tool(name) or (answer and answer.failed):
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

    def _from_a_tool(
        self, written: Any, place: int, current: InForce | None, log: LoggedConversation
    ) -> Statement:
        """Writes made under an earlier form of the list count, unless other steps replace them."""
        statement = self._read(PLAN_TOOL, written, place)
        if current and current.statement.source == PLAN_TOOL and current.user_spoke_at is None:
            old, new = (self._writes_of(each) for each in (current.statement, statement))
            has_written = any(
                call.tool in {tool for tool, _ in old}
                for message in log.messages[current.statement.since : place]
                for call in message.calls
            )
            if not (has_written and old.isdisjoint(new)):
                statement.since = current.statement.since
        return statement

    def _writes_of(self, statement: Statement) -> set[tuple[str, str]]:
        calls = statement.reading.plan.calls
        return {(c.tool, c.purpose or str(c)) for c in calls if self.guarded.is_irreversible(c)}

    def _read(self, source: str, written: Any, place: int) -> Statement:
        reading = Reading(self.tools, with_done=source == PLAN_TOOL, accepted=source == PROPOSAL)
        statement = Statement(source, place, place, reading)
        try:
            read_into(reading, written, "plan", to_enforce=True)
        except InputError:
            statement.is_broken = True
        return statement

    def _in_words(self, message: Message, place: int, current: InForce | None) -> Statement | None:
        """Saying what it is about to call is no new plan, or no write could ever leave one."""
        text, acts = message.text, bool(message.calls)
        is_called_a_plan, is_a_list = _SAYS_PLAN.search(text), len(_LISTED.findall(text)) > 1
        if not (is_called_a_plan or is_a_list or (_INTENDS.search(text) and not (acts or current))):
            return None
        statement = self._read(TEXT, text, place)
        plan = statement.reading.plan
        writes = any(map(self.guarded.is_irreversible, plan.calls))
        is_vague = is_a_list and not plan.calls and not current and _INTENDS.search(text)
        is_a_plan = writes or is_vague or (is_called_a_plan and (plan.calls or plan.unresolved))
        return statement if is_a_plan else None

    def _after_the_user(
        self, current: InForce | None, messages: list[Message], place: int
    ) -> InForce | None:
        said, before = messages[place].text, messages[place - 1]
        if found := _HANDS_OVER.match(said):
            return InForce(self._read(PROPOSAL, said[found.end() :], place))
        if _REFUSES.search(said):
            was_just_stated = current and place - current.statement.place <= 2
            return (
                None if was_just_stated or not current else InForce(current.statement, True, place)
            )
        offer = before.text if place and before.role == "assistant" else ""
        accepts = bool(_ACCEPTS.search(said))
        if accepts and offer and (accepted := self._accepted(offer, place - 1, current)):
            current = InForce(accepted)
        if current is None:
            return None
        asks = _AMENDS.search(said) or (
            not accepts and (_ASKS.search(said) or not offer.rstrip().endswith("?"))
        )
        named = {
            *self.tools_in(said),
            *filter(
                self.guarded.may_be_irreversible, (n for n in self.tools.definitions if n in said)
            ),
        }
        own = {*self.tools_in(offer), *(call.tool for call in current.statement.reading.plan.calls)}
        stated = " ".join(
            [offer if accepts else "", *(e.text for e in current.statement.reading.lines)]
        )
        is_new = not named <= own or self._verbs_in(said) - self._verbs_in(" ".join([stated, *own]))
        is_amended = current.is_amended or bool(asks or is_new)
        return InForce(current.statement, is_amended, current.user_spoke_at if accepts else place)

    def _verbs_in(self, text: str) -> set[str]:
        """Those that begin the names of writes, as `cancel` does."""
        writes = map(
            without_namespace, filter(self.guarded.may_be_irreversible, self.guarded.definitions)
        )
        verbs = {verb.lower() for name in writes for verb in re.findall("[A-Za-z][a-z]*", name)[:1]}
        return verbs.intersection(re.findall("[a-z]+", text.lower()))

    def _accepted(self, offer: str, place: int, current: InForce | None) -> Statement | None:
        was_a_plan = current is not None and current.statement.place == place
        if not (was_a_plan or _PROPOSES.search(offer)):
            return None
        proposal = self._read(PROPOSAL, offer, place)
        if current is None or was_a_plan:
            return proposal
        if current.statement.source == PROPOSAL and not re.search(r"\binstead\b", offer, re.I):
            proposal.earlier = [*current.statement.earlier[-4:], current.statement]
        # "Shall I go ahead?" is about the plan that stands.
        plan = proposal.reading.plan
        return proposal if plan.calls or plan.unresolved or self.tools_in(offer) else None
