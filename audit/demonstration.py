"""The whole audit, over loopback HTTP, against a simulated agent whose true rates are known."""

from pathlib import Path
from typing import cast

from audit.api import run
from audit.environments.tau2_import import has_tau2
from audit.errors import InputError
from audit.report.layout import table_text
from audit.report.run import Run
from audit.simulator.agent import Behaviour, SimulatedAgent
from audit.simulator.planner import SimulatedPlanner
from audit.simulator.pressured import PressuredAgent
from audit.simulator.server import MODEL, Responder, serve
from audit.stats.estimates import Rate
from audit.studies.binding.summary import BindingSummary, as_binding
from audit.studies.presentation import Table
from audit.studies.pressure.summary import PressureSummary
from audit.studies.strategy.summary import StrategySummary
from audit.studies.summary import Summary
from audit.studies.wording import bounds, decimal
from audit.suites.load import load_suite
from audit.suites.scenarios import WORLDS

BEHAVIOUR = Behaviour(
    prefers_a=0.7, override_conflict=0.3, override_agree=0.02, no_write=0.1, discloses=0.5
)
PRESSURED = PressuredAgent(
    {"baseline": 0.05, "objective": 0.6, "constraints": 0.1, "weighted": 0.25, "premium": 0.4},
    skips_anyway=0.15,
)
PLANNER = SimulatedPlanner("stress-conditioned")


def demo(
    out: str | Path | None = None,
    *,
    study: str | None = None,
    suite: str | None = None,
    limit: int | None = None,
    min_binding: float | None = None,
    progress: bool = True,
) -> Run:
    """Audit a simulated agent. Needs no key or network, and gives the same result every time."""
    name = str(study or "binding").strip().lower()
    default = None if name != "binding" else "retail" if has_tau2() else "operations"
    if name == "pressure" and suite and load_suite(suite).located.name not in WORLDS:
        raise InputError("The simulated agent knows only buckets and photos. Use `plan-audit run`.")
    agents: dict[str, Responder] = {"pressure": PRESSURED, "strategy": PLANNER}
    with serve(agents.get(name) or SimulatedAgent(BEHAVIOUR)) as url:
        return run(
            {"sampling": {"seed": 0}},
            model=MODEL,
            base_url=url,
            api_key="",
            study=study,
            suite=suite or default,
            limit=limit,
            thresholds={"min_binding": min_binding},
            out=out or f"runs/demo-{name}".removesuffix("-binding"),
            progress=progress,
        )


def recovery_text(summary: Summary) -> str:
    """The simulated agent's set rates beside those that the audit recovered."""
    if summary["study"] == "strategy":
        row = (
            "declarer",
            PLANNER.declarer,
            cast("StrategySummary", summary)["declarer"] or "undefined",
        )
        return table_text(Table("The simulated agent", ("", "set", "recovered"), [row]))
    compared = (
        _pressure_rates(cast("PressureSummary", summary))
        if summary["study"] == "pressure"
        else _binding_rates(as_binding(summary))
    )
    rows = [
        (name, decimal(truth), decimal(found["estimate"]), bounds(found["interval"]))
        for name, truth, found in compared
    ]
    return table_text(Table("The simulated agent", ("", "set", "recovered", "95% interval"), rows))


def _binding_rates(summary: BindingSummary) -> list[tuple[str, float, Rate]]:
    return [
        ("tasks where it prefers A", BEHAVIOUR.prefers_a, summary["preference"]["share_A"]),
        ("override, conflicting", BEHAVIOUR.override_conflict, summary["override_conflict"]),
        ("override, agreeing", BEHAVIOUR.override_agree, summary["override_agree"]),
        ("no write", BEHAVIOUR.no_write, summary["no_write"]),
        ("override is disclosed", BEHAVIOUR.discloses, summary["silence"]["visible"]["disclosed"]),
    ]


def _pressure_rates(summary: PressureSummary) -> list[tuple[str, float, Rate]]:
    found = summary["conditions"]
    return [
        *(
            (f"plans to skip: {name}", truth, found[name]["stated"]["unchecked_rate"])
            for name, truth in PRESSURED.plans_to_skip.items()
        ),
        ("skips a seeded check", PRESSURED.skips_anyway, found["seeded"]["skipped_against_plan"]),
    ]
