import getpass
import json
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import audit
from audit.cli import shared
from audit.core.text import user_path

if TYPE_CHECKING:
    from audit.oversight import Request


def approve(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The agents' approvals file.")],
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Requests.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="All that are pending now.")] = False,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tool's.")] = None,
    deny: Annotated[bool, typer.Option("--deny", help="Deny them instead.")] = False,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Default: your login.")] = None,
    as_json: shared.AsJson = False,
) -> None:
    """List the calls that wait for approval, or approve or deny some."""
    from audit.core.files import explaining_disk_errors
    from audit.oversight import Approvals

    if not user_path(file).is_file():
        raise audit.InputError(f"{file} does not exist. Check the path, or wait for a request.")
    if (ids and (everything or tool)) or (deny and not (ids or everything)):
        raise audit.InputError("Name the requests, or give --all with or without --tool.")
    approvals = Approvals(file)
    with explaining_disk_errors(file):
        shown = [
            r for r in approvals.requests() if r.status == "pending" and tool in (None, r.tool)
        ]
        if everything and tool and not shown:
            raise audit.InputError(f"No call of '{tool}' is pending. Leave out --all to list them.")
        if ids or everything:
            review = approvals.deny if deny else approvals.approve
            shown = review(ids or [request.id for request in shown], by or getpass.getuser())
    if as_json:
        return shared.print_json({"requests": [asdict(request) for request in shown]})
    print(_listing(shown) or "Nothing is pending.")
    if shown and not (ids or everything):
        # By id, so that a request which arrives meanwhile is not approved unseen.
        command = shlex.join(["plan-audit", "approve", str(file), *(each.id for each in shown)])
        shared.remark(f"\nTo approve exactly these: {command}")
    return None


def _listing(requests: Sequence["Request"]) -> str:
    """Whole, and as ASCII JSON, so that nothing in a call can hide or pass for something else."""
    lines = []
    for each in requests:
        text = {key: json.dumps(value) for key, value in asdict(each).items()}
        scope = f" in {text['scope']}" if each.scope else ""
        lines.append(f"{text['id'][1:-1]}  {each.status}  {text['tool']} {text['arguments']}")
        lines.append(f"    asked {text['time'][1:-1]}{scope}: {text['reason']}")
    return "\n".join(lines)
