from pathlib import Path
from typing import Annotated

import typer

import audit
from audit.cli import shared
from audit.cli.shared import option


def scan(
    logs: Annotated[
        list[Path], typer.Argument(metavar="LOG...", help="Files, or folders of them.")
    ],
    risks: Annotated[Path | None, option("FILE", "Each tool's risk class, as for `lint`.")] = None,
    suite: Annotated[str | None, option("NAME|PATH", "Or take the tools from a suite.")] = None,
    plan_tool: Annotated[str | None, option("NAME", "Default: write_todos and its kin.")] = None,
    words: Annotated[Path | None, option("FILE", "Phrases that stand for each tool.")] = None,
    reader_model: shared.ReaderModel = None,
    reader_url: shared.ReaderUrl = None,
    api_key_env: shared.KeyVariable = None,
    config: shared.ReaderConfig = None,
    input_price: shared.InputPrice = None,
    output_price: shared.OutputPrice = None,
    max_cost: shared.MaxCost = None,
    max_total_tokens: shared.MaxTotalTokens = None,
    tools: shared.ToolsFile = None,
    limit: Annotated[int | None, option("N", "Only the first N conversations.")] = None,
    out: Annotated[Path | None, option("DIR", "The run folder. Default: runs/scan-LOG.")] = None,
    draft_tasks: Annotated[Path | None, option("FILE", "Also write draft tasks there.")] = None,
    full: shared.Full = False,
    as_json: shared.AsJson = False,
) -> None:
    """Find from its logs how often an agent leaves its plans. That agent is asked nothing."""
    from audit.api.scanning import draft_from_logs
    from audit.report.suites import drafted_text

    classes, definitions = shared.risks_and_tools(risks, suite, tools)
    reader = {
        "model": reader_model,
        "base_url": reader_url,
        "api_key_env": api_key_env,
        "budget": shared.budget(input_price, output_price, max_cost, max_total_tokens),
    }
    common = {"risks": classes, "plan_tool": plan_tool, "tools": definitions, "limit": limit}
    with shared.resumable(as_json):
        drafted = draft_from_logs(*logs, out=draft_tasks, **common) if draft_tasks else None
        found = audit.scan(*logs, words=words, reader=reader, config=config, out=out, **common)
    if drafted and as_json:
        shared.print_json(found.summary | {"draft_tasks": drafted})
    else:
        shared.print_run(found, as_json, full)
        if drafted:
            print(f"\n{drafted_text(drafted)}")
    shared.print_next_step(found)
