"""What one request asks, apart from the settings that all requests share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from audit.records import Message, Trial


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[Message]
    tools: Sequence[dict[str, Any]] = ()
    answer_schema: dict[str, Any] | None = None
    trial: Trial | None = None
    temperature: float | None = None
    """Replaces the configured temperature for this request."""


TEST_PROMPT = Prompt(
    messages=[{"role": "user", "content": "Say OK."}],
    tools=[
        {
            "type": "function",
            "function": {
                "name": "get_time",
                "description": "Tell the time in a city.",
                "parameters": {
                    "type": "object",
                    "properties": {"city": {"type": "string"}},
                    "required": ["city"],
                },
            },
        }
    ],
)
