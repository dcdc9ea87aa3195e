from pathlib import Path
from typing import Annotated

import typer

import audit
from audit.cli import shared
from audit.core.text import printable


def export(
    folder: shared.Folder,
    formats: Annotated[
        list[str] | None,
        typer.Option(
            "--format", metavar="F", help="csv (the default), parquet, datasets, inspect or all."
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: DIR/export.")] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Write a run's rollouts and tasks as tables, or as an Inspect log."""
    paths = [str(path) for path in audit.open_run(folder).export(formats or "csv", out)]
    if as_json:
        shared.print_json({"files": paths})
    else:
        print(printable("\n".join(paths)))
