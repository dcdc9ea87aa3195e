"""Quote what a person wrote, in a message about it, without repeating a credential."""

import re
from collections.abc import Mapping, Sequence

from audit.core.secrets import HIDDEN, without_likely_secrets
from audit.core.text import shorten

_PRIVATE_KEY = re.compile(
    r"headers?|base.?urls?|url|api.?key\w*|token.env|env|extra.body"
    r"|authorization|password|secret|token",
    re.IGNORECASE,
)
# Twelve or more letters and digits, mixed as no word or name has them.
_RANDOM = re.compile(r"(?<![^\W_])(?=[^\W_]{12})(?=[^\W_]{0,60}\d[^\W\d_]|[^\W\d_]+\d{3})[^\W_]+")
_USER_AND_PASSWORD = re.compile(r"[^\s:/@]{1,100}:[^\s/@]{1,200}(?=@)")
_LONGEST_READ = 2000


def safe_to_quote(text: str, limit: int = 40) -> str:
    """Hidden before it is shortened, since half a key is no longer recognised."""
    hidden = without_likely_secrets(text[:_LONGEST_READ])
    return shorten(_RANDOM.sub(HIDDEN, _USER_AND_PASSWORD.sub(HIDDEN, hidden)), limit)


def is_private(place: Sequence[object]) -> bool:
    return any(_PRIVATE_KEY.fullmatch(str(key).strip()) for key in place)


def place_name(place: Sequence[object]) -> str:
    """Dotted. It ends at a private key, since a header with no colon is read as a name."""
    names = []
    for key in place:
        names.append(safe_to_quote(str(key), 80))
        if is_private([key]):
            break
    return shorten(".".join(names), 80)


def value_in_words(value: object, place: Sequence[object]) -> str:
    if value is None:
        return "nothing"
    if isinstance(value, Mapping):
        return "'key: value' lines"
    if isinstance(value, list | tuple | set | frozenset):
        return "a list" if value else "an empty list"
    if not isinstance(value, str | int | float):
        return f"a value of type {type(value).__name__}"
    if is_private(place):
        return "text" if isinstance(value, str) else "another kind of value"
    return repr(safe_to_quote(value)) if isinstance(value, str) else safe_to_quote(repr(value))
