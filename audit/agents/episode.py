"""Code runs the trial, and asks the model its questions one at a time."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from audit.agents.protocol import Ending, Workspace
from audit.agents.question import answer_to
from audit.core.records import AGENT, OPENING, USER, Fault
from audit.studies.briefs import EpisodeBrief, Played, Question

# Off the event loop and one at a time, or its computing would pass for the endpoint's latency.
_COMPUTER = ThreadPoolExecutor(1)


async def carry_out(brief: EpisodeBrief, work: Workspace) -> Ending:
    playing = brief.play()

    def advance(answer: Any) -> Question | Played:
        try:
            return playing.send(answer)
        except StopIteration as end:
            played: Played = end.value
            return played

    work.add(OPENING, *brief.messages[:1])  # every question has this system prompt
    loop = asyncio.get_running_loop()
    answer: dict[str, Any] | Fault | None = None
    while isinstance(step := await loop.run_in_executor(_COMPUTER, advance, answer), Question):
        work.add(USER, *step.messages[1:])
        if (answer := step.known) is not None:
            work.add(AGENT, {"role": "assistant", "content": json.dumps(answer)})
        elif isinstance(answer := await answer_to(step.messages, step.form, work), Fault):
            return answer
    work.end_state, work.episode = step
    return "played"
