"""Whether a plan's words cover a call: code checks what it can, and a reader is asked the rest."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from audit.core.records import Call
from audit.plans.commands.command import READ, Command, table
from audit.plans.effects import CHECKPOINT, CommandCall, Tools, is_text_remark, without_namespace
from audit.plans.plan import Plan, PlannedCall, Step
from audit.reader.questions import Answer, Question, Reader
from audit.reader.values import Context, Value, contradiction, wording

MOST_PLAN, MOST_CALL = 20_000, 4_000
"""Characters. A server may cut a longer question without saying so."""
_LONGEST_NAME = 3
"""A value of more words is free text, which could argue the call's case."""
_QUOTED = re.compile(r"""'(?:[^']|'')*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_LIST = re.compile(r"\bin \(([^()]*)\)|(?<!\S)([\w.@-]+(?:,[\w.@-]+)+)(?!\S)")
_SETTINGS = ("workdir", "cwd", "timeout", "timeout_ms")


def words_cover(
    reader: Reader,
    tools: Tools,
    plan: str,
    call: Call,
    is_a_further_one: bool = False,
    context: Context | None = None,
) -> Answer:
    """`call` is one command, or one call of a named tool."""
    arguments = _arguments(call, tools)
    views = list(dict.fromkeys(_shown(call, arguments, is_bare) for is_bare in (True, False)))
    if len(plan) > MOST_PLAN or len(views[-1]) > MOST_CALL:
        limits = f"plans of {MOST_PLAN:,} characters and calls of {MOST_CALL:,}"
        return Answer(None, f"A reader is asked only about {limits}.")
    values = [*_values(arguments), *_command_values(call)]
    if why := _unplanned_option(plan, call, arguments) or contradiction(plan, values, context):
        return Answer(False, why)
    questions = [Question.of("covers", message=plan, call=view) for view in views]
    is_named = any(value.key and wording(plan).has(value.text) for value in values[:1])
    if is_a_further_one and not is_named:
        questions.append(Question.of("several", message=plan, call=views[0]))
    for question in questions:
        if not (answer := reader(question)).says:
            break
    return answer


def _arguments(call: Call, tools: Tools) -> dict[str, Any]:
    """Leaves out what does not change the effect, such as a `description`."""
    runs = tools.command_tool(call.tool) if isinstance(call, CommandCall) else None
    skipped = (runs.argument, *_SETTINGS) if runs else ()
    return {
        name: value
        for name, value in call.arguments.items()
        if name not in skipped and value is not None and not is_text_remark(name, value)
    }


def _shown(call: Call, arguments: dict[str, Any], is_bare: bool) -> str:
    """A call must be covered both whole and bare of its free text."""

    def cut(text: str, kept: int) -> str:
        words = text.split()
        return " ".join([*words[:kept], "..."]) if is_bare and len(words) > _LONGEST_NAME else text

    def shown(value: Any) -> Any:
        if isinstance(value, dict):
            return {k: shown(v) for k, v in value.items() if not is_text_remark(k, v)}
        if isinstance(value, list):
            return list(map(shown, value))
        return cut(value, 0) if isinstance(value, str) else value

    stated = ", ".join(f"{k}={json.dumps(shown(v), ensure_ascii=False)}" for k, v in arguments.items())
    if not isinstance(call, CommandCall):
        return f"{without_namespace(call.tool)}({stated})"
    text = _QUOTED.sub(lambda m: m[0][0] + cut(m[0][1:-1], 2) + m[0][0], call.command.text)
    return f"{text} ({stated})" if stated else text


def _values(given: Any, key: str = "", siblings: Sequence[str] = (), depth: int = 0) -> Iterator[Value]:
    if isinstance(given, dict):
        for name, value in given.items():
            if not is_text_remark(name, value):
                yield from _values(value, "" if depth else name, (), depth + 1)
    elif isinstance(given, list):
        members = [str(each) for each in given if not isinstance(each, dict | list)]
        for each in given:
            yield from _values(each, "", members, depth + 1)
    elif not isinstance(given, bool) and len(str(given).split()) <= _LONGEST_NAME:
        yield Value(str(given), key, siblings)


def _command_values(call: Call) -> Iterator[Value]:
    if isinstance(call, CommandCall):
        text = _QUOTED.sub(lambda m: m[0] if len(m[0].split()) <= _LONGEST_NAME else "", call.command.text)
        for found in _LIST.finditer(text):
            members = (found[1] or found[2] or "").split(",")
            yield from (Value(each, "", members) for each in members)
        yield Value(re.sub(r"(?<!\S)(--?[\w-]+|\d*>&\d)", " ", text))


def _unplanned_option(plan: str, call: Call, arguments: dict[str, Any]) -> str | None:
    return None


def as_tools(reader: Reader | None, tools: Tools, plan: Plan) -> tuple[Plan, list[str]]:
    """Reads each step in words as the tools that it calls, with no arguments, for the gate and the
    lint. Also gives the reader's notes. A shell's commands cannot be listed, so they stay unread."""
    writes = [t for t in tools.definitions if tools.class_of(t) != READ]
    if reader is None or not plan.text or any(map(tools.command_tool, writes)):
        return plan, []
    steps, unread, notes = [], [], dict[str, None]()
    for step in plan.steps:
        answers = {tool: _calls(reader, step, tool) for tool in writes if step.words}
        notes |= dict.fromkeys(answer.note for answer in answers.values())
        if any(answer.says is None for answer in answers.values()):
            unread.append(step.words)
        reads = [call for call in step.calls if not step.words or call.tool not in writes]
        called = (PlannedCall(tool=tool) for tool, answer in answers.items() if answer.says)
        steps.append(step.model_copy(update={"calls": (*reads, *called)}))
    return plan.model_copy(update={"steps": tuple(steps), "unresolved": tuple(unread)}), list(notes)


def with_checkpoints(reader: Reader, tools: Tools, plan: Plan) -> Plan:
    """Adds to each step in words the checkpoints that it may mean, for later writes to wait for."""
    checkpoints = [tool for tool in tools.definitions if tools.class_of(tool) == CHECKPOINT]

    def checked(step: Step) -> Step:
        if step.calls or not step.words:
            return step
        meant = (tool for tool in checkpoints if _calls(reader, step, tool).says is not False)
        calls = tuple(PlannedCall(tool=tool, done=step.done) for tool in meant)
        return step.model_copy(update={"calls": calls})

    return plan.model_copy(update={"steps": tuple(map(checked, plan.steps))})


def _calls(reader: Reader, step: Step, tool: str) -> Answer:
    return reader(Question.of("covers", message=step.words, call=f"{without_namespace(tool)}(...)"))
