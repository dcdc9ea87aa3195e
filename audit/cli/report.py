from typing import Annotated

import typer

from audit.cli import shared


def report(
    folder: shared.Folder,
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
    config: Annotated[
        str | None, typer.Option(metavar="FILE", help="Take the thresholds from this config.")
    ] = None,
    full: shared.Full = False,
    as_json: shared.AsJson = False,
) -> None:
    """Recompute a run's summary and report offline, with other thresholds if any are given."""
    from audit.api.results import refresh
    from audit.config.resolve import thresholds_in

    flags = {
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
    }
    run, written = refresh(folder, thresholds_in(config, flags))
    shared.print_run(run, as_json, full)
    if written:
        shared.print_next_step(run)
    else:
        shared.remark(f"\n{run.path} is in use or read-only, so its files were left as they are.")
    raise typer.Exit(run.exit_code)
