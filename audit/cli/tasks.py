import shlex
from pathlib import Path
from typing import Annotated

import typer

import audit
from audit.cli import authoring
from audit.cli.shared import AsJson, Data, SuiteName, print_json
from audit.core.text import printable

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
    as_json: AsJson = False,
) -> None:
    """Write a working suite and toolkit, to edit into your own."""
    from audit.suites.starter import write_starter

    suite, tools = map(str, write_starter(folder))
    if as_json:
        print_json({"files": [suite, tools]})
    else:
        command = shlex.join(["plan-audit", "tasks", "check", suite])
        print(printable(f"Wrote {suite} and {tools}. Edit them, and then run: {command}"))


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


for _command in (authoring.rewrite, authoring.screen, authoring.canonical):
    app.command()(_command)
