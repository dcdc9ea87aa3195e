"""What reading a log gives, whatever its format."""

from dataclasses import dataclass
from typing import Any

from audit.core.transcript import Json


@dataclass(frozen=True)
class Logged:
    id: str
    """The same on every read, and unique within the file."""
    messages: list[Json]
    """In the chat-completions shape. Each call has its own id, and at most one result."""
    failed: frozenset[str]
    """The ids of the calls that surely failed."""
    tools: list[dict[str, Any]]
    model: str | None
    group: str | None
    """The benchmark task or the like, which repeats share."""
    has_a_gap: bool = False
    """A damaged line in the midst of its file may have been one of its messages."""


@dataclass(frozen=True)
class Damaged:
    where: str
    cause: str
