"""An MCP tool's result, as the text that the model is given."""

import base64
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from email.message import Message
from typing import Any

from audit.core.json_text import parse_json
from audit.plans import identical

MOST_LINKS = 10
_TEXTUAL = (
    *("json", "jsonl", "xml", "yaml", "toml", "csv", "sql", "graphql", "markdown"),
    *("javascript", "typescript", "python", "x-sh", "shellscript", "rfc822"),
)
_UNKNOWN = "application/octet-stream"

ReadResource = Callable[[str], Sequence[Any]]
"""From a URI to its contents, which are empty if the server does not give them."""


class Reading:
    def __init__(self, result: Any, read_resource: ReadResource) -> None:
        self.lost: list[str] = []
        """What the result held that `text` does not."""
        self._read_resource, self._links = read_resource, 0
        parts = [text for part in result.content if (text := self._part(part)).strip()]
        data = result.structured_content
        if data is not None and not (result.content and _holds_all(parts, data)):
            parts.append(json.dumps(data, ensure_ascii=False))
        if result.is_error:
            nothing = "Error: The tool failed, and gave no reason"
        else:
            nothing = "[The result is empty]" if result.content else "Done."
        self.text = "\n".join(parts) or nothing

    def _part(self, part: Any) -> str:
        if part.type == "text":
            return str(part.text)
        if part.type == "resource":
            return self._resource(part.resource)
        if part.type == "resource_link":
            return self._link(part)
        return self._left_out(part.type, getattr(part, "mime_type", None))

    def _left_out(self, kind: str, mime_type: str | None) -> str:
        self.lost.append(f"{kind} content")
        return f"[{kind.capitalize()} content{f' ({mime_type})' if mime_type else ''}, not shown]"

    def _resource(self, resource: Any) -> str:
        text = resource.text if hasattr(resource, "text") else _decoded(resource)
        if text is None:
            text = self._left_out("binary", resource.mime_type)
        return f"[Resource {resource.uri}]\n{text}"

    def _link(self, link: Any) -> str:
        about = ": ".join(filter(None, [link.name, link.title, link.description]))
        self._links += 1
        contents: Sequence[Any] = ()
        if self._links > MOST_LINKS:
            self.lost.append(f"the contents of links after the first {MOST_LINKS}")
        elif not (contents := self._read_resource(str(link.uri))):
            self.lost.append("the contents of a link that the server did not give")
        return "\n".join([f"[Link {link.uri}] {about}", *map(self._resource, contents)])


def _decoded(resource: Any) -> str | None:
    header = Message()
    header["Content-Type"] = resource.mime_type or _UNKNOWN
    kind = header.get_content_type()
    if kind.startswith("text/") or kind.endswith(_TEXTUAL) or kind == _UNKNOWN:
        with suppress(ValueError, LookupError):
            text = base64.b64decode(resource.blob).decode(header.get_content_charset("utf-8-sig"))
            return None if "\0" in text else text
    return None


def _holds_all(parts: list[str], data: Any) -> bool:
    """Whether the text is that very data, which some servers wrap as `{"result": ...}`."""
    wrapped = [data["result"]] if isinstance(data, dict) and data.keys() == {"result"} else []
    read = list(map(_as_json, parts))
    forms = [*parts, *read, *([parts, read] if parts else [])]
    return any(identical(form, whole) for form in forms for whole in (data, *wrapped))


def _as_json(text: str) -> Any:
    with suppress(ValueError):
        return parse_json(text)
    return text
