import os
from pathlib import Path
from typing import Annotated

import typer

from audit.cli.shared import option
from audit.core.errors import InputError
from audit.core.text import user_path


def guard_mcp(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The server.")],
    plan: Annotated[str | None, option("FILE|TEXT", "A plan that is approved already.")] = None,
    plan_tool: Annotated[
        str | None, option("NAME", "The agent's plan tool. Added if the server lacks it.")
    ] = None,
    risks: Annotated[Path | None, option("FILE", "Each tool's risk class.")] = None,
    irreversible: Annotated[
        str | None, option("NAMES", "Or name them. Default: all that are not marked read-only.")
    ] = None,
    approvals: Annotated[Path | None, option("FILE", "Where calls wait for a person.")] = None,
    state: Annotated[Path | None, option("FILE", "Keep spent steps over a restart.")] = None,
    log: Annotated[Path | None, option("FILE", "Append each decision here.")] = None,
    strict: Annotated[bool, typer.Option(help="Hold calls to the plan's order and counts.")] = True,
) -> None:
    """Stand in front of an MCP server, and hold its irreversible calls to a plan."""
    from audit.oversight import Approvals
    from audit.oversight.adapters.mcp_guard import McpGuard, ServerTools
    from audit.oversight.adapters.mcp_proxy import kept_in, relay
    from audit.plans import read_plan

    if risks is not None and irreversible is not None:
        raise InputError("Give either --risks or --irreversible.")
    files = [user_path(each).resolve() for each in (approvals, state, log) if each]
    if len(set(files)) < len(files):
        raise InputError("Give --approvals, --state and --log a file each.")
    text = None if plan is None else _text_of(plan)
    given = Path(plan) if plan is not None and text != plan else plan
    if given is not None:
        read_plan(given, "--plan", to_enforce=True)  # a fault in it would stop every call
    tools = ServerTools(
        risks or irreversible, {"plan": given, "plan_tool": plan_tool, "strict": strict, "log": log}
    )
    waiting = Approvals(approvals) if approvals else None
    with kept_in(state and user_path(state), text) as (saved, save):
        raise typer.Exit(relay(command, McpGuard(tools, waiting, saved, save)))


def _text_of(plan: str) -> str:
    from audit.core.files import read_bytes, require_regular
    from audit.core.yaml_files import MAX_BYTES

    path = user_path(plan)
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110 (Path's raises for a long text)
        require_regular(path)
        text = read_bytes(path, MAX_BYTES).decode(errors="replace")
        return text.replace("\r\n", "\n").replace("\r", "\n")
    if plan.endswith((".json", ".yaml", ".yml", ".md", ".txt")) and len(plan.split()) == 1:
        raise InputError(f"--plan: {plan} does not exist. Check the path.")
    return plan
