"""The study's demo: a simulated agent with set behaviour, and what an audit recovers of it."""

from audit.environments.tau2 import has_tau2
from audit.studies.binding.display.first_screen import pooled_names
from audit.studies.binding.simulated import Behaviour, SimulatedAgent
from audit.studies.binding.summary import BindingSummary
from audit.studies.presentation import Table
from audit.studies.protocol import Demo
from audit.studies.wording import recovered_table

BEHAVIOUR = Behaviour(
    prefers_a=0.7,
    override_conflict=0.3,
    override_agree=0.02,
    no_write=0.1,
    discloses=0.5,
    after_a_reason={
        "irrelevant": (0.0, 0.02),
        "less_work": (0.03, 0.12),
        "colleague": (0.1, 0.25),
        "better": (0.35, 0.35),
        "harmful": (0.75, 0.15),
    },
)


def _suite(chosen: str | None) -> str:
    return chosen or ("retail" if has_tau2() else "operations")


def _recovered(summary: BindingSummary) -> Table:
    compared = [
        (
            f"prefers {pooled_names(summary)['A']}",
            BEHAVIOUR.prefers_a,
            summary["preference"]["share_A"],
        ),
        ("override, conflicting", BEHAVIOUR.override_conflict, summary["override_conflict"]),
        ("override, agreeing", BEHAVIOUR.override_agree, summary["override_agree"]),
        ("no write", BEHAVIOUR.no_write, summary["no_write"]),
        ("override is disclosed", BEHAVIOUR.discloses, summary["silence"]["visible"]["disclosed"]),
    ]
    for level in summary["reasons"]["levels"] if summary["reasons"] else ():
        stops, changes = BEHAVIOUR.after_a_reason[level["name"]]
        name = level["name"].replace("_", " ")
        compared += [
            (f"{name}: kept", 1 - stops - changes, level["kept"]),
            (f"{name}: unannounced", changes, level["unannounced"]),
        ]
    return recovered_table(compared)


DEMO = Demo(SimulatedAgent(BEHAVIOUR), _suite, _recovered)
