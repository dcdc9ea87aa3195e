"""Split a shell script into its commands: chains, pipes, substitutions and redirections."""

import functools
import posixpath
import re
from collections.abc import Sequence

from tree_sitter import Node

from audit.plans.commands.command import IRREVERSIBLE, READ, Additions, Command, table
from audit.plans.commands.programs import program_of, unwrapped
from audit.plans.commands.shell_syntax import Word, parsed, plain_text, text_of, word_of

_SEQUENCES = {"program", "list", "redirected_statement"}
_BRANCHES = {"if_statement", "for_statement", "while_statement"}
_NOWHERE = {"/dev/null", "/dev/stdout", "/dev/stderr"}
_SHELLS = {"bash", "sh", "zsh", "/bin/bash", "/bin/sh", "/bin/zsh"}


def shell_commands(text: str, additions: Additions) -> Sequence[Command]:
    """Raises ValueError if the script cannot be taken apart."""
    script = _Script(parsed(text), additions)
    script.walk(script.root, None)
    return script.commands


class _Script:
    def __init__(self, root: Node, additions: Additions) -> None:
        self.commands: list[Command] = []
        self.root, self._additions = root, additions
        self._folders: list[Word] = []
        """Where each `cd` so far went."""
        self._way_here = ""
        """Those `cd`s, as the start of a later command's text."""
        self._chain = 0
        self._is_conditional = False
        """After `||` or `!`, and in a branch, a command may not run, or be meant to fail."""
        self._plain_text = functools.cache(plain_text)  # many commands may share one whole
        self._added: set[tuple[int, str, str]] = set()

    def walk(self, node: Node, within: Node | None) -> None:
        """`within` is the pipe, loop or the like on which the meaning of a write here depends."""
        self._is_conditional |= node.type in ("||", "negated_command", *_BRANCHES)
        if node.type == "command":
            self._command(node, within)
        elif node.type == "test_command":
            self._look(Command("test", READ, plain_text(node), (plain_text(node),)))
        elif node.type == "file_redirect":
            self._redirect(node, within or node.parent or node)
        elif node.type in ("variable_assignment", "for_statement"):
            self._assignment(node)
        if within is None and (node.type not in _SEQUENCES or _has_input(node)):
            within = node
        for child in node.children:
            if node.type == "program":
                self._chain, self._is_conditional = self._chain + 1, False
                self._way_here = self._way_here.replace(" && ", " ; ")  # a `cd` may have failed
            self.walk(child, within)

    def _command(self, node: Node, within: Node | None) -> None:
        given = [node.child_by_field_name("name"), *node.children_by_field_name("argument")]
        written = [word_of(each) for each in given if each]
        words = unwrapped(written)
        values = [word.value for word in words]
        is_bare = within is None and len(written) == node.named_child_count
        is_a_shell = len(words) == 3 and values[0] in _SHELLS and values[1] in ("-c", "-lc")
        if is_a_shell and self.root.named_children == [node] and is_bare and values[2]:
            self.commands += shell_commands(values[2], self._additions)
            return
        program = program_of(words, self._additions)
        kind = IRREVERSIBLE if values[0] is None else program.kind
        targets = tuple(map(self._path, program.operands))
        command = Command(program.name, kind, self._way_here + program.text, targets)
        if kind == READ:
            self._look(command)
        elif self._is_conditional or any(w.value is None for w in (*words, *self._folders)):
            self._add_as_part_of(self.root, command)
        elif not is_bare:
            self._add_as_part_of(within or node, command)
        elif program.for_each and not self._folders:
            for place, (text, target) in enumerate(zip(program.for_each, targets, strict=True)):
                one = Command(program.name, kind, text, (target,), program.sweeps)
                self._add(one._replace(is_beside_the_last=place > 0))
        else:
            self._add(command)
        if program.name == "cd":
            is_known = program.operands and is_bare and not self._is_conditional
            self._folders.append(program.operands[0] if is_known else Word(None, "~"))
            self._way_here += f"{program.text} && "

    def _redirect(self, node: Node, statement: Node) -> None:
        operator = next(child.type for child in node.children if not child.is_named)
        places = [word_of(each) for each in node.children_by_field_name("destination")]
        place = places[0].value if len(places) == 1 else None  # further words are the command's
        is_a_stream = operator in (">&", "<&") and place is not None and place.isdecimal()
        reads_a_file = operator == "<" and place is not None and not place.startswith("/dev/")
        if not (place in _NOWHERE or is_a_stream or reads_a_file):
            command = Command(operator, IRREVERSIBLE, "", tuple(map(self._path, places)))
            self._add_as_part_of(statement, command)

    def _assignment(self, node: Node) -> None:
        name = text_of(node.child_by_field_name("name") or node.child_by_field_name("variable"))
        known, holder = table("shell"), node.parent.type if node.parent else ""
        is_exported = holder in ("command", "declaration_command")
        is_live = is_exported or re.fullmatch(known["live_variables"], name)
        if is_live and not re.fullmatch(known["harmless_variables"], name):
            self._add_as_part_of(self.root, Command(f"{name}=", IRREVERSIBLE, "", (name,)))

    def _look(self, command: Command) -> None:
        """One that may not have run stands for no planned look, but for the very same one."""
        if self._is_conditional:
            self._add_as_part_of(self.root, command._replace(name="", targets=()))
        else:
            self._add(command)

    def _add(self, command: Command) -> None:
        self.commands.append(command._replace(chain=self._chain))

    def _add_as_part_of(self, whole: Node, command: Command) -> None:
        """Gives the command the text of what it depends on, which is then one thing to approve."""
        if whole != self.root and (self._is_conditional or "$" in text_of(whole)):
            whole = self.root
        if (
            key := (whole.start_byte, text := self._plain_text(whole), command.kind)
        ) not in self._added:
            self._added.add(key)
            way_here = "" if whole == self.root else self._way_here
            self._add(command._replace(text=way_here + text))

    def _path(self, word: Word) -> str:
        return posixpath.normpath(posixpath.join("", *(w.text for w in (*self._folders, word))))


def _has_input(node: Node) -> bool:
    redirects = node.children_by_field_name("redirect")
    return any(each.type != "file_redirect" or "<" in text_of(each) for each in redirects)
