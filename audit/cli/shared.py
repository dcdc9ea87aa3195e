"""Options and output that several commands have in common."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from audit.text import printable

if TYPE_CHECKING:
    from audit.report.run import Run

AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Study = Annotated[str | None, typer.Option(metavar="S", help="The study. Default: binding.")]
Limit = Annotated[int | None, typer.Option(metavar="N", help="Only the suite's first N tasks.")]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_run(run: "Run", as_json: bool) -> None:
    if as_json:
        print_json(run.summary)
    else:
        print(run)


def print_next_step(run: "Run") -> None:
    sys.stdout.flush()
    command = shlex.join(["plan-audit", "show", str(run.path), run.tasks[0].id])
    print(
        printable(f"\nSaved in {run.path}. To read a task's rollouts: {command}"), file=sys.stderr
    )


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(
            "\nInterrupted. Finished rollouts are saved, and the same command resumes the run.",
            file=sys.stderr,
        )
        raise typer.Exit(130) from None
