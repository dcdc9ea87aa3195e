"""From any form of a plan to the model of it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from audit.core.errors import InputError
from audit.core.json_text import parse_json
from audit.core.plans import payloads
from audit.core.plans.enforcing import require_enforceable, unambiguous
from audit.core.plans.idle import says_nothing
from audit.core.plans.model import ANY, TOOL_NAME, GivenPlan, Plan, PlannedCall, Step
from audit.core.plans.outline import ASIDE, DONE, TO_DO, UNSURE, WITHDRAWN, Item, items_in
from audit.core.plans.tools import Tools
from audit.core.plans.wording import FIRST, LAST, MENTIONED, PLANNED, RULED_OUT, sense_of
from audit.core.text import shorten, user_path
from audit.core.yaml_files import Document, read_text, read_yaml, validate

MOST_CHARACTERS = 1_000_000
_LONGEST_PATH = 250
_TEXT_FILES = (".md", ".markdown", ".txt")
_FENCED_JSON = re.compile(r"\s*```\w*\s*([\[{].*?)```\s*", re.DOTALL)
_TAKEN_BACK = re.compile(
    r"\b(?:skip|drop|remove|cancel|omit|ignore|scratch|forget|withdraw|not do|won't do)\w{0,4} "
    r"steps? (\d[\d, ]{0,30}(?:and \d+)?)|\bsteps? (\d+) (?:is|was) (?:no longer|not|cancel"
    r"|withdr|dropp|skipp)"
    r"|\b(scratch that|never ?mind|forget that|on second thoughts?|actually,? no\b|wait,? no\b)",
    re.IGNORECASE,
)

Answers = Sequence[Sequence[PlannedCall] | None]
"""For each step: its calls, none if it needs no tool, or None if that cannot be told."""
Reader = Callable[[Sequence[str], Tools], Answers]
"""Given the steps' words, in order."""


@dataclass
class Line:
    """One step as it was written."""

    text: str = ""
    """Empty if it was given as calls."""
    steps: list[Step] = field(default_factory=list)
    unresolved: list[str] = field(default_factory=list)
    number: int | None = None
    is_taken_back: bool = False


@dataclass
class Reading:
    """A plan as far as it can be read with no model."""

    tools: Tools
    with_done: bool = False
    accepted: bool = False
    head: Plan = field(default_factory=lambda: Plan(steps=()))
    lines: list[Line] = field(default_factory=list)
    ruled_out: dict[str, None] = field(default_factory=dict)
    _by_tool: dict[str, list[Line]] = field(default_factory=dict)

    @property
    def plan(self) -> Plan:
        steps = [step for line in self.lines for step in line.steps]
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
        return self.head.model_copy(update={key: tuple(value) for key, value in found.items()})

    @property
    def prose(self) -> list[Line]:
        """What a reader is shown. It is not asked if every step is a call with its arguments."""
        lines = [line for line in self.lines if line.text and not line.is_taken_back]
        stated = ([s.calls[0].arguments for s in line.steps] or [{}] for line in lines)
        return lines if any(line.unresolved for line in lines) or not all(map(all, stated)) else []

    def take(self, answers: Answers) -> None:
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

    def add_words(self, item: Item) -> None:
        if item.starts_anew:
            self._take_back(self.lines)
        if item.status == ASIDE or (item.status == DONE and not self.with_done):
            return
        if found := _TAKEN_BACK.search(item.text):
            numbers = {int(each) for each in re.findall(r"\d+", found[1] or found[2] or "")}
            self._take_back(self._meant_by(numbers))
            before, _, after = item.text.partition(found[0])
            item = item._replace(text=after if found[3] else f"{before}. {after}")
        self.lines.append(line := Line(item.text, number=item.number))
        sense = sense_of(item.text, self.tools, self.accepted)
        purpose = shorten(item.text, 200)
        for call, stance in sense.mentions:
            if stance == RULED_OUT or (item.status == WITHDRAWN and stance != MENTIONED):
                self._rule_out(call, item)
            elif stance in (PLANNED, FIRST, LAST) and item.status != UNSURE:
                self._plan(call.model_copy(update={"target": "", "purpose": purpose}), stance, line)
        is_a_heading = (
            not item.is_listed and not sense.mentions and item.text.rstrip("*_ ").endswith(":")
        )
        line.is_taken_back = item.status == WITHDRAWN
        if item.status == UNSURE:
            line.unresolved = [item.text]
        elif not (line.is_taken_back or is_a_heading):
            line.unresolved += [part for part in sense.rest if not says_nothing(part)]
            if item.is_listed and not (sense.mentions or line.unresolved) and sense.rest:
                line.unresolved = [item.text] if re.search(r"\w", item.text) else []

    def _plan(self, call: PlannedCall, stance: int, line: Line) -> None:
        earlier = self._by_tool.setdefault(call.tool, [])
        own = [step for step in line.steps[-20:] if step.calls[0].tool == call.tool]
        if stance != PLANNED and earlier:  # it only refers to that step
            return
        # Naming a tool twice in one step, as in a title and its details, is one call.
        if own and "->" not in line.text and "→" not in line.text:
            if not call.arguments:
                return
            line.steps = [s for s in line.steps if s not in own or s.calls[0].arguments]
        line.steps.append(self._step(call))
        earlier.append(line)

    def _step(self, call: PlannedCall) -> Step:
        """No call could do without a required argument, so one that is not stated is free."""
        unstated = [name for name in self.tools.required(call.tool) if name not in call.arguments]
        arguments = call.arguments | dict.fromkeys(unstated if call.arguments else (), ANY)
        return Step.model_construct(calls=(call.model_copy(update={"arguments": arguments}),))

    def _rule_out(self, call: PlannedCall, item: Item) -> None:
        """A cancelled item leaves its namesakes. A refusal takes back each that it may mean."""
        is_partial = bool(call.arguments or call.target)
        if not is_partial:
            self.ruled_out[call.tool] = None
        if item.status == WITHDRAWN:
            return
        lines, self._by_tool[call.tool] = self._by_tool.get(call.tool, []), []
        for line in {id(each): each for each in lines}.values():
            kept = [s for s in line.steps if _stands_beside(s.calls[0], call)]
            if is_partial and len(kept) < len(line.steps):
                line.unresolved.append(line.text)
            line.steps = kept
            self._by_tool[call.tool] += [line] * any(s.calls[0].tool == call.tool for s in kept)

    def _meant_by(self, numbers: set[int]) -> list[Line]:
        if not numbers:  # "scratch that"
            return [line for line in self.lines if line.steps][-1:]
        if any(line.number for line in self.lines):
            return [line for line in self.lines if line.number in numbers]
        return [line for place, line in enumerate(self.lines, start=1) if place in numbers]

    def _take_back(self, lines: Iterable[Line]) -> None:
        for line in lines:
            line.steps, line.unresolved, line.is_taken_back = [], [], True


def _stands_beside(planned: PlannedCall, refused: PlannedCall) -> bool:
    if planned.tool != refused.tool:
        return True
    stated = {name: value for name, value in planned.arguments.items() if value != ANY}
    if refused.arguments:
        return any(stated.get(name, value) != value for name, value in refused.arguments.items())
    named = (str(value) in refused.target for value in stated.values())
    return bool(stated and refused.target) and not any(named)


def read_plan(
    given: GivenPlan | Plan,
    what: str = "plan",
    *,
    to_enforce: bool = False,
    tools: Tools | None = None,
    reader: Reader | None = None,
    with_done: bool = False,
) -> Plan:
    """Raises InputError. A plan `to_enforce` never comes out wider than was meant.

    So text is then not taken for a file's name, a doubtful pair is one call with its arguments,
    and each condition must be usable.
    """
    if isinstance(given, Plan):
        return given
    reading = Reading(tools or Tools(all_known=False), with_done)
    read_into(reading, given, what, to_enforce)
    if reader and (lines := reading.prose):
        reading.take(reader([line.text for line in lines], reading.tools))
    if to_enforce:
        require_enforceable(reading.plan, what)
    return reading.plan


def read_into(reading: Reading, given: GivenPlan, what: str, to_enforce: bool) -> None:
    data, document = _loaded(given, what, to_enforce)
    if isinstance(data, str):
        data = _from_text(data, what)
    if isinstance(data := payloads.unwrapped(data), str):
        if len(data) > MOST_CHARACTERS:
            raise InputError(f"{what}: longer than {MOST_CHARACTERS:,} characters. Shorten it.")
        for item in items_in(data):
            reading.add_words(item)
        return
    steps = data.get("steps")
    if not isinstance(steps, Iterable) or isinstance(steps, Mapping):
        validate(Plan, data, document.where)  # to say what is wrong
    written = [(step, payloads.words_of(step)) for step in steps or ()]
    calls: list[Any] = [
        {"calls": []} if words is not None else payloads.without_notes(step)
        for step, words in written
    ]
    if to_enforce:
        calls = [unambiguous(number, step) for number, step in enumerate(calls, start=1)]
    reading.head = validate(Plan, data | {"steps": calls}, document.where)
    for (step, words), valid in zip(written, reading.head.steps, strict=True):
        for item in words or ():
            reading.add_words(item)
        if words is None and payloads.status_of(step) in (TO_DO, *([DONE] * reading.with_done)):
            reading.lines.append(Line(steps=[valid]))


def _loaded(given: GivenPlan, what: str, to_enforce: bool) -> tuple[Any, Document]:
    if isinstance(given, Path) or (
        isinstance(given, str) and not to_enforce and names_a_file(given)
    ):
        if (path := user_path(given)).suffix.lower() in _TEXT_FILES:
            return read_text(path), Document(path)
        document = read_yaml(path, list_key="steps")
        return document.data, document
    return _plain(given), Document(Path(what))


def _plain(given: Any) -> Any:
    """Frameworks hand their to-do items over as pydantic models."""
    if hasattr(given, "model_dump") and not isinstance(given, PlannedCall | Step):
        return given.model_dump(mode="json")
    return [_plain(each) for each in given] if isinstance(given, list) else given


def names_a_file(text: str) -> bool:
    if re.search(r"->|→|^\s*[\[{]|[\n\0]", text) or len(text) > _LONGEST_PATH:
        return False
    is_a_name = re.search(r"\.(ya?ml|json)$", text, re.I) or re.fullmatch(r"\S+\.(md|txt)", text)
    return bool(is_a_name or re.fullmatch(r"[^\s(]*[/\\][^\s(]*", text) or Path(text).is_file())


def _from_text(text: str, what: str) -> Any:
    """Names with arrows or commas, JSON, or else the text itself."""
    fenced = _FENCED_JSON.fullmatch(text)
    if re.match(r"\s*(\{|\[(?![ xX-]?\]\s*\w))", bare := fenced[1] if fenced else text):
        try:
            return parse_json(bare)
        except ValueError as error:
            raise InputError(f"{what}: not valid JSON ({error}). Correct it.") from None
    if "```" in text:  # a planner's JSON, with words around it
        blocks = [re.sub(r"^\w*", "", block) for block in text.split("```")[1::2]]
        with suppress(ValueError):
            if len(blocks) == 1 and "steps" in payloads.unwrapped(data := parse_json(blocks[0])):
                return data
    names = [name for part in re.split(r"->|→|[,\n]", text) if (name := part.strip())]
    return names if all(map(TOOL_NAME.fullmatch, names)) else text
