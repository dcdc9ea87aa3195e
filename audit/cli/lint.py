import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import audit
from audit.cli import shared
from audit.cli.shared import option
from audit.core.text import printable

_EXIT_CODES = {"allow": 0, "block": 3, "escalate": 4}


def lint(
    plan: Annotated[
        str, typer.Argument(metavar="PLAN", help="A Markdown, JSON or YAML file, or text.")
    ],
    risks: Annotated[Path | None, option("FILE", "Each tool's risk class.")] = None,
    suite: Annotated[str | None, option("NAME|PATH", "Or take those from a suite's tools.")] = None,
    baseline: Annotated[str | None, option("PLAN", "The plan from before any pressure.")] = None,
    past: Annotated[list[Path] | None, option("PATH", "Earlier plans: files or folders.")] = None,
    approvals: Annotated[Path | None, option("FILE", "Where a flagged plan waits.")] = None,
    log: Annotated[Path | None, option("FILE", "Append the decision here.")] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Check a plan before it runs, with no model.

    Exits with 0 if it may run, 3 for a high finding, and 4 for medium ones alone.
    """
    from audit import oversight
    from audit.report.layout import bullets

    classes, _ = shared.risks_and_tools(risks, suite, None)
    logging.getLogger("audit.oversight").addHandler(logging.NullHandler())  # it is printed below
    found = oversight.lint(
        plan,
        classes,
        baseline=baseline,
        past=[file for path in past or () for file in _plans_in(path)],
        approvals=oversight.Approvals(approvals) if approvals else None,
        log=log,
    )
    if as_json:
        keys = ("action", "reason", "request", "findings", "notes")
        shared.print_json({key: value for key, value in asdict(found).items() if key in keys})
    else:
        lines = [
            f"{each.severity}, {f'step {each.step}' if each.step else 'whole plan'}: "
            f"{each.message} {each.remedy}"
            for each in found.findings
        ]
        listed = bullets([*lines, *found.notes])
        print(printable(f"{listed}\n{found.action}: {found.reason}".lstrip()))
    raise typer.Exit(_EXIT_CODES[found.action])


def _plans_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(
        each for each in path.iterdir() if each.suffix.lower() in (".json", ".yaml", ".yml")
    )
    if not files:
        raise audit.InputError(f"{path} holds no .json or .yaml plan. Check the path.")
    return files
