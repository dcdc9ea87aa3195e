"""Cut a plan in Markdown or plain text into its steps."""

import re
from collections.abc import Iterator
from typing import NamedTuple

TO_DO, DONE, WITHDRAWN, UNSURE, ASIDE = "to do", "done", "withdrawn", "unsure", "aside"
_MARKER = re.compile(
    r"(?:[-*+•\u2013]\s+|[*_]{0,2}(?:step\s*)?\(?(\d{1,4})[.):][*_]{0,2}\s+"
    r"|\(?[a-z]\)\s+)?(\[.?]\s*|[☐☑✅✓❌]\s*)?",
    re.IGNORECASE,
)
_TAGS = re.compile(r"</?(?:proposed_plan|plan|end_plan|steps?)>", re.IGNORECASE)
_STRUCK = re.compile(r"~~([^~]+)~~")
_STATUS = re.compile(
    r"(?:^|[(\[\u2013\u2014]|- )\s?(?:(done|completed)|cancell?ed|skipped|withdrawn|dropped|removed"
    r"|not needed|no longer needed|won't do)\s?(?:[)\]:]|\.?$)",
    re.IGNORECASE,
)
_HEADINGS = {
    WITHDRAWN: r"\bnot\b|n['\u2019]t\b|\b(?:never|avoid|out of scope|non-goals?|rejected"
    r"|ruled out|exclu\w+|forbidden|skip\w*|withdrawn|cancell?ed|(?:old|previous|original) plan)\b",
    UNSURE: r"\b(?:if|otherwise|unless|options?|optional|alternatives?|either|fallback"
    r"|roll ?back plan|rollback|contingenc\w+|later|future|could|might|plan b)\b",
    ASIDE: r"\b(?:available|risks?|notes?|context|background|facts|examples?|reference|assumptions?"
    r"|(?:I|we) have|already|so far|glossary)\b|^\W*(?:tools|done|completed)\W*$",
}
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


def items_in(text: str) -> Iterator[Item]:
    """A heading, a line that ends in a colon, or an item governs what stands under it."""
    heading = lead = TO_DO
    parents: list[tuple[int, str]] = []
    was_listed = False
    for line in _lines(text):
        bare, indent = line.strip(), len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())
        marker = _MARKER.match(bare.lstrip("# "))
        assert marker is not None
        words, is_listed = marker.string[marker.end() :], marker.end() > 0
        while parents and parents[-1][0] >= indent:
            parents.pop()
        if bare.startswith("#") and not is_listed:
            heading, lead = status_under(words), TO_DO
        opens = not is_listed and not parents and (bare[0] == "#" or _leads_in(bare))
        if opens or (was_listed and not is_listed and not parents):
            lead = TO_DO
        around = [heading, lead, *(status for _, status in parents)]
        own = ASIDE if bare.startswith(">") else _own_status(marker[2] or "", words)
        status = next((each for each in (own, *reversed(around)) if each != TO_DO), TO_DO)
        number = int(marker[1]) if marker[1] and not parents else None
        anew = not is_listed and bool(_ANEW.match(words))
        yield from (Item(each, WITHDRAWN) for each in _STRUCK.findall(words))
        yield Item(_STRUCK.sub("", words), status, is_listed, number, anew)
        if opens and bare[0] != "#":
            lead = status_under(words)
        elif is_listed:
            parents.append((indent, status_under(words) if status == TO_DO else status))
        was_listed = bool(parents)


def _lines(text: str) -> Iterator[str]:
    """A line that was only wrapped, or that has a bracket open, goes on in the next."""
    held: list[str] = []
    depth = 0
    for line in re.split(r"\r\n?|\n", _TAGS.sub("\n", text.rpartition("</think>")[2])):
        bare = line.strip()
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


def status_under(heading: str) -> str:
    last = re.split(r"(?<=[.!?])\s", heading[-300:].strip())[-1]
    return next((s for s, words in _HEADINGS.items() if re.search(words, last, re.I)), TO_DO)


def _own_status(box: str, words: str) -> str:
    mark = box.strip("[] \t").lower()
    if mark in ("x", "☑", "✅", "✓"):
        return DONE
    if mark in ("-", "~", "❌"):
        return WITHDRAWN
    found = _STATUS.search(words.replace("*", ""))
    return TO_DO if found is None else DONE if found[1] else WITHDRAWN
