"""Write a working suite for a user to edit."""

from pathlib import Path

from audit.core.bundled import bundled_folder
from audit.core.errors import InputError
from audit.core.files import explaining_disk_errors

FILES = ("suite.yaml", "tools.py")


def write_starter(folder: Path) -> list[Path]:
    targets = [folder / name for name in FILES]
    for path in (*targets, *([folder] if folder.is_file() else [])):
        if path.exists():
            raise InputError(f"{path} exists already. Move it, or name another folder.")
    with explaining_disk_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for path in targets:
            path.write_bytes((bundled_folder("tasks") / "starter" / path.name).read_bytes())
    return targets
