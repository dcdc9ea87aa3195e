"""What a reply's finish reason says about it, in each server's words."""

from collections.abc import Mapping
from typing import Any

WITH_CALLS = {"tool_calls", "tool_call", "function_call", "tool_use"}
WELL = {"", "stop", "end_turn", "eos", "eos_token", "stop_sequence", "complete", "completed"}
ABORTED = "server_error"
_REASONS = {
    ABORTED: (
        *("abort", "aborted", "cancelled", "canceled", "failed", "timeout"),
        *("insufficient_system_resource", "network_error"),
    ),
    "token_limit": ("length", "max_tokens", "model_length", "max_output_tokens"),
    "context_overflow": ("model_context_window_exceeded",),
    "content_filter": (
        *("content_filter", "safety", "recitation", "sensitive"),
        *("prohibited_content", "blocklist", "spii", "guardrail_intervened"),
    ),
    "call_as_text": (
        *("malformed_function_call", "function_call_filter", "unexpected_tool_call"),
        "malformed_tool_use",
    ),
}
_KINDS = {reason: kind for kind, reasons in _REASONS.items() for reason in reasons}


def finish_of(choice: Mapping[str, Any], key: str = "finish_reason") -> str:
    given = choice.get(key)
    return str((given.get("type", given) if isinstance(given, dict) else given) or "").lower()


def fault_of(choice: Mapping[str, Any]) -> str | None:
    """The kind of fault that it ended with. A router's own reason can hide its backend's."""
    # Gemini gives two in one, as in "function_call_filter: MALFORMED_FUNCTION_CALL".
    reasons = f"{finish_of(choice, 'native_finish_reason')}:{finish_of(choice)}".split(":")
    return next(filter(None, (_KINDS.get(reason.strip()) for reason in reasons)), None)
