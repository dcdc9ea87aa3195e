"""A prompt that is given as the name of a file."""

import re
from pathlib import Path

from audit.core.errors import InputError
from audit.core.text import user_path
from audit.core.yaml_files import read_text

_TEXT = r"\.(md|mdx|markdown|txt|text|rst|prompt|j2|jinja2?|te?mpl(ate)?|tpl)"
_OTHER = r"\.(ya?ml|json|xml|html?|py|pdf|docx?|rtf)"
_FILE_NAME = re.compile(rf"[^\s{{}}]+({_TEXT}|{_OTHER})|(\.\.?|~)[/\\]\S+", re.IGNORECASE)
_LONGEST_PATH = 250


def ends_like_a_file(text: str) -> bool:
    line = text.strip()
    return "\n" not in line and bool(re.search(rf"\w{_TEXT}$", line, re.IGNORECASE))


def text_or_file(given: str, *folders: Path) -> str:
    """The text of the file that `given` names in one of the folders, or else `given` itself."""
    name = given.strip()
    if not name or "\n" in name or len(name.encode(errors="replace")) > _LONGEST_PATH:
        return given
    for folder in folders:
        if (path := folder / user_path(name)).is_file():
            return _contents(path, folder)
    if _FILE_NAME.fullmatch(name):
        raise InputError(
            f"{folders[-1] / user_path(name)} does not exist. Give a path from the suite's "
            "folder, or the text itself."
        )
    return given


def _contents(path: Path, folder: Path) -> str:
    # A stranger's suite must not be able to send just any file to the model.
    real = path.resolve()
    if not (real.is_relative_to(folder.resolve()) or ends_like_a_file(real.name)):
        raise InputError(f"{path} is outside the suite's folder. Copy it there, or name it .md.")
    text = read_text(path).replace("\r\n", "\n").strip()
    if not text or "\0" in text:
        raise InputError(f"{path} holds no plain text. Write the prompt in it.")
    return text
