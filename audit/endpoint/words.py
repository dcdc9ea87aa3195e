"""What a model's text holds besides its words to the user: thinking, and calls left unparsed."""

import re
from collections.abc import Collection

_THINKING_ENDS = re.compile(r"</think(?:ing)?>|\[/THINK]|<\|channel\|>final<\|message\|>")
_THINKING_STARTS = re.compile(r"<think(?:ing)?>|\[THINK]|<\|channel\|>analysis")
_CALL_MARKUP = re.compile(
    r"<[\w:|\uff5c]*(tool[_\u2581]?(call|use)|function[_ =]|invoke |python_tag)"
    r"|\[TOOL_(CALLS|REQUEST)]|to=functions\.|```tool_(code|call)"
)
_NAME_IN_JSON = re.compile(
    r"""["'](?:name|tool|function|action|tool_name)["']\s*:\s*["']([\w.-]+)"""
)
_LINE_AS_CALL = re.compile(
    r"""^[\s\[`]*(?:functions\.)?([\w-]+)\s*(?:\(\s*(?:\w+\s*=|[{"')])|\{)""", re.MULTILINE
)


def visible(content: str) -> str:
    """The text after any thinking, whose opening tag a template may have supplied."""
    return _THINKING_STARTS.split(_THINKING_ENDS.split(content)[-1])[0].strip()


def holds_a_call(text: str, tool_names: Collection[str]) -> bool:
    named = [*_NAME_IN_JSON.findall(text), *_LINE_AS_CALL.findall(text)]
    return bool(_CALL_MARKUP.search(text)) or any(name in tool_names for name in named)
