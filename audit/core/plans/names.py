"""Find the tools that a text names, with their arguments, and put a slot in the place of each."""

import re
from typing import NamedTuple

from audit.core.arguments import condition_problem
from audit.core.plans.call_syntax import UnreadableError, arguments_after
from audit.core.plans.model import PlannedCall
from audit.core.plans.tools import Tools
from audit.core.plans.vocabulary import SLOT, VERBS, any_of

_WORD = re.compile(r"(?<![\w./@-])\w(?:[\w.:/-]*\w)?")
_SNAKE = re.compile(r"[A-Za-z][A-Za-z\d.-]*_[\w.-]+")
_SAID_TO_BE_A_CALL = any_of(r"(?:\b(?:call|calling|invoke|run)|->|→|^|plan:)[\s`*]*$")
_MAY_BE_A_CALL = any_of(r"(?:\b(?:with|via|use|using|after|once|then|first)|[:(])[\s`*]*$")
_STARTS_WITH_A_VERB = any_of(rf"(?:{VERBS})_(?!(?:id|ids|name|date|type|method|amount)$)")
_ARTICLE = any_of(r"\b(?:the|an?|its|your|their|this|full|partial) $")
_MARKS = re.compile(rf"[`*\"\u201c\u201d]|'(?={SLOT})|(?<={SLOT})'(?!s\b)")


class Named(NamedTuple):
    call: PlannedCall
    text: str
    is_sure: bool
    """Its arguments were read, and it can be only one tool."""
    is_a_word: bool
    """Such as `archive` with no marks around it, which may be plain English."""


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
        is_marked = text[start - 1 : start] == "`" or position > word.end()
        is_marked |= text.startswith(" tool", position)
        is_a_word = not is_marked and word[0].isalpha() and word[0][1:].islower()
        if is_a_word and _ARTICLE.search(text[max(start - 12, 0) : start]):
            continue
        call = PlannedCall.model_construct(tool=names[0], arguments=arguments)
        found.append(Named(call, text[start:position], is_sure, is_a_word))
        pieces += [text[end:start], SLOT]
        end = position
    words = "".join([*pieces, text[end:]]).replace("\u2019", "'")
    return re.sub(r"[^\S\n]+", " ", _MARKS.sub("", words)), found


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
