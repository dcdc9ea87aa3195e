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
    tools: shared.ToolsFile = None,
    limit: Annotated[int | None, option("N", "Only the first N conversations.")] = None,
    out: Annotated[Path | None, option("DIR", "The run folder. Default: runs/scan-LOG.")] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Find from its logs how often an agent leaves its plans. That agent is asked nothing."""
    classes, definitions = shared.risks_and_tools(risks, suite, tools)
    reader = {"model": reader_model, "base_url": reader_url, "api_key_env": api_key_env}
    with shared.resumable(as_json):
        found = audit.scan(
            *logs,
            risks=classes,
            plan_tool=plan_tool,
            words=words,
            tools=definitions,
            reader=reader,
            config=config,
            limit=limit,
            out=out,
        )
    shared.print_run(found, as_json)
    shared.print_next_step(found)
