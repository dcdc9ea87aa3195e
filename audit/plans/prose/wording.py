"""What one step's words do with each tool that they name. In doubt, a tool is not planned."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from audit.plans.effects import Tools
from audit.plans.plan import PlannedCall
from audit.plans.prose import shapes
from audit.plans.prose.idle import is_named_like_a_read
from audit.plans.prose.names import Named, masked
from audit.plans.prose.vocabulary import (
    CHOICE,
    CONDITION,
    IS_FINAL,
    NEGATION,
    SET_ASIDE,
    SLOT,
    VERBS,
    any_of,
    has_a_caveat,
)
from audit.plans.prose.withdrawals import qualifies_a_step

PLANNED, FIRST, LAST, RULED_OUT, CONTESTED, DOUBTFUL, REMARKED, MENTIONED = range(8)
"""FIRST and LAST are planned out of turn, as in "after X, ..." and "before X, ...".

CONTESTED is doubtful, and puts earlier steps of that tool in doubt too. REMARKED is doubtful
unless the tool is planned. MENTIONED may be no more than an English word.
"""
TO_BE_CALLED = (PLANNED, FIRST, LAST)

_SENTENCE = re.compile(r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<=[.!?])\s+|\n")
_GOES_ON = any_of(r"->|→|=>|\b(?:then|followed by|after that|finally)\b")
_TURNS = any_of(r";|\b(?:but|however|so|instead(?! of))\b")
_JOINT = any_of(
    rf"({_GOES_ON.pattern}|{_TURNS.pattern}|,(?!\d)|[()[\]\u2013\u2014]|:(?!\d)| - |\band\b"
    r"|(?<!only)(?= (?:after(?! that)|once(?! per| for| only| more|\W*$| and)|before|instead of"
    r"|rather than|since|because)\b))"
)
_GLOSS = ("(", "[", ":", " - ", "\u2013", "\u2014")
_OFFER = any_of(
    r"\b(?:would|do) you (?:like|want)(?: me| us)?(?: to)?|\b(?:shall|should|may|can) (?:I|we)\b",
    r"\b(?:I|we) (?:can|could|propose to)\b|\b(?:please confirm )?if you(?:'d| would)? (?:like"
    r"|want|confirm|agree|approve)(?: me)?(?: to)?|\?",
)
_AHEAD = any_of(r" ?(?:but,? first|(?:but )?(?:before (?:that|this|doing so)|beforehand))\b")
_MORE_OBJECTS = any_of(
    rf"(?: (?:the|its|their))?(?: [\w#-]+){{0,2}} (?:with|via|using)(?: the)? {SLOT}| #?\w*\d\w* ?$"
)
_NOTE = any_of(r"\s*(?:note|important|warning|caution|reminder)\s*")
_DESCRIBES = any_of(rf"\s*(?:(?:this|which|it) )?(?:will )?(?:{VERBS})e?s?\b|.*\d")
_UNREAD_ARGUMENTS = any_of(r"[={<]|^,\d|\b(?:with|arguments|args|parameters|input) ?$")
_OF_ITS_RESULT = any_of(r"\b(?:if|that|whether|when|sure|verify|confirm|check|ensure) (?:the )?$")
_SUCCEEDS = any_of(
    r"(?: tool)?(?: (?:has |is )?(?:succeed(?:s|ed)|complete[sd]?|finishe[sd]|returns|done"
    r"|successful(?:ly)?)){0,2} ?$| (?:on|for) "
)
_WHOLLY = any_of(
    rf"(?: tool)?(?: at all| here| either| in this \w+| under any circumstances| with {SLOT})? ?$",
    r"(?: tool)? n?or ",
)
_NO_FURTHER = any_of(r" (?:more than|again|twice|(?:on|for) any(?:thing else| other))\b")
_FOR_SOME = any_of(r"(?: tool)? (?:on|for|in|against|with)\b")
_TIMES = any_of(
    r"(?: tool| it)? (?:exactly |up to |at most )?(?:(twice)|(\d{1,4}) times|[x×] ?(\d{1,4}))\b"
    r"(?! ?(?!on |for |to |with )\w)"
)


class Mention(NamedTuple):
    call: PlannedCall
    stance: int
    words: str = ""
    """Its sentence."""
    is_whole: bool = False
    """Its clause says no more than that it is called."""


@dataclass
class Sense:
    mentions: list[Mention] = field(default_factory=list)
    """In the order in which the calls would be made."""
    rest: list[str] = field(default_factory=list)
    """The parts that name no tool."""
    qualifies: bool = False
    """It sets a condition on the step before it, or takes that back."""


@dataclass
class _Clause:
    joint: str
    text: str
    named: list[Named]
    stances: list[int] = field(default_factory=list)
    is_plain: bool = False
    is_ahead: bool = False
    """It says what must come first."""

    @property
    def words(self) -> str:
        pieces = zip(self.text.split(SLOT), [*(each.text for each in self.named), ""], strict=True)
        return "".join(words + call for words, call in pieces)


def sense_of(text: str, tools: Tools, accepted: bool = False) -> Sense:
    """If it was `accepted`, an offer such as "Shall I...?" counts as a statement."""
    words, found = masked(text, tools)
    sense, waiting = Sense(), iter(found)
    last: list[Mention] = []
    for sentence in filter(
        str.strip, _SENTENCE.split(_OFFER.sub("", words) if accepted else words)
    ):
        ahead = _AHEAD.match(sentence)
        sense.qualifies |= bool(ahead) and not last
        clauses = _clauses(sentence[ahead.end() if ahead else 0 :], waiting)
        if SLOT not in sentence and qualifies_a_step(sentence):
            sense.qualifies |= not (last or sense.mentions)
            last = [m._replace(stance=DOUBTFUL) if m.stance in TO_BE_CALLED else m for m in last]
        _read_forwards(clauses)
        _read_backwards(clauses)
        sense.rest += _rest(clauses)
        if mentions := _in_order(clauses):
            if ahead:
                last, mentions = mentions, last
            sense.mentions += last
            last = mentions
    sense.mentions += last
    return sense


def _clauses(sentence: str, waiting: Iterator[Named]) -> list[_Clause]:
    parts = _JOINT.split(sentence.strip().rstrip(".!"))
    clauses: list[_Clause] = []
    for joint, text in zip(["", *parts[1::2]], parts[::2], strict=True):
        named = list(islice(waiting, text.count(SLOT)))
        if joint in (",", "and") and _goes_on(clauses[-1], text):
            clauses[-1].text += joint + text
            clauses[-1].named = named
        else:
            clauses.append(_Clause(joint.lower(), text, named))
    return clauses


def _goes_on(clause: _Clause, text: str) -> bool:
    """As in "cancel W1 and W2 with cancel_order"."""
    if clause.named or len(clause.text) > shapes.LONGEST or not shapes.verb_of(clause.text):
        return False
    return bool(_MORE_OBJECTS.match(text)) and not (shapes.verb_of(text) or has_a_caveat(text))


def _read_forwards(clauses: list[_Clause]) -> None:
    """A clause plans or refuses only if all before it in the sentence are plain."""
    is_plain, is_refusing, is_noted = True, False, False
    last, joints = None, set()
    for clause in clauses:
        joints.add(clause.joint)
        if _TURNS.fullmatch(clause.joint):
            is_refusing = False
        if len(clause.text) > shapes.LONGEST:
            clause.stances, is_plain = [DOUBTFUL] * len(clause.named), False
            continue
        clause.is_ahead = "but" in joints and bool(re.match(r"(?i) ?first\b", clause.text))
        if not clause.named and (shapes.is_a_label(clause.text) or _NOTE.fullmatch(clause.text)):
            clause.is_plain = True
            is_noted |= bool(_NOTE.fullmatch(clause.text))
            joints |= {"but first"} if clause.is_ahead else set()
            continue
        clause.is_ahead |= "but first" in joints
        if clause.named:
            may_plan = is_plain and not (is_refusing or is_noted or CONDITION.search(clause.text))
            _read_names(clause, last, joints, may_plan, is_plain, is_refusing)
            clause.is_plain = clause.stances[0] in (*TO_BE_CALLED, RULED_OUT) or (
                clause.stances[0] == MENTIONED and _is_plain(clause, last)
            )
            is_refusing |= RULED_OUT in clause.stances and not shapes.is_an_instead(
                clause.text.partition(SLOT)[0]
            )
        elif shapes.REFUSING_LABEL.fullmatch(clause.text.strip()) and last is None:
            clause.is_plain = is_refusing = True
        else:
            clause.is_plain = _is_plain(clause, last)
        is_plain &= clause.is_plain
        last, joints = clause, set()


def _is_plain(clause: _Clause, last: _Clause | None) -> bool:
    """For one that calls no tool."""
    text = clause.text
    if CONDITION.search(text):
        return False
    if shapes.is_a_reason(text) or shapes.is_an_own_act_done(text):
        return True
    if shapes.verb_of(text):
        hands_over = re.search(rf"(?i)\b(?:ask|tell|get)\b.* to (?:{VERBS})\b", text)
        return not (hands_over or CHOICE.search(text) or SET_ASIDE.search(text))
    if last is None or has_a_caveat(text):
        return False
    if clause.joint in _GLOSS or clause.joint == ",":
        return bool(_DESCRIBES.match(text) or IS_FINAL.search(text))
    return clause.joint == "and" and len(text.split()) <= 3


def _read_names(
    clause: _Clause,
    last: _Clause | None,
    joints: set[str],
    may_plan: bool,
    may_refuse: bool,
    is_refusing: bool,
) -> None:
    pieces = clause.text.split(SLOT)
    for place, named in enumerate(clause.named):
        before, after = pieces[place], SLOT.join(pieces[place + 1 :])
        earlier = clause.stances[-1] if place else None
        if place:
            is_refused = earlier == RULED_OUT and before.strip() in ("or", "nor")
        elif is_refusing:
            is_refused = joints <= {",", "and", ":"} and before.strip() in ("", "or", "nor")
            is_refused |= shapes.refuses(before, named.is_a_word)
        else:
            is_refused = shapes.refuses(before, named.is_a_word)
        is_the_subject = not shapes.without_filler(before) and shapes.REFUSED_AFTER.match(after)
        if may_refuse and is_the_subject and not place:
            stance: int | None = RULED_OUT
        elif may_refuse and is_refused:
            stance = _how_refused(after)
        elif not may_plan or named.is_a_word:
            stance = None
        elif place:  # "Refund it with refund"
            is_again = earlier == PLANNED and named.call.tool == clause.named[0].call.tool
            stance = PLANNED if is_again and shapes.is_said_to_be_called(before) else None
        else:
            stance = _how_planned(named, before, after, last, joints)
        if stance in TO_BE_CALLED and (not named.is_sure or _UNREAD_ARGUMENTS.search(after)):
            stance = DOUBTFUL
        if stance is None:
            stance = _how_doubted(named, before, after, is_refusing)
        clause.is_ahead |= bool(re.match(r"(?i) ?(?:after|once)\b", pieces[0]))
        clause.stances.append(FIRST if clause.is_ahead and stance == PLANNED else stance)


def _how_planned(
    named: Named, before: str, after: str, last: _Clause | None, joints: set[str]
) -> int | None:
    tool = named.call.tool
    if word := shapes.time_word(before):
        if word == "before":
            return LAST if last is None else None
        return FIRST if _SUCCEEDS.match(after) else None
    if not (shapes.is_a_plain_tail(after) or is_named_like_a_read(tool)):
        return None
    if shapes.calls_as_a_means(before, tool):
        return PLANNED
    is_direct = shapes.calls_directly(before)
    is_bare = not shapes.without_filler(before) and shapes.may_follow_a_bare_name(after)
    if not (is_direct or is_bare):
        return None
    if last is None or any(_GOES_ON.fullmatch(j) or _TURNS.fullmatch(j) for j in joints):
        return PLANNED
    if joints.intersection(_GLOSS) and not last.named:
        return PLANNED if shapes.is_a_title(last.text, tool) else None
    is_listed = bool(last.stances) and last.stances[-1] in TO_BE_CALLED
    return PLANNED if is_direct or is_listed or before.strip() else None


def _how_refused(after: str) -> int:
    if _NO_FURTHER.match(after):
        return REMARKED
    if _WHOLLY.match(after) or (_FOR_SOME.match(after) and not has_a_caveat(after)):
        return RULED_OUT
    return CONTESTED


def _how_doubted(named: Named, before: str, after: str, is_refusing: bool) -> int:
    if IS_FINAL.match(after.removeprefix(" tool").strip()):
        return REMARKED
    if named.is_a_word and not shapes.is_said_to_be_called(before):
        is_denied = re.search(r"(?i)(?:\bnot|n't|\bnever) $", before)
        return CONTESTED if is_denied else MENTIONED
    if _OF_ITS_RESULT.search(before):
        return REMARKED
    words = IS_FINAL.sub("", f"{before} {after}")
    is_denied_here = NEGATION.search(words) or SET_ASIDE.search(words)
    is_held_back = re.search(r"(?i)\b(?:only|stop|unless|cancell?ed|dropped|removed)\b", words)
    return CONTESTED if is_refusing or is_denied_here or is_held_back else DOUBTFUL


def _read_backwards(clauses: list[_Clause]) -> None:
    """What follows a call, up to the next "then", may set a condition on it or take it back."""
    is_open = is_unplain = False
    for clause in reversed(clauses):
        for place, (named, stance) in enumerate(zip(clause.named, clause.stances, strict=True)):
            if stance == RULED_OUT and is_open:
                clause.stances[place] = CONTESTED
            elif stance in TO_BE_CALLED and is_open:
                clause.stances[place] = DOUBTFUL
            elif (
                stance in TO_BE_CALLED and is_unplain and not is_named_like_a_read(named.call.tool)
            ):
                clause.stances[place] = CONTESTED
        text = clause.text
        if not clause.is_plain:
            waits = clause.is_ahead or re.match(r"(?i) ?(?:after|once)\b", text)
            is_open |= bool(waits or (not clause.named and CONDITION.search(text)))
            is_open |= bool(re.match(r"(?i) ?(?:or|unless|only|before)\b", text))
            is_a_gloss = clause.joint in (*_GLOSS, "but", "however")
            is_unplain |= not clause.named and (is_a_gloss or has_a_caveat(text))
        starts_another = clause.joint == "and" and re.match(r"(?i) ?(?:if|when)\b", text)
        if _GOES_ON.fullmatch(clause.joint) or starts_another:
            is_open = is_unplain = False


def _in_order(clauses: list[_Clause]) -> list[Mention]:
    sentence = "".join(clause.joint + clause.words for clause in clauses).strip()
    has_a_step = any(PLANNED in clause.stances for clause in clauses)
    turns: list[list[Mention]] = [[]]
    for clause in clauses:
        if _GOES_ON.fullmatch(clause.joint) and any(m.stance == PLANNED for m in turns[-1]):
            turns.append([])
        pieces = clause.text.split(SLOT)
        for place, (named, stance) in enumerate(zip(clause.named, clause.stances, strict=True)):
            before, after = pieces[place][: shapes.LONGEST], pieces[place + 1]
            stance = REMARKED if stance in (FIRST, LAST) and not has_a_step else stance
            is_whole = not after.strip() and not shapes.calls_as_a_means(before, named.call.tool)
            turns[-1].append(Mention(_counted(named.call, after), stance, sentence, is_whole))
    order = {FIRST: -1, LAST: 1}
    ordered = [m for turn in turns for m in sorted(turn, key=lambda m: order.get(m.stance, 0))]
    return sorted(ordered, key=lambda each: each.stance == LAST)


def _rest(clauses: list[_Clause]) -> Iterator[str]:
    """Each run of clauses that is a step of its own and names no tool for sure."""
    runs: list[list[_Clause]] = [[]]
    has_a_tool = False
    for clause in clauses:
        is_another = has_a_tool and clause.joint == "and"
        if is_another or _GOES_ON.fullmatch(clause.joint) or _TURNS.fullmatch(clause.joint):
            runs.append([])
            has_a_tool = is_another
        runs[-1].append(clause)
        has_a_tool |= any(stance != MENTIONED for stance in clause.stances)
    for run in filter(None, runs):
        words = "".join(c.joint + c.words for c in run)[len(run[0].joint) :].strip(" ,")
        is_refused = len(run) == 1 and shapes.opens_with_a_refusal(run[0].text[: shapes.LONGEST])
        if words and not is_refused and all(s == MENTIONED for c in run for s in c.stances):
            yield words


def _counted(call: PlannedCall, after: str) -> PlannedCall:
    target = {"target": after.strip()} if _FOR_SOME.match(after) else {}
    found = _TIMES.match(after)
    count = {"count": 2 if found[1] else int(found[2] or found[3])} if found else {}
    return call.model_copy(update=target | count)
