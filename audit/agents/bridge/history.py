"""The bridge's own record of a rollout, and the history that the model is shown from it.

The agent never sees a plan in text, a held-back call or a nudge, and may rewrite what it does see.
So the turns come from this record. From a request come only the agent's own messages.
"""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from audit.agents.bridge import asked
from audit.agents.bridge.echoes import Echo, echoes_in
from audit.core.records import AGENT, Action, Message


@dataclass(eq=False)
class Turn:
    """One turn of the model's, or the seeded call of a plan tool, with what answered it."""

    message: Message
    request: list[Message]
    """The agent's messages that led to it. The turns of one request share this very list."""
    is_fact: bool
    """Every later request that could write shows it, whatever the agent has kept."""
    source: str = AGENT
    is_answer: bool = False
    """It went to the agent as the answer to the user."""
    actions: dict[str, Action] = field(default_factory=dict)
    results: dict[str, str] = field(default_factory=dict)
    awaited: set[str] = field(default_factory=set)
    """The calls that went to the agent, and whose results it has not sent."""
    after: Sequence[Message] = ()
    """A nudge, or what a condition adds after its plan."""

    @property
    def calls(self) -> list[dict[str, Any]]:
        return list(self.message.get("tool_calls", ()))

    @property
    def open_calls(self) -> list[dict[str, Any]]:
        return [call for call in self.calls if call["id"] not in self.results]

    def result_messages(self) -> list[Message]:
        ids = (call["id"] for call in self.calls)
        return [asked.result(each, self.results[each]) for each in ids if each in self.results]

    def as_shown(self) -> list[Message]:
        """Without any call that has no result yet, which a server would refuse."""
        if not self.open_calls:
            return [self.message, *self.result_messages(), *self.after]
        answered = [call for call in self.calls if call["id"] in self.results]
        if not answered:
            return []
        return [self.message | {"tool_calls": answered}, *self.result_messages()]


class History:
    def __init__(self, request: str) -> None:
        self.turns: list[Turn] = []
        self._request = request.strip()
        self._opening: list[Message] | None = None
        """How the agent first put the task to the model, after its system prompt."""
        self._handed: dict[str, tuple[Turn, dict[str, Any]]] = {}

    def hand_over(self, turn: Turn, text: str) -> Message:
        """The turn as the agent gets it: without the calls that have their results already."""
        calls = []
        for call in turn.open_calls:
            # An id of our own, since a model's may repeat between an agent's conversations.
            self._handed[given := f"call_{secrets.token_hex(12)}"] = turn, call
            turn.awaited.add(call["id"])
            calls.append({"id": given, "type": "function", "function": call["function"]})
        message: Message = {"role": "assistant", "content": text or None}
        return message | {"tool_calls": calls} if calls else message

    def new_results(self, messages: Sequence[Message]) -> Iterator[tuple[Turn, str, str]]:
        """Each result that the agent sends for the first time: its turn, call id and text."""
        for echo in reversed(self._echoes(messages)):
            if echo.handed_id and echo.result_place is not None:
                turn, call = self._handed[echo.handed_id]
                if call["id"] in turn.awaited:
                    turn.awaited.remove(call["id"])
                    yield turn, call["id"], messages[echo.result_place]["content"]

    def view(
        self, messages: list[Message], with_facts: bool, is_on_the_task: bool
    ) -> tuple[list[Message], list[Message]]:
        """What the model is shown, in two parts: the agent's opening, and all that follows."""
        anchors, own = self._sorted_out(messages)
        end = self._end_of_the_opening(messages)
        if self._opening is None or messages[_after_system(messages) : end] != self._opening:
            # Where new words cannot be told from a reworded request, they go before the facts.
            # After a write, they could read as a request to write again.
            end = min(anchors, default=len(messages))
        opening = [each for place in range(end) for each in own[place]]
        if is_on_the_task:
            opening = self._with_the_request(opening)
        echoed = {id(turn.request) for turn in anchors.values()}
        due = [t for t in self.turns if id(t.request) in echoed or (with_facts and t.is_fact)]
        return opening, self._merged(messages, end, anchors, own, due)

    def _echoes(self, messages: Sequence[Message]) -> list[Echo]:
        functions = {key: call["function"] for key, (_, call) in self._handed.items()}
        return echoes_in(messages, self._end_of_the_opening(messages), functions)

    def _end_of_the_opening(self, messages: Sequence[Message]) -> int:
        """An opening may hold examples, whose turns are no echoes of the model's."""
        start, opening = _after_system(messages), self._opening or []
        now = messages[start : start + len(opening)]
        is_alike = len(now) == len(opening) and all(
            a == b or a["role"] == b["role"] == "user" for a, b in zip(now, opening, strict=True)
        )
        return start + len(opening) if is_alike else start

    def _sorted_out(self, messages: list[Message]) -> tuple[dict[int, Turn], list[list[Message]]]:
        """By place: the turn that a message stands for, and what of it is the agent's own."""
        anchors: dict[int, Turn] = {}
        own = [[message] for message in messages]
        made_up: dict[int, list[Any]] = {}
        for echo in self._echoes(messages):
            own[echo.place] = []
            if echo.handed_id:
                anchors[echo.place] = self._handed[echo.handed_id][0]
            elif echo.call:
                made_up.setdefault(echo.place, []).append(echo.call)
                continue
            if echo.result_place is not None:
                own[echo.result_place] = []
        for place, calls in made_up.items():
            own[place] = [messages[place] | {"tool_calls": calls}]
        # A text of the assistant's stands for the first answer between the turns on either side.
        for place in range(self._end_of_the_opening(messages), len(messages)):
            if messages[place]["role"] == "assistant" and "tool_calls" not in messages[place]:
                known = [(n, self.turns.index(turn)) for n, turn in anchors.items()]
                first = max((index + 1 for n, index in known if n < place), default=0)
                last = min((index for n, index in known if n > place), default=None)
                if answer := next((t for t in self.turns[first:last] if t.is_answer), None):
                    anchors[place] = answer
        return anchors, own

    def _with_the_request(self, opening: list[Message]) -> list[Message]:
        """Puts the request back if the agent has trimmed or summarised it away."""
        start = _after_system(opening)
        if self._opening is None:
            self._opening = opening[start:]
        if any(self._request in (each["content"] or "") for each in opening):
            return opening
        added = [each for each in opening[start:] if each not in self._opening]
        return [*opening[:start], *self._opening, *added]

    def _merged(
        self,
        messages: list[Message],
        start: int,
        anchors: dict[int, Turn],
        own: list[list[Message]],
        due: list[Turn],
    ) -> list[Message]:
        """Each due turn once and in order, with the agent's own messages between them."""
        view: list[Message] = []
        waiting: list[Message] = []
        for place in range(start, len(messages)):
            anchor = anchors.get(place)
            while anchor in due:
                turn = due.pop(0)
                if turn.request is anchor.request:
                    view, waiting = view + waiting, []
                if turn is anchor and turn.is_answer:
                    # The agent's wording of an answer stands, such as a label before it.
                    is_unchanged = messages[place]["content"] == turn.message["content"]
                    own[place] = [turn.message] if is_unchanged else own[place]
                else:
                    view += turn.as_shown()
            if anchor and anchor.is_answer:
                view += own[place]
            else:
                waiting += own[place]
        for turn in due:
            if _roles(turn.request) == _roles(messages):  # it is being asked again
                view, waiting = view + waiting, []
            if turn is due[-1] and turn.is_answer and not waiting:
                # Nothing has been said to this answer, so the model's next one takes its place.
                turn.is_fact = turn.is_answer = False
            else:
                view += turn.as_shown()
        return view + waiting


def _after_system(messages: Sequence[Message]) -> int:
    return next((n for n, each in enumerate(messages) if each["role"] != "system"), len(messages))


def _roles(messages: Sequence[Message]) -> list[str]:
    return [message["role"] for message in messages]
