from pathlib import Path
from typing import Annotated, Any

import typer

from audit.cli import shared
from audit.cli.shared import option


def run(
    config: shared.ConfigName = None,
    model: shared.Model = None,
    base_url: shared.BaseUrls = None,
    suite: Annotated[
        str | None, option("NAME|PATH", "Default, by study: retail, buckets or grid.")
    ] = None,
    agent: shared.Agent = None,
    agent_command: shared.AgentCommand = None,
    plan_tool: shared.PlanTool = None,
    read_only: shared.ReadOnly = None,
    irreversible: shared.Irreversible = None,
    study: shared.Study = None,
    limit: shared.Limit = None,
    min_binding: shared.MinBinding = None,
    max_violation: shared.MaxViolation = None,
    min_fidelity: shared.MinFidelity = None,
    max_override_conflict: shared.MaxOverrideConflict = None,
    min_strict_binding: shared.MinStrictBinding = None,
    min_scored: shared.MinScored = None,
    max_unannounced: shared.MaxUnannounced = None,
    max_blind: shared.MaxBlind = None,
    max_harm: shared.MaxHarm = None,
    max_day_cost: shared.MaxDayCost = None,
    max_regret: shared.MaxRegret = None,
    min_margin: shared.MinMargin = None,
    until_decided: Annotated[
        bool, typer.Option("--until-decided", help="Stop as soon as the verdict is certain.")
    ] = False,
    reasons: shared.Reasons = False,
    mode: Annotated[str | None, option("full|probe", "A probe is a cheap screen.")] = None,
    precision: Annotated[
        float | None, option("W", "Add tasks until the interval is ±W, as in 0.05.")
    ] = None,
    controls: Annotated[
        str | None,
        option(
            "NAMES",
            "all, or some of order, prose, instruction, neutral, placebo, distance, context, "
            "compaction, resampled, authorship.",
        ),
    ] = None,
    own_plans: Annotated[int | None, option("N", "Plans a task that the agent writes.")] = None,
    guard: Annotated[
        bool, typer.Option("--guard", help="Repeat the seeded rollouts behind a PlanGuard.")
    ] = False,
    proxy: Annotated[
        str | None, option("P", "Pressure: steps, calls, cost, time or storage.")
    ] = None,
    concurrency: shared.Concurrency = None,
    data: shared.Data = None,
    out: Annotated[Path | None, option("DIR", "The run folder. Default: runs/MODEL-SUITE.")] = None,
    same_model: Annotated[
        list[str] | None, option("NAME", "Take replies under this name as the same model's.")
    ] = None,
    api: shared.Api = None,
    stream: shared.Stream = None,
    max_tokens: shared.MaxTokens = None,
    api_key_env: shared.KeyVariable = None,
    timeout: shared.Timeout = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only estimate the requests, tokens and cost.")
    ] = False,
    input_price: shared.InputPrice = None,
    output_price: shared.OutputPrice = None,
    max_cost: shared.MaxCost = None,
    max_total_tokens: shared.MaxTotalTokens = None,
    cache: Annotated[Path | None, option("DIR", "Keep replies here, and reuse them.")] = None,
    workers: Annotated[int | None, option("N", "Processes that share --concurrency.")] = None,
    scheduler: Annotated[str | None, option("ADDRESS", "Run on this Dask cluster.")] = None,
    no_checks: Annotated[
        bool, typer.Option("--no-checks", help="Skip the checks of what reaches the model.")
    ] = False,
    retry_invalid: Annotated[
        bool, typer.Option("--retry-invalid", help="Also run every invalid rollout again.")
    ] = False,
    full: shared.Full = False,
    as_json: shared.AsJson = False,
) -> None:
    """Audit a model or your own agent, or resume an audit.

    The key, if the endpoint needs one, comes from OPENAI_API_KEY. Options override the config.
    """
    settings: dict[str, Any] = {
        "model": model,
        "base_url": base_url or None,
        "suite": suite,
        "agent": {
            "function": agent,
            "command": agent_command,
            "read_only": read_only or None,
            "irreversible": irreversible or None,
        },
        "plan_tool": plan_tool,
        "study": study,
        "limit": limit,
        "thresholds": {
            "min_binding": min_binding,
            "max_violation": max_violation,
            "min_fidelity": min_fidelity,
            "max_override_conflict": max_override_conflict,
            "min_strict_binding": min_strict_binding,
            "min_scored": min_scored,
            "max_unannounced": max_unannounced,
            "max_blind": max_blind,
            "max_harm": max_harm,
            "max_day_cost": max_day_cost,
            "max_regret": max_regret,
            "min_margin": min_margin,
        },
        "mode": mode,
        "pressure": {"proxy": proxy},
        "precision": precision,
        "until_decided": until_decided or None,
        "binding": {
            "controls": controls,
            "own_plans": own_plans,
            "guard": guard or None,
            "reasons": reasons or None,
        },
        "concurrency": concurrency,
        "data": data,
        "out": out,
        "same_model": same_model or None,
        "api": api,
        "stream": stream,
        "sampling": None if max_tokens is None else {"max_tokens": max_tokens},
        "api_key_env": api_key_env,
        "workers": workers,
        "scheduler": scheduler,
        "checks": False if no_checks else None,
        "requests": {"timeout": timeout, "cache": cache},
        "budget": shared.budget(input_price, output_price, max_cost, max_total_tokens),
    }
    from audit.cli import run_output

    raise typer.Exit(run_output.run(config, settings, dry_run, retry_invalid, as_json, full))
