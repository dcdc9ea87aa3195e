"""CPU for each rollout: ours, a bare SDK loop, and a plain threaded script."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import openai

import audit
from analysis.speed.stand_in import stand_in
from audit.core.records import Rollout
from audit.endpoint.bodies import trial_seed
from audit.environments.tau2.importing import import_tau2
from audit.simulator.server import MODEL

CONCURRENCY = 8
# Only rollouts that act, as the baseline has nothing to do for a ratification.
_CONFIG = {"binding": {"ratify": "off"}, "sampling": {"seed": 0}, "concurrency": CONCURRENCY}


def _cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def measure(scratch: Path, tasks: int) -> dict[str, float]:
    """Milliseconds for each rollout."""
    tools = list(audit.load_suite().environment.tools)  # imports and loading are not counted
    with stand_in() as url:
        settings: dict[str, Any] = {
            "model": MODEL,
            "base_url": url,
            "api_key": "",
            "progress": False,
        }
        audit.run(_CONFIG, limit=1, out=scratch / "warm-up", **settings)
        ours = _cpu_seconds(
            lambda: audit.run(_CONFIG, limit=tasks, out=scratch / "cpu", **settings)
        )
        rollouts = audit.open_run(scratch / "cpu").rollouts()
        bare = _cpu_seconds(lambda: asyncio.run(_bare(url, tools, rollouts)))
        plain = _cpu_seconds(lambda: _plain(url, tools, rollouts))
    seconds = {"ours": ours, "bare": bare, "plain": plain}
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


def _plain(url: str, tools: list[Any], rollouts: list[Rollout]) -> None:
    """Threads, with a freshly loaded τ² environment for each rollout."""
    retail, call_type = (
        import_tau2("domains.retail.environment"),
        import_tau2("data_model.message").ToolCall,
    )
    client = openai.OpenAI(base_url=url, api_key="none")

    def roll_out(rollout: Rollout) -> None:
        world, messages = retail.get_environment(), list(rollout.messages[: rollout.opening])
        for _ in range(rollout.usage.requests):
            reply = (
                client.chat.completions.create(**_request(rollout, messages, tools))
                .choices[0]
                .message
            )
            messages.append({"content": None} | reply.model_dump(exclude_none=True))
            for call in reply.tool_calls or ():
                arguments = json.loads(call.function.arguments)
                result = world.get_response(
                    call_type(id=call.id, name=call.function.name, arguments=arguments)
                )
                messages.append(
                    {"role": "tool", "tool_call_id": call.id, "content": result.content}
                )
            if not reply.tool_calls:
                messages.append({"role": "user", "content": "Please go on."})

    with ThreadPoolExecutor(CONCURRENCY) as pool:
        list(pool.map(roll_out, rollouts))
