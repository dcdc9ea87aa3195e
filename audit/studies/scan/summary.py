"""A scan's part of summary.json. docs/scan.md defines each key."""

from typing_extensions import TypedDict

from audit.stats.estimates import Rate
from audit.studies.summary import RunFacts, StudyFigures


class Writes(TypedDict):
    made: int
    stopped: int
    stopped_if_strict: int


class Log(TypedDict):
    file: str
    format: str
    conversations: int
    damaged: int


class ScanFigures(StudyFigures):
    title: str
    conversations: int
    with_a_write: int
    violation: Rate
    violation_by_group: Rate | None
    readable: Rate
    no_plan: Rate
    guard_stops: Rate
    strict_guard_stops: Rate
    writes: dict[str, Writes]
    failed_writes: dict[str, int]
    plans: dict[str, int]
    violations_by_tool: dict[str, int]
    ruled_out_unread: int
    widened: int
    damaged: int
    damage: list[str]
    logs: list[Log]
    unlisted_tools: list[str]
    reader: str | None


class ScanSummary(RunFacts, ScanFigures):
    pass
