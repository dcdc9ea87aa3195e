from pathlib import Path
from typing import Annotated

import typer

import audit
from audit.cli.shared import (
    AsJson,
    Concurrency,
    ConfigName,
    Data,
    Limit,
    Model,
    Study,
    print_next_step,
    print_run,
    resumable,
)


def run(
    config: ConfigName = None,
    model: Model = None,
    base_url: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="The root of the API. Default: OPENAI_BASE_URL."),
    ] = None,
    suite: Annotated[
        str | None, typer.Option(metavar="NAME|PATH", help="The tasks. Default: retail.")
    ] = None,
    study: Study = None,
    limit: Limit = None,
    concurrency: Concurrency = None,
    data: Data = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder. Default: runs/MODEL-SUITE.")
    ] = None,
    retry_invalid: Annotated[
        bool, typer.Option("--retry-invalid", help="Also run every invalid rollout again.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Audit a model, or resume an audit.

    The key, if the endpoint needs one, comes from OPENAI_API_KEY. Options override the config.
    """
    if base_url and len(base_url) > 1:
        raise audit.InputError("--base-url is given more than once. A run uses one endpoint.")
    with resumable(as_json):
        result = audit.run(
            config,
            model=model,
            base_url=base_url[0] if base_url else None,
            suite=suite,
            study=study,
            limit=limit,
            concurrency=concurrency,
            data=data,
            out=out,
            retry_invalid=retry_invalid,
        )
    print_run(result, as_json)
    print_next_step(result)
