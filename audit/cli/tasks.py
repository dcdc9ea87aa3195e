import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

import audit
from audit.cli import authoring
from audit.cli.shared import AsJson, Data, SuiteName, option, print_json

app = typer.Typer(help="List, show, check and make suites of tasks.", rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_suites()


@app.command("list")
def list_suites(as_json: AsJson = False) -> None:
    """List the built-in suites."""
    from audit.report import suites

    entries = suites.catalogue()
    if as_json:
        print_json(entries)
    else:
        print(suites.catalogue_text(entries))


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Default: my-suite.")] = Path(
        "my-suite"
    ),
    mcp: Annotated[list[str] | None, option("COMMAND|URL", "An MCP server; once for each.")] = None,
    toolkit: Annotated[str | None, option("FILE", "A Python toolkit.")] = None,
    agent_command: Annotated[str | None, option("CMD", "The command that runs an agent.")] = None,
    agent: Annotated[str | None, option("MODULE:FUNCTION", "Or its function.")] = None,
    env: Annotated[list[str] | None, option("NAME", "A variable for the MCP commands.")] = None,
    token_env: Annotated[str | None, option("NAME", "The variable with a URL's token.")] = None,
    as_json: AsJson = False,
) -> None:
    """Start a suite from your MCP servers, toolkit or agent. With none, write an example."""
    from audit.authoring.first_suite import from_agent, from_tools
    from audit.report.suites import started_text
    from audit.suites.starter import write_starter

    if sum(map(bool, (mcp or toolkit, agent_command, agent))) > 1:
        raise audit.InputError("Give one of --agent-command, --agent, and --mcp with --toolkit.")
    if (env or token_env) and not mcp:
        raise audit.InputError("--env and --token-env are for a server. Add --mcp.")
    with redirect_stdout(sys.stderr):  # where the user's code prints, it must not spoil --json
        if agent_command or agent:
            made = from_agent(folder, agent_command, agent)
        elif mcp or toolkit:
            made = from_tools(folder, mcp or (), toolkit, env or (), token_env)
        else:
            made = {"files": list(map(str, write_starter(folder)))}
    if as_json:
        print_json(made)
    else:
        print(started_text(made))


@app.command()
def show(
    suite: SuiteName = "retail",
    task: Annotated[str | None, typer.Argument(metavar="[TASK]", help="A task's id.")] = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Print a suite's requests, or one task in full."""
    from audit.report import suites, transcript

    if task is None and suite.isdigit():  # `tasks show 100`
        suite, task = "retail", suite
    loaded = audit.load_suite(suite, data=data)
    if task is not None and as_json:
        print_json(loaded.task(task).model_dump())
    elif task is not None:
        print(transcript.task_text(loaded.task(task), with_reference=True))
    elif as_json:
        print_json([each.model_dump() for each in loaded.tasks])
    else:
        print(suites.requests_text(loaded))


@app.command()
def check(suite: SuiteName = "retail", data: Data = None, as_json: AsJson = False) -> None:
    """Run every task's reference calls, and say what was dropped and why."""
    from audit.report import suites

    loaded = audit.load_suite(suite, data=data)
    if as_json:
        print_json(suites.check_result(loaded))
    else:
        print(suites.check_text(loaded))


for _command in (authoring.draft, authoring.rewrite, authoring.screen, authoring.canonical):
    app.command()(_command)
