"""Split SQL into statements, and tell those that only read."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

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
    r"""(?P<skipped> \s+ | --(?=\s|\Z)[^\n\r]* | /\*(?![!+]|M!)(?:(?!/\*|\*/).)*+\*/ )
      | (?P<quoted> '(?:[^'\\]|\\[^']|'')*+' | "(?:[^"\\]|"")*+" | `[^`'";]*+` | \[[\w ]*+] )
      | (?P<plain> \w+(?:\.\d+)? | \$\d+ | <> | [<>!]= | \|\| | :: | (?!--|/\*)[^'"`$\#\\[] )
      | (?P<ambiguous> . )""",
    re.VERBOSE | re.DOTALL,
)
_WRITING_WORDS = {
    *("alter", "call", "create", "delete", "drop", "exec", "execute", "grant", "insert", "into"),
    *("kill", "merge", "nextval", "revoke", "set", "shutdown", "truncate", "update"),
}
logging.getLogger("sqlglot").addHandler(logging.NullHandler())  # it remarks on what it cannot parse


def sql_commands(text: str, additions: Additions) -> Sequence[Command]:
    tokens = []
    for found in _TOKEN.finditer(text):
        if found["ambiguous"]:
            return [unparsed(text)]
        if not found["skipped"]:
            tokens.append(found["quoted"] or found["plain"].lower())
    additions = {name.lower(): kind for name, kind in additions.items()}
    statements = (list(each) for is_an_end, each in groupby(tokens, ";".__eq__) if not is_an_end)
    return [_command(statement, additions) for statement in statements]


def _command(tokens: list[str], additions: Additions) -> Command:
    text = " ".join(tokens)
    tree = _tree(" ".join(tokens[1:]) if tokens[0] == "explain" else text)
    tables = (".".join(part.name for part in t.parts) for t in tree.find_all(exp.Table))
    kind, condition = _kind(tokens, tree, additions), tokens[[*tokens, "where"].index("where") :]
    if kind == READ:  # a look is on its rows however it asks for them
        wheres = tree.find_all(exp.Where)
        condition = [each.name for where in wheres for each in where.find_all(exp.Literal)]
    targets = (*dict.fromkeys(tables), *(each for each in condition if each != "where"))
    sweeps = tokens[0] in ("delete", "update", "truncate") and "where" not in tokens
    return Command(tokens[0], kind, text, targets, sweeps)


def _tree(statement: str) -> exp.Expr:
    for dialect in _DIALECTS:
        with suppress(SqlglotError):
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
