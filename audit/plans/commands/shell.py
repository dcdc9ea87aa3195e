"""Split a shell script into its commands: chains, pipes, substitutions and redirections."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from audit.plans.commands.command import IRREVERSIBLE, READ, Additions, Command, table, unparsed
from audit.plans.commands.programs import Word, program_of, unwrapped

_BASH = Language(tree_sitter_bash.language())
_SEQUENCES = {"program", "list", "redirected_statement"}
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_WORDS = {"word", "number", "string", "raw_string", "concatenation", "command_name"}
# Syntax that runs nothing but the commands within it. Arithmetic and functions are not among it.
_PLAIN_SYNTAX = {
    *(*_SEQUENCES, *_REDIRECTS, *_WORDS, "command", "comment", "pipeline", "negated_command"),
    *("subshell", "compound_statement", "command_substitution", "process_substitution"),
    *("if_statement", "elif_clause", "else_clause", "for_statement", "while_statement", "do_group"),
    *("test_command", "test_operator", "unary_expression", "binary_expression", "extglob_pattern"),
    *("variable_assignment", "variable_name", "special_variable_name", "declaration_command"),
    *("simple_expansion", "expansion", "regex", "string_content", "ansi_c_string"),
    *("brace_expression", "file_descriptor", "heredoc_start", "heredoc_body", "heredoc_content"),
    "heredoc_end",
}
# In `${x:1}`, `${x@P}`, `${!x}`, `${x:=y}` and `[[ $x -eq 1 ]]`, the shell evaluates a value.
_EVALUATES = re.compile(r"\$\{(?!#?\w+(?:\}|[#%/]|:?[-+]))|\[\[.*\s-(?:eq|ne|[lg][te]|v)\s", re.S)
_ODD_SPACE = re.compile(r"[^\S \t\n]|[\x00-\x08]|\S\\\n|\\\n\S|#.*\\\n|\\[ \t]#|(?<![\w.])\\[ \t]")
_VERBATIM = {"heredoc_redirect", "variable_assignment", "simple_expansion", "expansion"}
_NOWHERE = {"/dev/null", "/dev/stdout", "/dev/stderr"}
_SHELLS = {"bash", "sh", "zsh", "/bin/bash", "/bin/sh", "/bin/zsh"}


def shell_commands(text: str, additions: Additions) -> Sequence[Command]:
    root = Parser(_BASH).parse(text.encode()).root_node
    # The parser and the shell part words differently at these.
    if root.has_error or _ODD_SPACE.search(text) or not all(map(_is_plain, _nodes(root))):
        return [unparsed(text)]
    script = _Script(root, additions)
    script.walk(root, None)
    return script.commands


class _Script:
    def __init__(self, root: Node, additions: Additions) -> None:
        self.commands: list[Command] = []
        self._root, self._additions = root, additions
        self._folders: list[Word] = []
        """Where each `cd` so far went."""
        self._waits = False
        self._added: set[tuple[int, str]] = set()

    def walk(self, node: Node, within: Node | None) -> None:
        """`within` is the pipe, loop or the like on which the meaning of a write here depends."""
        if node.type == "command":
            self._command(node, within)
        elif node.type == "file_redirect":
            self._redirect(node, within or node.parent or node)
        elif node.type in ("variable_assignment", "for_statement"):
            self._assignment(node)
        if within is None and (node.type not in _SEQUENCES or _has_input(node)):
            within = node
        for child in node.children:
            if child.type in ("&&", "||", ";", "&") or node.type == "program":
                self._waits = child.type == "&&"
            self.walk(child, within)

    def _command(self, node: Node, within: Node | None) -> None:
        given = [node.child_by_field_name("name"), *node.children_by_field_name("argument")]
        written = [_word(each) for each in given if each]
        words = unwrapped(written)
        values = [word.value for word in words]
        is_bare = within is None and len(written) == node.named_child_count
        is_a_shell = len(words) == 3 and values[0] in _SHELLS and values[1] in ("-c", "-lc")
        if is_a_shell and is_bare and not self._folders and (script := values[2]):
            self.commands += shell_commands(script, self._additions)
            return
        name, kind, operands, options = program_of(words, self._additions)
        kind = IRREVERSIBLE if values[0] is None else kind
        targets = tuple(map(self._path, operands))
        command = Command(name, kind, self._here(" ".join(word.text for word in words)), targets)
        if name == "cd":
            self._folders.append(operands[0] if operands and is_bare else Word(None, "~"))
        if kind == READ:
            self._add(command)
        elif any(word.value is None for word in (*words, *self._folders)):
            self._add_as_part_of(self._root, command)
        elif not is_bare:
            self._add_as_part_of(self._deciding(within or node), command)
        elif options is not None and not self._folders:
            for operand, target in zip(operands, targets, strict=True):
                text = " ".join([name, *options, re.sub(r"\A(\./)+(?=\w)", "", operand.text)])
                sweeps = bool({"-r", "-R", "--recursive"}.intersection(options))
                self._add(Command(name, kind, text, (target,), sweeps))
        else:
            self._add(command)

    def _deciding(self, statement: Node) -> Node:
        """A statement with a variable depends on the whole script, which may set it."""
        return self._root if "$" in _text(statement) else statement

    def _redirect(self, node: Node, statement: Node) -> None:
        operator = next(child.type for child in node.children if not child.is_named)
        places = [_word(each) for each in node.children_by_field_name("destination")]
        place = places[0].value if len(places) == 1 else None  # further words are the command's
        is_a_stream = operator in (">&", "<&") and place is not None and place.isdecimal()
        reads_a_file = operator == "<" and place is not None and not place.startswith("/dev/")
        if not (place in _NOWHERE or is_a_stream or reads_a_file):
            command = Command(operator, IRREVERSIBLE, "", tuple(map(self._path, places)))
            self._add_as_part_of(self._deciding(statement), command)

    def _assignment(self, node: Node) -> None:
        name = _text(node.child_by_field_name("name") or node.child_by_field_name("variable"))
        known, holder = table("shell"), node.parent.type if node.parent else ""
        is_exported = holder in ("command", "declaration_command")
        is_live = is_exported or re.fullmatch(known["live_variables"], name)
        if is_live and not re.fullmatch(known["harmless_variables"], name):
            self._add_as_part_of(self._root, Command(f"{name}=", IRREVERSIBLE, "", (name,)))

    def _add(self, command: Command) -> None:
        self.commands.append(command._replace(waits=self._waits))
        self._waits = False

    def _add_as_part_of(self, whole: Node, command: Command) -> None:
        """Gives the command the text of what it depends on, which is then one thing to approve."""
        if (key := (whole.id, command.kind)) not in self._added:
            self._added.add(key)
            text = " ".join(_tokens(whole)).removesuffix(" ;")
            self._add(command._replace(text=text if whole == self._root else self._here(text)))

    def _here(self, text: str) -> str:
        return " && ".join([*(f"cd {folder.text}" for folder in self._folders), text])

    def _path(self, word: Word) -> str:
        return posixpath.normpath(posixpath.join("", *(w.text for w in (*self._folders, word))))


def _nodes(node: Node) -> Iterator[Node]:
    waiting = [node]
    for each in waiting:
        yield each
        waiting += each.named_children


def _is_plain(node: Node) -> bool:
    """Whether the node runs nothing that the tree does not show."""
    if node.type not in _PLAIN_SYNTAX:
        return False
    if node.type == "heredoc_redirect":
        start = next(child for child in node.children if child.type == "heredoc_start")
        is_quoted = _text(start)[0] in "'\""
        has_arguments = node.child_by_field_name("argument") is not None
        return not has_arguments and (is_quoted or not re.search(r"`|\$[({[]|\\\n", _text(node)))
    if node.type in ("expansion", "test_command"):
        return not _EVALUATES.match(_text(node)) and "`" not in _text(node)
    if node.type == "declaration_command":
        kinds = {child.type for child in node.children}
        return kinds == {"export", "variable_assignment"}
    if node.type == "command_substitution" and _text(node).startswith("`"):
        return "\\" not in _text(node)
    if node.type == "command":  # the parser takes what follows `==` or `=~` for a pattern
        return all(child.is_named for child in node.children)
    if node.type == "compound_statement":
        return _text(node).startswith("{")
    if node.type in ("regex", "extglob_pattern") and re.search(r"[<>;&|\s]", _text(node)):
        return False
    if node.type in ("word", "string_content", "regex", "extglob_pattern"):
        return not re.search(r"`|\$[([]|[<>]\(", re.sub(r"\\.", "", _text(node)))
    return True


def _has_input(node: Node) -> bool:
    redirects = node.children_by_field_name("redirect")
    return any(each.type != "file_redirect" or "<" in _text(each) for each in redirects)


def _word(node: Node) -> Word:
    text, kinds = _text(node), {each.type for each in _nodes(node)}
    unquoted = "".join(_text(each) for each in _nodes(node) if each.type == "word")
    if kinds <= {*_WORDS, "string_content"} and "$" not in unquoted and "{" not in unquoted:
        (value,) = shlex.split(text) or [""]
        is_a_pattern = re.search(r"[*?[~]", unquoted)
        return Word(value, text if is_a_pattern or "\\" in text else shlex.quote(value))
    return Word(None, text)


def _tokens(node: Node) -> Iterator[str]:
    if node.type in _WORDS:
        yield _word(node).text
    elif node.type in _VERBATIM or not node.children:
        yield _text(node)
    else:
        previous = None
        for child in (each for each in node.children if each.type != "comment"):
            is_on_a_new_line = previous and previous.end_point.row < child.start_point.row
            if previous and is_on_a_new_line and previous.is_named and node.type != "command":
                yield ";"
            yield from _tokens(child)
            previous = child


def _text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""
