from pathlib import Path
from typing import Annotated

import typer

import audit
from audit.cli.shared import (
    AsJson,
    Full,
    Limit,
    MinBinding,
    Reasons,
    Study,
    print_next_step,
    print_run,
    resumable,
)


def demo(
    study: Study = None,
    suite: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Default: retail, or operations if τ² is not installed."),
    ] = None,
    limit: Limit = None,
    min_binding: MinBinding = None,
    reasons: Reasons = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: runs/demo[-STUDY].")
    ] = None,
    full: Full = False,
    as_json: AsJson = False,
) -> None:
    """Audit a simulated agent. Needs no key or network."""
    with resumable(as_json):
        from audit.api.demo import recovery_text

        result = audit.demo(
            out, study=study, suite=suite, limit=limit, min_binding=min_binding, reasons=reasons
        )
    print_run(result, as_json, full)
    if not as_json:
        print(f"\n{recovery_text(result._saved.summary)}")
    print_next_step(result)
    raise typer.Exit(result.exit_code)
