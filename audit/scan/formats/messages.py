"""Every provider's way of writing a message, reduced to one."""

import json
from dataclasses import dataclass
from typing import Any

from audit.core.json_text import parse_json

_ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    "developer": "system",
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "function": "tool",
}
_CALLS = (
    "function_call",
    "custom_tool_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
    "mcp_call",
    "tool_use",
    "server_tool_use",
    "mcp_tool_use",
    "tool_call",
    "tool-call",
)
_RESULTS = (
    *(f"{call}_output" for call in _CALLS if call.endswith("_call")),
    "tool_result",
    "mcp_tool_result",
    "tool_call_response",
    "tool-result",
)
_TEXTS = (None, "text", "input_text", "output_text", "refusal")
_CALL_IDS = ("tool_call_id", "call_id", "tool_use_id", "toolCallId", "id")


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: str

    def signature(self) -> tuple[str, str]:
        """What stays the same when a client parses the call and writes it again."""
        return self.name, json.dumps(loosely_parsed(self.arguments), sort_keys=True)


@dataclass(frozen=True)
class Turn:
    role: str
    text: str = ""
    calls: tuple[Call, ...] = ()
    # The rest is for results.
    call_id: str = ""
    tool: str = ""
    failed: bool = False


def first_of(record: dict[str, Any], *keys: str) -> Any:
    return next((record[key] for key in keys if record.get(key) not in (None, "")), None)


def label(value: Any) -> str | None:
    return str(value) if isinstance(value, str | int) and value != "" else None


def loosely_parsed(value: Any) -> Any:
    """The JSON that a string holds, or else the value itself."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return parse_json(value)
        except ValueError:
            pass
    return value


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and (
        "role" in value or value.get("type") in (*_CALLS, *_RESULTS)
    )


def turns_of(messages: Any) -> list[Turn]:
    if not isinstance(messages, list):
        raise ValueError("its messages are not a list")
    return [turn for message in messages for turn in _turns(message)]


def system_turns(instructions: Any) -> list[Turn]:
    return turns_of([{"role": "system", "content": instructions}])


def _turns(message: dict[str, Any]) -> list[Turn]:
    kind = message.get("type")
    if kind in _CALLS:
        # A hosted MCP call carries its own result.
        result = [_result(message)] if kind == "mcp_call" else []
        return [Turn("assistant", calls=(call_of(message),)), *result]
    if kind in _RESULTS:
        return [_result(message)]
    written = message.get("role") or kind
    if written not in _ROLES:
        if kind and "role" not in message:  # Reasoning, and other items that nobody says.
            return []
        raise ValueError(f"a message has the role {written!r:.40}")
    role = _ROLES[written]
    content = first_of(message, "content", "parts", "refusal")
    parts = [part for part in content if isinstance(part, dict)] if type(content) is list else []
    results = [_result(part) for part in parts if part.get("type") in _RESULTS]
    if role == "tool":
        return results or [_result(message)]
    calls = _calls(message, parts) if role == "assistant" else ()
    said = _text(content)
    spoken = [Turn(role, said, calls)] if said or calls else []
    return spoken + results if role == "assistant" else results + spoken


def _calls(message: dict[str, Any], parts: list[dict[str, Any]]) -> tuple[Call, ...]:
    # LangChain writes a call in up to three places, so only the first that has any counts.
    for holder in (message, message.get("additional_kwargs") or {}):
        if listed := holder.get("tool_calls"):
            return tuple(map(call_of, loosely_parsed(listed)))
        if single := holder.get("function_call"):
            return (call_of(single),)
    return tuple(call_of(part) for part in parts if part.get("type") in _CALLS)


def call_of(call: dict[str, Any]) -> Call:
    inner = first_of(call, "function", "custom")
    body = inner if isinstance(inner, dict) else call
    kind = call.get("type")
    name = first_of(body, "name", "toolName", "function")
    if kind in ("local_shell_call", "shell_call", "apply_patch_call"):
        name = kind.removesuffix("_call")
    if not isinstance(name, str):
        raise ValueError("a tool call has no name")
    arguments = first_of(body, "arguments", "input", "args", "action", "operation")
    if kind in ("custom_tool_call", "custom") and isinstance(arguments, str):
        arguments = {"input": arguments}
    return Call(label(first_of(call, *_CALL_IDS)) or "", name, _as_text(arguments) or "{}")


def _result(result: dict[str, Any]) -> Turn:
    error = first_of(result, "error", "is_error", "isError")
    said = result_text(first_of(result, "content", "parts", "output", "response", "result"))
    if error and not said and error is not True:
        said = _as_text(error.get("message", error) if isinstance(error, dict) else error)
    return Turn(
        "tool",
        said,
        call_id=label(first_of(result, *_CALL_IDS)) or "",
        tool=label(first_of(result, "name", "function", "toolName")) or "",
        failed=bool(error) or result.get("status") in ("error", "failed"),
    )


def result_text(content: Any) -> str:
    """A list is either parts of a message or the tool's own data."""
    kinds = (*_TEXTS[1:], "image", "input_image", "image_url", "audio", "document")
    parts = content if isinstance(content, list) else []
    if parts and all(isinstance(part, dict) and part.get("type") in kinds for part in parts):
        return _text(parts)
    return _as_text(content)


def _text(content: Any) -> str:
    if not isinstance(content, list):
        return _as_text(content)
    pieces = (
        part if isinstance(part, str) else _as_text(first_of(part, "text", "content", "refusal"))
        for part in content
        if isinstance(part, str) or (part.get("type") in _TEXTS and not part.get("thought"))
    )
    return "\n".join(piece for piece in pieces if piece)


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def tools_of(definitions: Any) -> list[dict[str, Any]]:
    """Chat-completions definitions. Hosted tools, which have no name, are left out."""
    definitions = loosely_parsed(definitions)
    tools = []
    for definition in definitions if isinstance(definitions, list) else []:
        body = definition.get("function", definition) if isinstance(definition, dict) else None
        if isinstance(body, dict) and isinstance(body.get("name"), str):
            function = {"name": body["name"]}
            if isinstance(body.get("description"), str):
                function["description"] = body["description"]
            schema = loosely_parsed(first_of(body, "parameters", "input_schema", "inputSchema"))
            if isinstance(schema, dict):
                function["parameters"] = schema
            tools.append({"type": "function", "function": function})
    return tools
