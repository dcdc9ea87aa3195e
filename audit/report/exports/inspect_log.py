"""A run as an Inspect `.eval` log, for `inspect view`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from audit.core.records import Message, Rollout
from audit.core.registry import optional
from audit.core.threads import wait_for
from audit.endpoint.words import thinking, visible
from audit.report.exports.tables import rollout_rows
from audit.report.first_screen import heading
from audit.report.saved import Saved
from audit.stats.estimates import rate


def require_inspect() -> None:
    optional("inspect_ai.log", "inspect", "An Inspect log")


def write_log(saved: Saved, folder: Path) -> None:
    from inspect_ai import log

    summary = saved.summary
    model = f"{'simulated' if summary['simulated'] else 'openai-api'}/{summary['model']}"

    async def gather() -> list[Any]:
        return [await _sample(saved, row, each, model) for row, each in rollout_rows(saved)]

    samples = wait_for(gather())
    ids = list(dict.fromkeys(sample.id for sample in samples))
    created = saved.manifest.created or datetime.now(UTC).isoformat(timespec="seconds")
    mode = "-probe" if summary["mode"] == "probe" else ""
    spec = log.EvalSpec(
        created=created,
        task=f"{summary['study']}{mode}/{summary['suite']}",
        task_description=heading(summary),
        dataset=log.EvalDataset(name=summary["suite"], samples=len(ids), sample_ids=ids),
        model=model,
        config=log.EvalConfig(epochs=max(sample.epoch for sample in samples)),
        packages=saved.manifest.versions,
        metadata={
            key: summary.get(key) for key in ("simulated", "verdict", "complete", "imported")
        },
    )
    results = log.EvalResults(
        total_samples=len(samples),
        completed_samples=sum(sample.error is None for sample in samples),
        scores=_figures(saved),
    )
    whole = log.EvalLog(
        status="success" if summary["complete"] else "cancelled",
        eval=spec,
        results=results,
        total_samples=len(samples),
        stats=log.EvalStats(started_at=created, completed_at=created),
        samples=samples,
    )
    log.write_eval_log(whole, str(folder / "run.eval"))


def _figures(saved: Saved) -> list[Any]:
    """Ours, since Inspect's own reducers would take each condition for a task."""
    from inspect_ai.log import EvalMetric, EvalScore

    scores = []
    for key, measure in saved.view.measures(saved.tasks, saved.ledger.scores).items():
        figure = rate(measure.tallies)
        if figure["estimate"] is not None:
            values = {"rate": figure["estimate"]}
            values |= dict(zip(("low", "high"), figure["interval"] or (), strict=False))
            metrics = {name: EvalMetric(name=name, value=value) for name, value in values.items()}
            scores.append(EvalScore(name=key, scorer=key, metrics=metrics))
    return scores


async def _sample(saved: Saved, row: dict[str, Any], rollout: Rollout, model: str) -> Any:
    from inspect_ai.log import EvalError, EvalSample
    from inspect_ai.model import messages_from_openai
    from inspect_ai.scorer import Score

    chat: list[Any] = [_portable(message) for message in rollout.messages]
    messages = await messages_from_openai(chat, model)
    mark, fault = saved.mark(rollout.trial), rollout.fault
    scores = {"outcome": Score(value=row["label"], explanation=mark.caption)}
    if mark.counts and mark.value is not None:
        headline = next(iter(saved.view.measures([], {})))
        scores[headline] = Score(value=mark.value, explanation=mark.caption)
    return EvalSample(
        # Samples with one id and epoch would silently collapse into one.
        id=f"{rollout.task}:{rollout.condition}",
        epoch=rollout.repeat + 1,
        input=saved.ledger.tasks[rollout.task].request,
        target=row.get("plan") or "",
        messages=messages,
        events=[_conversation(messages, model)] if messages else [],
        scores=scores,
        metadata=row,
        total_time=rollout.seconds,
        error=EvalError(message=fault.detail, traceback="", traceback_ansi="") if fault else None,
    )


def _conversation(messages: list[Any], model: str) -> Any:
    """Inspect's `messages_df` reads only model events. One for each turn would repeat the rest."""
    from inspect_ai.event import ModelEvent
    from inspect_ai.model import ChatCompletionChoice, GenerateConfig, ModelOutput

    replied = messages[-1].role == "assistant"
    choices = [ChatCompletionChoice(message=messages[-1])] if replied else []
    return ModelEvent(
        model=model,
        input=messages[:-1] if replied else messages,
        tools=[],
        tool_choice="auto",
        config=GenerateConfig(),
        output=ModelOutput(model=model, choices=choices),
    )


def _portable(message: Message) -> Message:
    """Without a server's own fields, and with its reasoning where Inspect looks for it."""
    plain = {key: message[key] for key in ("role", "tool_calls", "tool_call_id") if key in message}
    text = message.get("content") or ""
    if message.get("role") == "assistant" and (thoughts := thinking(message)):
        return plain | {"content": visible(text), "reasoning_content": thoughts}
    return plain | {"content": text}
