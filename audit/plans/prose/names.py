"""Find the tools that a text names, with their arguments, and put a slot in the place of each."""

import re
from typing import NamedTuple

from audit.core.arguments import condition_problem
from audit.plans.call_syntax import UnreadableError, arguments_after
from audit.plans.effects import Tools
from audit.plans.plan import PlannedCall
from audit.plans.prose.shapes import REFUSED_AFTER
from audit.plans.prose.vocabulary import SLOT, VERBS, any_of, has_a_caveat

_WORD = re.compile(r"(?<![\w./@-])\w(?:[\w.:/-]*\w)?")
_SNAKE = re.compile(r"[A-Za-z][A-Za-z\d.-]*_[\w.-]+")
_SAID_TO_BE_A_CALL = any_of(r"(?:\b(?:call|calling|invoke|run)|->|→|^|plan:)[\s`*]*$")
_MAY_BE_A_CALL = any_of(r"(?:\b(?:with|via|use|using|after|once|then|first)|[:(])[\s`*]*$")
_STARTS_WITH_A_VERB = any_of(rf"(?:{VERBS})_(?!(?:id|ids|name|date|type|method|amount)$)")
_AFTER_CALL = any_of(r"\b(?:call|run)[ *]+$")
_OPENS_A_STEP = any_of(r"(?:->|→|^|plan:)[ *]*$")
_ENDS_A_STEP = re.compile(r"[ *]*(?:->|→|$)")
_SENTENCE_END = re.compile(r"[.!](?:\s|$)|\n")
_NEAR = 200
_MARKS = re.compile(rf"[`*\"\u201c\u201d]|'(?={SLOT})|(?<={SLOT})'(?!s\b)")


class Named(NamedTuple):
    call: PlannedCall
    text: str
    is_sure: bool
    """Its arguments were read, and it can be only one tool."""
    is_a_word: bool
    """A name such as `archive`, as a word of a sentence. It can refuse a tool, and plans none."""


def masked(text: str, tools: Tools) -> tuple[str, list[Named]]:
    text = text.replace(SLOT, "")
    pieces, found, end, position = [], [], 0, 0
    while word := _WORD.search(text, position):
        start, position = word.span()
        if not (names := _tools_named(word, tools)):
            continue
        try:
            arguments, position = arguments_after(text, position, list(tools.parameters(names[0])))
            is_sure = len(names) == 1 and not any(map(condition_problem, arguments.values()))
        except UnreadableError as error:
            arguments, position, is_sure = {}, error.end, False
        before = _SENTENCE_END.split(text[max(start - _NEAR, 0) : start])[-1]
        after = _SENTENCE_END.split(text[position : position + _NEAR])[0]
        is_a_word = position == word.end() and _is_a_word(word[0], before, after)
        is_refused = has_a_caveat(before.replace("\u2019", "'")) or REFUSED_AFTER.match(after)
        if is_a_word and not is_refused:
            continue
        call = PlannedCall.model_construct(tool=names[0], arguments=arguments)
        found.append(Named(call, text[start:position], is_sure, is_a_word))
        pieces += [text[end:start], SLOT]
        end = position
    words = "".join([*pieces, text[end:]]).replace("\u2019", "'")
    return re.sub(r"[^\S\n]+", " ", _MARKS.sub("", words)), found


def _is_a_word(name: str, before: str, after: str) -> bool:
    """It could be plain English, and stands neither alone, in a code span, nor after "Call"."""
    if not (name.isalpha() and (name[1:].islower() or name.isupper())):
        return False
    is_alone = _OPENS_A_STEP.search(before) and _ENDS_A_STEP.match(after)
    is_a_span = before.endswith("`") and after.startswith("`")
    return not (is_alone or is_a_span or _AFTER_CALL.search(before))


def _tools_named(word: re.Match[str], tools: Tools) -> list[str]:
    name, text = word[0], word.string
    if names := tools.named(name) or tools.named(name[0].lower() + name[1:]):
        return names
    if tools.all_known or not _SNAKE.fullmatch(name) or re.search(r"\.\w{1,4}$", name):
        return []
    before = text[max(word.start() - 12, 0) : word.start()]
    if text.startswith(("(", "`("), word.end()) or _SAID_TO_BE_A_CALL.search(before):
        return [name]
    is_a_key = text.startswith(("=", " =", ":"), word.end())
    may_be = not is_a_key and _STARTS_WITH_A_VERB.match(name) and _MAY_BE_A_CALL.search(before)
    return [name] if may_be else []
