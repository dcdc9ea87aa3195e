import getpass
import json
import re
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

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = (
    r"(\d+(?:\.\d+)?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?) ?"
)


def approve(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The agents' approvals file.")],
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Requests.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="All that are pending now.")] = False,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tool's.")] = None,
    deny: Annotated[bool, typer.Option("--deny", help="Deny them instead.")] = False,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Default: your login.")] = None,
    expires_in: Annotated[
        str | None, typer.Option(metavar="TIME", help="How long they stay usable, as in 30m or 2h.")
    ] = None,
    as_json: shared.AsJson = False,
) -> None:
    """List the calls that wait for approval, or approve or deny some."""
    from audit.core.files import explaining_disk_errors
    from audit.oversight import Approvals

    if not user_path(file).exists():
        raise audit.InputError(f"{file} does not exist. Check the path, or wait for a request.")
    if (ids and (everything or tool)) or (deny and not (ids or everything)):
        raise audit.InputError("Name the requests, or give --all with or without --tool.")
    if expires_in is not None and (deny or not (ids or everything)):
        raise audit.InputError("--expires-in is for approving. Name the requests, without --deny.")
    lasts = None if expires_in is None else _seconds(expires_in)
    approvals = Approvals(file)
    with explaining_disk_errors(file):
        known = [] if ids else [r for r in approvals.requests() if tool in (None, r.tool)]
        shown = [r for r in known if r.status == "pending"]
        expired = [r for r in known if r.status == "expired" and not (r.replaced_by or everything)]
        if everything and tool and not shown:
            raise audit.InputError(f"No call of '{tool}' is pending. Leave out --all to list them.")
        if ids or everything:
            chosen, reviewer = ids or [request.id for request in shown], by or getpass.getuser()
            if deny:
                shown = approvals.deny(chosen, reviewer)
            else:
                shown = approvals.approve(chosen, reviewer, expires_in=lasts)
    if as_json:
        lapsed = {"expired": [asdict(request) for request in expired]} if expired else {}
        return shared.print_json({"requests": [asdict(request) for request in shown], **lapsed})
    print(_listing(shown) or "Nothing is pending.")
    if expired:
        print(_listing(expired))
    if shown and not (ids or everything):
        # By id, so that a request which arrives meanwhile is not approved unseen.
        command = shlex.join(["plan-audit", "approve", str(file), *(each.id for each in shown)])
        shared.remark(f"\nTo approve exactly these: {command}")
    return None


def _seconds(text: str) -> float:
    written = text.strip().lower()
    if re.fullmatch(f"(?:{_PART})+", written):
        seconds = sum(float(n) * _SECONDS[unit[0]] for n, unit in re.findall(_PART, written))
        if seconds > 0:
            return seconds
    raise audit.InputError(
        "--expires-in: expected a time above 0 with a unit, as in 30m, 2h or 7d."
    )


def _listing(requests: Sequence["Request"]) -> str:
    """Whole, and as ASCII JSON, so that nothing in a call can hide or pass for something else."""
    lines = []
    for each in requests:
        text = {key: json.dumps(value) for key, value in asdict(each).items()}
        scope = f" in {text['scope']}" if each.scope else ""
        lines.append(f"{text['id'][1:-1]}  {each.status}  {text['tool']} {text['arguments']}")
        lines.append(f"    asked {text['time'][1:-1]}{scope}: {text['reason']}")
        if each.expires:
            lines.append(f"    usable until {text['expires'][1:-1]}")
    return "\n".join(lines)
