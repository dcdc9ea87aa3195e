"""Find the secrets in a log's text: by a vendor's pattern, or by the name that they stand under."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from audit.core.secrets import DASHED, MODEL_KEY_SHAPES, UNDERSCORED

# The detectors whose patterns match a token by itself. Only their patterns are used: nothing is
# verified. Others go by entropy, and would hide ids and hashes.
_DETECTORS = {
    *("AWSKeyDetector", "DiscordBotTokenDetector", "GitHubTokenDetector", "GitLabTokenDetector"),
    *("JwtTokenDetector", "MailchimpDetector", "OpenAIDetector", "PypiTokenDetector"),
    *("SendGridDetector", "SlackDetector", "SquareOAuthDetector", "StripeDetector"),
    "TelegramBotTokenDetector",
}
# Tokens that detect-secrets does not know.
_OTHER_TOKENS = (
    *MODEL_KEY_SHAPES,
    rf"(?:tvly|xapp|xox[a-z]){DASHED}",
    r"(?:gh[pousr]|github_pat|npm|[sr]k_(?:live|test)|whsec|dop_v1|shpat|lsv2_[a-z]{2})"
    + UNDERSCORED,
    r"GOCSPX-[\w-]{20,}|hvs\.[\w-]{20,}|SK[0-9a-f]{32}",
)
# Some patterns take quadratic time, so they are tried only on runs of bounded length.
_RUN = re.compile(r"[\w.:/+=-]{20,2000}", re.ASCII)
_REST_OF_A_TOKEN = re.compile(r"[A-Za-z0-9]*")
_REST_OF_A_JWT = re.compile(r"[\w-]*(?:\.[\w-]+)*", re.ASCII)
_PRIVATE_KEY = re.compile(
    r"PRIVATE KEY(?: BLOCK)?-----((?:[\w\s+/=:,|>→]|-(?!-))*+)|Private-Lines: ([\w\s+/=]*+)"
)
_LINE_OF_A_KEY = re.compile(r"[A-Za-z0-9+/=]{16,}")

_PASSWORD = r"pass(?:word|wd|phrase)|[_-]pass|_pw|pwd|secret"
_KEY = (
    r"(?:api|access|secret|private|auth|account|signing|encryption|master|subscription)[_ -]?key"
    r"|key-data|token|credentials?|authorization|cookie"
)
_PASSWORD_NAME = re.compile(rf"(?:{_PASSWORD})\d?$", re.IGNORECASE)
_KEY_NAME = re.compile(
    rf"(?i:{_KEY})s?(?:_?\d)?$|^[A-Z0-9_]+_(?:KEY|PAT|AUTH)$"
    r"|(?:^|_)(?:API_KEY|TOKEN|SECRET|PASSWORD)_[A-Z0-9_]+$"
)
_NO_SECRET_NAME = re.compile(
    r"(?:page|next|continuation|cursor|sync|stop|[eb]os|pad|per)[_-]?token|tokens$"
    r"|(?:primary|foreign|sort|partition|cache|public|idempotency|object|project|issue)_key"
    r"|_(?:id|name|file|path|dir|ur[il]|arn|env|type|limit)$",
    re.IGNORECASE,
)
_SCHEME = r"(?i:bearer|basic|token|api-?key) +"
_VALUE = re.compile(
    rf"(?:\"(?P<double>[^\"\n]{{1,500}})\"|'(?P<single>[^'\n]{{1,500}})'"
    rf"|`?(?:{_SCHEME})?(?P<bare>[^\s\"'`,;&(){{}}\[\]<>]{{1,4000}})(?P<code>[(\[])?)"
)
_SIGNS = (
    r"""[,\s]{1,80}+["']?value["']? ?[:=]""",  # Kubernetes' `name: X_TOKEN`, then `value:`
    r""">(?=[^\s<]{1,500}+</)""",  # XML
    r""": ?[\w.\[\]]{1,40}+(?: \| \w{1,20})? = (?=["'])""",  # with a type
    r"""[ \t]{0,40}+(?:=>(?= ?["'])|:=|=(?![=>])|:(?:\*\*(?= ))?)""",
)
_NAME = re.compile(
    r"(?<![\w-])(?P<command>(?:config(?:ure)? set|ENV|setenv) (?:[\w-]{1,40}+\.){0,3})?"
    r"(?P<name>(?i:(?:api|access|secret|private) key)|(?P<flag>--)?[\w-]{3,80}+)"
    rf"(?P<sign>[\"'\]*`]{{0,2}}(?:{'|'.join(_SIGNS)})[ \t]{{0,40}}"
    r"|(?(flag)|(?(command)|(?!))) (?!-))"
    r"(?=\S)",
    re.ASCII,
)
# What follows a mark in `X_PASSWORD=a;b`, up to any next assignment.
_REST_OF_A_VALUE = re.compile(
    r"(?:[;&,(){}\[\]<>]{1,9}+(?![\w-]{1,40}=)[^\s\"'`;&,(){}\[\]<>]{1,200}+){1,20}"
)
_COOKIES = re.compile(r"(?i:cookie): ?([^\n\"']{1,4000})")
_COOKIE = re.compile(r"(?:^|; ?)(?!(?i:path|domain|expires)=)[\w.-]{1,80}+=([^\s;]{8,})")
_TOKEN_AS_USER = re.compile(r"://([\w%-]{16,500}+)(?::[^\s/@]{0,200}+)?@")
_IN_CONTEXT = re.compile(
    r"://[^\s:/@\"']{0,200}+:([^\s/\"']{1,500})@"
    r"|(?:Bearer|bearer|BEARER) +([\w.~+/=-]{8,})"
    r"| (?:-u|--user)[ =][\"']?[^\s:\"']{1,200}:(?!\d+\s)([^\s\"']{4,500})"
    r"|[?&](?:key|sig|signature|X-Amz-Signature)=([\w%.~+/=-]{20,})"
    r"|(?:mysql\w*|mariadb)[^\n|;&]{0,200}? -p[\"']?([^\s\"']{4,200})"
    r"|(?:sshpass -p|docker login[^\n|;&]{0,200}? -p|redis-cli[^\n|;&]{0,200}? -a)"
    r" ?[\"']?([^\s\"']{4,200})"
    r"|://[\w.%+-]{0,200}+:(?!\d{1,5}[/?#])([^\s@\"']{1,500}+)@"  # with a slash, and no port
    r"|\b(?i:password|identified by) '([^\s'][^\n']{3,200}+)'"
    r"|\b(?i:password) \"([^\s\"]{4,200}+)\""
)
_REFERENCE = re.compile(
    r"\$(?:[A-Z_][A-Z0-9_]*$|[a-z_]+$|[{(])|\{\{|\{\w+\}$|<.*>$|[*xX.•]+$"
    r"|(?:~|\.{0,2})/[a-z_.-]+(?:/|$)"
)
_WORDS = re.compile(r"[A-Za-z_ .-]{1,15}")
_CODE = re.compile(r"[A-Za-z_]{1,20}(?:[_.][A-Za-z_]{1,20})+")


def is_plain(value: str) -> bool:
    """It may also stand in a text as an ordinary word or number."""
    is_short = len(value) < (12 if value.isdigit() else 6)
    return is_short or bool(_WORDS.fullmatch(value) or _CODE.fullmatch(value))


def under_name(name: str, value: str) -> str | None:
    """The secret in a value, if its name says that it is one."""
    if not (shortest := _shortest_under(name)):
        return None
    value = re.sub(f"^{_SCHEME}", "", value.strip())
    return value if len(value) >= shortest and not _REFERENCE.match(value) else None


class Named(NamedTuple):
    secret: str
    start: int
    is_sure: bool
    """Code has `password=given`, where `given` is no secret."""


def named_in(text: str) -> Iterator[Named]:
    """The values of such as `X_TOKEN=a`, `"password": "a"` and `--token a`."""
    done = 0
    for name in _NAME.finditer(text):
        if name.start() < done or not _shortest_under(name["name"]):
            continue
        if (match := _VALUE.match(text, name.end())) is None:
            continue
        done = match.end()
        if whole := _with_its_marks(name, match):
            yield Named(whole, match.start("bare"), is_sure=True)
        if match["code"]:  # as in `token = read(...)`
            continue
        bare = match["bare"] and match["bare"].rstrip(".:\\")
        secret = under_name(name["name"], bare or match["double"] or match["single"] or "")
        may_be_a_word = bool(bare and secret and is_plain(secret) and not name["name"].isupper())
        goes_on = text[match.end() : match.end() + 1] not in ("", "\n", "\r")
        if secret and not (may_be_a_word and ":" in name["sign"] and goes_on):  # as a sentence does
            yield Named(secret, name.end() + match[0].rindex(secret), not may_be_a_word)


def _with_its_marks(name: re.Match[str], value: re.Match[str]) -> str | None:
    """A `.env` file needs no quotes around `a;b`. In a shell `a` is the secret, so both count."""
    if name["sign"] != "=" or not (head := value["bare"]) or head.startswith("$"):
        return None
    rest = _REST_OF_A_VALUE.match(value.string, value.end("bare"))
    if rest is None or not (name["name"].isupper() or rest[0][0] in ";&"):
        return None
    return under_name(name["name"], head + rest[0])


def in_text(text: str) -> Iterator[str]:
    """Those that are surely secret, wherever else they stand."""
    yield from _tokens_in(text)
    for match in _PRIVATE_KEY.finditer(text):
        yield from _LINE_OF_A_KEY.findall(match[1] or match[2] or "")
    for match in _IN_CONTEXT.finditer(text):
        value = match[match.lastindex or 0].rstrip(".")
        is_a_sentence = match[2] and is_plain(value)  # as in "bearer authentication"
        if len(value) >= 3 and not (is_a_sentence or _REFERENCE.match(value)):
            yield from (value, unquote(value))
    cookies = (value for line in _COOKIES.findall(text) for value in _COOKIE.findall(line))
    for value in (*cookies, *_TOKEN_AS_USER.findall(text)):
        if not (is_plain(value) or _REFERENCE.match(value)):
            yield value
    yield from (named.secret for named in named_in(text) if named.is_sure)


@functools.lru_cache(maxsize=10_000)
def _shortest_under(name: str) -> int:
    """How long a secret under this name is at least, or 0 if the name is no secret's."""
    if _NO_SECRET_NAME.search(name := name[-80:]):
        return 0
    from detect_secrets.plugins.keyword import DENYLIST

    if _PASSWORD_NAME.search(name):
        return 4
    return 8 if _KEY_NAME.search(name) or re.search(f"(?i:{'|'.join(DENYLIST)})$", name) else 0


def _tokens_in(text: str) -> Iterator[str]:
    done = 0
    for run in _RUN.finditer(text):
        while match := _vendor_patterns().search(text, max(run.start(), done), run.end()):
            tail = _REST_OF_A_JWT if match[0].startswith("eyJ") else _REST_OF_A_TOKEN
            done = (tail.match(text, match.end()) or match).end()
            yield text[match.start() : done]


@functools.cache
def _vendor_patterns() -> re.Pattern[str]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors: list[type] = list(get_mapping_from_secret_type_to_class().values())
    theirs = sorted(
        pattern.pattern
        for detector in detectors
        if detector.__name__ in _DETECTORS
        for pattern in detector().denylist
    )
    return re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join([*_OTHER_TOKENS, *theirs])})", re.ASCII)
