"""Which words of a plan surely stand for no write, so that they need not count against it."""

import re

from audit.plans.effects import without_namespace
from audit.plans.prose.vocabulary import LOOKING, TELLING

_FILLER = (
    r"(?:\W|\d|\b(?:I|we|ll|will|would|am|m|going|to|first|next|now|also|just|please|let|me|s|lastly"
    r"|ok(?:ay)?|sure|yes|great|thanks|actually|step|(?:my|your|the) plan(?: is)?|plan)\b)*+"
)
_CLAUSES = re.compile(r"[,;]|\b(?:and|then|or|to|by|before|after)\b", re.IGNORECASE)
_IDLE_VERB = re.compile(
    rf"{_FILLER}(?:({TELLING}|notify|greet|wrap up|let (?:the \w+|\w+) know)|{LOOKING})(?:s"
    r"|ing)?\b(?! rid)",
    re.I,
)
_NO_VERB = re.compile(
    rf"{_FILLER}(?:$|(?:the|this|that|these|those|its?|their|your|an?|there|here|you|they)\b(?!.*\b(?:will|be)\b)"
    r"|(?:execute|do) (?:it|this|that|them)\b|(?:go ahead|proceed|continue|done)\W*$)",
    re.IGNORECASE,
)
_CALLED = re.compile(
    r"\b(?:call(?:ing)?|run(?:ning)?|us(?:e|ing)|via|with) `?([a-z]+_\w+)(?<!_id)\b"
    r"|\b([a-z]+_\w+)\(",
    re.IGNORECASE,
)
_SENDS = re.compile(r"send|mail|messag|notif|post|reply|sms|slack|comment|confirm|report", re.I)


def says_nothing(text: str) -> bool:
    """A remark, and no step."""
    return all(_NO_VERB.match(clause) for clause in _CLAUSES.split(text))


def may_stand_for(text: str, tool: str | None = None) -> bool:
    """Whether a step that was not resolved could be a call of this write, or else of any."""
    verb = re.findall(r"[A-Za-z][a-z]*", tool or "")[:1]
    if tool and (tool in text or (verb and verb[0][:5].lower() in text.lower())):
        return True
    if not tool and not all(is_named_like_a_read(a or b) for a, b in _CALLED.findall(text)):
        return True
    for clause in _CLAUSES.split(text):
        if found := _IDLE_VERB.match(clause):
            if found[1] and tool and _SENDS.search(tool):
                return True
        elif not _NO_VERB.match(clause):
            return True
    return False


def is_named_like_a_read(tool: str) -> bool:
    first, *others = re.findall(r"[A-Za-z][a-z]*", without_namespace(tool)) or [""]
    is_more = {"and", "or", "out", "in", "rid"}.intersection(map(str.lower, others))
    return bool(re.fullmatch(f"{LOOKING}|lookup|describe|query|think", first, re.I) and not is_more)
