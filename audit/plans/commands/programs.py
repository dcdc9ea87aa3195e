"""The effect of one program with its words, by the table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from audit.plans.commands.command import IRREVERSIBLE, READ, REVERSIBLE, Additions, Kind, table

_LONGEST_NAME = 3
_SYSTEM_FOLDER = re.compile(r"\A/(?:usr/)?bin/(?=[\w.-]+\Z)")


class Word(NamedTuple):
    value: str | None
    """None if it is known only when the shell runs."""
    text: str
    """Its plain form. Quoting is gone unless it matters."""


class Program(NamedTuple):
    name: str
    kind: Kind
    operands: Sequence[Word]
    options_for_each: Sequence[str] | None = None
    """Set if it acts on its operands one by one, to the options that it does so with."""


def unwrapped(words: Sequence[Word]) -> Sequence[Word]:
    """Drops what only runs the next command, such as `timeout 60`."""
    wrappers = table("shell")["wrappers"]
    while (count := wrappers.get(words[0].value)) is not None and len(words) > count + 1:
        if any(word.value is None or word.value.startswith("-") for word in words[1 : count + 2]):
            break
        words = words[count + 1 :]
    return words


def program_of(words: Sequence[Word], additions: Additions) -> Program:
    known, first = table("shell"), _SYSTEM_FOLDER.sub("", words[0].text)
    rest, before = list(words[1:]), known["before_subcommand"].get(first, {})
    while rest and rest[0].value in before and None not in (w.value for w in rest[1:2]):
        rest = rest[1 + before[rest[0].value] :]
    spelt = [first, *(word.text for word in rest)]
    for count in range(len(spelt) if additions else 0, 0, -1):
        if count <= max(map(len, additions)) and (name := " ".join(spelt[:count])) in additions:
            return Program(name, additions[name], _split(rest[count - 1 :])[1])
    for count in range(min(len(spelt), _LONGEST_NAME), 0, -1):
        name, given = " ".join(spelt[:count]), rest[count - 1 :]
        options, operands = _split(given)
        if kind := _harmless_kind(name, given):
            return Program(name, kind, operands)
        is_plain = len(rest) == len(words) - 1 and all(word.value != "--" for word in given)
        allowed = known["for_each"].get(name, "").split()
        if allowed and is_plain and operands and all(each in allowed for each in options):
            return Program(name, IRREVERSIBLE, operands, sorted(set(options)))
    has_a_subcommand = first in known["before_subcommand"] and rest
    if has_a_subcommand:
        return Program(" ".join(spelt[:2]), IRREVERSIBLE, _split(rest[1:])[1])
    return Program(first, IRREVERSIBLE, _split(rest)[1])


def _harmless_kind(name: str, words: Sequence[Word]) -> Kind | None:
    for kind in (READ, REVERSIBLE):
        entries = table("shell")[kind]
        limits = entries["limited"].get(name)
        if name in entries["any"] or (limits and _keeps_to(limits, words)):
            return kind
    return None


def _keeps_to(limits: Mapping[str, Any], words: Sequence[Word]) -> bool:
    options, operands = _split(words, limits.get("values", "").split())
    if any(word.value is None for word in operands):  # it may turn out to be any option
        return False
    if "only" in limits and not set(options) <= set(limits["only"].split()):
        return False
    if limits.get("needs_an_option") and not options:
        return False
    given = [word.value or "" for word in words]
    for barred in limits.get("unless", "").split():
        # A long option may be cut short, as in `--out` for `--output`.
        is_cut_short = any(len(each) > 2 and barred.startswith(each) for each in options)
        if barred in options or barred in given or is_cut_short:
            return False
    said = " ".join(word.value or "''" for word in operands)
    return bool(re.fullmatch(limits.get("operands", ".*"), said, re.DOTALL))


def _split(words: Sequence[Word], with_values: Sequence[str] = ()) -> tuple[list[str], list[Word]]:
    """Parts the options, with `-rf` as `-r` and `-f`, from the operands."""
    options: list[str] = []
    operands, remaining = [], iter(words)
    for word in remaining:
        if word.value is None or not word.value.startswith("-") or word.value == "-":
            operands.append(word)
        elif word.value != "--":
            options += _options_in(word.value, with_values, remaining)
    return options, operands


def _options_in(word: str, with_values: Sequence[str], remaining: Iterator[Word]) -> Iterator[str]:
    if word.startswith("--"):
        name, has_a_value, _ = word.partition("=")
        if name in with_values and not has_a_value:
            next(remaining, None)
        yield name
        return
    for place, letter in enumerate(word[1:], start=2):
        yield f"-{letter}"
        if f"-{letter}" in with_values:
            if place == len(word):
                next(remaining, None)
            return
