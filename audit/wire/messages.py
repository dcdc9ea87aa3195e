"""Anthropic's Messages API: reading the content blocks of a message."""

from collections.abc import Sequence
from typing import Any

from audit.core.transcript import CallPart, Message, Role, message_of
from audit.wire.logged import read_logged_call, read_logged_result, read_logged_text

CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use")
RESULT_BLOCKS = ("tool_result", "mcp_tool_result")


def read_content(role: Role, content: Any, calls: Sequence[CallPart] = ()) -> list[Message]:
    """Reads a text or a list of blocks as a turn, and a further message for each result in it.

    Any `calls` that stood beside the content take the place of those among its blocks.
    """
    blocks = [each for each in content if isinstance(each, dict)] if type(content) is list else []
    results = [read_logged_result(each) for each in blocks if each.get("type") in RESULT_BLOCKS]
    if role == "tool":
        return results
    if role == "assistant" and not calls:
        calls = [read_logged_call(each) for each in blocks if each.get("type") in CALL_BLOCKS]
    text = read_logged_text(content)
    turn = [message_of(role, text or None, calls)] if text or calls else []
    # A user's results answer the turn before. An assistant's answer its own hosted calls.
    return turn + results if role == "assistant" else results + turn
