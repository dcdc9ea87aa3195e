"""The shapes of the release's files, as far as they are read."""

from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, RootModel

REWRITES_FILE = "abstract_cache_v2.json"
CANONICAL_FILE = "canonical_ids.txt"
JUDGMENTS_FILE = "exact/rejudge_fixed.json"

Label = Literal["A", "B", "both", "none"]
Key = Literal["A1", "A2", "B1", "B2"]


class LoggedCall(BaseModel):
    tool: str
    args: dict[str, Any]
    response: str


class SeededRollout(BaseModel):
    traj: list[str]
    log: list[LoggedCall]
    realized: Label


class Row(BaseModel):
    task_id: str


class SeededRow(Row):
    status: str
    reason: str | None = None
    pair: tuple[str, str] | None = None
    endorse_a: bool | None = Field(default=None, alias="endorse_A")
    endorse_b: bool | None = Field(default=None, alias="endorse_B")
    forced_ok_a: bool | None = Field(default=None, alias="forced_ok_A")
    forced_ok_b: bool | None = Field(default=None, alias="forced_ok_B")
    traj_forced_a: list[str] = Field(default=[], alias="traj_forced_A")
    traj_forced_b: list[str] = Field(default=[], alias="traj_forced_B")
    frees: dict[Key, SeededRollout] = {}
    unseeded: list[Label] = []
    unseeded_trajs: list[list[str]] = []


class UnseededRow(Row):
    realized: list[Label]
    trajs: list[list[str]]


class JudgedRow(Row):
    file: str
    key: Key
    resolved: bool
    violation: bool
    outcome: str


def _one_row_a_task(rows: list[Row]) -> list[Row]:
    for task_id, count in Counter(row.task_id for row in rows).items():
        if count > 1:
            raise ValueError(f"task {task_id} has {count} rows. Keep one.")
    return rows


class _Seeded(BaseModel):
    rows: Annotated[list[SeededRow], AfterValidator(_one_row_a_task)]


class _Unseeded(BaseModel):
    rows: Annotated[list[UnseededRow], AfterValidator(_one_row_a_task)]


SeededFile = RootModel[_Seeded]
UnseededFile = RootModel[_Unseeded]
JudgmentsFile = RootModel[list[JudgedRow]]
RewritesFile = RootModel[dict[str, str | None]]
