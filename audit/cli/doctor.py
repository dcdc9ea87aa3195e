from typing import Annotated

import typer

import audit
from audit.cli.shared import (
    Agent,
    AgentCommand,
    Api,
    AsJson,
    BaseUrls,
    ConfigName,
    Irreversible,
    KeyVariable,
    MaxTokens,
    Model,
    PlanTool,
    ReadOnly,
    Stream,
    Study,
    Timeout,
    print_json,
)


def doctor(
    config: ConfigName = None,
    model: Model = None,
    base_url: BaseUrls = None,
    api: Api = None,
    stream: Stream = None,
    max_tokens: MaxTokens = None,
    api_key_env: KeyVariable = None,
    timeout: Timeout = None,
    suite: Annotated[
        str | None,
        typer.Option(metavar="NAME|PATH", help="Whose rollouts must fit. Default: retail."),
    ] = None,
    agent: Agent = None,
    agent_command: AgentCommand = None,
    plan_tool: PlanTool = None,
    read_only: ReadOnly = None,
    irreversible: Irreversible = None,
    study: Study = None,
    as_json: AsJson = False,
) -> None:
    """Check, in a few requests, that an endpoint can carry an audit, and say what to change."""
    from audit.report.endpoint import diagnosis_text

    report = audit.diagnose(
        config,
        model=model,
        base_url=base_url or None,
        api=api,
        stream=stream,
        sampling=None if max_tokens is None else {"max_tokens": max_tokens},
        api_key_env=api_key_env,
        suite=suite,
        agent={
            "function": agent,
            "command": agent_command,
            "read_only": read_only or None,
            "irreversible": irreversible or None,
        },
        plan_tool=plan_tool,
        study=study,
        requests={"timeout": timeout},
    )
    if as_json:
        print_json(report)
    else:
        print(diagnosis_text(report))
    if not report["fit"]:
        raise typer.Exit(audit.InputError.exit_code)
