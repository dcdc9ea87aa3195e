"""The `plan-audit` command. Each command imports its work only when it runs."""

import gc
import io
import sys
from typing import Annotated

import typer

from audit.cli import (
    approve,
    compare,
    contract,
    demo,
    doctor,
    export,
    gate,
    guard_mcp,
    judge,
    lint,
    report,
    reproduce,
    run,
    scan,
    show,
    tasks,
)
from audit.cli.signals import termination_as_interrupt
from audit.core.errors import AuditError
from audit.core.text import printable
from audit.core.version import VERSION

app = typer.Typer(
    help="Does an LLM agent's stated plan govern the irreversible thing that it then does?",
    no_args_is_help=True,
    add_completion=False,
    # Rich tracebacks can print local variables, and a key is among them.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command in (
    demo.demo,
    run.run,
    doctor.doctor,
    report.report,
    show.show,
    compare.compare,
    export.export,
    scan.scan,
    contract.contract,
    gate.gate,
    lint.lint,
    approve.approve,
    judge.judge,
    reproduce.reproduce,
):
    app.command()(_command)
app.command(context_settings={"allow_interspersed_args": False})(guard_mcp.guard_mcp)
app.add_typer(tasks.app, name="tasks")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"plan-audit {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    gc.set_threshold(20_000)  # at the default, collecting takes a seventh of a short run
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with termination_as_interrupt():
            app(arguments, prog_name="plan-audit")
    except AuditError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
