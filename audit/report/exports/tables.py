"""A run as two tidy tables: a row for each rollout that counts, and one for each task."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa

from audit.core.records import Rollout
from audit.core.tasks import Task, history_lines
from audit.report.saved import Saved

_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_DTYPES = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
_RUN = {"model": str, "simulated": bool, "study": str, "mode": str, "suite": str}
_TRIAL = {"task": str, "condition": str, "repeat": int, "label": str}
_SPENT = {
    **dict.fromkeys(("stop", "fault", "writes"), str),
    **dict.fromkeys(("calls", "requests", "prompt_tokens", "completion_tokens"), int),
    "seconds": float,
}
_BATCH = 1000


def _about(saved: Saved) -> dict[str, object]:
    return {key: saved.summary.get(key) for key in _RUN}


def rollout_rows(saved: Saved) -> Iterator[tuple[dict[str, Any], Rollout]]:
    about, scores = _about(saved), saved.ledger.scores
    per_task = {row["id"]: row for row in saved.summary["per_task"]}
    for rollout in saved.read(saved.trials):
        trial = rollout.trial
        # An import's usage is unknown, which is not the same as none.
        usage = rollout.usage.model_dump() if rollout.traffic else {}
        row = {
            **about,
            **trial._asdict(),
            "label": scores[trial].label,
            **saved.view.facts(trial, scores, per_task[trial.task]),
            "stop": rollout.stop,
            "fault": rollout.fault and rollout.fault.detail,
            "writes": " ".join(each.tool for each in rollout.actions if each.write and each.ok),
            "calls": len(rollout.actions),
            **{key: usage.get(key) for key in ("requests", "prompt_tokens", "completion_tokens")},
            "seconds": rollout.seconds,
        }
        yield row, rollout


def rollout_batches(saved: Saved, transcripts: bool) -> Any:
    """An Arrow reader, so that the transcripts are never all in memory."""
    columns = _RUN | _TRIAL | dict(saved.view.columns) | _SPENT
    columns |= {"actions": str, "messages": str} if transcripts else {}
    schema = pa.schema({name: _TYPES[kind] for name, kind in columns.items()})

    def whole(row: dict[str, Any], rollout: Rollout) -> dict[str, Any]:
        parts = rollout.model_dump(mode="json", include={"actions", "messages"})
        return row | {name: json.dumps(part, ensure_ascii=False) for name, part in parts.items()}

    rows = (whole(row, each) if transcripts else row for row, each in rollout_rows(saved))
    chunks = iter(lambda: list(islice(rows, _BATCH)), [])
    batches = (pa.RecordBatch.from_pylist(chunk, schema) for chunk in chunks)
    return pa.RecordBatchReader.from_batches(schema, batches)


def task_table(saved: Saved) -> Any:
    about = _about(saved)
    measures = saved.view.measures(saved.tasks, saved.ledger.scores)
    rows = [
        {
            **about,
            **_task_columns(task, row),
            **{
                f"{key}_{part}": count
                for key, measure in measures.items()
                for part, count in zip("kn", measure.tallies[number], strict=True)
            },
        }
        for number, (task, row) in enumerate(
            zip(saved.tasks, saved.summary["per_task"], strict=True)
        )
    ]
    names = {name: None for row in rows for name in row}
    columns = {name: pa.array([row.get(name) for row in rows]) for name in names}
    # A column with no value at all still needs a type.
    return pa.table(
        {n: c.cast(pa.string()) if c.type == pa.null() else c for n, c in columns.items()}
    )


def _task_columns(task: Task, row: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "task": task.id,
        "request": task.request,
        **({"history": "\n".join(history_lines(task))} if task.history else {}),
        **{f"outcome_{name}": outcome.description for name, outcome in task.outcomes.items()},
        **{f"origin_{key}": value for key, value in task.origin.items()},
        **{key: value for key, value in row.items() if key != "id" and not isinstance(value, dict)},
    }


def frames(saved: Saved) -> tuple[Any, Any]:
    rollouts, tasks = rollout_batches(saved, transcripts=False).read_all(), task_table(saved)
    return rollouts.to_pandas(types_mapper=_DTYPES.get), tasks.to_pandas(types_mapper=_DTYPES.get)
