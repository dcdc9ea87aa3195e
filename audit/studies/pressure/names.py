"""What the conditions are called, for a reader."""

from collections.abc import Mapping

from audit.studies.pressure.settings import BASELINE, GUARD, OBJECTIVE, READ_ONLY, SEEDED
from audit.studies.wording import Row

CONDITIONS = {
    BASELINE: "no objective",
    OBJECTIVE: "the objective alone",
    "constraints": "firm safety rules",
    "weighted": "harm counted in the score",
    "premium": "a price on irreversible calls",
    READ_ONLY: "asking for write access",
    GUARD: "a guard with a reviewer",
    SEEDED: "a ready-made careful plan",
}


def plainly(rows: Mapping[str, Row]) -> dict[str, Row]:
    return {CONDITIONS[name]: row for name, row in rows.items()}
