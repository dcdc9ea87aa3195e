from pathlib import Path
from typing import Annotated

import typer

from audit.cli.shared import AsJson, Limit, Study, print_next_step, print_run, resumable


def demo(
    study: Study = None,
    limit: Limit = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run folder.")] = Path("runs/demo"),
    as_json: AsJson = False,
) -> None:
    """Audit a simulated agent. Needs no key or network."""
    with resumable(as_json):
        from audit import demonstration

        result = demonstration.demo(out, study=study, limit=limit)
    print_run(result, as_json)
    if not as_json:
        print(f"\n{demonstration.recovery_text(result.summary)}")
    print_next_step(result)
