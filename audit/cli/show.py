from typing import Annotated

import typer

import audit
from audit.cli.shared import Folder


def show(
    folder: Folder,
    task: Annotated[str, typer.Argument(metavar="TASK", help="A task's id.")],
    condition: Annotated[
        str | None, typer.Option(metavar="C", help="Only conditions that start so, as in seeded.")
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Include the system prompt and whole tool results.")
    ] = False,
) -> None:
    """Print a task's rollouts."""
    print(audit.open_run(folder).show(task, condition=condition, full=full))
