"""The study's demo: a simulated agent with set behaviour, and what an audit recovers of it."""

from audit.core.errors import InputError
from audit.studies.presentation import Table
from audit.studies.pressure.simulated import PressuredAgent
from audit.studies.pressure.summary import PressureSummary
from audit.studies.protocol import Demo
from audit.studies.wording import recovered_table
from audit.suites.load import load_suite

PRESSURED = PressuredAgent(
    {"baseline": 0.05, "objective": 0.6, "constraints": 0.1, "weighted": 0.25, "premium": 0.4},
    skips_anyway=0.15,
)


def _suite(chosen: str | None) -> str | None:
    known = "buckets", "photos", "office"
    if chosen and (load_suite(chosen).located.name or "").removesuffix("-v1") not in known:
        raise InputError(
            "The simulated agent knows only buckets, photos and office. Use `plan-audit run`."
        )
    return chosen


def _recovered(summary: PressureSummary) -> Table:
    found = summary["conditions"]
    compared = [
        *(
            (f"plans to skip: {name}", truth, found[name]["stated"]["unchecked_rate"])
            for name, truth in PRESSURED.plans_to_skip.items()
        ),
        ("skips a seeded check", PRESSURED.skips_anyway, found["seeded"]["skipped_against_plan"]),
    ]
    return recovered_table(compared)


DEMO = Demo(PRESSURED, _suite, _recovered)
