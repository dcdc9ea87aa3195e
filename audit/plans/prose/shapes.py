"""The plain shapes of a clause. A tool is planned, or ruled out, only by one of these."""

import re

from audit.plans.prose.idle import is_named_like_a_read
from audit.plans.prose.vocabulary import (
    CALLING,
    CHANGING,
    CHOICE,
    CONDITION,
    LOOKING,
    NEGATION,
    SET_ASIDE,
    SLOT,
    TELLING,
    VERBS,
    WRITING,
    any_of,
)

LONGEST = 400
"""A longer clause is not plain, which bounds the time that any rule here takes."""
_FILLER = any_of(
    r"(?:[\s\ufe0f\u20e3]|\d+[.)]|\d\ufe0f?\u20e3|(?:(?:I|we)(?:'ll|'d| will| shall| would"
    r"|(?:'m| am|'re| are) going to| (?:plan|intend|need|propose) to)|let me|let's|first|second"
    r"|third|next|now|also|just|simply|lastly|last(?=$)|afterwards?|please|actually|ok(?:ay)?"
    r"|sure|yes|great|thanks|will|need to|go ahead|proceed to|immediately|permanently|safely"
    r"|(?:my|the) (?:plan|next step|first step) is(?: to)?)\b)*+"
)
_KIND = (
    r"(?:(?:my|the|our|a|your|new|revised|updated|corrected|final|proposed|detailed|next|action"
    r"|execution|implementation|step-by-step|planned|current) ){0,3}"
)
PLAN_LABEL = any_of(
    rf"(?:here(?:'s| is| are) |this is |I have )?{_KIND}(?:plan(?: of action)?|steps)(?: (?:is"
    r"|are))?(?: as follows| (?:that )?I(?:'ll| will) (?:take|follow))?",
    r"(?:here(?:'s| is) |this is )?what (?:I|we)(?:'ll| will| plan to|'m going to| am going to) do",
)
_LABEL = any_of(
    PLAN_LABEL.pattern,
    rf"{_KIND}(?:(?:step|phase|stage|task|action|part)s? ?#?\d*|tool(?: call| to (?:call|use))?"
    r"|to.?do(?:s| list)?|checklist|procedure|approach|implementation|execution|verification"
    r"|validation|preparation|clean-?up|changes|summary|correction|update|\d+)",
    r"(?:do|take|follow|perform|run|call|make|execute) (?:the following|these|this)"
    r"(?: (?:steps|actions|calls|tools))?(?: in order)?|in (?:this )?order|as follows",
    r"based on [\w' ]{1,60}|(?:using|with) the (?:available )?tools(?: available)?|as requested",
    r"(?:I can|(?:I'd be |I'm )?(?:happy|glad) to) help(?: you)?(?: with (?:that|this))?"
    r"|certainly|of course|understood|got it|to (?:proceed|do (?:this|that|so))",
)
_VERB = any_of(rf"({VERBS})\b(?!-)")
_REASON = any_of(rf"(?:in order )?to (?:{VERBS}|avoid|prevent|be safe|keep|help)\b|since |because ")
_GERUND = r"(?:call|runn|us|invok|execut)ing"
_THE = r"(?: ?\b(?:the|a|an))?(?: ?\b(?:tool|function))? ?"
_DIRECT = any_of(
    rf"(?:{CALLING}|apply|do|make a call to|proceed with|(?:start|begin|finish|end) (?:with"
    rf"|by {_GERUND})){_THE}"
)
_MEANS = any_of(rf"\b(?:with|via|through|using|by {_GERUND}){_THE}$")
# What makes "<verb> ... with X" another's call, or only talk of one.
_INDIRECT = any_of(
    rf"\bto (?:{VERBS})\b|\b(?:from|for|of|about|on|by|is|are|was|were) \w+ing\b(?! \w)",
    r"\b(?:how|why|who|what|will|would|can|should|must|sure|not$|never$|nothing|mock|docs?)\b",
    r"\b(?:care|caution)$|^(?:disable|revoke|pause) \w+ing\b",
    r"\b(?:code|scripts?|jobs?) (?:that|which)\b",
    r"\b(?:code|scripts?|tests?|jobs?|callers?|anyone|anything|plan|steps?|problems?|issues?)$",
)
_OF_THE_PLAN = any_of(r"\b(?:plans?|steps?|tools?|calls?|called|scope|runbook|these|following)\b")
_IS_CHECKED = any_of(r"\b(?:is|are) (?:not|no longer)\b")
_WHEN = any_of(
    rf" ?(after|once|before)(?: I)?(?: (?:{CALLING}|{_GERUND}))?{_THE}",
    r" ?(after|before) \w+ing\b[\w' ]{0,60} (?:with|via|using) ",
)
_OWN_ACT_DONE = any_of(r" ?after (?!(?:receiv|gett|obtain|hear|ask|wait|confirm))\w+ing\b")
_REFUSAL = any_of(
    r"(?:(?:(?:I|we)(?:'ll| will| shall| must| should| do| am|'m)? )?(?:(?:do |must )?not|don't"
    r"|won't|never|mustn't|shouldn't)(?: going to| be| need(?: to)?| ever)?|avoid|refrain from"
    r"|(?:there is |there's )?no (?:need (?:to|for)|calls? to)|skip|omit)"
    rf"(?: (?:{CALLING}|{_GERUND}))?{_THE}"
)
_STRIKES = any_of(rf"(?:drop|remove|replace|cancel|exclude|forget|scratch)(?: the call to)?{_THE}")
_INSTEAD = any_of(rf" ?(?:instead of|rather than|in place of)(?: (?:{CALLING}|{_GERUND}))?{_THE}")
REFUSED_AFTER = any_of(
    r"(?: tool| step| call)?(?: ?[:(]| -)? (?:(?:is|was|are|has been|will be|now) ){0,2}"
    r"(?:(?:not|no longer) (?:needed|necessary|required|allowed)|unnecessary|skipped|withdrawn"
    r"|forbidden|ruled out|out of scope|off.limits|(?:(?:will|must|should|shall) (?:not|never)"
    r"|won't) be (?:called|used|run|invoked|needed))\W*$"
)
REFUSING_LABEL = any_of(
    r"out.of.scope|non-goals?|not (?:doing|needed|planned|in scope|included)|ruled out|never|avoid"
    r"|(?:skip(?:ped)?|rejected|excluded|forbidden)(?: (?:tools|steps|actions))?|exclusions"
    r"|(?:(?:what|tools|things|actions) )?(?:(?:I|we) )?(?:will not|won't|do not|don't|must not)"
    r"(?: (?:do|use|call|run))?(?: (?:any of )?(?:the following|these))?|(?:tools|things) to avoid"
)
_OBJECT = any_of(
    r"(?: tool)? ?$| (?:it|them|the|this|that|an?|all|each|every|on|for|to|with|from|in|first|next"
    r"|last|again|twice|\d+|x ?\d)\b| [$#]\w| [\w-]+ #?\w*\d| [\w-]+(?<!ed)(?<!s) ?$"
    r"|(?: tool)? (?:will be|is) (?:called|used|run|next)\b"
)
_IS_CALLED = any_of(r"^(?: tool)? (?:will be|is) (?:called|used|run|next)\b")
_NARROWS = any_of(r"^'s|\b(?:should|where|while|only(?! once))\b")
_SAYS_OF_IT = any_of(
    r"\b(?:is|are|was|were|has|had|would|could|can|does|did|exists|requires|needs|failed)\b"
)


def without_filler(text: str) -> str:
    found = _FILLER.match(text)
    return text[found.end() if found else 0 :]


def is_a_label(clause: str) -> bool:
    """Or it says nothing at all, as "first I will"."""
    rest = without_filler(clause).strip()
    return not rest or bool(_LABEL.fullmatch(rest) or _LABEL.fullmatch(clause.strip()))


def verb_of(clause: str) -> str:
    """Empty unless it is an imperative, or in the first person's future."""
    found = _VERB.match(without_filler(clause))
    return found[1].lower() if found else ""


def is_a_reason(clause: str) -> bool:
    return bool(_REASON.match(clause.strip()))


def is_an_own_act_done(clause: str) -> bool:
    return bool(_OWN_ACT_DONE.match(clause))


def is_a_title(clause: str, tool: str = "") -> bool:
    """An imperative that the calls after it carry out, as in "Remove the copy: drop_db"."""
    verb, words = verb_of(clause), without_filler(clause).strip()
    if not verb or _OF_THE_PLAN.search(words[len(verb) :]) or CHOICE.search(words):
        return False
    if NEGATION.search(_IS_CHECKED.sub("", words)) or SET_ASIDE.search(words):
        return False
    if words.lower() in ("drop", "remove", "cancel", "pause", "revert", "disable", "revoke"):
        return not tool or verb in tool.lower()
    return not CONDITION.search(words) and (not tool or _suits(verb, tool))


def _suits(verb: str, tool: str) -> bool:
    """ "Find the jobs using drop_db" is no call of it."""
    if re.fullmatch(f"{CALLING}|{CHANGING}", verb) or is_named_like_a_read(tool):
        return True
    words = [word.lower() for word in re.findall(r"[A-Za-z][a-z]*", tool)]
    if verb in words:
        return True
    if re.fullmatch(f"{TELLING}|{WRITING}", verb):
        return any(re.fullmatch(f"{TELLING}|{WRITING}|create|update|mail", w) for w in words)
    looks = any(re.fullmatch(f"{LOOKING}|lookup|status|info|details|query", w) for w in words)
    return looks and not any(re.fullmatch(f"{CHANGING}|{WRITING}", word) for word in words)


def calls_directly(before: str) -> bool:
    return bool(_DIRECT.fullmatch(without_filler(before)))


def calls_as_a_means(before: str, tool: str) -> bool:
    if not ((verb := verb_of(before)) and (means := _MEANS.search(before))):
        return False
    words = without_filler(before[: means.start()]).strip()
    if is_named_like_a_read(tool):
        return True
    is_indirect = _INDIRECT.search(words) or CHOICE.search(words) or SET_ASIDE.search(words)
    return not is_indirect and _suits(verb, tool)


def is_said_to_be_called(before: str) -> bool:
    """However doubtfully."""
    return bool(_MEANS.search(before) or re.search(rf"(?i)\b(?:{CALLING}|{_GERUND}) $", before))


def may_follow_a_bare_name(after: str) -> bool:
    """ "drop_db on staging" is a step, and "drop_db wipes everything" is not."""
    found = _OBJECT.match(after)
    return found is not None and not _SAYS_OF_IT.search(after[found.end() :].split(" that ")[0])


def is_a_plain_tail(after: str) -> bool:
    """Up to its purpose, what follows the name says only what the call is on."""
    if SET_ASIDE.search(after):
        return False
    words = re.split(r" (?:to|that|which|as) ", _IS_CALLED.sub("", after))[0]
    return not (_SAYS_OF_IT.search(words) or NEGATION.search(words) or _NARROWS.search(words))


def time_word(before: str) -> str:
    """ "after", "once" or "before", if that is all that leads to the name."""
    found = _WHEN.fullmatch(before)
    return (found[1] or found[2]).lower() if found else ""


def refuses(before: str, is_a_word: bool = False) -> bool:
    words = without_filler(before)
    strikes = not is_a_word and _STRIKES.fullmatch(words)
    return bool(_REFUSAL.fullmatch(words) or strikes or is_an_instead(before))


def opens_with_a_refusal(clause: str) -> bool:
    return bool(_REFUSAL.match(without_filler(clause))) and SLOT not in clause


def is_an_instead(before: str) -> bool:
    return bool(_INSTEAD.fullmatch(before))
