from pathlib import Path
from typing import Annotated

import typer

import audit
from audit.cli import shared


def compare(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR DIR...", help="Run folders, the baseline first.")
    ],
    max_regression: shared.MaxRegression = None,
    allow_unlike: Annotated[
        bool, typer.Option("--allow-unlike", help="Pair runs whose tasks or protocol differ.")
    ] = False,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For the plot, Markdown, JSON and JUnit XML.")
    ] = Path("runs/comparison"),
    as_json: shared.AsJson = False,
) -> None:
    """Compare runs with the first, on the tasks that they share."""
    from audit.report.comparison.compare import clear

    clear(out)
    result = audit.compare(*folders, max_regression=max_regression, allow_unlike=allow_unlike)
    result.save(out)
    shared.print_run(result, as_json)
    shared.remark(f"\nThe plot is {out / 'comparison.svg'}.")
    raise typer.Exit(result.exit_code)
