"""YAML's plain values, its limits, and the comments that were not meant as comments."""

import re
from contextlib import suppress
from typing import Any

import yaml

from audit.core.typed_numbers import as_typed

MAX_DEPTH = 30
MAX_VALUES = 500_000  # counted with aliases expanded

_PROSE_KEYS = {
    *("request", "swapped_request", "description", "prose", "policy", "content", "prompts"),
    *("wish", "situations", "phrasings", "other_items", "history", "reasons_against"),
}
_FILE_NAME = re.compile(r"\S+\.(md|txt)")
_COMMENT = re.compile(r"(?P<gap>[ \t]+)#(?P<space>[ \t]*)(?P<word>\S*)")
_TOOLS_IN_TURN = re.compile(r"[\w.-]+(?: *(?:->|→) *[\w.-]+)+")
_COMMENT_AFTER_KEY = re.compile(r"[ \t]*:[ \t]+#\S")
_COMMENT_BELOW = re.compile(r"[ \t]*\r?\n( +)#\S")


class Loader(yaml.SafeLoader):
    """YAML 1.2's plain values: `off`, `no`, `02139` and dates stay text.

    In pure Python, since libyaml refuses JSON's escapes for emoji.
    """

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (PyYAML's own convention)
    depth = 0
    has_aliases = False

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        self.has_aliases |= self.check_event(yaml.AliasEvent)
        if self.depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(
                problem=f"nested more than {MAX_DEPTH} deep",
                problem_mark=self.get_mark(),
            )
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]{0,17})",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?",
    "merge": "<<",
}.items():
    Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^(?:{_pattern})$"), None)


def _number(loader: Loader, node: Any) -> float:
    return as_typed(yaml.SafeLoader.yaml_constructors[node.tag](loader, node), node.value)


for _tag in ("int", "float"):
    Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _number)


def has_too_many_values(text: str) -> bool:
    """As written, with no alias expanded. libyaml counts far faster than `Loader` composes."""
    if len(text) < MAX_VALUES:
        return False
    halves, weights = 0, [0]  # a key and its value make one
    without_surrogates = re.sub(r"\\u[dD]", r"\\u0", text)
    with suppress(yaml.YAMLError):  # `Loader` words the fault
        for event in yaml.parse(without_surrogates, getattr(yaml, "CSafeLoader", Loader)):
            if isinstance(event, yaml.NodeEvent):
                halves += weights[-1]
            if isinstance(event, yaml.CollectionStartEvent):
                weights.append(1 if isinstance(event, yaml.MappingStartEvent) else 2)
            elif isinstance(event, yaml.CollectionEndEvent):
                weights.pop()
            if halves > 2 * MAX_VALUES or len(weights) > MAX_DEPTH + 1:
                break
    return halves > 2 * MAX_VALUES


def line_cut_by_comment(
    text: str, place: tuple[str, ...], key: yaml.Node, node: yaml.Node
) -> int | None:
    """The line of a `#` that was probably meant as part of this unquoted value.

    An item of a list is its own `key`.
    """
    if not isinstance(node, yaml.ScalarNode) or node.style:
        return None
    end, line = node.end_mark.index, int(node.end_mark.line) + 1
    if key is not node and _COMMENT_AFTER_KEY.match(text, key.end_mark.index):
        return int(key.end_mark.line) + 1
    is_prose = " " in node.value or (
        not _PROSE_KEYS.isdisjoint(place[-2:]) and not _FILE_NAME.fullmatch(node.value)
    )
    if comment := _COMMENT.match(text, end):
        return line if _is_cut(node, place, is_prose, comment) else None
    below = _COMMENT_BELOW.match(text, end)
    continues = below and len(below[1]) >= key.start_mark.column + (key is not node)
    return line + 1 if is_prose and continues else None


def _is_cut(
    node: yaml.ScalarNode, place: tuple[str, ...], is_prose: bool, comment: re.Match[str]
) -> bool:
    is_text = node.tag.endswith(":str")
    is_a_number = any(character.isdigit() for character in comment["word"])
    if comment["word"] and not comment["space"]:  # as in #W1 or #general
        return is_prose or not node.value or (is_text and (is_a_number or "arguments" in place))
    if not is_prose or place[-1] == "command" or _TOOLS_IN_TURN.fullmatch(node.value):
        return False
    is_set_apart = len(comment["gap"]) > 1 or node.value.endswith((".", "?", "!"))
    return is_a_number or not is_set_apart
