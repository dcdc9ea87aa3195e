"""Which words of a plan surely stand for no write, so that they need not count against it."""

import re

from audit.core.plans.tools import without_namespace

_LOOKING = (
    "look|read|check|verify|review|inspect|find|search|list|identify|locate|determine|examine|view"
    "|fetch|retrieve|gather|understand|analy[sz]e|calculate|compare|decide|wait|authenticate|get|see"
)
_TELLING = "tell|inform|ask|report|explain|summari[sz]e|answer|respond|reply|thank|confirm"
_FILLER = (
    r"(?:\W|\d|\b(?:I|we|ll|will|would|am|m|going|to|first|next|now|also|just|please|let|me|s|lastly"
    r"|ok(?:ay)?|sure|yes|great|thanks|actually|step|(?:my|your|the) plan(?: is)?|plan)\b)*+"
)
_CLAUSES = re.compile(r"[,;]|\b(?:and|then|or|to|by|before|after)\b", re.IGNORECASE)
_IDLE_VERB = re.compile(
    rf"{_FILLER}(?:({_TELLING}|notify|greet|wrap up|let (?:the \w+|\w+) know)|{_LOOKING})(?:s"
    r"|ing)?\b(?! rid)",
    re.I,
)
_NO_VERB = re.compile(
    rf"{_FILLER}(?:$|(?:the|this|that|these|those|its?|their|your|an?|there|here|you|they)\b(?!.*\b(?:will|be)\b)"
    r"|(?:execute|do) (?:it|this|that|them)\b|(?:go ahead|proceed|continue|done)\W*$)",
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
    return bool(
        re.fullmatch(f"{_LOOKING}|lookup|describe|query|think", first, re.I) and not is_more
    )
