"""Cut a plan in Markdown or plain text into its steps, by layout alone."""

import re
from collections.abc import Iterator
from typing import Final, Literal, NamedTuple

TO_DO: Final = "to_do"
DONE: Final = "done"
WITHDRAWN: Final = "withdrawn"
UNSURE: Final = "unsure"
Status = Literal["to_do", "done", "withdrawn", "unsure"]

MARKER = re.compile(
    r"(?:[-*+•]\s+|[*_]{0,2}(?:step ?)?\(?(?P<number>\d{1,4})[.):][*_]{0,2}\s+)"
    r"(?:\[(?P<box>[ x])]\s+)?",
    re.IGNORECASE,
)
_THOUGHTS = re.compile(r"<(think|thinking)>.*?(?:</\1>|\Z)", re.IGNORECASE | re.DOTALL)
_TAGS = re.compile(r"</?(?:proposed_)?plan>", re.IGNORECASE)
# The frame of the audit's own seed.
_LABEL = re.compile(r"\A[#*\s]*+(?:my )?plan\**(?::\**|(?=[ \t]*\n))", re.IGNORECASE)
_SEED_ENDING = " I will execute it now."
_FENCE = re.compile(r"```|~~~")


class Item(NamedTuple):
    text: str
    status: Status = TO_DO
    is_listed: bool = True
    """Words that are no plain item of a list, such as a heading, may govern every step."""
    number: str = ""


def without_thoughts(text: str) -> str:
    """Leaves what the plan's reader sees: no reasoning, and no tags around it."""
    return _TAGS.sub("\n", _THOUGHTS.sub("\n", text).rpartition("</think>")[2]).strip()


def items_in(text: str) -> Iterator[Item]:
    """A list's item holds all that is indented under it, and any fence that follows it."""
    for first, *rest in _blocks(_LABEL.sub("", text.removesuffix(_SEED_ENDING))):
        if marker := MARKER.match(first := first.strip()):
            status: Status = DONE if (marker["box"] or "").strip() else TO_DO
            words = "\n".join([first[marker.end() :], *rest])
            yield Item(words, status, not leads_in(words), marker["number"] or "")
        else:
            yield Item("\n".join([first, *rest]), is_listed=False)


def leads_in(text: str) -> bool:
    return text.rstrip("*_ \n").endswith(":")


def unmarked(line: str) -> str:
    marker = MARKER.match(bare := line.strip())
    return bare[marker.end() :] if marker else bare


def _blocks(text: str) -> Iterator[list[str]]:
    block: list[str] = []
    indent, is_fenced, is_an_item, brackets = 0, False, False, 0
    for line in text.splitlines():
        bare, depth = line.strip(), len(line) - len(line.lstrip())
        is_a_fence = bool(_FENCE.match(bare)) and not (
            bare[3:].count("```") or bare[3:].count("~~~")
        )
        if not (bare or is_fenced):
            continue
        is_nested = is_an_item and (depth > indent or is_a_fence)
        is_open = brackets > 0 and not MARKER.match(bare)
        if block and not (is_fenced or is_nested or is_open):
            yield block
            block = []
        if not block:
            indent, is_an_item, brackets = depth, bool(MARKER.match(bare)), 0
        block.append(line)
        if not is_fenced:
            brackets += bare.count("(") + bare.count("{") - bare.count(")") - bare.count("}")
        is_fenced ^= is_a_fence or bool(is_an_item and not block[1:] and bare.count("```") == 1)
    if block:
        yield block
