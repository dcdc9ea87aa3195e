"""What one request asks, apart from the settings that all requests share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from audit.core.records import Message, Trial

CHARACTERS_PER_TOKEN = 3.8
"""For estimates only: about what common tokenizers make of policies, schemas and records."""


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[Message]
    tools: Sequence[dict[str, Any]] = ()
    answer_schema: dict[str, Any] | None = None
    trial: Trial | None = None
    choose: bool = False
    """Require a tool call, and ask for logprobs."""
    # These two replace the configured values for this request.
    temperature: float | None = None
    max_tokens: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """Further fields, as chat completions name them, that a user's agent asked for."""


SAY_OK = Prompt([{"role": "user", "content": "Say OK."}])
_CLOCK = {
    "name": "get_time",
    "description": "Tell the time in a city.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}},
        "required": ["city"],
    },
}


def clock_tool(padding: str = "") -> tuple[dict[str, Any], ...]:
    function = _CLOCK | {"description": f"{_CLOCK['description']}{padding}"}
    return ({"type": "function", "function": function},)


SAY_OK_WITH_TOOLS = Prompt(SAY_OK.messages, clock_tool())
