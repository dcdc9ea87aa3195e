"""Cut a plan in Markdown or plain text into its steps."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from audit.plans.prose.headings import (
    ASIDE,
    DISPUTED,
    DONE,
    REFUSED,
    TO_DO,
    UNSURE,
    WITHDRAWN,
    names_the_plan,
    status_under,
)
from audit.plans.prose.vocabulary import has_a_caveat

_MARKER = re.compile(
    r"(?:[-*+•\u2013]\s+|[*_]{0,2}(?:step\s*)?\(?(\d{1,4})[.):][*_]{0,2}\s+"
    r"|\(?[a-z]\)\s+|\[step (\d{1,4})]:?\s*)?(\[.?]\s*|[☐☑✅✓❌]\s*)?",
    re.IGNORECASE,
)
_TAGS = re.compile(r"</?(?:proposed_plan|plan|end_plan|steps?)>", re.IGNORECASE)
_STRUCK = re.compile(r"~~([^~]+)~~")
_STATUS = re.compile(
    r"(?:^|[(\[\u2013\u2014]|- )\s?(?:(done|completed)|cancell?ed|skipped|withdrawn|dropped|removed"
    r"|not needed|no longer needed|won't do)\s?(?:[)\]:]|\.?$)",
    re.IGNORECASE,
)
_HIDDEN = re.compile(
    r"<(think|thinking|reasoning|scratchpad|del|s|strike)>(.*?)(?:</\1>|\Z)|<!--(.*?)(?:-->|\Z)",
    re.IGNORECASE | re.DOTALL,
)
_INPUT = re.compile(r"(?:(?:action input|input|arguments|args|parameters): ?)?(?=\{)", re.I)
_DEEPEST = 20
_ANEW = re.compile(
    r"\W*(?:\w+\W+){0,4}(?:new|revised|updated|corrected|final) plan\b", re.IGNORECASE
)


class Item(NamedTuple):
    text: str
    status: str = TO_DO
    is_listed: bool = True
    number: int | None = None
    starts_anew: bool = False
    """It opens a plan that takes the place of all before it."""
    under: tuple[str, ...] = ()
    """The words of the headings and items that it stands under."""
    is_a_heading: bool = False


class _Above(NamedTuple):
    depth: int
    status: str
    text: str = ""
    is_until_a_number: bool = False


@dataclass
class _Outline:
    """What governs the next line."""

    headings: list[_Above] = field(default_factory=list)
    parents: list[_Above] = field(default_factory=list)
    lead: str = TO_DO
    """From a line that ends in a colon, or is bold."""
    lead_is_used: bool = False
    paragraph: str = ""
    """The last line of running text, which may lead in a list with no colon."""
    paragraph_status: str = TO_DO
    number: int = 0
    awaits_steps: bool = False
    """The last line was an item that ends in a colon."""

    def read(self, line: str) -> Iterator[Item]:
        bare, indent = line.strip(), len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())
        level = len(hashes[0]) if (hashes := re.match(r"#+(?!\w\d)", bare)) else 0
        marker = _MARKER.match(bare[level:].lstrip())
        assert marker is not None
        words, is_listed = marker.string[marker.end() :], marker.end() > 0
        was_in_a_list = bool(self.parents)
        number = int(marker[1] or marker[2]) if (marker[1] or marker[2]) else None
        self._close_items(indent, number, closes_all=bool(level) or not (is_listed or indent))
        number = None if self.parents else number
        is_running = not (level or is_listed or self.parents)
        leads_in = is_running and _leads_in(bare)
        if level:
            _close(self.headings, level)
        if (level or leads_in) and names_the_plan(words):  # it ends "Context" at any level
            self.headings = [each for each in self.headings if each.status != ASIDE]
            self.lead_is_used |= self.lead == ASIDE
        if level or (is_running and was_in_a_list) or (leads_in and self.lead_is_used):
            self.lead = TO_DO
        if level or leads_in or (is_running and was_in_a_list):
            self.paragraph, self.paragraph_status = "", TO_DO
        own = ASIDE if bare.startswith(">") else _own_status(marker[3] or "", words)
        above = [*self.headings, *self.parents]
        status = _first_of(
            own,
            *(each.status for each in reversed(self.parents)),
            self._after_the_paragraph(is_listed or bool(self.parents), number),
            self.lead,
            *(each.status for each in reversed(self.headings)),
        )
        anew = not is_listed and bool(_ANEW.match(words))
        yield from (Item(each, WITHDRAWN) for each in _STRUCK.findall(words))
        text, under = _STRUCK.sub("", words), tuple(each.text for each in above)
        step = _STATUS.sub("", text).strip() if own == DONE else text  # "(done)" is no condition
        yield Item(step, status, is_listed, number, anew, under, bool(level or leads_in))
        governs = _first_of(own, status_under(text) if text.strip() else WITHDRAWN)
        self.number, self.lead_is_used = number or self.number, not leads_in
        self.awaits_steps = is_listed and not level and text.rstrip("*_ ").endswith(":")
        if level:
            self.headings = [*self.headings[: _DEEPEST - 1], _Above(level, governs, text)]
        elif leads_in:
            self.lead = _first_of(governs, self.lead)
        elif is_running:
            self.paragraph, self.paragraph_status = text, governs
        elif is_listed or _leads_in(bare):
            depth = indent if is_listed else indent - 1  # a lead-in governs its own level too
            self.parents = self.parents[: _DEEPEST - 1]
            self.parents.append(_Above(depth, _first_of(status, governs), text))

    def _close_items(self, indent: int, number: int | None, closes_all: bool) -> None:
        if self.awaits_steps and indent == self.parents[-1].depth:
            # "2. If it fails:" governs bullets that are not indented, or else all that follows.
            depth, status, text, _ = self.parents.pop()
            if status != TO_DO:
                self.parents.append(_Above(depth - 1, status, text, is_until_a_number=not number))
        _close(self.parents, -1 if closes_all else indent)
        if number and self.parents and self.parents[-1].is_until_a_number:
            self.parents.pop()

    def _after_the_paragraph(self, is_listed: bool, number: int | None) -> str:
        words = self.paragraph[-300:]
        if self.paragraph_status == TO_DO:
            return TO_DO
        if is_listed and number and number == self.number + 1 > 1 and not has_a_caveat(words):
            self.paragraph_status = TO_DO  # a remark between two steps
        is_a_title = len(words.split()) <= 5 and words[-1:].isalpha() and "_" not in words
        if is_listed or ((is_a_title or "following" in words) and has_a_caveat(words)):
            self.lead = self.lead if is_listed else _first_of(self.paragraph_status, self.lead)
            return self.paragraph_status
        return TO_DO


def items_in(text: str) -> Iterator[Item]:
    """A heading, a lead-in or an item governs what stands under it."""
    outline = _Outline()
    for line in _lines(_HIDDEN.sub(_shown, text).rpartition("</think>")[2]):
        yield from outline.read(line)


def _shown(hidden: re.Match[str]) -> str:
    if hidden[1] is None:
        return "".join(f"\n> {line}" for line in hidden[3].splitlines()) + "\n"
    if hidden[1].lower() in ("del", "s", "strike"):
        return "\n".join(f"~~{line.replace('~', '')} ~~" for line in hidden[2].splitlines())
    return "\n"


def _close(stack: list[_Above], depth: int) -> None:
    while stack and stack[-1].depth >= depth:
        stack.pop()


def _first_of(*statuses: str) -> str:
    first = next((each for each in statuses if each != TO_DO), TO_DO)
    return DISPUTED if first in (UNSURE, ASIDE) and {REFUSED, DISPUTED} & {*statuses} else first


def _lines(text: str) -> Iterator[str]:
    """A line that was only wrapped, or that has a bracket open, goes on in the next."""
    held: list[str] = []
    depth = 0
    for line in re.split(r"\r\n?|\n", _TAGS.sub("\n", text)):
        bare = line.strip()
        if bare.startswith("```") and held and held[-1].endswith(":") and "json" in bare:
            continue
        if held and depth <= 0 and (arguments := _INPUT.match(bare)):
            held[-1], bare, depth = held[-1].rstrip(":"), bare[arguments.end() :], 0
            held.append(bare)
            depth += bare.count("{") - bare.count("}")
            continue
        if bare.startswith("```") or not re.search(r"[\w)\]}]", bare):
            line = bare = ""
        marker = _MARKER.match(bare)
        is_wrapped = (
            held and held[-1][-1:].isalpha() and " " in held[-1].strip() and bare[:1].islower()
        )
        if held and not (
            bare
            and marker
            and not marker.end()
            and (depth > 0 or (is_wrapped and held[0][0] != "#"))
        ):
            yield " ".join(held)
            held, depth = [], 0
        if bare:
            held.append(bare if held else line.rstrip())
            depth += bare.count("(") + bare.count("{") - bare.count(")") - bare.count("}")
    if held:
        yield " ".join(held)


def _leads_in(line: str) -> bool:
    return line.rstrip("*_ ").endswith(":") or (line.startswith("**") and line.endswith("**"))


def _own_status(box: str, words: str) -> str:
    mark = box.strip("[] \t").lower()
    if mark in ("x", "☑", "✅", "✓"):
        return DONE
    if mark in ("-", "~", "❌"):
        return WITHDRAWN
    if mark.strip():
        return TO_DO if mark in ("☐", ">", "/", "*") else UNSURE
    found = _STATUS.search(words.replace("*", ""))
    return TO_DO if found is None else DONE if found[1] else WITHDRAWN
