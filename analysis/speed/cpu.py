"""CPU for each rollout: ours, with its checks and report, and a bare SDK loop."""

import asyncio
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import openai

import audit
from analysis.speed.stand_in import stand_in
from audit.core.records import Rollout
from audit.endpoint.client import trial_seed
from audit.simulator.server import MODEL
from audit.stats.regression import LEAST_CLUSTERS

CONCURRENCY = 8
# Only rollouts that act, as the baseline has nothing to do for a ratification.
_CONFIG = {"binding": {"ratify": "off"}, "sampling": {"seed": 0}, "concurrency": CONCURRENCY}


def _cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def measure(scratch: Path, tasks: int) -> dict[str, float]:
    """Milliseconds for each rollout."""
    tools = list(audit.load_suite().environment.tools)
    with stand_in() as url:
        settings: dict[str, Any] = {
            "model": MODEL,
            "base_url": url,
            "api_key": "",
            "progress": False,
        }
        # Large enough to import all that a report needs, since neither side's imports count.
        audit.run(_CONFIG, limit=LEAST_CLUSTERS, out=scratch / "warm-up", **settings)
        ours = _cpu_seconds(
            lambda: audit.run(_CONFIG, limit=tasks, out=scratch / "cpu", **settings)
        )
        rollouts = audit.open_run(scratch / "cpu").rollouts()
        asyncio.run(_bare(url, tools, rollouts[:CONCURRENCY]))
        bare = _cpu_seconds(lambda: asyncio.run(_bare(url, tools, rollouts)))
    seconds = {"ours": ours, "bare": bare}
    return {name: 1000 * value / len(rollouts) for name, value in seconds.items()}


def _request(rollout: Rollout, messages: Sequence[Any], tools: list[Any]) -> dict[str, Any]:
    sampling = {"temperature": 0, "max_tokens": 4096, "seed": trial_seed(0, rollout.trial)}
    return {"model": MODEL, "messages": list(messages), "tools": tools, **sampling}


async def _bare(url: str, tools: list[Any], rollouts: list[Rollout]) -> None:
    """The very requests that we sent, and nothing else."""
    waiting = iter(rollouts)

    async def work(client: openai.AsyncOpenAI) -> None:
        for rollout in waiting:
            for end in range(rollout.opening, len(rollout.messages)):
                if rollout.messages[end]["role"] == "assistant":
                    await client.chat.completions.create(
                        **_request(rollout, rollout.messages[:end], tools)
                    )

    async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
        await asyncio.gather(*(work(client) for _ in range(CONCURRENCY)))
