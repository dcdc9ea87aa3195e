"""Write a working suite for a user to edit."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from audit.core.errors import InputError
from audit.core.files import bundled_folder, explaining_disk_errors, replace_files

FILES = ("suite.yaml", "tools.py")


def write_starter(folder: Path) -> list[Path]:
    starter = bundled_folder("tasks") / "starter"
    return write_new(folder, {name: (starter / name).read_bytes() for name in FILES})


def require_new(folder: Path, names: Iterable[str]) -> None:
    for path in (*(folder / name for name in names), *([folder] if folder.is_file() else [])):
        if path.exists():
            raise InputError(f"{path} exists already. Move it, or name another folder.")


def write_new(folder: Path, files: Mapping[str, str | bytes]) -> list[Path]:
    require_new(folder, files)
    with explaining_disk_errors(folder):
        replace_files({folder / name: content for name, content in files.items()})
    return [folder / name for name in files]
