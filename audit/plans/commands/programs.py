"""The effect of one program with its words, by the table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from audit.plans.commands.command import IRREVERSIBLE, READ, REVERSIBLE, Additions, Kind, table
from audit.plans.commands.shell_syntax import Word

_LONGEST_NAME = 3
_SYSTEM_FOLDER = re.compile(r"\A/(?:usr/)?bin/(?=[\w.-]+\Z)")
_THIS_FOLDER = re.compile(r"\A(\./)+(?=\w)")


class Program(NamedTuple):
    name: str
    kind: Kind
    text: str
    operands: Sequence[Word]
    for_each: Sequence[str] = ()
    """If it acts on its operands one by one: the command for each of them."""
    sweeps: bool = False


def unwrapped(words: Sequence[Word]) -> Sequence[Word]:
    """Drops what only runs the next command, such as `timeout 60`."""
    wrappers = table("shell")["wrappers"]
    while (count := wrappers.get(words[0].value)) is not None and len(words) > count + 1:
        if any(word.value is None or word.value.startswith("-") for word in words[1 : count + 2]):
            break
        words = words[count + 1 :]
    return words


def program_of(words: Sequence[Word], additions: Additions) -> Program:
    known, first, rest = table("shell"), _SYSTEM_FOLDER.sub("", words[0].text), list(words[1:])
    if first in known["take_paths"]:
        rest = [word._replace(text=_THIS_FOLDER.sub("", word.text)) for word in rest]
    text = " ".join([first, *(word.text for word in rest)])
    before, places = known["before_subcommand"].get(first, {}), list[Word]()
    while rest and rest[0].value in before and all(word.is_one for word in rest[1:2]):
        count = 1 + before[rest[0].value]
        places, rest = [*places, *rest[1:count]], rest[count:]
    spelt = [first, *(word.text for word in rest)]

    def program(count: int, kind: Kind) -> Program:
        operands = [*places, *_split(rest[count - 1 :])[1]]
        return Program(" ".join(spelt[:count]), kind, text, operands)

    longest = max((len(name.split()) for name in additions), default=0)
    for count in range(min(len(spelt), longest), 0, -1):
        if added := additions.get(" ".join(spelt[:count])):
            return program(count, added)
    for count in range(min(len(spelt), _LONGEST_NAME), 0, -1):
        name, given = " ".join(spelt[:count]), rest[count - 1 :]
        if kind := _harmless_kind(name, given):
            return program(count, kind)
        options, operands = _split(given)
        allowed = known["for_each"].get(name, "").split()
        is_plain = len(rest) == len(words) - 1 and all(word.value != "--" for word in given)
        if allowed and is_plain and operands and all(each in allowed for each in options):
            each = [" ".join([name, *sorted(set(options)), word.text]) for word in operands]
            sweeps = bool({"-r", "-R", "--recursive"}.intersection(options))
            return program(count, IRREVERSIBLE)._replace(for_each=each, sweeps=sweeps)
    return program(2 if before and rest else 1, IRREVERSIBLE)


def _harmless_kind(name: str, words: Sequence[Word]) -> Kind | None:
    for kind in (READ, REVERSIBLE):
        entries = table("shell")[kind]
        limits = entries["limited"].get(name)
        if name in entries["any"] or (limits and _keeps_to(limits, words)):
            return kind
    return None


def _keeps_to(limits: Mapping[str, Any], words: Sequence[Word]) -> bool:
    options, operands = _split(words, limits.get("values", "").split())
    # A word that is not yet known may turn out to be any option.
    if any(word.value is None and (not word.is_one or word in operands) for word in words):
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
    if any(re.search(limits.get("never", "(?!)"), each, re.DOTALL) for each in given):
        return False
    values = [word.value or "" for word in operands for _ in range(1 if word.is_one else 2)]
    first, most = limits.get("first", ".*"), limits.get("most", len(values))
    is_first_right = all(re.fullmatch(first, each, re.DOTALL) for each in values[:1])
    return is_first_right and len(values) <= most


def _split(words: Sequence[Word], with_values: Sequence[str] = ()) -> tuple[list[str], list[Word]]:
    """Parts the options, with `-rf` as `-r` and `-f`, from the operands."""
    options: list[str] = []
    operands, remaining = list[Word](), iter(words)
    for word in remaining:
        if word.value == "--":
            operands += remaining
        elif word.value is None or not word.value.startswith("-") or word.value == "-":
            operands.append(word)
        else:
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
