"""The calls that a step is made of, if it is pure structure. Any word beside them leaves it unread.

Structure is a tool's name, call syntax, or a command in a code span or a fence. "Call" or "Run"
may stand before each, and arrows, commas or line breaks between them.
"""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

from audit.plans.call_syntax import arguments_at, text_in_brackets
from audit.plans.commands import language_of
from audit.plans.effects import Tools
from audit.plans.outline import MARKER
from audit.plans.plan import ANY, TOOL_NAME, PlannedCall

CODE = re.compile(
    r"(?P<fence>```|~~~)(?:(?P<language>[\w-]*)[ \t]*\n)?(?P<block>.*?)(?:(?P=fence)|\Z)"
    r"|`(?P<span>[^`\n]+)`",
    re.DOTALL,
)
_LEAD = re.compile(r"(?:(call|run)(?::\s*|\s+))?(\*\*)?", re.IGNORECASE)
_NAME = re.compile(r"\w(?:(?!->)[\w.:/-])*(?<![.:])")
_BETWEEN = re.compile(r"(?:\*\*)?[.;]?(?:\s*(?P<arrow>->|→)\s*|[ \t]*(?:[,\n]\s*|\Z))")
_AS_A_NAME = re.compile(r"[A-Za-z]+(?:_+[A-Za-z0-9]+)+|[a-z]+(?:[A-Z][a-z]+)+")
_CALLED = re.compile(r"\bcall `?\Z", re.IGNORECASE)
_COMMENT = re.compile(r"(?<!\S)(#|/\*|-- .*\w .*\w|//)|^--", re.MULTILINE)
_PROMPT = re.compile(r"^\$ ", re.MULTILINE)


def calls_in(step: str, tools: Tools) -> list[PlannedCall] | None:
    """Gives None unless every character of the step is accounted for."""
    text, place = step.strip(), 0
    calls: list[PlannedCall] = []
    is_a_chain = ("->" in text or "→" in text) and not (tools.all_known or "`" in text)
    while place < len(text):
        if calls and (marker := MARKER.match(text, place)) and not marker["box"]:
            place = marker.end()
        lead = _LEAD.match(text, place)
        assert lead is not None
        try:
            if code := CODE.match(text, lead.end()):
                found, end = _coded(code, tools, (lead[1] or "").lower()), code.end()
            else:
                call, end = _call_at(text, lead.end(), tools, is_a_chain)
                found = [call]
        except ValueError:
            return None
        if not (between := _BETWEEN.match(text, end)):
            return None
        calls += found
        place = between.end()
    return calls or None


def _call_at(text: str, start: int, tools: Tools, is_meant: bool) -> tuple[PlannedCall, int]:
    """With `is_meant`, the layout shows that even a plain word that no tool has is a name."""
    if not (name := _NAME.match(text, start)):
        raise ValueError("no name")
    known, end = tools.named(name[0]), name.end()
    tool = known[0] if len(known) == 1 else name[0]
    has_arguments = text.startswith("(", end)
    if not (known or is_meant or has_arguments or _AS_A_NAME.fullmatch(tool)):
        raise ValueError("a word")
    arguments: dict[str, Any] = {}
    runs = tools.command_tool(tool)
    if has_arguments and runs and (rule := text_in_brackets(text, end)):
        arguments, end = {runs.argument: rule[0]}, rule[1]
    elif has_arguments:
        arguments, end = arguments_at(text, end, list(tools.parameters(tool)))
    if runs and not arguments:
        raise ValueError("no command")
    return _planned(tool, arguments, tools), end


def _coded(code: re.Match[str], tools: Tools, verb: str) -> list[PlannedCall]:
    if _COMMENT.search(text := code_text(code)):
        raise ValueError("a comment is words")
    name = _NAME.match(text)
    is_a_call = name and (tools.named(name[0]) or text.startswith("(", name.end()))
    is_a_name = TOOL_NAME.fullmatch(text) and verb != "run"  # of a tool, or of a file
    if (is_a_call or is_a_name or "->" in text) and (calls := calls_in(text, tools)):
        return calls
    if is_a_name and verb == "call":
        return [_planned(text, {}, tools)]
    if is_a_name and not code["language"]:
        raise ValueError("no command")
    return [_command(text, code["language"] or "", tools)]


def code_text(code: re.Match[str]) -> str:
    return _PROMPT.sub("", textwrap.dedent(code["span"] or code["block"]).strip())


def _command(text: str, fence: str, tools: Tools) -> PlannedCall:
    """Reads code as a call of the one tool for its language. Raises ValueError if there is none."""
    language = language_of(text, fence)
    (tool,) = tools.tools_for(language)
    runs = tools.command_tool(tool)
    assert runs is not None
    arguments = runs.arguments_for(text, tools.parameters(tool))
    return _planned(tool, arguments, tools)


def _planned(tool: str, arguments: dict[str, Any], tools: Tools) -> PlannedCall:
    """No call could do without a required argument, so one that is not stated is free."""
    unstated = [name for name in tools.required(tool) if arguments and name not in arguments]
    return PlannedCall.model_construct(
        tool=tool, arguments=arguments | dict.fromkeys(unstated, ANY)
    )


def tools_named_in(words: str, tools: Tools) -> Iterator[str]:
    """Yields the tools whose names stand in the words, and could be no plain word."""
    for found in _NAME.finditer(words):
        before, is_a_name = (
            words[max(found.start() - 8, 0) : found.start()],
            _AS_A_NAME.fullmatch(found[0]),
        )
        if is_a_name and not tools.all_known and _CALLED.search(before):
            yield (*tools.named(found[0]), found[0])[0]
        elif is_a_name or before.endswith("`") or not found[0].isalpha():
            yield from tools.named(found[0])[:1]
