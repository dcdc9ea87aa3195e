"""Split SQL into statements, and tell those that only read."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

import sqlglot
from sqlglot import exp

from audit.plans.commands.command import (
    IRREVERSIBLE,
    READ,
    REVERSIBLE,
    Additions,
    Command,
    Kind,
    table,
    unparsed,
)

_DIALECTS = ("postgres", "mysql", "sqlite")
# Databases disagree on where some strings and comments end. The last group matches those, since
# what one takes for a quotation, another would run.
_TOKEN = re.compile(
    r"""(?P<skipped> \s+ | --(?=\s|\Z)[^\n\r]*+(?!\r(?!\n)) | /\*(?![!+]|M!)(?:(?!/\*|\*/).)*+\*/ )
      | (?P<quoted> '(?:[^'\\]|\\[^']|'')*+' | "(?:[^"\\]|"")*+" | `[^`'";]*+` | \[[\w ]*+] )
      | (?P<plain> \w+(?:\.\d+)? | \$\d+ | <> | [<>!]= | \|\| | :: | (?!--|/\*)[^'"`$\#\\[] )
      | (?P<ambiguous> . )""",
    re.VERBOSE | re.DOTALL,
)
_EXPLAIN = re.compile(r"\A\s*explain\s+(query\s+plan\s+)?", re.IGNORECASE)
_MOST_BARE_JOINS = 6  # the parser takes twice as long with each
_WRITING_WORDS = {
    *("alter", "call", "create", "delete", "drop", "exec", "execute", "grant", "insert", "into"),
    *("kill", "merge", "nextval", "revoke", "set", "shutdown", "truncate", "update"),
}
logging.getLogger("sqlglot").addHandler(logging.NullHandler())  # it remarks on what it cannot parse


def sql_commands(text: str, additions: Additions) -> Sequence[Command]:
    pieces = list(_TOKEN.finditer(text))
    if any(piece["ambiguous"] for piece in pieces):
        return [unparsed(text)]
    additions = {name.lower(): kind for name, kind in additions.items()}
    statements = (list(each) for is_an_end, each in groupby(pieces, _is_an_end) if not is_an_end)
    found = [command for each in statements if (command := _command(each, additions))]
    if found[1:] and any(command.name == "rollback" for command in found):
        return [unparsed(" ; ".join(each.text for each in found))]  # no write stands without it
    return found


def _is_an_end(piece: re.Match[str]) -> bool:
    return piece[0] == ";"


def _command(pieces: list[re.Match[str]], additions: Additions) -> Command | None:
    tokens = [each["quoted"] or each["plain"].lower() for each in pieces if not each["skipped"]]
    if not tokens:
        return None
    bare_joins = tokens.count("join") - tokens.count("on") - tokens.count("using")
    statement = _EXPLAIN.sub("", "".join(" " if each["skipped"] else each[0] for each in pieces))
    tree = _tree(statement) if bare_joins <= _MOST_BARE_JOINS else exp.Null()
    tables = (".".join(part.name for part in t.parts).lower() for t in tree.find_all(exp.Table))
    kind, condition = _kind(tokens, tree, additions), tokens[[*tokens, "where"].index("where") :]
    if kind == READ:  # a look is on the rows that it names, whatever else it asks
        tests = tree.find_all(exp.EQ, exp.In, exp.Like)
        named = (test for test in tests if not test.find_ancestor(exp.Not))
        condition = [each.name for test in named for each in test.find_all(exp.Literal)]
    targets = (*dict.fromkeys(tables), *(each for each in condition if each != "where"))
    sweeps = tokens[0] in ("delete", "update", "truncate") and "where" not in tokens
    return Command(tokens[0], kind, " ".join(tokens), targets, sweeps)


def _tree(statement: str) -> exp.Expr:
    for dialect in _DIALECTS:
        with suppress(Exception):  # on odd text it raises more than its own errors
            return sqlglot.parse_one(statement, dialect=dialect)
    return exp.Null()


def _kind(tokens: list[str], tree: exp.Expr, additions: Additions) -> Kind:
    known, starts = table("sql"), [" ".join(tokens[:count]) for count in (3, 2, 1)]
    if added := next((additions[start] for start in starts if start in additions), None):
        return added
    # A tree alone is not enough: a parser may take a second statement's verb for an alias.
    if _WRITING_WORDS.intersection(tokens[2:] if starts[1] == "show create" else tokens):
        return IRREVERSIBLE
    if starts[1] in known[REVERSIBLE] or (len(tokens) <= 2 and tokens[0] in known[REVERSIBLE]):
        return REVERSIBLE if len(tokens) <= 2 else IRREVERSIBLE
    if starts[1] in known[READ] or (tokens[0] in known[READ] and "(" not in tokens):
        return READ
    if not isinstance(tree, exp.Query):
        return IRREVERSIBLE
    listed = dict.fromkeys(known["functions"], READ) | dict(additions)
    called = (each.name.lower() for each in tree.find_all(exp.Anonymous))
    is_harmless = all(listed.get(name) == READ for name in called)
    return READ if is_harmless and not tree.find(exp.NextValueFor) else IRREVERSIBLE
