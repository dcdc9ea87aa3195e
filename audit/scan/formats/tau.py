"""The results of τ-bench and τ²."""

from collections.abc import Iterator
from typing import Any

from audit.scan.conversation import Damaged, Logged
from audit.scan.formats.messages import system_turns, turns_of
from audit.scan.formats.pairing import conversation
from audit.scan.formats.source import Format, Record, Source


def _name(episode: dict[str, Any]) -> str:
    return f"task {episode['task_id']} trial {episode.get('trial') or 0}"


def _episode(record: Record) -> Iterator[Logged]:
    episode = record.value
    yield conversation(_name(episode), turns_of(episode["traj"]), group=episode["task_id"])


def _is_tau2(record: dict[str, Any]) -> bool:
    info = record.get("info")
    return "simulations" in record or (isinstance(info, dict) and "agent_info" in info)


def _read_tau2(source: Source) -> Iterator[Logged | Damaged]:
    info = next(filter(_is_tau2, source.first_objects())).get("info") or {}

    def simulation(record: Record) -> Iterator[Logged]:
        run, environment = record.value, info.get("environment_info") or {}
        messages = [
            message
            for entry in run["messages"] or []
            for message in entry.get("tool_messages") or [entry]
            # The simulated user has tools too, and the agent never sees their results.
            if message.get("requestor") != "user"
        ]
        yield conversation(
            _name(run),
            system_turns(run.get("policy") or environment.get("policy")) + turns_of(messages),
            model=(info.get("agent_info") or {}).get("llm"),
            group=run["task_id"],
        )

    return source.each(simulation, "simulations")


TAU_BENCH = Format(
    "τ-bench results",
    lambda record: "traj" in record and "task_id" in record,
    lambda source: source.each(_episode),
)
TAU2 = Format("τ² results", _is_tau2, _read_tau2)
