"""What a model's text holds besides its words to the user: thinking, and calls left unparsed."""

import re
from collections.abc import Collection, Mapping
from typing import Any

PARTS = "content_parts"
"""A turn keeps the parts that its content came as, if thinking is among them."""
_THINKING_ENDS = re.compile(r"</think(?:ing)?>|\[/THINK]|<\|channel\|>final<\|message\|>")
_THINKING_STARTS = re.compile(r"<think(?:ing)?>|\[THINK]|<\|channel\|>analysis")
_CALL_MARKUP = re.compile(
    r"<[\w:|\uff5c]*(tool[_\u2581]?(call|use)|function[_ =]|invoke |python_tag)"
    r"|\[TOOL_(CALLS|REQUEST)]|to=functions\.|```tool_(code|call)"
)
# The ways in which a tool's name stands in a call, and not in a sentence about the tool.
_NAME_IN_A_CALL = re.compile(
    r"""["'](?:name|tool|function|action|tool_name)["']\s*:\s*["']([\w-]+)"""
    r"""|(?<![\w-])-*+([\w-]++)(?:\[ARGS]|:\d+|["']\s*:)?\s*(?:\{|<arg|\(\s*(?:\w+\s*=|[{"']))"""
    r"|<([\w-]+)>|(?:Action:|tool\u2581sep\W*>)\s*([\w-]+)"
)


def visible(content: str) -> str:
    """The text after any thinking, whose opening tag a template may have supplied."""
    return _THINKING_STARTS.split(_THINKING_ENDS.split(content)[-1])[0].strip()


def thinking(message: Mapping[str, Any]) -> str:
    """A turn's reasoning, wherever the server put it."""
    content = str(message.get("content") or "")
    if not content and message.keys() <= {"role", "content", "tool_calls"}:  # as most turns are
        return ""
    *closed, rest = _THINKING_ENDS.split(content)
    inline = [_THINKING_STARTS.sub("", part) for part in closed] + _THINKING_STARTS.split(rest)[1:]
    apart = message.get("reasoning_content") or message.get("reasoning")
    items = [each for each in message.get("response_items", ()) if each.get("type") == "reasoning"]
    parts = [p for item in items for p in item.get("content") or item.get("summary") or ()]
    for part in message.get(PARTS, ()):
        thought = part.get("thinking") if isinstance(part, dict) else None
        parts += thought if isinstance(thought, list) else [{"text": thought}]
    texts = [apart, *inline, *(part.get("text") for part in parts if isinstance(part, dict))]
    return "\n".join(text.strip() for text in texts if isinstance(text, str) and text.strip())


def has_call_markup(text: str) -> bool:
    return bool(_CALL_MARKUP.search(text))


def holds_a_call(text: str, tool_names: Collection[str]) -> bool:
    named = (name for groups in _NAME_IN_A_CALL.findall(text) for name in groups)
    return has_call_markup(text) or any(name in tool_names for name in named)
