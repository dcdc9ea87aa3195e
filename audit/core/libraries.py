"""Import the libraries that are optional, or that need keeping quiet."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from audit.core.errors import InputError


def optional(module: str, extra: str, feature: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f'{feature} needs the {extra} extra. In the clone, run: pip install ".[{extra}]"'
        ) from None


@contextmanager
def quiet_datasets() -> Iterator[Any]:
    import datasets

    shown = datasets.is_progress_bar_enabled()
    datasets.disable_progress_bars()
    try:
        yield datasets
    finally:
        if shown:
            datasets.enable_progress_bars()
