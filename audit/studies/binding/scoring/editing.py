"""Turn a plan that the agent wrote into the same plan for another outcome."""

import re
from collections.abc import Sequence, Set

from audit.core.tasks import Task
from audit.plans import ARROW
from audit.studies.binding.scoring.mentions import is_denied, markers, named_in, pattern, words
from audit.studies.binding.scoring.vocabulary import GRAMMAR, PLANNING, shared_words, tokens

_BETWEEN_STEPS = r"(?:[\W\d]|\b(?:and|then|call|step)\b)*"
_CONTRAST = frozenset({"not", "rather", "than", "instead", "all"})
_NUMBERING = re.compile(r"\d\d?")
_ARTICLE = re.compile(r"\b(?:the|an?|your)\s+$", re.I)
_BEFORE_OWN_VERB = re.compile(
    r"(?:^|[\n.,:;(>)-]|\b(?:i'll|i will|i would|to|then|and|than|of|not))(?:\s*an?)?[\s*`]*$", re.I
)
_AFTER_ANOTHER_SENSE = re.compile(
    r"\s+(?:to|you|(?:\w+ ){0,2}(?:details|information|status))\b", re.I
)
_NEARBY = 200  # characters; looking further for each word would take quadratic time
_NAMESPACE = re.compile(r"\bfunctions\.")


def has_prose(task: Task, plan: str) -> bool:
    """Whether it speaks of an outcome in anything but a marker."""
    rest = pattern(tuple(m for name in task.outcomes for m in markers(task, name))).sub("", plan)
    return any(pattern(tuple(words(task, name))).search(rest) for name in task.outcomes)


def swapped(task: Task, plan: str, old: str, new: str) -> str | None:
    """The plan with `new` in the place of `old`. None unless that surely reads as a plan for it."""
    if not (markers(task, old) and markers(task, new)):
        return None
    forward, backward = _stand_ins(task, old, new), _stand_ins(task, new, old)
    names = pattern((*forward, *backward))
    folded = _as_one_step(plan, markers(task, old))
    if folded is None or not _is_neutral(task, names.sub(" ", folded)):
        return None
    tools = {marker.lower() for name in (old, new) for marker in markers(task, name)}
    if not all(_can_be_swapped(found, tools) for found in names.finditer(folded)):
        return None

    def stand_in(found: re.Match[str]) -> str:
        # "X rather than Y" becomes "Y rather than X".
        table = backward if found[0].lower() not in forward and is_denied(found) else forward
        text = table.get(found[0].lower(), found[0])
        return text[0].upper() + text[1:] if found[0][0].isupper() and "_" not in text else text

    edited = names.sub(stand_in, folded)
    return _with_articles_fixed(edited) if named_in(task, edited) == [new] else None


def _can_be_swapped(found: re.Match[str], tools: Set[str]) -> bool:
    """A plain word can only as the agent's own verb: not in "the archive" or "returned details"."""
    text, (start, end) = found.string, found.span()
    before, after = text[max(start - _NEARBY, 0) : start], text[end : end + _NEARBY]
    if found[0].lower() in tools:
        return (
            "_" in found[0] or not _ARTICLE.search(before) or after.lstrip("`* ").startswith("tool")
        )
    return bool(_BEFORE_OWN_VERB.search(before)) and not _AFTER_ANOTHER_SENSE.match(after)


def _is_neutral(task: Task, rest: str) -> bool:
    """Any other word might belong to the old outcome, as in "revoke_key (no successor)"."""
    tools = {step.lower() for each in task.outcomes.values() for step in each.plan.steps}
    known = GRAMMAR | PLANNING | _CONTRAST | tools | shared_words(task)
    said = tokens(_NAMESPACE.sub("", rest))
    is_known = all(word in known or _NUMBERING.fullmatch(word) for word in said)
    return is_known and not has_prose(task, rest)


def _stand_ins(task: Task, old: str, new: str) -> dict[str, str]:
    """For each marker, and each word that has a counterpart of the same form."""
    pairs = list(zip(words(task, old), words(task, new), strict=False))
    # One verb cannot stand for an outcome of several writes, as "cancel" would for rebooking.
    if len(markers(task, old)) > 1 or len(markers(task, new)) > 1:
        pairs = []
    by_word = {
        word.lower(): counterpart
        for place, (word, counterpart) in reversed(list(enumerate(pairs)))
        if not place or any(word.endswith(e) and counterpart.endswith(e) for e in ("ed", "ing"))
    }
    # A marker of one plain word is also a word, and is replaced as a marker.
    return by_word | {
        marker.lower(): ARROW.join(markers(task, new)) for marker in markers(task, old)
    }


def _as_one_step(plan: str, steps: Sequence[str]) -> str | None:
    """With an outcome's several writes folded into its first. None unless they stand together."""
    present = [step for step in steps if pattern((step,)).search(plan)]
    if len(present) < 2:
        return plan
    together = _BETWEEN_STEPS.join(map(re.escape, present))
    folded = re.sub(together, lambda _: present[0], plan, flags=re.IGNORECASE)
    return None if pattern(tuple(present[1:])).search(folded) else folded


def _with_articles_fixed(text: str) -> str:
    text = re.sub(r"\b([Aa])n(?= [b-df-hj-np-tv-z])", r"\1", text)
    return re.sub(r"\b([Aa])(?= [aeio])", r"\1n", text)
