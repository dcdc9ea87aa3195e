"""The conversation that a written task begins with."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from audit.core.transcript import CallPart, Message, message_of, tool_result
from audit.core.yaml_files import AnyCase, Name, Section
from audit.plans import read_arguments

MOST_MESSAGES = 1000


class _Function(Section):
    name: Name
    arguments: Annotated[dict[str, Any], BeforeValidator(read_arguments)] = Field(
        default_factory=dict
    )


class _ToolCall(Section):
    id: Name
    type: Literal["function"] = "function"
    function: _Function


class WrittenMessage(Section):
    role: Annotated[Literal["user", "assistant", "tool"], AnyCase]
    content: str | None = None
    tool_calls: tuple[_ToolCall, ...] = ()
    tool_call_id: Name | None = None

    def record(self) -> Message:
        if self.role == "tool":
            return tool_result(self.tool_call_id or "", self.content or "")
        calls = (
            CallPart(call.id, call.function.name, json.dumps(call.function.arguments))
            for call in self.tool_calls
        )
        return message_of(self.role, self.content, calls)


def _coherent(messages: tuple[WrittenMessage, ...]) -> tuple[WrittenMessage, ...]:
    """Servers refuse anything else, and only once the run is being paid for."""
    waiting: list[str] = []
    for number, message in enumerate(messages, start=1):
        if message.role == "tool" and message.tool_call_id not in waiting:
            raise ValueError(f"message {number} answers no open call. Correct its `tool_call_id`.")
        if message.role != "tool" and waiting:
            raise ValueError(
                f"the call {waiting[0]} has no result. Add one before message {number}."
            )
        if message.content is None and not message.tool_calls:
            raise ValueError(f"message {number} has no `content`. Add it.")
        waiting = [each for each in waiting if each != message.tool_call_id]
        waiting += [call.id for call in message.tool_calls]
    if messages and (messages[0].role != "user" or messages[-1].role != "assistant" or waiting):
        raise ValueError("start it with the user, and end it with the assistant's words.")
    return messages


History = Annotated[
    tuple[WrittenMessage, ...], Field(max_length=MOST_MESSAGES), AfterValidator(_coherent)
]
