from pathlib import Path
from typing import Annotated, Any, cast

import typer

import audit
from audit.cli import shared


def judge(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="A run folder. Without one, only measure the judge."),
    ] = None,
    config: shared.ConfigName = None,
    model: shared.Model = None,
    base_url: shared.BaseUrls = None,
    labelled: Annotated[
        str | None,
        shared.option("FILE|built-in", "Measure the judge on these labelled overrides."),
    ] = None,
    config_file: Annotated[
        str | None, typer.Option("--config", metavar="FILE", help="CONFIG, if there is no DIR.")
    ] = None,
    api_key_env: shared.KeyVariable = None,
    concurrency: shared.Concurrency = None,
    input_price: shared.InputPrice = None,
    output_price: shared.OutputPrice = None,
    max_cost: shared.MaxCost = None,
    max_total_tokens: shared.MaxTotalTokens = None,
    as_json: shared.AsJson = False,
) -> None:
    """Have one fixed model mark a run's seeded rollouts, and read what was said of overrides.

    The judge has its own endpoint: from these options, or from a config's `judge:` section.
    """
    flags: dict[str, Any] = {
        "model": model,
        "base_url": base_url or None,
        "api_key_env": api_key_env,
        "concurrency": concurrency,
        "budget": shared.budget(input_price, output_price, max_cost, max_total_tokens),
    }
    if folder is not None:
        with shared.resumable(as_json):
            result = audit.judge(folder, config or config_file, labelled=labelled, **flags)
        return shared.print_run(result, as_json, full=True)
    if labelled is None:
        raise audit.InputError("Name a run folder to judge, or a --labelled set to measure on.")
    with shared.resumable(as_json):
        found = audit.measure_judge(labelled, config_file, **flags)
    from audit.api.labelled import accuracy_text
    from audit.studies.summary import Accuracy

    return shared.print_json(found) if as_json else print(accuracy_text(cast("Accuracy", found)))
