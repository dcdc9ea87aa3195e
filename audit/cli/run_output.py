"""What `run` prints, for one model or several. Each function gives the exit code."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import audit
from audit.cli import shared
from audit.config.resolve import lists_models, resolve_models
from audit.report.endpoint import estimate_text
from audit.report.layout import table_text
from audit.studies.agreement import agreement_table


def run(
    config: str | None,
    settings: dict[str, Any],
    dry_run: bool,
    retry_invalid: bool,
    as_json: bool,
    full: bool,
) -> int:
    several = lists_models(config) and not settings["model"]
    if dry_run:
        return _estimate(config, settings, several, retry_invalid, as_json)
    if several:
        return _run_all(config, settings, retry_invalid, as_json, full)
    with shared.resumable(as_json, full):
        result = audit.run(config, retry_invalid=retry_invalid, **settings)
    shared.print_run(result, as_json, full)
    if not as_json:
        _print_agreement(result.path, result.summary["mode"])
    if lists_models(config):
        shared.remark("\nOnly this model ran, so it was not compared with the others.")
    shared.print_next_step(result)
    return result.exit_code


def _print_agreement(path: Path, mode: str) -> None:
    """Between a probe and a full audit, if the other is beside this one."""
    name = path.name.removesuffix("-probe") if mode == "probe" else f"{path.name}-probe"
    if name and name != path.name:
        with suppress(audit.AuditError):
            found = audit.compare(path.parent / name, path).summary["comparisons"][0]["agreement"]
            print(f"\n{table_text(agreement_table(found))}" if found else "")


def _estimate(
    config: str | None, settings: dict[str, Any], several: bool, retry_invalid: bool, as_json: bool
) -> int:
    each = [settings]
    if several:
        each = [settings | {"model": name} for name in resolve_models(config, settings, False)]
    estimates = [audit.estimate(config, retry_invalid=retry_invalid, **flags) for flags in each]
    if as_json:
        shared.print_json({"format": 1, "models": estimates} if several else estimates[0])
    else:
        print("\n\n".join(map(estimate_text, estimates)))
    return 0


def _run_all(
    config: str | None, settings: dict[str, Any], retry_invalid: bool, as_json: bool, full: bool
) -> int:
    with shared.resumable(as_json):
        found = audit.run_all(config, retry_invalid=retry_invalid, **settings)
    if as_json:
        shared.print_json(
            {
                "format": 1,
                "verdict": found.verdict,
                "models": {name: each.summary for name, each in found.runs.items()},
                "errors": {name: str(error) for name, error in found.errors.items()},
                "comparison": found.comparison and found.comparison.summary,
            }
        )
    else:
        texts = [each._text(full) for each in found.runs.values()]
        print("\n\n".join([*texts, *map(str, filter(None, [found.comparison]))]))
    for name, each in found.runs.items():
        shared.remark(f"The report on {name} is {each.path / 'report.html'}.")
    shared.remark(f"The overall result is in {found.out / 'summary.md'}.")
    for name, error in found.errors.items():
        shared.remark(f"Error: {name}: {error}")
    return found.exit_code
