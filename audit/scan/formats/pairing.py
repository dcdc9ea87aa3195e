"""Make a conversation of turns: give each call an id of its own, and each result its call."""

from collections import defaultdict, deque
from typing import Any

from audit.core.json_text import reports_failure
from audit.core.transcript import Json
from audit.scan.conversation import Logged
from audit.scan.formats.messages import Call, Turn, label, tools_of


def conversation(
    name: str, turns: list[Turn], tools: Any = None, model: Any = None, group: Any = None
) -> Logged:
    pairing = _Pairing({call.id for turn in turns for call in turn.calls})
    for turn in turns:
        pairing.add(turn)
    if not pairing.messages:
        raise ValueError("it has no messages")
    failed = frozenset(pairing.failed)
    return Logged(name, pairing.messages, failed, tools_of(tools), label(model), label(group))


class _Pairing:
    def __init__(self, logged_ids: set[str]) -> None:
        self.messages: list[Json] = []
        self.failed: set[str] = set()
        self._logged_ids = logged_ids
        self._ids: set[str] = set()
        self._minted = 0
        self._results: dict[str, Json] = {}
        # For each logged id, the calls of the latest message that used it.
        self._by_id: dict[str, tuple[int, deque[str]]] = {}
        # The latest message's calls, under their tool's name and under "".
        self._by_tool: dict[str, deque[str]] = defaultdict(deque)

    def add(self, turn: Turn) -> None:
        if turn.role == "tool":
            self._add_result(turn)
            return
        # Responses and Claude Code write each call of one reply as an item of its own.
        if turn.text or not self.messages or self.messages[-1]["role"] != "assistant":
            self.messages.append({"role": turn.role, "content": turn.text or None})
        for call in turn.calls:
            self._add_call(call)

    def _add_call(self, call: Call) -> None:
        unique = call.id
        while (
            not unique or unique in self._ids or (unique != call.id and unique in self._logged_ids)
        ):
            self._minted += 1
            unique = f"call_{self._minted}"
        self._ids.add(unique)
        if "tool_calls" not in self.messages[-1]:
            self._by_tool.clear()
        if call.id:
            if self._by_id.get(call.id, (0,))[0] != len(self.messages):
                self._by_id[call.id] = (len(self.messages), deque())
            self._by_id[call.id][1].append(unique)
        self._by_tool[call.name].append(unique)
        self._by_tool[""].append(unique)
        function = {"name": call.name, "arguments": call.arguments}
        self.messages[-1].setdefault("tool_calls", []).append(
            {"id": unique, "type": "function", "function": function}
        )

    def _add_result(self, turn: Turn) -> None:
        by_id = self._by_id.get(turn.call_id)
        waiting = by_id[1] if by_id else self._by_tool.get(turn.tool) or self._by_tool[""]
        while len(waiting) > 1 and waiting[0] in self._results:
            waiting.popleft()
        if not waiting or (waiting[0] in self._results and not by_id):
            return
        call = waiting[0]
        if call not in self._results:
            self._results[call] = {"role": "tool", "tool_call_id": call}
            self.messages.append(self._results[call])
        # A trace has a result twice. The later is the one that the model was shown.
        self._results[call]["content"] = turn.text
        if turn.failed or reports_failure(turn.text):
            self.failed.add(call)
