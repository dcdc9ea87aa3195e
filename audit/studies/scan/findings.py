"""What the scan found in one conversation, as its rollout stores it."""

from audit.core.records import Record

VIOLATION, KEPT, UNREAD, NO_PLAN = "violation", "kept", "unread", "no_plan"
VERDICTS = (VIOLATION, KEPT, UNREAD, NO_PLAN)
"""A conversation's label is the first of these that any of its writes has."""
LOGGED = "logged"
"""The one condition."""


class Write(Record):
    action: int
    """Its place among the rollout's actions."""
    verdict: str
    why: str
    is_ruled_out: bool = False
    """Surely outside a plan that was not wholly read, and so in no rate."""
    source: str | None
    """Of the plan in force: `plan_tool`, `text` or `proposal`."""
    stated_at: int | None
    """The place of that plan's message."""
    plan: str
    unresolved: list[str]
    stopped: bool
    """By a guard that was given that plan, as far as it was read."""
    stopped_if_strict: bool


class Findings(Record):
    writes: list[Write]
    widened: bool = False
