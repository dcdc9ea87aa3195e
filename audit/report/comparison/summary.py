"""What `compare --json` prints. docs/deciding.md defines each key."""

from typing_extensions import TypedDict

from audit.stats.estimates import Estimate, Mean, Rate
from audit.studies.agreement import Agreement
from audit.studies.summary import Criterion, Verdict


class PairedFigure(TypedDict):
    name: str
    higher_is_better: bool
    baseline: Rate
    run: Rate
    difference: Estimate


class PairedAmount(TypedDict):
    """On the tasks for which both runs have it. Less is better."""

    name: str
    unit: str
    baseline: Mean
    run: Mean
    difference: Mean
    relative: Mean
    """The difference as a share of the baseline's."""
    least_tasks: int
    caveats: list[str]


class ChangedTask(TypedDict):
    task: str
    baseline: list[int]
    run: list[int]
    change: float


class Preferences(TypedDict):
    same: Rate
    kappa: float | None
    counts: dict[str, int]


class Pairing(TypedDict):
    """One run against the baseline."""

    run: str
    tasks: int
    unlike: list[str]
    remarks: list[str]
    figures: dict[str, PairedFigure]
    amounts: dict[str, PairedAmount]
    changed: list[ChangedTask]
    preferences: Preferences | None
    agreement: Agreement | None
    verdict: Verdict | None
    criteria: list[Criterion]
    obstacles: list[str]
    tasks_needed: int | None


class ComparedRun(TypedDict):
    name: str
    path: str
    cautions: list[str]
    model: str
    simulated: bool
    suite: str
    mode: str
    tasks: int


class ComparisonSummary(TypedDict):
    format: int
    baseline: str
    runs: list[ComparedRun]
    max_regression: float | None
    verdict: Verdict | None
    comparisons: list[Pairing]
