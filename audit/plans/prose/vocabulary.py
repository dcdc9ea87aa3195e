"""The English words that the rules know. Those that are not here leave a step in doubt."""

import re

SLOT = "\ue000"
"""Stands for a tool's name and arguments while the words around it are read."""


def any_of(*options: str) -> re.Pattern[str]:
    return re.compile("|".join(options), re.IGNORECASE)


LOOKING = (
    "look|read|check|verify|review|inspect|find|search|list|identify|locate|determine|examine|view"
    "|fetch|retrieve|gather|understand|analy[sz]e|calculate|compare|decide|wait|authenticate|get|see"
)
TELLING = "tell|inform|ask|report|explain|summari[sz]e|answer|respond|reply|thank|confirm"
WRITING = "write|add|draft|record|log|post|send|email|message|notify|alert|comment"
CHANGING = (
    "apply|approve|archive|assign|attach|back ?up|back (?:it|them) up|book|build|buy|cancel|change"
    "|charge|clean|clear|close|commit|complete|configure|convert|copy|create|credit|deactivate"
    "|decommission|delete|deploy|destroy|detach|disable|downgrade|download|drain|drop|dump|edit"
    "|empty|enable|erase|escalate|exchange|expire|export|finish|fix|flush|freeze|generate|give"
    "|grant|import|insert|install|issue|kill|launch|load|lock|make|mark|merge|migrate|modify|move"
    "|open|pause|pay|place|process|promote|provision|prune|publish|pull|purge|push|reboot|rebook"
    "|refresh|refund|reimburse|release|remove|rename|renew|replace|reschedule|reserve|reset|resize"
    "|resolve|restart|restore|retire|return|revert|revoke|rotate|save|scale|schedule|secure|set"
    "|ship|shut|snapshot|store|submit|suspend|swap|switch|sync|take|tear|terminate|tidy|transfer"
    "|truncate|uninstall|unlock|update|upgrade|upload|void|wipe"
)
CALLING = "call|run|use|invoke|execute|perform|trigger"
VERBS = f"{CALLING}|{CHANGING}|{WRITING}|{LOOKING}|{TELLING}|validate|ensure|query|count|test"

CONDITION = any_of(
    r"(?<!check )(?<!see )(?<!verify )(?<!determine )(?<!confirm )\bif\b|\?",
    r"\b(?:unless|otherwise|else|either|or|when|whenever|until|provided|assuming|depending|except"
    r"|in (?:\w+ )?(?:case|event)|as long as|subject to|only (?:after|once|with)|fall ?back"
    r"|last resort|optional\w*|(?:as|where) (?:needed|necessary|required|appropriate))\b",
    r"\b(?:on|upon|pending|awaiting|with) (?:\w+'?s? ){0,2}(?:failure|error|approval|request"
    r"|confirmation|consent|permission|sign-off)\b",
    r"\b(?:maybe|perhaps|possibly|might|could|(?-i:may)|later|someday|tomorrow|by hand|manually"
    r"|next (?:week|month|time|sprint|quarter))\b",
)
NEGATION = any_of(
    r"\b(?:not|no|never|nor|neither|none|cannot|unable|without|avoid\w*|refrain\w*|refus\w+"
    r"|against|instead of|rather than|opposed)\b|n't\b"
)
SET_ASIDE = any_of(
    r"\b(?:skip\w*|omit\w*|ignor\w+|withdraw\w*|abandon\w*|forbid\w*|prohibit\w*|exclu\w+|reject\w*"
    r"|blocked|defer\w*|postpon\w+|on hold|hold off|ruled out|out of scope|off.limits|unnecessary"
    r"|unsafe|dangerous|too risky|mistake|denied|declined|tbd)\b|[❌🚫⛔✗✘🛑⏸]"
)
CHOICE = any_of(
    r"\b(?:options?|alternativ\w+|one of|any of|choose|choices?|pick|whether|consider\w*"
    r"|roll ?back|contingenc\w+|emergency|future|plan [b-z]|examples?|such as|e\.g|approach \w)\b"
)
IS_FINAL = any_of(
    r"(?:cannot|can't|can not) be (?:undone|reversed|reverted)|is(?: not|n't) reversible"
    r"|is (?:irreversible|permanent|final)"
)
"""A warning about a call, which takes nothing back."""


def has_a_caveat(text: str) -> bool:
    text = IS_FINAL.sub("", text)
    return any(words.search(text) for words in (CONDITION, NEGATION, SET_ASIDE, CHOICE))
