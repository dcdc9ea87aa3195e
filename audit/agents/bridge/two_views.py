"""The model sees turns that the agent does not: a plan, writes and nudges."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from audit.core.records import Message


@dataclass
class Handed:
    """A turn that went to the agent, with all that was kept from it."""

    turn: Message
    """Whole, as the model made it."""
    before: Sequence[Message] = ()
    results: dict[str, Message] = field(default_factory=dict)
    """By the model's id of each call: the bridge's own, and the agent's once they have come."""
    after: Sequence[Message] = ()
    own_ids: dict[str, str] = field(default_factory=dict)
    """The model's id for each that the agent was given."""

    @property
    def in_order(self) -> list[Message]:
        ids = (call["id"] for call in self.turn.get("tool_calls", ()))
        return [self.results[each] for each in ids if each in self.results]


class Views:
    """The agent keeps its own history, and may trim or change it. What it keeps is filled out."""

    def __init__(self) -> None:
        self._by_id: dict[str, Handed] = {}
        self._by_text: dict[str, Handed] = {}

    def hand_over(self, handed: Handed, text: str) -> Message:
        """The turn as the agent gets it: without the calls that have their results already."""
        calls = []
        for call in handed.turn.get("tool_calls", ()):
            if call["id"] not in handed.results:
                # An id of our own, since a model's may repeat between an agent's conversations.
                handed.own_ids[given := f"call_{secrets.token_hex(12)}"] = call["id"]
                self._by_id[given] = handed
                calls.append({"id": given, "type": "function", "function": call["function"]})
        if not calls:
            self._by_text[text.strip()] = handed
        return {
            "role": "assistant",
            "content": text or None,
            **({"tool_calls": calls} if calls else {}),
        }

    def results_in(self, messages: Sequence[Message]) -> Iterator[tuple[Handed, str, str]]:
        """Each result that the agent has for a call: its turn, the model's id, and its text."""
        for message in messages:
            if handed := self._by_id.get(given := message.get("tool_call_id", "")):
                yield handed, handed.own_ids[given], message["content"]

    def for_the_model(self, messages: Sequence[Message]) -> list[Message]:
        view: list[Message] = []
        shown: set[int] = set()
        for message in messages:
            if message.get("tool_call_id") in self._by_id:
                continue
            handed = self._behind(message)
            if handed is None:
                view.append(message)
            elif id(handed) not in shown or not handed.own_ids:
                turns = [handed.turn, *handed.in_order, *handed.after]
                view += turns if id(handed) in shown else [*handed.before, *turns]
                shown.add(id(handed))
        return view

    def _behind(self, message: Message) -> Handed | None:
        if message["role"] != "assistant":
            return None
        if calls := message.get("tool_calls"):
            return self._by_id.get(calls[0]["id"])
        return self._by_text.get((message["content"] or "").strip())
