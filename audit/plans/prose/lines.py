"""The steps read so far, and how later words add to them, narrow them or take them back."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from audit.core.text import shorten
from audit.plans.effects import Tools
from audit.plans.plan import ANY, Plan, PlannedCall, Step
from audit.plans.prose.headings import ASIDE, DISPUTED, DONE, REFUSED, TO_DO, UNSURE, WITHDRAWN
from audit.plans.prose.idle import is_named_like_a_read, may_stand_for, says_nothing
from audit.plans.prose.outline import Item
from audit.plans.prose.shapes import verb_of
from audit.plans.prose.withdrawals import LAST_STEP, withdrawal_in
from audit.plans.prose.wording import (
    CONTESTED,
    DOUBTFUL,
    MENTIONED,
    PLANNED,
    REMARKED,
    RULED_OUT,
    TO_BE_CALLED,
    Mention,
    Sense,
    sense_of,
)

_KEYED = re.compile(r"[`*]*([\w-]+)[`*]* ?([:=])[`*]* ?(.)")
_ARGUMENT_LABELS = ("arguments", "args", "parameters", "params", "input", "target")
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
class Reading:
    """A plan as far as it can be read with no model."""

    tools: Tools
    with_done: bool = False
    accepted: bool = False
    head: Plan = field(default_factory=lambda: Plan(steps=()))
    _is_near: bool = False
    """No other step has begun since the latest."""
    _number: int | None = None
    _start: int = 0
    lines: list[Line] = field(default_factory=list)
    ruled_out: dict[str, None] = field(default_factory=dict)
    _by_tool: dict[str, list[Line]] = field(default_factory=dict)
    _by_number: dict[int, list[Line]] = field(default_factory=dict)
    _unstated: dict[str, list[Line]] = field(default_factory=dict)
    _latest: Line | None = None
    """The last that had steps."""

    @property
    def plan(self) -> Plan:
        steps = [_ticked(s) if line.is_done else s for line in self.lines for s in line.steps]
        planned = {call.tool for step in steps for call in step.calls}
        unresolved = [shorten(part, 300) for line in self.lines for part in line.unresolved]
        ruled_out = [
            name for name in (*self.head.ruled_out, *self.ruled_out) if name not in planned
        ]
        found: dict[str, list[Any]] = {
            "steps": steps,
            "unresolved": [*self.head.unresolved, *unresolved],
            "ruled_out": ruled_out,
        }
        update = {key: tuple(value) for key, value in found.items()}
        return self.head.model_copy(update={**update, "claimed": self._claimed()})

    def _claimed(self) -> dict[str, int]:
        claimed, ticked, may_act = dict(self.head.claimed), 0, False
        for line in self.lines:
            if may_act:
                claimed |= {call.tool: ticked for step in line.steps for call in step.calls}
            if line.is_done and line.unresolved and not line.steps:
                ticked += 1
                may_act = may_act or may_stand_for(line.text)
        return claimed

    @property
    def prose(self) -> list[Line]:
        """What a reader is shown. It is not asked if every step is a call with its arguments."""
        lines = [line for line in self.lines if line.text and not line.is_taken_back]
        stated = ([s.calls[0].arguments for s in line.steps] or [{}] for line in lines)
        return lines if any(line.unresolved for line in lines) or not all(map(all, stated)) else []

    def take(self, answers: Sequence[Sequence[PlannedCall] | None]) -> None:
        """A reader adds calls and narrows those that were named, but undoes no ruling."""
        for line, calls in zip(self.prose, answers, strict=True):
            mentions = sense_of(line.text, self.tools, self.accepted).mentions
            refused = {*self.ruled_out, *(m.call.tool for m in mentions if m.stance == RULED_OUT)}
            if calls is None or any(call.tool in refused for call in calls):
                continue
            stated = [step for step in line.steps if step.calls[0].arguments]
            fixed, read = {step.calls[0].tool for step in stated}, {call.tool for call in calls}
            kept = [step for step in line.steps if step in stated or step.calls[0].tool not in read]
            own = (call.model_copy(update={"purpose": shorten(line.text, 200)}) for call in calls)
            line.steps = [*kept, *(self._step(call) for call in own if call.tool not in fixed)]
            line.unresolved = []

    def add_calls(self, step: Step, status: str) -> None:
        if status == TO_DO or (status == DONE and self.with_done):
            self.lines.append(Line(steps=[step], is_done=status == DONE))
        elif status == UNSURE:
            self.lines.append(Line(unresolved=[str(call) for call in step.calls]))

    def add_words(self, item: Item) -> None:
        if item.starts_anew:
            self._take_back(self.lines[self._start :])
            self._start = len(self.lines)
        if item.status == DONE and not self.with_done:
            return
        if withdrawal := withdrawal_in(item.text):
            undo = self._take_back if withdrawal.is_plain else self._doubt
            undo(self._meant_by(withdrawal.numbers))
            item = item._replace(text=withdrawal.rest)
        sense = sense_of(item.text, self.tools, self.accepted)
        if self._latest and (sense.qualifies or self._states_arguments(item, self._latest)):
            self._doubt([self._latest])
        line = Line(
            item.text,
            number=item.number,
            is_taken_back=item.status in (WITHDRAWN, REFUSED),
            is_done=item.status == DONE,
        )
        for mention in sense.mentions:
            self._add(mention, item, line)
        if item.status == ASIDE and not line.unresolved:
            return
        self.lines.append(line)
        self._number = item.number or (self._number if item.under else None)
        if self._number is not None:
            self._by_number.setdefault(self._number, []).append(line)
        if line.steps:
            self._latest, self._is_near = line, True
        elif item.number is not None or (item.is_a_heading and not item.text.endswith(":")):
            self._is_near = False
        _list_the_rest(item, sense, line)

    def _add(self, mention: Mention, item: Item, line: Line) -> None:
        call, stance = mention.call, mention.stance
        if stance == MENTIONED:
            return
        if item.status == WITHDRAWN:  # a cancelled item leaves its namesakes
            if stance in (*TO_BE_CALLED, RULED_OUT) and not (call.arguments or call.target):
                self.ruled_out[call.tool] = None
            return
        stance = _stance_under(item.status, mention)
        if stance in TO_BE_CALLED:
            own = {"target": "", "purpose": shorten(item.text[:1000], 200)}
            self._plan(call.model_copy(update=own), stance, item, line)
        elif stance in (RULED_OUT, CONTESTED):
            self._withdraw(call, is_plain=stance == RULED_OUT)
        elif stance == DOUBTFUL and not is_named_like_a_read(call.tool):
            # These words may be what a title, or a bare name, stood for.
            bare = (other for other, each in self._planned(call.tool) if not each.arguments)
            self._doubt(o for o in bare if call.arguments or o is line or o.text in item.under)
        is_unexplained = stance == REMARKED and not self._planned(call.tool)
        if stance in (CONTESTED, DOUBTFUL) or is_unexplained:
            line.unresolved.append(mention.words)

    def _states_arguments(self, item: Item, line: Line) -> bool:
        """As `name: "staging"` does under a step. They are not read, so they must not be lost."""
        if not (self._is_near and line.steps and (found := _KEYED.match(item.text))):
            return False
        known = self.tools.parameters(line.steps[-1].calls[0].tool)
        is_a_key = found[1] in known or found[1].lower() in _ARGUMENT_LABELS
        looks_so = found[2] == "=" or (found[1].islower() and not self.tools.named(found[1]))
        return is_a_key or (looks_so and line.text in item.under)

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


def _ticked(step: Step) -> Step:
    calls = tuple(call.model_copy(update={"done": True}) for call in step.calls)
    return step.model_copy(update={"calls": calls})


def _stance_under(status: str, mention: Mention) -> int:
    call, stance = mention.call, mention.stance
    if status == REFUSED and stance != RULED_OUT:
        is_plain = stance == PLANNED and (mention.is_whole or call.target)
        return RULED_OUT if is_plain else CONTESTED
    if status == DISPUTED or (status == UNSURE and stance == RULED_OUT):
        return CONTESTED
    if status == UNSURE and stance in TO_BE_CALLED:
        return DOUBTFUL
    if status == ASIDE and stance not in (RULED_OUT, CONTESTED):
        return MENTIONED if is_named_like_a_read(call.tool) else REMARKED
    return stance


def _list_the_rest(item: Item, sense: Sense, line: Line) -> None:
    """What names no tool is unresolved, unless it is a heading or a mere remark."""
    names_a_tool = any(each.stance != MENTIONED for each in sense.mentions)
    is_a_heading = item.is_a_heading and not (item.is_listed or sense.mentions)
    is_a_heading &= item.text.rstrip("*_ ").endswith(":") or not verb_of(item.text.lstrip("*"))
    if item.status in (TO_DO, DONE, UNSURE, DISPUTED) and not is_a_heading:
        line.unresolved += [part for part in sense.rest if not says_nothing(part)]
        is_a_step = item.is_listed and sense.rest and re.search(r"\w", item.text)
        if is_a_step and not (names_a_tool or line.unresolved):
            line.unresolved = [item.text]
    if item.status in (UNSURE, DISPUTED) and line.unresolved:
        line.unresolved = [item.text]
    line.unresolved = list(dict.fromkeys(line.unresolved))
