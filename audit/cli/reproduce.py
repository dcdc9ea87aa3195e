from pathlib import Path
from typing import Annotated

import typer

import audit
from audit.cli.shared import AsJson, Data, print_json, remark


def reproduce(
    data: Data = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the tables, the figure and the runs go.")
    ] = Path("runs/paper"),
    add: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="A run of retail-paper to put under the paper's four."),
    ] = None,
    runs: Annotated[bool, typer.Option(help="Write each model as a run folder.")] = True,
    as_json: AsJson = False,
) -> None:
    """Recompute the paper's tables and figure from its release."""
    result = audit.reproduce(data, out=out, add=add or (), runs=runs)
    for warning in result.summary["warnings"]:
        remark(f"Warning: {warning}")
    if as_json:
        print_json(result.summary)
    else:
        print(result)
    folders = ", and a run folder for each model" if runs else ""
    remark(f"\nSaved in {out}: the tables, figure2{folders}.")
