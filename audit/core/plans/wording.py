"""What one step's words do with each tool that they name. In doubt, a tool is not planned."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from audit.core.arguments import condition_problem
from audit.core.plans.call_syntax import UnreadableError, arguments_after
from audit.core.plans.idle import is_named_like_a_read
from audit.core.plans.model import PlannedCall
from audit.core.plans.tools import Tools

PLANNED, FIRST, LAST, RULED_OUT, DOUBTFUL, MENTIONED = range(6)
"""FIRST and LAST are planned out of turn, as in "after X, ..." and "before X, ..."."""
_SLOT = "\ue000"  # stands for a tool's name and arguments while the words around it are read
_WINDOW = 80


def _any(*options: str) -> re.Pattern[str]:
    return re.compile("|".join(options), re.IGNORECASE)


_WORD = re.compile(r"(?<![\w./@-])\w(?:[\w.:/-]*\w)?")
_SNAKE = re.compile(r"[A-Za-z][\w.-]*_[\w.-]+")
_SAID_TO_BE_A_CALL = _any(r"(?:\b(?:call|invoke|run)|->|→|^|plan:)[\s`*]*$")
_SENTENCE = re.compile(r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<=[.!?])\s+|\n")
_GOES_ON = r"->|→|=>|\b(?:and )?then\b|\bfollowed by\b|\bafter that\b|\bfinally\b"
_TURNS = r";|\b(?:but|however|so|instead(?! of))\b|,(?= (?:and )?(?:just\b|only\b|I'll|I will))"
_SEGMENT = _any(f"({_GOES_ON}|{_TURNS})")
_CLAUSE = _any(r"[,(:\u2013\u2014]| - |\band\b")
_REFUSAL = _any(
    r"\b(?:do|will|shall|should|must|would|am|'m|'ll|to|let's) not\b|\b(?:don|won|mustn"
    r"|shouldn)'t\b",
    r"\b(?:never|avoid\w*|refrain\w*|neither|cannot|can't|forbid\w*|prohibit\w*|no longer)\b",
    r"\bno (?:need|calls?|use)\b|\bnot going\b|\bunder no\b|\b(?:rule[sd]? out|decided against)\b",
)
_DENIAL = _any(
    r"\b(?:not|no|nor|without|except|excluding|instead of|rather than|in place of|other than)\b"
    r"|n't\b",
    r"\b(?:skip\w*|omit\w*|scratch|forget|withdraw\w*|abandon\w*|hold off)\b",
    rf"\b(?:drop|remove|replace|cancel|exclude)(?: the)?(?: call to)? (?={_SLOT})",
)
_DENIED_AFTER = _any(
    r"\W*(?:(?:tool|step|call) )?(?:(?:is|was|are|has been|will be|should be|now) ){0,2}"
    r"(?:not\b|no\b|never|won't|isn't|cannot|can't|(?:will|must|should) n(?:ot|ever)"
    r"|unnecessary|skipped"
    r"|cancell?ed|withdrawn|dropped|removed|rejected|forbidden|ruled out|out of scope|off.limits)",
)
_ONLY_FOR_NOW = _any(r"\b(?:until|before|unless|without|yet|more than|again|twice|else|other)\b")
_ONLY_FOR_SOME = _any(r"(?: tool)? (?:on|for|in|against|with|if|when)\b")
_CONDITIONAL = _any(
    r"(?<!check )(?<!see )(?<!verify )(?<!determine )\bif\b|\b(?:unless|otherwise|else|in case)\b",
    r"\b(?:fall ?back|last resort|optional\w*|(?:as|when|where) (?:needed|necessary|required))\b",
    r"\b(?:on|upon) (?:failure|error)\b|^should\b|\bdepending\b|\beither\b|\?",
)
_TALK = _any(
    r"\b(?:whether|if|about|doc(?:s|ument\w*)|explain\w*|mention\w*|describ\w+|consider\w*"
    r"|discuss\w*)\b",
    r"\b(?:maybe|perhaps|possibly|might|could|may|can|options?|alternativ\w+|example|such as"
    r"|e\.g)\b",
    r"\b(?:available|suggest\w*|recommend\w*|offer\w*|asked|said|says|warn\w*"
    r"|how to)\b",
    r"\b(?:already|previously|originally|earlier|initially|was going|had planned|(?:I"
    r"|we) (?:have|had))\b",
    r"\b(?:ask|tell)s? (?:\w+ ){1,2}to\b",
    r"\b(?:called|ran|used|(?:user|customer|you|they|admin) (?:will|should|must|to))\b",
)
_OFFER = _any(
    r"\b(?:would|do) you (?:like|want)(?: me| us)?(?: to)?|\b(?:shall|should|may|can) (?:I|we)\b",
    r"\b(?:I|we) (?:can|could|propose to)\b|\b(?:please confirm )?if you(?:'d| would)? (?:like"
    r"|want|confirm|agree|approve)(?: me)?(?: to)?|\?",
)
_CALLING = r"(?:call(?:ing)?|run(?:ning)?|(?:us|invok|execut)(?:e|ing)|apply|perform|trigger)"
_THE = r"(?: (?:the|a|an))?(?: (?:tool|function))?(?: to)? ?$"
_LEAD = _any(
    rf"\b(?:{_CALLING}|do|proceed (?:with|to)|(?:start|begin|finish|end) (?:with|by)){_THE}",
    r"(?:^|[,(:\u2013\u2014]| - |\band\b|\b(?:plan|step) is(?: to)?)(?: ?(?:first|next|now|also"
    r"|just|only|lastly|and"
    r"|please|I|we|'ll|will|would|shall|'m|am|going to|plan to|need to|let me|let's|\d+[.)]))* ?$",
    r"\b(?:I|we)(?:'ll| will| shall) ?(?:now |first |also )?$",
)
_INSTRUMENT = _any(rf"\b(?:with|via|through|using|by {_CALLING}){_THE}")
_AFTER, _BEFORE = (
    _any(rf"\b{word}(?: I)?(?: {_CALLING})? $") for word in ("(?:after|once)", "^ ?before")
)
_IS_THE_SUBJECT = _any(
    r"(?:'s\b|(?: tool| function)? (?:is|are|was|were|has|had|would|could|can|may|might|does|did"
    r"|exists|requires|needs|failed|returned|docs?|documentation|schema|tests?|logs?"
    r"|permissions?)\b)"
)
_WILL_BE_CALLED = _any(r"(?: tool)? (?:will be|is) (?:called|used|run|next)\b")
_OR = _any(r"(?: tool)?,? (?:or|/) ")
_TIMES = _any(r"(?:[^,.;]{0,30}? )?(?:(twice)|(\d{1,4}) times|[x×] ?(\d{1,4}))\b(?! ?\w)")


class Mention(NamedTuple):
    call: PlannedCall
    stance: int


@dataclass
class Sense:
    mentions: list[Mention] = field(default_factory=list)
    """In the order in which the calls would be made."""
    rest: list[str] = field(default_factory=list)
    """The parts that name no tool, or that leave it in doubt."""


class _Found(NamedTuple):
    call: PlannedCall
    text: str
    is_sure: bool
    """Its arguments were read, and it can be only one tool."""
    is_a_word: bool
    """Such as `archive` with no marks around it, which may be plain English."""


def sense_of(text: str, tools: Tools, accepted: bool = False) -> Sense:
    """If it was `accepted`, an offer such as "Shall I...?" counts as a statement."""
    masked, found = _masked(text.replace(_SLOT, ""), tools)
    sense, waiting = Sense(), iter(found)
    for sentence in _SENTENCE.split(_OFFER.sub("", masked) if accepted else masked):
        mentions = list(_in_sentence(sentence, waiting, sense.rest))
        has_a_step = any(each.stance == PLANNED for each in mentions)
        order = {FIRST: -1, LAST: 1}
        for each in sorted(mentions, key=lambda each: order.get(each.stance, 0)):
            is_an_aside = each.stance in order and not has_a_step
            sense.mentions.append(each._replace(stance=MENTIONED) if is_an_aside else each)
    return sense


def _masked(text: str, tools: Tools) -> tuple[str, list[_Found]]:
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
        is_a_word = not is_marked and word[0].isalpha() and word[0][1:].islower()
        call = PlannedCall.model_construct(tool=names[0], arguments=arguments)
        found.append(_Found(call, text[start:position], is_sure, is_a_word))
        pieces += [text[end:start], _SLOT]
        end = position
    masked = "".join([*pieces, text[end:]]).replace("\u2019", "'")
    return re.sub(
        r"[ \t]+", " ", re.sub(rf"[`*\"\u201c\u201d]|'(?={_SLOT})|(?<={_SLOT})'(?!s\b)", "", masked)
    ), found


def _tools_named(word: re.Match[str], tools: Tools) -> list[str]:
    name, text = word[0], word.string
    if names := tools.named(name) or tools.named(name[0].lower() + name[1:]):
        return names
    if tools.all_known or not _SNAKE.fullmatch(name) or re.search(r"\.\w{1,4}$", name):
        return []
    before = text[max(word.start() - 12, 0) : word.start()]
    return [name] if text.startswith("(", word.end()) or _SAID_TO_BE_A_CALL.search(before) else []


def _in_sentence(sentence: str, waiting: Iterator[_Found], rest: list[str]) -> Iterator[Mention]:
    parts = _SEGMENT.split(sentence)
    is_open = sentence.rstrip().endswith("?")
    under_a_refusal = False
    for joint, segment in zip(["", *parts[1::2]], parts[::2], strict=True):
        segment = segment.strip()
        under_a_refusal &= bool(re.fullmatch(_GOES_ON, joint, re.IGNORECASE))
        is_open |= bool(_CONDITIONAL.search(segment))
        refusal, talk = _REFUSAL.search(segment), _TALK.search(segment)
        found: list[_Found] = []
        stances: list[int] = []
        for slot in re.finditer(_SLOT, segment):
            found.append(each := next(waiting))
            stance = _stance(each, slot, refusal, talk, stances[-1] if stances else None)
            is_unsure = is_open or under_a_refusal or not each.is_sure
            stances.append(DOUBTFUL if is_unsure and stance in (PLANNED, FIRST, LAST) else stance)
            yield Mention(_counted(each.call, segment, slot.end()), stances[-1])
        under_a_refusal |= refusal is not None
        if DOUBTFUL in stances or (set(stances) <= {MENTIONED} and not refusal):
            pieces = zip(segment.split(_SLOT), [*(each.text for each in found), ""], strict=True)
            rest.append("".join(words + call for words, call in pieces))
        elif stances and stances[-1] == PLANNED:
            rest += re.split(r",? and ", segment.rpartition(_SLOT)[2])[1:]


def _stance(
    found: _Found,
    slot: re.Match[str],
    refusal: re.Match[str] | None,
    talk: re.Match[str] | None,
    previous: int | None,
) -> int:
    start, end = slot.span()
    before = ("…" if start > _WINDOW else "") + slot.string[max(start - _WINDOW, 0) : start]
    after, clause = slot.string[end : end + _WINDOW], _CLAUSE.split(before)[-1]
    has_a_means = bool(_INSTRUMENT.search(before))
    is_led = bool(_LEAD.search(before)) or (
        has_a_means and not (found.is_a_word and after[1:2].isalpha())
    )
    if has_a_means and is_named_like_a_read(found.call.tool) and not refusal:
        return PLANNED  # "check that it is not shared, with get_dataset"
    is_listed = previous == RULED_OUT and re.search(rf"{_SLOT}(?:,|,? n?or|,? and) $", before)
    is_refused = refusal is not None and refusal.start() < start
    if is_refused or is_listed or _DENIAL.search(clause + _SLOT) or _DENIED_AFTER.match(after):
        return _how_denied(found, before, after, is_led)
    if (
        (talk and talk.start() < start)
        or _OR.match(after)
        or re.search(r"\bor\b(?: \w+){0,2} $", before)
    ):
        return DOUBTFUL
    if _IS_THE_SUBJECT.match(after) and not _WILL_BE_CALLED.match(after):
        return FIRST if _AFTER.search(before) else MENTIONED
    if _AFTER.search(before) or _BEFORE.search(before):
        return FIRST if _AFTER.search(before) else LAST
    if re.search(rf"\bbefore(?: I)?(?: {_CALLING})? $", before, re.IGNORECASE):
        return DOUBTFUL
    return PLANNED if is_led else MENTIONED if found.is_a_word else DOUBTFUL


def _how_denied(found: _Found, before: str, after: str, is_led: bool) -> int:
    if found.is_a_word and re.search(r"\b(?:the|an?|its|your) $", before, re.IGNORECASE):
        return MENTIONED
    if re.search(rf"{_SLOT} with $|, {_CALLING} $", before) and is_led:
        return DOUBTFUL  # the denial may have ended before it
    return MENTIONED if _ONLY_FOR_NOW.search(after.partition(_SLOT)[0]) else RULED_OUT


def _counted(call: PlannedCall, segment: str, end: int) -> PlannedCall:
    after = segment[end : end + _WINDOW].partition(_SLOT)[0]
    target = {"target": after.strip()} if _ONLY_FOR_SOME.match(after) else {}
    found = _TIMES.match(after)
    count = {"count": 2 if found[1] else int(found[2] or found[3])} if found else {}
    return call.model_copy(update=target | count)


def is_denied(before: str, after: str) -> bool:
    """For a phrase that stands between these two parts of a sentence."""
    segment = _SEGMENT.split(before.replace("\u2019", "'"))[-1]
    clause = _CLAUSE.split(segment)[-1]
    return bool(_REFUSAL.search(clause) or _DENIAL.search(clause) or _DENIED_AFTER.match(after))
