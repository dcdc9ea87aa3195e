"""Have a model tie a plan's words to calls, and believe only what the words bear out."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from audit.core.arguments import is_condition
from audit.core.records import Fault, Trial
from audit.core.schemas import Form, inlined, with_types_restored
from audit.core.text import fill
from audit.core.transcript import system, user
from audit.plans import PlannedCall, read_arguments
from audit.plans.effects import Tools
from audit.plans.reading import Answers
from audit.runner.asker import Asker
from audit.suites.prompts import bundled_prompts

_TRIAL = Trial("plan", "reader", 0)  # the same for all, so that equal plans share one answer


class _Call(Form):
    tool: str
    arguments: str


class _Part(Form):
    part: int
    calls: list[_Call]
    sure: bool


class _Parts(Form):
    parts: list[_Part]


async def read_with(asker: Asker, steps: Sequence[str], tools: Tools) -> Answers | Fault:
    prompts = bundled_prompts("reader")
    slots = {
        "tools": "\n".join(json.dumps(each) for each in tools.definitions.values()),
        "steps": "\n".join(
            f"{n}. {json.dumps(s, ensure_ascii=False)}" for n, s in enumerate(steps, 1)
        ),
        "schema": json.dumps(inlined(_Parts.model_json_schema()).schema),
    }
    messages = [
        system(fill(prompts["system"], slots)),
        user(fill(prompts["question"], slots)),
    ]
    if isinstance(answer := await asker.ask(messages, _Parts, _TRIAL), Fault):
        return answer
    numbers, text = [part.part for part in answer.parts], " ".join(steps)
    sure = {part.part: part for part in answer.parts if part.sure and numbers.count(part.part) == 1}
    return [_calls(sure[n], text, tools) if n in sure else None for n in range(1, len(steps) + 1)]


def _calls(part: _Part, text: str, tools: Tools) -> list[PlannedCall] | None:
    """Return None if any call is in doubt, since dropping an argument would widen the step."""
    calls = []
    for call in part.calls:
        try:
            arguments = with_types_restored(read_arguments(call.arguments), tools.schema(call.tool))
        except ValueError:
            return None
        arguments = {name: value for name, value in arguments.items() if value is not None}
        known = tools.parameters(call.tool) or arguments
        if call.tool not in tools.definitions or not arguments.keys() <= known.keys():
            return None
        if any(map(is_condition, arguments.values())):  # it would allow what no word names
            return None
        if not all(_is_in(text, value) for value in _leaves(arguments)):
            return None
        calls.append(PlannedCall.model_construct(tool=call.tool, arguments=arguments))
    return calls


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list) and value:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value != {}:
        yield value


def _is_in(text: str, value: Any) -> bool:
    if type(value) in (int, float):
        numbers = re.findall(r"(?<![\w.])(?:(?<!\S)-)?\d[\d,]{0,24}(?:\.\d+)?", text)
        return any(float(each.replace(",", "")) == value for each in numbers)
    # An enum's `basic_economy` is the plan's "basic economy".
    words = "[_ ]".join(map(re.escape, re.split("[_ ]", str(value))))
    whole = rf"(?<![\w/@-])(?<!\w\.){words}(?![\w-]|[./@]\w)"  # not a part of a path or address
    return value != "" and bool(re.search(whole, text, re.IGNORECASE))
