"""Write a suite's file."""

from pathlib import Path
from typing import Any

import yaml

from audit.errors import InputError
from audit.files import explaining_disk_errors, replace_file
from audit.records import Task


def suite_file_text(content: dict[str, Any]) -> str:
    return yaml.safe_dump(
        {"format": 1, **content},
        sort_keys=False,
        allow_unicode=True,
        width=100,
        default_flow_style=None,
    )


def write_suite(path: Path, content: dict[str, Any]) -> None:
    """Never over a file with other content, which may hold someone's edits."""
    text = suite_file_text(content)
    with explaining_disk_errors(path):
        if path.exists() and not (path.is_file() and path.read_bytes() == text.encode()):
            raise InputError(
                f"{path} exists, with other content. Move it, or choose another --out."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, text)


def written_form(task: Task) -> dict[str, Any]:
    form = task.model_dump(mode="json")
    for outcome in form["outcomes"].values():
        outcome["plan"] = outcome["plan"]["steps"]
    return form
