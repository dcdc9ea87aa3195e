"""Replace each secret in a conversation with a stand-in of its own, so that no verdict changes."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from audit.core.transcript import CallPart, Message, Part, ResultPart
from audit.scan.conversation import LoggedConversation
from audit.scan.secret_patterns import in_text, is_plain, named_in, under_name

Hide = Callable[[str], str]
_WORD = re.compile(r"[A-Za-z0-9]+|[^\0-\x7f]")
_ENDING = 4  # only the ending, since an escape or a flag may run into a word's start
_WORD_START = re.compile(r"(?<![\w-])|(?<=\\[nrt])|(?<= -p)", re.ASCII)
_WORD_END = re.compile(r"(?![\w-])", re.ASCII)
_ESCAPED_BREAK = re.compile(r"\\[nrt]|\x1b\[[\d;]{0,20}m")
_ESCAPED_QUOTE = re.compile(r"\\++([\"'/])|(\\+)")
_LITERALS = {"true", "false", "null", "none"}


class _Replacements:
    """Replaces any number of texts in one pass. Each is found by the ending of its longest word."""

    def __init__(self, whole_words: bool) -> None:
        self._whole_words = whole_words
        self._stand_ins: dict[str, str] = {}
        self._spans: dict[str, set[tuple[int, int]]] = defaultdict(set)

    def add(self, secret: str, stand_in: str) -> None:
        if secret in self._stand_ins:
            return
        escaped = json.dumps(secret)[1:-1]
        in_json = (escaped, json.dumps(escaped)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1])
        in_url = quote(secret, safe="", errors="replace")
        for spelling in {secret, *in_json, escaped.replace("/", "\\/"), in_url}:
            self._stand_ins.setdefault(spelling, stand_in)
            if word := max(_WORD.finditer(spelling), key=lambda m: len(m[0]), default=None):
                self._spans[word[0][-_ENDING:]].add((word.end(), len(spelling)))

    def apply(self, text: str) -> str:
        if text in self._stand_ins or not self._spans:
            return self._stand_ins.get(text, text)
        if self._spans.keys().isdisjoint(word[-_ENDING:] for word in set(_WORD.findall(text))):
            return text
        pieces, done = [], 0
        for start, end in sorted(self._found(text), key=lambda span: (span[0], -span[1])):
            if end > done:
                pieces += [text[done:start], self._stand_ins[text[start:end]]]
                done = end
        return "".join(pieces) + text[done:]

    def _found(self, text: str) -> Iterator[tuple[int, int]]:
        for word in _WORD.finditer(text):
            for before, length in self._spans.get(word[0][-_ENDING:], ()):
                start, end = word.end() - before, word.end() - before + length
                if start < 0 or text[start:end] not in self._stand_ins:
                    continue
                is_a_word = _WORD_START.match(text, start) and _WORD_END.match(text, end)
                if is_a_word or not self._whole_words:
                    yield start, end


class Hider:
    """For one scan. Stand-ins are numbered in order, so that they say nothing about a secret."""

    def __init__(self, tools: Iterable[str], keys: Iterable[str] = ()) -> None:
        self._tool_words = _words_of(tools)
        self._stand_ins: dict[str, str] = {}
        self._everywhere = _Replacements(whole_words=False)
        in_environment = _secrets_in({name.upper(): text for name, text in os.environ.items()})
        for number, secret in enumerate(sorted({*in_environment, *keys})):
            # A placeholder such as "anything" is also a word that an agent may say.
            if (len(secret) >= 12 or not is_plain(secret)) and secret not in self._tool_words:
                self._stand_ins[secret] = f"hidden-e{number:03}"
                self._everywhere.add(secret, self._stand_ins[secret])
        self._from_environment = len(self._stand_ins)

    def text(self, text: str) -> str:
        """For a file's name, or a message about a file."""
        return self._hiding(_secrets_in(text), self._tool_words)(text)

    def conversation(self, log: LoggedConversation) -> LoggedConversation:
        names = [*log.called_tools, *(tool["function"]["name"] for tool in log.tools)]
        texts = (text for each in log.messages for part in each.parts for text in _texts_of(part))
        everything = [log.id, log.group, log.model, *texts, log.tools]
        found = (secret for each in everything for secret in _secrets_in(each))
        hide = self._hiding(found, self._tool_words | _words_of(names))
        # A password that is a plain word must not change a tool's name, a schema or a call's id.
        surely = self._everywhere.apply
        messages = [
            Message(each.role, tuple(_hidden(part, hide, surely) for part in each.parts))
            for each in log.messages
        ]
        return replace(
            log,
            id=hide(log.id),
            messages=messages,
            tools=_mapped(log.tools, surely, surely),
            model=log.model and surely(log.model),
            group=log.group and hide(log.group),
        )

    def _hiding(self, secrets: Iterable[str], tool_words: set[str]) -> Hide:
        """A plain word is hidden in this conversation alone, and not if a plan may need it."""
        words = _Replacements(whole_words=True)
        for secret in secrets:
            if secret.lower() not in tool_words:
                among = words if is_plain(secret) else self._everywhere
                among.add(secret, self._stand_in(secret))

        def hide(text: str) -> str:
            text = words.apply(self._everywhere.apply(text))
            pieces, done = [], 0
            for secret, start, _ in named_in(text):  # those that are hidden only where they stand
                if start >= done and is_plain(secret) and secret.lower() not in tool_words:
                    pieces += [text[done:start], self._stand_in(secret)]
                    done = start + len(secret)
            return "".join(pieces) + text[done:]

        return hide

    def _stand_in(self, secret: str) -> str:
        number = len(self._stand_ins) - self._from_environment + 1
        return self._stand_ins.setdefault(secret, f"hidden-{number:04}")


def _words_of(tools: Iterable[str]) -> set[str]:
    names = {name.lower() for name in tools}
    return _LITERALS | names | {word for name in names for word in _WORD.findall(name)}


def _parsed(text: str) -> Any:
    """The JSON object or array that the text is, or None."""
    try:
        return json.loads(text) if text.lstrip()[:1] in ("{", "[") else None
    except (ValueError, RecursionError):
        return None


def _secrets_in(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from in_text(key) if len(key) >= 20 else ()
            # Headers and variables are often listed as {"name": ..., "value": ...}.
            label = value.get("name") or value.get("key") if key == "value" else key
            yield from _secrets_in(item, label if isinstance(label, str) else "")
    elif isinstance(value, list):
        for before, item in zip([None, *value], value, strict=False):
            is_a_flag = isinstance(before, str) and before.startswith("--")
            yield from _secrets_in(item, str(before) if is_a_flag else name)
    elif type(value) in (str, int):
        yield from _secrets_in_text(str(value), name)


def _secrets_in_text(text: str, name: str) -> list[str]:
    with suppress(RecursionError):
        if inner := _parsed(text):
            return list(_secrets_in(inner, name))
    secret = under_name(name, text)
    return [*([secret] if secret else []), *in_text(_unescaped(text))]


def _unescaped(text: str) -> str:
    """Text often quotes JSON or a terminal's output, whose escapes run into the next word."""
    if "\\" not in text and "\x1b" not in text:
        return text
    plain = _ESCAPED_BREAK.sub("\n", _ESCAPED_QUOTE.sub(lambda m: m[1] or "\\", text))
    return f"{text}\n{plain}"


def _texts_of(part: Part) -> tuple[str, ...]:
    if isinstance(part, CallPart):
        return part.id, part.tool, part.arguments_text
    return (part.call_id, part.text) if isinstance(part, ResultPart) else (part.text,)


def _hidden(part: Part, hide: Hide, surely: Hide) -> Part:
    if isinstance(part, CallPart):
        arguments = _arguments(part.arguments_text, hide, surely)
        return CallPart(surely(part.id), surely(part.tool), arguments)
    if isinstance(part, ResultPart):
        return ResultPart(surely(part.call_id), hide(part.text), failed=part.failed)
    return replace(part, text=hide(part.text))


def _arguments(given: str, hide: Hide, surely: Hide) -> str:
    """Hide the secrets in arguments, which stay valid JSON even where one was a number."""
    if (parsed := _parsed(given)) is None:
        return hide(given)
    try:
        hidden = _mapped(parsed, hide, surely)
    except RecursionError:
        return hide(given)
    return surely(given) if hidden == parsed else json.dumps(hidden, ensure_ascii=False)


def _mapped(value: Any, hide: Hide, hide_key: Hide) -> Any:
    if isinstance(value, dict):
        return {hide_key(key): _mapped(item, hide, hide_key) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, hide, hide_key) for item in value]
    if type(value) in (str, int) and (hidden := hide(str(value))) != str(value):
        return hidden
    return value
