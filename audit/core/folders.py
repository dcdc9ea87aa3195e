"""Whether a path stays in a folder, by its text alone: links are not followed."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from audit.core.exclusion import decoded

_MOST_DECODINGS = 4
_WINDOWS = re.compile(r"[A-Za-z]:[\\/]|.*\\")
# What a shell expands, what parts a list of paths, and names that may stand for `..`.
_DOUBTFUL = re.compile(
    r"[\x00-\x1f\x7f$`,;|<>{]|%\w+%|%u[0-9a-f]{4}|%c[01]|[\s:=&'\"]['\"]?([/~]|\.\.)"
    r"|(^|/)(~[\w-]*(/|$)|\s*\.[*?\[]|\[|\.\.[^\w/]|\.\s)",
    re.IGNORECASE,
)


def is_folder(given: Any) -> bool:
    return isinstance(given, str) and bool(given.strip()) and ".." not in re.split(r"[\\/]", given)


def is_under(folders: Sequence[Any], given: Any) -> bool:
    """A path, or each of a list of them, is one of the folders or is inside one."""
    given = decoded(given)
    if isinstance(given, list | tuple):
        return bool(given) and all(is_under(folders, each) for each in given)
    if not (isinstance(given, str) and given.strip()):
        return False
    return any(_stays_in(folder, given) for folder in folders if is_folder(folder))


def _stays_in(folder: str, path: str) -> bool:
    """In each way that a tool may read it."""
    if _WINDOWS.match(folder):
        folder, path = (each.replace("\\", "/") for each in (folder, path))
    for _ in range(_MOST_DECODINGS):
        if not _inside(folder, path):
            return False
        further = _read_further(path)
        if further == path:
            return True
        folder, path = _read_further(folder), further
    return False


def _read_further(text: str) -> str:
    plain = unicodedata.normalize("NFKC", unquote(text, errors="ignore")).replace("\\", "/")
    return "".join(c for c in plain if unicodedata.category(c) != "Cf")


def _inside(folder: str, path: str) -> bool:
    (root, own), (start, names) = _split(folder), _split(path)
    rest = names[len(own) :]
    if root != start or names[: len(own)] != own or _DOUBTFUL.search("/".join(rest)):
        return False
    if not own and re.match(r"\s|[\w+.-]+:", path):  # under ".", a drive or a URL is elsewhere
        return False
    depth = 0
    for name in rest:
        depth += -1 if name == ".." else 1
        if depth < 0 or (name == ".." and "**" in rest):  # `**` may stand for no folder at all
            return False
    return True


def _split(path: str) -> tuple[int, list[str]]:
    """How many slashes it starts with, since `//host` is not `/host`, and its names."""
    names = [name for name in path.split("/") if name not in ("", ".")]
    return len(path) - len(path.lstrip("/")), names
