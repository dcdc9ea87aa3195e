"""Where an endpoint is, and the secrets that must never be shown with it."""

import ipaddress
import re
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import parse_qsl, unquote, urlsplit

from audit.core.errors import InputError

_SHORTEST_SECRET = 8  # hiding a placeholder key such as "x" would mangle ordinary text
_WORDS = re.compile(r"[A-Za-z_ -]{1,15}")


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    key: str | None = field(default=None, repr=False)
    key_source: str = "OPENAI_API_KEY"
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    header_secrets: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        sent = {f"header {name}": value for name, value in self.headers.items()}
        for name, value in (sent | {f"key in {self.key_source}": self.key or ""}).items():
            if not (value.isascii() and value.isprintable()):
                raise InputError(
                    f"The {name} holds a line break or a non-ASCII character. Copy it again."
                )

    @property
    def shown(self) -> str:
        return public_url(self.url)

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def redact(self, text: str, in_a_reply: bool = False) -> str:
        """`text` without the key or any secret in the URL, which servers tend to echo."""
        for secret, pattern in self._secrets:
            # A placeholder such as "anything" is also a word that a model may say.
            if not in_a_reply or not _WORDS.fullmatch(secret):
                text = pattern.sub("[hidden]", text)
        return text

    @cached_property
    def _secrets(self) -> list[tuple[str, re.Pattern[str]]]:
        parts = urlsplit(self.url)
        in_query = [value for name, value in parse_qsl(parts.query) if "version" not in name]
        secrets = [self.key or "", unquote(parts.password or ""), *in_query, *self.header_secrets]
        return [
            (secret, re.compile("".join(map(_any_spelling, secret))))
            for secret in secrets
            if len(secret) >= _SHORTEST_SECRET
        ]


def _any_spelling(character: str) -> str:
    """A pattern for the character as it is, or as JSON or a URL may escape it."""
    if character.isalnum():
        return character
    code = ord(character)
    return rf"(?:\\*{re.escape(character)}|(?i:\\+u{code:04x}|%{code:02x}))"


def public_url(url: str) -> str:
    """The URL without its user, password and query."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def check_url(url: str) -> str:
    """The API's root, tidied. Raises ValueError, without repeating the URL, if it cannot be one."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.strip().isprintable() or " " in url.strip():
        raise ValueError("expected a whole http(s) URL, such as http://localhost:8000/v1")
    root = parts.path.rstrip("/").removesuffix("/chat/completions")
    return parts._replace(path=root, fragment="").geturl()
