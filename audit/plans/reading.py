"""Read any form of a plan into a `Plan`."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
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
from audit.plans.prose.lines import Reading
from audit.plans.prose.outline import items_in

MOST_CHARACTERS = 1_000_000
_LONGEST_PATH = 250
_TEXT_FILES = (".md", ".markdown", ".txt")
_FENCED_JSON = re.compile(r"\s*```\w*\s*([\[{].*?)```\s*", re.DOTALL)
_OPENS_JSON = re.compile(r"\s*(?:\{|\[(?![ xX-]?\]\s*[\w`*]|[A-Za-z][\w ]{0,30}\]\s*\S))")
_DENIES = re.compile(r"no|not|never|avoid|skip|except|without|excluded|rejected", re.IGNORECASE)

Answers = Sequence[Sequence[PlannedCall] | None]
"""For each step: its calls, none if it needs no tool, or None if that cannot be told."""
Reader = Callable[[Sequence[str], Tools], Answers]
"""Given the steps' words, in order."""
_ENVELOPE = {"function", "type", "id", "index"}


def reading_once(reader: Reader | None) -> Reader | None:
    """Remembers a reader's answers, so that a plan cannot read otherwise once it is approved."""
    if reader is None:
        return None
    answers: dict[tuple[str, ...], Answers] = {}

    def read(steps: Sequence[str], tools: Tools) -> Answers:
        if (key := tuple(steps)) not in answers:
            answers.setdefault(key, reader(steps, tools))  # of two threads, the first
        return answers[key]

    return read


def read_plan(
    given: GivenPlan | Plan,
    what: str = "plan",
    *,
    to_enforce: bool = False,
    tools: Tools | None = None,
    reader: Reader | None = None,
    with_done: bool = False,
) -> Plan:
    """Reads a plan, or raises InputError. One `to_enforce` never comes out wider than meant.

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
    """Turns the pydantic models in which frameworks hand over to-do items into JSON values."""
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
    """Parses names with arrows or commas, or JSON. Any other text stays as it is."""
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
    """Refuses a step that could be read two ways. `place` is a call's place within its step."""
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
    """Says why a step might be read as allowing more than was meant, with the remedy."""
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
