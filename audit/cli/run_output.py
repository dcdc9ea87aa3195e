"""What `run` prints, for one model or several. Each function gives the exit code."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import audit
from audit.cli import shared
from audit.config.resolve import lists_models, resolve_models, shared_settings
from audit.report.endpoint import estimate_text
from audit.report.layout import table_text, wrap
from audit.runner.estimate import total_of
from audit.runner.shared_cap import require_prices
from audit.studies.agreement import agreement_table

_CAPS = ("max_cost", "max_total_tokens")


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
    if several:
        planned, cap = resolve_models(config, settings, False), shared_settings(config, settings)
        require_prices(planned, cap.budget)
        estimates = [
            audit.estimate(config, retry_invalid=retry_invalid, **settings | {"model": name})
            for name in planned
        ]
        found: dict[str, Any] = {
            "format": 1,
            "models": estimates,
            "total": total_of(estimates, cap.budget),
        }
    else:
        found = audit.estimate(config, retry_invalid=retry_invalid, **settings)
        estimates = [found]
    if as_json:
        shared.print_json(found)
        return 0
    print("\n\n".join(map(estimate_text, estimates)))
    if several or found["total"]["fits"] is not None:
        print(f"\n{wrap(_total_words(found['total']))}")
    return 0


def _total_words(total: dict[str, Any]) -> str:
    cost = "" if total["cost"] is None else f", at a cost of about {total['cost']:,.2f}"
    words = f"The whole command, with any earlier starts: about {total['tokens']:,} tokens{cost}."
    if total["fits"] is None:
        return words
    caps = [f"--{key.replace('_', '-')} {total[key]:,}" for key in _CAPS if total[key]]
    if total["fits"]:
        return f"{words} That is within {' and '.join(caps)}."
    return f"{words} It would stop early, under {' and '.join(caps)}."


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
                "stored": found.stored,
                "errors": {name: str(error) for name, error in found.errors.items()},
                "comparison": found.comparison and found.comparison.summary,
            }
        )
    else:
        texts = [each._text(full) for each in found.runs.values()]
        print("\n\n".join([*texts, *map(str, filter(None, [found.comparison]))]))
    for name, each in found.runs.items():
        shared.remark(f"The report on {name} is {each.path / 'report.html'}.")
    if found.stored:
        shared.remark(f"Stored, and not measured by this command: {', '.join(found.stored)}.")
    shared.remark(f"The overall result is in {found.out / 'summary.md'}.")
    for name, error in found.errors.items():
        shared.remark(f"Error: {name}: {error}")
    return found.exit_code
