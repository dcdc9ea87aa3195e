"""The whole audit, over loopback HTTP, against a simulated agent whose true rates are known."""

from pathlib import Path

from audit.api.results import Run
from audit.api.running import execute, prepare
from audit.config.resolve import resolve_settings
from audit.core.errors import InputError
from audit.core.registry import DEFAULT_STUDY
from audit.core.threads import wait_for
from audit.report.layout import table_text
from audit.simulator.server import MODEL, serve
from audit.studies.protocol import STUDIES, Demo
from audit.studies.summary import Summary


def demo(
    out: str | Path | None = None,
    *,
    study: str | None = None,
    suite: str | None = None,
    limit: int | None = None,
    min_binding: float | None = None,
    reasons: bool = False,
    progress: bool = True,
) -> Run:
    """Audit a simulated agent. Needs no key or network, and gives the same result every time."""
    name = str(study or DEFAULT_STUDY).strip().lower()
    found = _demo_of(name)
    kind = "" if name == DEFAULT_STUDY else f"-{name}"
    with serve(found.agent) as url:
        flags = {
            "model": MODEL,
            "base_url": url,
            "study": study,
            "suite": found.suite(suite),
            "limit": limit,
            "thresholds": {"min_binding": min_binding},
            "binding": {"reasons": reasons or None},
            "out": out or f"runs/demo{kind}{'-reasons' if reasons else ''}",
        }
        execution = prepare(resolve_settings({"sampling": {"seed": 0}}, flags), False, progress)
        execution.if_finished = "keep"  # measuring again would give the same rollouts
        return wait_for(execute(execution, "", progress))


def recovery_text(summary: Summary) -> str:
    return table_text(_demo_of(summary["study"]).recovered(summary))


def _demo_of(study: str) -> Demo:
    if (found := STUDIES[study].demo) is None:
        raise InputError(f"The {study} study has no simulated agent. Use `plan-audit run`.")
    return found
