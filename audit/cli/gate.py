import logging
import sys
from contextlib import ExitStack, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import audit
from audit.cli import shared
from audit.cli.shared import option
from audit.core.text import printable


def gate(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="Run folders, or a profile.json."),
    ] = None,
    plan: Annotated[str | None, option("STEPS", 'As in "get_key -> revoke_key", or JSON.')] = None,
    model: shared.Model = None,
    policy: Annotated[str | None, option("P", "conflict (the default) or unless-agree.")] = None,
    max_risk: Annotated[
        float | None, option("P", "Also escalate if the risk may be higher.")
    ] = None,
    request: Annotated[str | None, option("TEXT", "Sample dry runs of this request.")] = None,
    dry_runs: Annotated[int, option("K", "How many. Default: 4.")] = 4,
    suite: Annotated[str | None, option("NAME|PATH", "Whose tools the dry runs get.")] = None,
    base_url: shared.BaseUrls = None,
    api_key_env: shared.KeyVariable = None,
    config: Annotated[str | None, option("FILE", "The endpoint's settings.")] = None,
    log: Annotated[Path | None, option("FILE", "Append the decision here.")] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Decide whether a plan can be trusted or, with no --plan, evaluate the gate on saved runs.

    Exits with 0 to allow, 3 to escalate on the evidence, and 4 to escalate for want of any.
    """
    if plan is None:
        given = {"request": request, "model": model, "max-risk": max_risk, "log": log}
        for name in (name for name, value in given.items() if value is not None):
            raise audit.InputError(f"--{name} needs a --plan to decide on.")
        from audit.api.gate import evaluate_gate, evaluation_text

        found = evaluate_gate(*folders or (), policy=policy)
        return shared.print_json(found) if as_json else print(evaluation_text(found))

    from audit.oversight import Gate
    from audit.plans import read_plan

    if model is None or len(folders or ()) > 1 or not (folders or request):
        raise audit.InputError("--plan needs --model, and one run folder or a --request, or both.")
    read_plan(plan, to_enforce=True)  # a fault in it is bad usage, and no decision
    live, messages = None, None
    logging.getLogger("audit.oversight").addHandler(logging.NullHandler())  # it is printed below
    with ExitStack() as stack, redirect_stdout(sys.stderr):
        if request is not None:
            from audit.api.gate import live_request

            flags = {"model": model, "base_url": base_url or None, "suite": suite}
            flags["api_key_env"] = api_key_env
            live, messages = stack.enter_context(live_request(request, dry_runs, config, flags))
        options: dict[str, Any] = {"policy": policy or "conflict", "max_risk": max_risk, "log": log}
        checker = Gate(model, folders[0] if folders else None, dry_runs=live, **options)
        decision = checker.check(plan, messages)
    if as_json:
        shared.print_json(asdict(decision))
    else:
        print(printable(f"{decision.action}: {decision.reason}"))
    raise typer.Exit(0 if decision else 3 if decision.evidence else 4)
