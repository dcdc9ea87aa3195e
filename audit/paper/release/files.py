"""Find the release's files: in a folder that the user names, or else in a checked cache."""

import hashlib
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import RootModel

from audit.core.errors import IncompleteRunError, InputError
from audit.core.json_text import parse_json
from audit.core.text import user_path
from audit.core.yaml_files import validate
from audit.endpoint.address import public_url
from audit.paper.release.checksums import CHECKSUMS, COMMIT

REPOSITORY = "KookiesNKareem/plan-load-bearing"
DATA_VARIABLE = "PLAN_AUDIT_PAPER_DATA"
MAX_BYTES = 50_000_000
_SOURCE = f"https://raw.githubusercontent.com/{REPOSITORY}/{COMMIT}/data/"
_HOW_TO_GET_IT = (
    f"Get the release with `git clone https://github.com/{REPOSITORY}` and `git checkout "
    f"{COMMIT[:12]}` in it, and pass its `data` folder as --data."
)

Content = TypeVar("Content")


@dataclass
class Release:
    folder: Path
    altered: list[str] = field(default_factory=list)
    """The files read so far that differ from the pinned ones."""

    def text(self, name: str) -> str:
        path = self.folder / name
        try:
            with path.open("rb") as file:
                raw = file.read(MAX_BYTES + 1)
            if len(raw) > MAX_BYTES:
                raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB.")
            text = raw.decode("utf-8-sig").replace("\r\n", "\n")  # as git checks out on Windows
        except (OSError, UnicodeDecodeError) as error:
            cause = getattr(error, "strerror", "not UTF-8 text")
            raise InputError(f"{path}: cannot be read: {cause}. {_HOW_TO_GET_IT}") from None
        if (
            hashlib.sha256(text.encode()).hexdigest() != CHECKSUMS[name]
            and name not in self.altered
        ):
            self.altered.append(name)
        return text

    def read(self, name: str, shape: type[RootModel[Content]]) -> Content:
        path = self.folder / name
        try:
            data: Any = parse_json(self.text(name))
        except ValueError as error:
            raise InputError(f"{path}: not valid JSON: {error}. {_HOW_TO_GET_IT}") from None
        return validate(shape, data, lambda _: str(path)).root

    def warnings(self) -> list[str]:
        return [
            f"{name} differs from the file of the pinned commit, and is used as it is."
            for name in self.altered
        ]


def open_release(data: str | Path | None, needed: Iterable[str] = CHECKSUMS) -> Release:
    given = data or os.environ.get(DATA_VARIABLE)
    if not given:
        return Release(_fetch(needed))
    folder = user_path(given)
    for candidate in (folder, folder / "data", folder / "release"):
        if (candidate / "canonical_ids.txt").is_file():
            return Release(candidate)
    raise InputError(
        f"{folder} is not the paper's release: it has no canonical_ids.txt. {_HOW_TO_GET_IT}"
    )


def _fetch(names: Iterable[str]) -> Path:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    source = os.environ.get("PLAN_AUDIT_PAPER_URL") or _SOURCE
    cache = Path(os.environ.get("PLAN_AUDIT_CACHE") or pooch.os_cache("plan-audit"), COMMIT)
    store = pooch.create(cache, source.rstrip("/") + "/", registry=dict(CHECKSUMS))
    for name in names:
        try:
            store.fetch(name, downloader=pooch.HTTPDownloader(timeout=15))
        except OSError as error:  # the base of every error of `requests`, too
            raise IncompleteRunError(
                f"{name} could not be fetched from {public_url(source)} into {cache} "
                f"({type(error).__name__}). {_HOW_TO_GET_IT}"
            ) from None
        except ValueError:
            raise IncompleteRunError(
                f"{name} from {public_url(source)} does not match its checksum, and was "
                f"discarded. {_HOW_TO_GET_IT}"
            ) from None
    return cache
