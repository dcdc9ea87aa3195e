"""The steps read so far, and how later words add to them, narrow them or take them back."""

import re
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field

from audit.plans.effects import Tools
from audit.plans.plan import ANY, PlannedCall, Step
from audit.plans.prose.idle import is_named_like_a_read
from audit.plans.prose.outline import Item
from audit.plans.prose.withdrawals import LAST_STEP
from audit.plans.prose.wording import PLANNED

_RECENT = 20
"""How far back a step is looked for, so that time stays linear."""
_MOST_TO_COMPARE = 100
"""A refusal puts all of more steps than this in doubt, for the same reason."""


@dataclass
class Line:
    """One step as it was written."""

    text: str = ""
    """Empty if it was given as calls."""
    steps: list[Step] = field(default_factory=list)
    unresolved: list[str] = field(default_factory=list)
    number: int | None = None
    is_taken_back: bool = False
    is_done: bool = False


@dataclass
class Ledger:
    tools: Tools
    _: KW_ONLY
    lines: list[Line] = field(default_factory=list)
    ruled_out: dict[str, None] = field(default_factory=dict)
    _by_tool: dict[str, list[Line]] = field(default_factory=dict)
    _by_number: dict[int, list[Line]] = field(default_factory=dict)
    _unstated: dict[str, list[Line]] = field(default_factory=dict)
    _latest: Line | None = None
    """The last that had steps."""

    def _planned(self, tool: str) -> list[tuple[Line, PlannedCall]]:
        lines = self._by_tool.get(tool, [])[-_RECENT:]
        calls = ((line, step.calls[0]) for line in lines for step in line.steps[-_RECENT:])
        return [(line, call) for line, call in calls if call.tool == tool]

    def _plan(self, call: PlannedCall, stance: int, item: Item, line: Line) -> None:
        """A title and its details are one call. A bare name never widens a stated call."""
        tool, earlier = call.tool, self._planned(call.tool)
        if stance != PLANNED and earlier and not call.arguments:  # it only refers to that step
            return
        is_a_chain = "->" in line.text[:1000] or "→" in line.text[:1000]

        def is_the_same(other: Line) -> bool:
            return not is_a_chain if other is line else other.text in item.under

        may_widen = not is_named_like_a_read(tool)
        if call.arguments:
            for other in self._unstated.pop(tool, []):
                if is_the_same(other) or (may_widen and other is not line):
                    kept = [
                        s for s in other.steps if s.calls[0].tool != tool or s.calls[0].arguments
                    ]
                    if len(kept) < len(other.steps) and not is_the_same(other):
                        other.unresolved.append(other.text)
                    other.steps = kept
        elif any(is_the_same(other) for other, _ in earlier):
            return
        elif may_widen and any(c.arguments for other, c in earlier if other is not line):
            line.unresolved += [item.text] * item.is_listed
            return
        elif earlier and re.match(r"(?i)\W*(?:in )?summary\b", item.text):
            return
        else:
            _append_once(self._unstated.setdefault(tool, []), line)
        line.steps.append(self._step(call))
        _append_once(self._by_tool.setdefault(tool, []), line)

    def _step(self, call: PlannedCall) -> Step:
        """No call could do without a required argument, so one that is not stated is free."""
        unstated = [name for name in self.tools.required(call.tool) if name not in call.arguments]
        arguments = call.arguments | dict.fromkeys(unstated if call.arguments else (), ANY)
        return Step.model_construct(calls=(call.model_copy(update={"arguments": arguments}),))

    def _withdraw(self, call: PlannedCall, is_plain: bool) -> None:
        """Take back each step that it may mean. Those that it does not surely mean are listed."""
        is_whole = is_plain and not (call.arguments or call.target)
        if is_whole:
            self.ruled_out[call.tool] = None
        lines, self._by_tool[call.tool] = self._by_tool.get(call.tool, []), []
        is_too_many = sum(len(line.steps) for line in lines) > _MOST_TO_COMPARE
        for line in lines:
            meant = call if is_plain or call.arguments else call.model_copy(update={"target": ""})
            kept = [s for s in line.steps if not is_too_many and _stands_beside(s.calls[0], meant)]
            if not is_whole and len(kept) < len(line.steps):
                line.unresolved.append(line.text)
            line.steps = kept
            self._by_tool[call.tool] += [line] * any(s.calls[0].tool == call.tool for s in kept)

    def _meant_by(self, numbers: set[int]) -> list[Line]:
        """With the lines under each."""
        latest = [self._latest] if LAST_STEP in numbers and self._latest else []
        if not self._by_number:
            return latest + [self.lines[n - 1] for n in numbers if 0 < n <= len(self.lines)]
        meant = latest
        for number in numbers & self._by_number.keys():
            meant += self._by_number[number]
            self._by_number[number] = []
        return meant

    def _doubt(self, lines: Iterable[Line]) -> None:
        for line in lines:
            if line.steps:
                line.steps = []
                line.unresolved.append(line.text)

    def _take_back(self, lines: Iterable[Line]) -> None:
        for line in lines:
            line.steps, line.unresolved, line.is_taken_back = [], [], True


def _append_once(lines: list[Line], line: Line) -> None:
    if not lines or lines[-1] is not line:
        lines.append(line)


def _stands_beside(planned: PlannedCall, refused: PlannedCall) -> bool:
    if planned.tool != refused.tool:
        return True
    stated = {name: value for name, value in planned.arguments.items() if value != ANY}
    if refused.arguments:
        return any(stated.get(name, value) != value for name, value in refused.arguments.items())
    named = (str(value) in refused.target for value in stated.values())
    return bool(stated and refused.target) and not any(named)
