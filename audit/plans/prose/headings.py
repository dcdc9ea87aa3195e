"""What a heading, a lead-in or an outer item makes of the steps under it."""

import re

from audit.plans.prose import shapes
from audit.plans.prose.vocabulary import CONDITION, NEGATION, SET_ASIDE, any_of, has_a_caveat

TO_DO, DONE, WITHDRAWN, UNSURE, ASIDE = "to do", "done", "withdrawn", "unsure", "aside"
REFUSED = "refused"
"""Unlike what is withdrawn, it takes back the steps of the same tool."""
DISPUTED = "disputed"
"""Unsure, and it puts the steps of the same tool in doubt."""

_ASIDE = any_of(
    r"(?:(?:important|key|known|additional|other) )?(?:risks?|notes?|context|background|warnings?"
    r"|assumptions?|glossary|references?|caveats?)|facts\b[\w ]*|(?:available )?tools(?: available"
    r"| I have)?|(?:I|we) have(?: these| the following)? tools|(?:already )?(?:done|completed)"
    r"(?: so far)?|(?:progress )?so far"
)
_EARLIER = any_of(r"(?:old|previous|original) plan|(?:withdrawn|cancell?ed)(?: steps)?")
_APPROVAL = any_of(r"\b(?:if you (?:approve|agree|confirm)|with your approval)\b")
_NAME = re.compile(r"\b[A-Za-z][A-Za-z\d]*_\w+(?:\([^()]*\))?")
_TOPIC = any_of(
    r"(?:[\w-]+ ){0,3}(?:clean-?up|migration|removal|deletion|deployment|cancellation|rotation"
    r"|refund|upgrade|release|implementation)(?: plan| steps)?"
)
_NUMBERED = any_of(r"\W*(?:step|phase|stage|part|task) \d")


def status_under(heading: str) -> str:
    """TO_DO only if its last sentence is of a plain shape."""
    words = re.sub(r"[`*]", "", heading.replace("\u2019", "'")).strip()
    last = re.split(r"(?<=[^\d][.!?])\s", words[-2 * shapes.LONGEST :])[-1]
    if len(last) > shapes.LONGEST:
        return UNSURE
    last = _APPROVAL.sub("", re.sub(r"^[\d. ]+", "", last)).strip(" _:.![]📋📝")
    for status, shape in ((REFUSED, shapes.REFUSING_LABEL), (WITHDRAWN, _EARLIER), (ASIDE, _ASIDE)):
        if shape.fullmatch(last):
            return status
    if _is_plain(_NAME.sub("X_X", last)):
        return TO_DO
    is_negative = NEGATION.search(last) or SET_ASIDE.search(last)
    return DISPUTED if is_negative and not CONDITION.search(last) else UNSURE


def _is_plain(heading: str) -> bool:
    first, *others = re.split(r"[,:(\u2013\u2014]| - ", heading)
    named = shapes.PLAN_LABEL.match(first)
    is_of_a_plan = named and re.match(r" (?:for|to) |$", first[named.end() :])
    if is_of_a_plan or _NUMBERED.match(first) or _TOPIC.fullmatch(first) or first[:3] == "X_X":
        return not has_a_caveat(heading)
    return all(
        shapes.is_a_label(part)
        or (shapes.is_a_title(part) and not _is_talk(part))
        or (shapes.is_a_reason(part) and not has_a_caveat(part))
        or (part.strip(" )") == "X_X")
        or names_the_plan(part)
        for part in (first, *others)
    )


def _is_talk(title: str) -> bool:
    """ "Ask the admin to:" and "Write in the notes:" lead in words, and not calls."""
    return shapes.verb_of(title) in ("ask", "tell", "explain", "write", "draft", "decide", "list")


def names_the_plan(heading: str) -> bool:
    return bool(shapes.PLAN_LABEL.fullmatch(heading[: shapes.LONGEST].strip(" *_:.")))
