"""JSON schemas in the plain form that every server takes."""

from typing import Any

_MAX_REFERENCES = 8  # a type that holds itself has to end somewhere
_DEFINITIONS = ("$defs", "definitions")


def inlined(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema with each `$ref` replaced by what it points at."""
    defined = {
        f"#/{holder}/{name}": definition
        for holder in _DEFINITIONS
        for name, definition in schema.get(holder, {}).items()
    }

    def expand(node: Any, depth: int) -> Any:
        if isinstance(node, list):
            return [expand(item, depth) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(reference := node.get("$ref"), str):
            target = defined.get(reference, {}) if depth else {"type": "object"}
            return expand(target | {k: v for k, v in node.items() if k != "$ref"}, depth - 1)
        return {key: expand(value, depth) for key, value in node.items()}

    bare = {key: value for key, value in schema.items() if key not in _DEFINITIONS}
    expanded: dict[str, Any] = expand(bare, _MAX_REFERENCES)
    return expanded
