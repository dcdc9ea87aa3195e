"""Find the suites and configs that ship with the package."""

from pathlib import Path
from typing import Literal

from audit.core.errors import InputError
from audit.core.text import suggestion, user_path

Kind = Literal["tasks", "configs"]


def bundled_folder(kind: Kind) -> Path:
    package = Path(__file__).parents[1]
    in_wheel = package / "data" / kind
    return in_wheel if in_wheel.is_dir() else package.parent / kind


def bundled_names(kind: Kind) -> list[str]:
    return sorted(path.stem for path in bundled_folder(kind).glob("*.yaml"))


def locate(kind: Kind, name_or_path: str | Path) -> Path:
    """The file of a bundled name, or else the path as given."""
    given, names = str(name_or_path), bundled_names(kind)
    if given.lower() in names:
        return bundled_folder(kind) / f"{given.lower()}.yaml"
    path = user_path(given)
    if path.exists():
        return path
    # `configs/standard.yaml` means the same outside a checkout as inside one.
    if path.parent == Path(kind) and path.stem in names:
        return bundled_folder(kind) / f"{path.stem}.yaml"
    noun = "suite" if kind == "tasks" else "config"
    if path.suffix or len(path.parts) > 1:
        raise InputError(
            f"{given}: no such {noun} file. Check the path, or name a built-in {noun}: "
            f"{', '.join(names)}."
        )
    raise InputError(f"'{given}' is no built-in {noun} and no file. {suggestion(given, names)}")
