"""A source makes a suite's tasks from one key of its file."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from audit.core.errors import InputError
from audit.core.registry import Registry
from audit.core.tasks import Task
from audit.core.yaml_files import Document, Place
from audit.environments.protocol import Environment
from audit.suites.definition import Definition


class Wanted(NamedTuple):
    definition: Definition
    environment: Environment
    document: Document
    data: str | Path | None
    """The folder of the paper's release."""

    def error(self, place: Place, cause: str) -> InputError:
        return InputError(f"{self.document.where(place)}: {cause}")


class Made(NamedTuple):
    tasks: list[Task]
    dropped: Mapping[str, str] = {}
    warnings: Sequence[str] = ()
    from_benchmark: bool = False
    place_of: Callable[[Task, Place], Place] = lambda task, place: ("generate",)
    """Where in the file a field of a task comes from."""


class TaskSource(NamedTuple):
    make: Callable[[Wanted], Made]
    study: str | None = None
    """If its tasks suit only one."""
    shuffled: bool = True
    checked: bool = True


SOURCES: Registry[TaskSource] = Registry("sources")
