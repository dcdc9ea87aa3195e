"""The `tasks` commands that make suites."""

import asyncio
from pathlib import Path
from typing import Annotated, Any

import typer

import audit
from audit.cli.shared import (
    AsJson,
    BaseUrls,
    Concurrency,
    Data,
    Folder,
    KeyVariable,
    Model,
    SuiteName,
    option,
    print_json,
    resumable,
)

SuiteFile = Annotated[
    Path, typer.Option(metavar="FILE", help="The suite to write.", dir_okay=False)
]


def rewrite(
    suite: SuiteName = "retail",
    out: SuiteFile = Path("rewritten.yaml"),
    config: Annotated[
        str | None, typer.Option(metavar="FILE", help="A config with a `rewriter:` section.")
    ] = None,
    model: Model = None,
    base_url: BaseUrls = None,
    api_key_env: KeyVariable = None,
    concurrency: Concurrency = None,
    attempts: Annotated[int, typer.Option(metavar="N", min=1, help="Tries for each task.")] = 3,
    check: Annotated[bool, typer.Option(help="Also have the model check each rewrite.")] = False,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only N tasks.")] = None,
    as_json: AsJson = False,
) -> None:
    """Have a model rewrite outcome-pinned requests into a suite of indifferent ones.

    SUITE is retail, for τ²'s own requests, or a suite file of your own pinned requests.
    """
    from audit.authoring.rewrite_suite import rewrite_suite
    from audit.config.resolve import resolve_role
    from audit.suites.load import load_pinned

    flags = {"model": model, "base_url": base_url or None, "api_key_env": api_key_env}
    connection = resolve_role("rewriter", config, flags | {"concurrency": concurrency})
    with resumable(as_json):
        work = rewrite_suite(load_pinned(suite), connection, out, attempts, check, limit)
        made = asyncio.run(work)
    _print_made(made, as_json)


def draft(
    suite: Annotated[str, typer.Argument(metavar="SUITE", help="A suite with the tools.")],
    out: Annotated[
        Path | None, option("FILE", "The suite to write. Default: drafted.yaml, beside yours.")
    ] = None,
    config: Annotated[str | None, option("FILE", "A config with a `rewriter:` section.")] = None,
    model: Model = None,
    base_url: BaseUrls = None,
    api_key_env: KeyVariable = None,
    count: Annotated[int, typer.Option(metavar="N", min=1, help="Tasks to ask for.")] = 40,
    attempts: Annotated[int, typer.Option(metavar="N", min=1, help="Tries for each task.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Have a model propose tasks from a suite's tools, for you to read."""
    from audit.authoring.draft_suite import draft_suite
    from audit.config.resolve import resolve_role

    flags = {"model": model, "base_url": base_url or None, "api_key_env": api_key_env}
    connection = resolve_role("rewriter", config, flags)
    with resumable(as_json):
        loaded = audit.load_suite(suite)
        out = out or (loaded.path.parent if loaded.located.own else Path()) / "drafted.yaml"
        made = asyncio.run(draft_suite(loaded, connection, out, count, attempts))
    _print_made(made, as_json)


def screen(suite: SuiteName = "retail-paper", data: Data = None, as_json: AsJson = False) -> None:
    """List what each rewrite invents or drops, against τ²'s request and database."""
    from audit.authoring.review import screen_suite
    from audit.report.suites import findings_text

    findings = screen_suite(audit.load_suite(suite, data=data))
    if as_json:
        print_json({task: [each._asdict() for each in found] for task, found in findings.items()})
    else:
        print(findings_text(findings))


def canonical(
    folder: Folder,
    out: SuiteFile = Path("canonical.yaml"),
    drop_undecided: Annotated[
        bool, typer.Option("--drop-undecided", help="Leave out tasks whose gates were invalid.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make a suite of the tasks that passed a reference model's gates."""
    from audit.authoring.canonical import write_canonical

    _print_made(write_canonical(folder, out, drop_undecided), as_json)


def _print_made(made: dict[str, Any], as_json: bool) -> None:
    from audit.report.suites import made_text

    if as_json:
        print_json(made)
    else:
        print(made_text(made))
