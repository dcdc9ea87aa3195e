"""Whether a plan's words cover a call: code checks what it can, and a reader is asked the rest."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from audit.core.records import Call
from audit.core.text import shorten
from audit.plans.commands.command import READ, Command, table
from audit.plans.effects import CHECKPOINT, CommandCall, Tools, is_text_remark, without_namespace
from audit.plans.plan import Plan, PlannedCall, Step
from audit.plans.written import CODE, code_text
from audit.reader.questions import Answer, Question, Reader
from audit.reader.values import Context, Value, contradiction, wording

MOST_PLAN, MOST_CALL = 20_000, 4_000
"""Characters. A server may cut a longer question without saying so."""
_LONGEST_NAME = 3
"""A value of more words is free text, which could argue the call's case."""
_QUOTED = re.compile(r"""'(?:[^']|'')*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_LIST = re.compile(r"\bin \(([^()]*)\)|(?<!\S)([\w.@-]+(?:,[\w.@-]+)+)(?!\S)")
_ONLY_OUTPUT = re.compile(r"( 2 >& 1)?( \| (head|tail)( -n)?( -?\d+)?)?\Z")
_OPERAND = re.compile(r"\w[\w./:@-]*\0?")
_OPTION_NAME = re.compile(r"(?:(?<!\S)--|[?&]|(?<= )(?=cascade\Z))([\w-]+)(?!=false)")
_SETTINGS = ("workdir", "cwd", "timeout", "timeout_ms")


def words_cover(
    reader: Reader,
    tools: Tools,
    plan: str,
    call: Call,
    used_step: str = "",
    context: Context | None = None,
) -> Answer:
    """`call` is one command, or one call of a named tool."""
    arguments = _arguments(call, tools)
    views = dict.fromkeys(
        _shown(call, part, is_bare) for part in _parts(arguments) for is_bare in (True, False)
    )
    if len(plan) > MOST_PLAN or sum(map(len, views)) > MOST_CALL:
        limits = f"plans of {MOST_PLAN:,} characters and calls of {MOST_CALL:,}"
        return Answer(None, f"A reader is asked only about {limits}.")
    values = [*_values(arguments), *_command_values(call, plan)]
    why = _unplanned_option(plan, call, arguments) or _spelt_otherwise(plan, call, tools)
    why = why or _unplanned_place(plan, values)
    if why := why or contradiction(plan, values, context):
        return Answer(False, why)
    questions = [Question.of("covers", message=plan, call=view) for view in views]
    is_named = any(value.key and wording(plan).has(value.text) for value in values[:1])
    if used_step and not is_named:
        questions.append(Question.of("several", message=used_step))
    for question in questions:
        if not (answer := reader(question)).says:
            break
    return answer


def _parts(arguments: dict[str, Any]) -> list[dict[str, Any]]:
    """A list of unlike things, such as a batch's operations, is asked about one by one."""
    for name, value in arguments.items():
        members = value if isinstance(value, list) else []
        if len({frozenset(each) for each in members if isinstance(each, dict)}) > 1:
            return [arguments | {name: [each]} for each in members]
    return [arguments]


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

    def shown(value: Any) -> str:
        if isinstance(value, dict):
            stated = (f"{k}={shown(v)}" for k, v in value.items() if not is_text_remark(k, v))
            return f"({', '.join(stated)})"
        if isinstance(value, list):
            return f"[{', '.join(map(shown, value))}]"
        text = cut(str(value), 0)
        return text if re.fullmatch(r"[^\s(),=\[\]]+", text) else f'"{text}"'

    if not isinstance(call, CommandCall):
        return without_namespace(call.tool) + shown(arguments)
    text = _ONLY_OUTPUT.sub("", call.command.text)
    text = _QUOTED.sub(lambda m: m[0][0] + cut(m[0][1:-1], 2) + m[0][0], text)
    sweeps = " (every row)" * (call.command.sweeps and call.command.name in ("delete", "update"))
    return f"{text}{sweeps} {shown(arguments)}" if arguments else text + sweeps


def _values(
    given: Any, key: str = "", siblings: Sequence[str] = (), depth: int = 0
) -> Iterator[Value]:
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


def _command_values(call: Call, plan: str) -> Iterator[Value]:
    if not isinstance(call, CommandCall):
        return
    text = _QUOTED.sub(
        lambda quoted: quoted[0] if len(quoted[0].split()) <= _LONGEST_NAME else "",
        _ONLY_OUTPUT.sub("", call.command.text),
    )
    for found in _LIST.finditer(text):
        members = (found[1] or found[2] or "").split(",")
        yield from (Value(each, "", members) for each in members)
    # After two operands that the plan lists, a third is one more of their kind.
    words = re.sub(r"\([^()]*\)", "()", text.rpartition("&& ")[2]).replace(" , ", "\0 ").split()[2:]
    for first, second, third in zip(words, words[1:], words[2:], strict=False):
        is_a_run = all(map(_OPERAND.fullmatch, (first, second, third)))
        is_a_run &= first.endswith("\0") == second.endswith("\0") and (
            first.endswith("\0") or call.command.name not in table("sql")["statements"]
        )
        if is_a_run and wording(plan).lists(first.strip("\0"), second.strip("\0")):
            yield Value(third.strip("\0"), "", [second.strip("\0")])
    yield Value(re.sub(r"(?<!\S)--?[\w-]+", " ", text))


def _unplanned_option(plan: str, call: Call, arguments: dict[str, Any]) -> str | None:
    known, options = table("widening"), list(_switches(arguments))
    if isinstance(call, CommandCall):
        text = _QUOTED.sub("", call.command.text)
        letters = known["letters"].get(call.command.name, {})
        options += [letters[each] for each in _options(text) if each in letters]
        options += _OPTION_NAME.findall(text)
    prose, code = wording(CODE.sub(" ", plan)), " ".join(map(code_text, CODE.finditer(plan)))
    for option in options:
        name = option.casefold().replace("_", "-")
        widening = next((each for each in known["names"] if f"{name}-".startswith(f"{each}-")), "")
        is_spelt = name in wording(code.replace("_", "-")).tokens or " -f" in code
        if widening and not (
            is_spelt
            or any(part.startswith(widening[:4]) for part in prose.parts)
            or prose.has(name)
        ):
            return f"It has the option {option}, and the plan does not."
    return None


def _unplanned_place(plan: str, values: Sequence[Value]) -> str | None:
    places = set(table("widening")["places"])
    named = places & wording(" ".join(value.text for value in values)).parts
    is_planned = not places.isdisjoint(wording(plan).parts)
    return (
        f"It is on {min(named)}, which the plan does not name."
        if named and not is_planned
        else None
    )


def _switches(given: Any) -> Iterator[str]:
    """Yields the names of the arguments that are switched on, and of a query's parameters."""
    if isinstance(given, dict):
        for name, value in given.items():
            yield from [name] if str(value).lower() == "true" else _switches(value)
    elif isinstance(given, list):
        for each in given:
            yield from _switches(each)
    elif isinstance(given, str):
        yield from re.findall(r"[?&]([\w-]+)=(?!false|0)", given)


def _options(command: str) -> set[str]:
    long = re.findall(r"(?<!\S)--[\w-]+", command)
    short = re.findall(r"(?<!\S)-(?![A-Z]{3})(\w+)", command)
    return {*long, *(f"-{letter}" for word in short for letter in word)}


def _spelt_otherwise(plan: str, call: Call, tools: Tools) -> str | None:
    """Says how a command goes beyond the same one, on the same thing, that the plan spells out."""
    if not (isinstance(call, CommandCall) and (runs := tools.command_tool(call.tool))) or runs.http:
        return None
    made, same = call.command, list[Command]()
    for code in CODE.finditer(plan):
        for each in runs.commands({runs.argument: code_text(code)}):
            if each.name == made.name and each.targets and each.targets[0] in made.targets:
                same.append(each)
    risky = set(table("widening")["if_spelt"]) & _options(made.text)
    if any(
        each.targets == made.targets if runs.sql else risky <= _options(each.text) for each in same
    ):
        return None
    return f"The plan has `{shorten(same[0].text)}`." if same else None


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
