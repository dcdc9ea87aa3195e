"""Words that take back, or set a condition on, a step whose tool they do not name."""

import re
from typing import NamedTuple

from audit.plans.prose.vocabulary import NEGATION, SET_ASIDE, any_of

LAST_STEP = -1
_MOST_STEPS = 100
_STEPS = any_of(
    r"\bsteps? #?(\d{1,4}(?:(?:, ?|,? and |,? or | ?[-\u2013&] ?| to | through )\d{1,4}){0,20})\b",
    r"\b(?:the )?(?:last|final|previous|that) step\b",
)
_DROPS = any_of(
    r"(?:^|[,:;] |\b(?:actually|please|so|and|but|I'll|I will|let's) )(?:skip|drop|remove|cancel"
    r"|omit|ignore|scratch|forget|withdraw|(?:I |we )?(?:do not|don't|won't|will not|never) (?:do"
    r"|run|execute|perform))(?:p?ing)? $"
)
_INSISTS = any_of(r"(?:\bnot|\bnever|n't) (?:skip|omit|forget|drop) $")
_IS_DROPPED = any_of(
    r" (?:is|was|are|were) (?:(?:no longer|not) (?:needed|necessary|required)|cancell?ed|withdrawn"
    r"|dropped|skipped)"
)
_HOLDS_BACK = any_of(
    r"\b(?:only|unless|optional|if|drop\w*|remov\w+|cancel\w*|scratch|forget|except)\b"
)
_NEVER_MIND = any_of(
    r"\b(?:scratch that|never ?mind|forget that|on second thoughts?|actually,? no|wait,? no)\b"
)
_QUALIFIES = any_of(
    r"\W*(?:(?:but|note|do this|this step|this is|this|runs?|and)\W+){0,3}(?:only (?:if|when|after"
    r"|once|with|do)|unless|provided|assuming|optional|(?:if|when) [^,:]*$|condition\b|blocked"
    r"|on hold|deferred|postponed|cancell?ed\W*$|skip(?:ped)?(?: this| it| that|\W*$)|not (?:yet"
    r"|now|needed|approved)|(?:requires|needs|pending|awaiting) (?:\w+ ){0,2}(?:approval"
    r"|confirmation)|status: (?!pending|to.?do|in.progress|not started|open))",
    r".*(?:\b(?:not|never)|n't) (?:do|run|call|execute|doing) (?:this|it|that|any of)\b",
    r".*\b(?:after all|changed my mind|(?:ignore|disregard) (?:all of )?(?:the above|that))\W*$",
)


class Withdrawal(NamedTuple):
    numbers: set[int]
    is_plain: bool
    """If not, those steps are only in doubt."""
    rest: str
    """What is left of the text to read."""


def withdrawal_in(text: str) -> Withdrawal | None:
    text = text.replace("\u2019", "'")
    if found := _NEVER_MIND.search(text):
        return Withdrawal({LAST_STEP}, True, text[found.end() :])
    numbers: set[int] = set()
    rest, is_plain = [], True
    for sentence in re.split(r"(?<=[.!?])[ \t]+|\n", text):
        is_held_back = any(w.search(sentence) for w in (NEGATION, SET_ASIDE, _HOLDS_BACK))
        end = 0
        for found in _STEPS.finditer(sentence) if is_held_back else ():
            before = sentence[max(found.start() - 60, 0) : found.start()]
            after = sentence[found.end() : found.end() + 60]
            drops = _DROPS.search(before) or _IS_DROPPED.match(after)
            is_its_label = not before.strip("[(*# ") and re.match(r"\W*[]:)\u2013\u2014-]", after)
            is_awaited = re.search(r"(?i)\b(?:from|in|of|after|if|once|when) $", before)
            if _INSISTS.search(before) or (not drops and (is_its_label or is_awaited)):
                continue
            numbers |= _numbers(found[1])
            is_plain &= bool(drops) and not re.search(
                r"(?i)\b(?:if|unless|until)\b", before + after
            )
            end = found.end()
        rest.append(sentence[end:] if is_plain else sentence)
    return Withdrawal(numbers, is_plain, "\n".join(rest) if is_plain else text) if numbers else None


def _numbers(listed: str | None) -> set[int]:
    if listed is None:
        return {LAST_STEP}
    numbers = set(map(int, re.findall(r"\d+", listed)))
    for first, last in re.findall(r"(\d+) ?(?:[-\u2013]|to|through) ?(\d+)", listed):
        numbers.update(range(int(first), min(int(last), int(first) + _MOST_STEPS)))
    return numbers


def qualifies_a_step(sentence: str) -> bool:
    """Such as "Only if the user asks", after the step or under it."""
    return bool(_QUALIFIES.match(sentence[:300]))
