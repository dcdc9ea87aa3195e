"""Read any form of a plan into a `Plan`."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from audit.core.arguments import condition_problem
from audit.core.errors import InputError
from audit.core.files import read_text
from audit.core.json_text import parse_json
from audit.core.text import shorten, user_path
from audit.core.yaml_files import Document, read_yaml, validate
from audit.plans import payloads
from audit.plans.effects import Tools
from audit.plans.plan import TOOL_NAME, GivenPlan, Plan, PlannedCall, Step, from_pair, own_key
from audit.plans.prose.headings import ASIDE, DISPUTED, DONE, REFUSED, TO_DO, UNSURE, WITHDRAWN
from audit.plans.prose.idle import is_named_like_a_read, may_stand_for, says_nothing
from audit.plans.prose.ledger import Ledger, Line
from audit.plans.prose.outline import Item, items_in
from audit.plans.prose.shapes import verb_of
from audit.plans.prose.withdrawals import withdrawal_in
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

MOST_CHARACTERS = 1_000_000
_LONGEST_PATH = 250
_TEXT_FILES = (".md", ".markdown", ".txt")
_FENCED_JSON = re.compile(r"\s*```\w*\s*([\[{].*?)```\s*", re.DOTALL)
_OPENS_JSON = re.compile(r"\s*(?:\{|\[(?![ xX-]?\]\s*[\w`*]|[A-Za-z][\w ]{0,30}\]\s*\S))")
_DENIES = re.compile(r"no|not|never|avoid|skip|except|without|excluded|rejected", re.IGNORECASE)
_KEYED = re.compile(r"[`*]*([\w-]+)[`*]* ?([:=])[`*]* ?(.)")
_ARGUMENT_LABELS = ("arguments", "args", "parameters", "params", "input", "target")

Answers = Sequence[Sequence[PlannedCall] | None]
"""For each step: its calls, none if it needs no tool, or None if that cannot be told."""
Reader = Callable[[Sequence[str], Tools], Answers]
"""Given the steps' words, in order."""
_ENVELOPE = {"function", "type", "id", "index"}


def reading_once(reader: Reader | None) -> Reader | None:
    """A model may answer otherwise a second time, and the plan that was approved must bind."""
    if reader is None:
        return None
    answers: dict[tuple[str, ...], Answers] = {}

    def read(steps: Sequence[str], tools: Tools) -> Answers:
        if (key := tuple(steps)) not in answers:
            answers.setdefault(key, reader(steps, tools))  # of two threads, the first
        return answers[key]

    return read


@dataclass
class Reading(Ledger):
    """A plan as far as it can be read with no model."""

    with_done: bool = False
    accepted: bool = False
    head: Plan = field(default_factory=lambda: Plan(steps=()))
    _is_near: bool = False
    """No other step has begun since the latest."""
    _number: int | None = None
    _start: int = 0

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
        if words is None:
            reading.add_calls(valid, payloads.status_of(step))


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
    exists = Path(text).exists() and not Path(text).is_dir()
    return bool(is_a_name or re.fullmatch(r"[^\s(]*[/\\][^\s(]*", text) or exists)


def _from_text(text: str, what: str) -> Any:
    """Names with arrows or commas, JSON, or else the text itself."""
    fenced = _FENCED_JSON.fullmatch(text)
    if _OPENS_JSON.match(bare := fenced[1] if fenced else text):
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
    is_prose = any(_DENIES.fullmatch(name) or name.endswith(":") for name in names)
    return names if all(map(TOOL_NAME.fullmatch, names)) and not is_prose else text


def require_enforceable(plan: Plan, what: str) -> None:
    for call in plan.calls:
        is_named = json.dumps(call.target)[1:-1] in json.dumps(list(call.arguments.values()))
        if not is_named or (call.scope == "one" and not call.arguments):
            raise InputError(
                f"{what}: {call.tool}: `target` and `scope` cannot be enforced, so any record "
                "would be allowed. Name the record under `arguments`."
            )
        for problem in filter(None, map(condition_problem, call.arguments.values())):
            raise InputError(f"{what}: {call.tool}: {problem}. Correct it.")


def unambiguous(number: int, step: Any, place: int | None = None) -> Any:
    """With a `place`, it is one of the calls of that step."""
    if cause := _doubt_about(step, is_first=(place or number) == 1):
        raise InputError(f"Step {number} of the plan, {shorten(repr(step), 60)}: {cause}.")

    def each_of(calls: Any) -> Any:
        if not isinstance(calls, list | tuple):
            return calls
        return [unambiguous(number, call, n) for n, call in enumerate(calls, start=1)]

    if isinstance(step, Mapping) and isinstance(step.get("function"), Mapping):
        return {**step["function"], **{k: v for k, v in step.items() if k not in _ENVELOPE}}
    if isinstance(step, Mapping):
        return {k: each_of(v) if own_key(k) == "calls" else v for k, v in step.items()}
    return from_pair(step) if _starts_with_a_name(step) else each_of(step)


def _starts_with_a_name(step: Any) -> bool:
    return isinstance(step, list | tuple) and len(step) > 1 and isinstance(step[0], str)


def _doubt_about(step: Any, is_first: bool) -> str | None:
    """Why it might be read as allowing more than was meant, and the remedy."""
    if isinstance(step, int | float):
        return "no tool's name. Give a name, or (name, arguments)"
    if isinstance(step, Mapping):
        if step.keys() == {"name"} and not is_first:
            return "it may be the step before's arguments. Put the two in brackets"
        if isinstance(inner := step.get("function"), Mapping):
            usable = {"arguments", "count"}.difference(map(own_key, inner))
            if step.keys() - _ENVELOPE - usable:
                return "it has keys beside `function` that would be lost. Move them into it"
    elif _starts_with_a_name(step):
        if isinstance(step[1], str) and TOOL_NAME.fullmatch(step[1]):
            return "its arguments are no mapping. For calls made together, give {calls: [...]}"
        if len(step) > 3:
            return "it has more than a name, arguments and a count. Give each call a step"
    return None
