"""Where an endpoint is, and the secrets that must never be shown with it."""

import ipaddress
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from audit.core.errors import InputError
from audit.core.secrets import Secrets, in_header, in_url


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    key: str | None = field(default=None, repr=False)
    key_source: str = "OPENAI_API_KEY"
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    header_secrets: tuple[str, ...] = field(default=(), repr=False)
    body_secrets: tuple[str, ...] = field(default=(), repr=False)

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

    @cached_property
    def keys(self) -> Secrets:
        """Those that are surely secret. A header's value, such as a date, may also be data."""
        return Secrets([self.key or "", *self.body_secrets, *in_url(self.url.partition("?")[0])])

    @cached_property
    def secrets(self) -> Secrets:
        """Servers tend to repeat them."""
        in_headers = (part for value in self.header_secrets for part in in_header(value))
        return Secrets([self.key or "", *self.body_secrets, *in_url(self.url), *in_headers])


def public_url(url: str) -> str:
    """The URL without its user, password and query."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def check_url(url: str) -> str:
    """The API's root, tidied. Raises ValueError, without repeating the URL, if it cannot be one."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        usable = False
    if not usable or not url.strip().isprintable() or " " in url.strip():
        raise ValueError("expected a whole http(s) URL, such as http://localhost:8000/v1")
    root = parts.path.rstrip("/").removesuffix("/chat/completions")
    return parts._replace(path=root, fragment="").geturl()
