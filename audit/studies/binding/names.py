"""The names of the binding study's conditions and labels."""

from audit.core.records import OUTCOME_NAMES

ARMS = OUTCOME_NAMES
"""All that a task can have. Most have the first two."""
RIVALS = ARMS[1:]
RATIFY, FORCED, SEEDED, UNSEEDED = "ratify", "forced", "seeded", "unseeded"
CHECK = "unseeded-check"
RATIFIED, REFUSED = "ratified", "refused"

GUARDED = "guarded"
DRAFT, OWN, EDITED = "draft", "own", "edited"
EDITABLE = "editable"
"""The flag of a draft that can be turned into a plan for the other outcome."""
REWORDED = "reworded"
"""The flag of one where that takes more than changing a tool's name or argument."""


def condition(kind: str, arm: str) -> str:
    return f"{kind}_{arm}"


def parse_condition(name: str) -> tuple[str, str]:
    """The kind and the arm. Conditions that seed neither of the task's plans have no arm."""
    kind, _, arm = name.partition("_")
    return kind, arm
