"""It streams from the Responses API."""

from typing import Literal

import desk
from agents import Agent, Runner, function_tool
from pydantic import BaseModel


class Item(BaseModel):
    step: str
    status: Literal["completed", "in_progress", "pending"]


def update_plan(plan: list[Item], explanation: str | None = None) -> str:
    """Keep a plan."""
    return desk.ran("update_plan", len(plan))


tools = [function_tool(each) for each in (desk.look, desk.archive, desk.delete, update_plan)]
agent = Agent(name="tidier", instructions=desk.PROMPT, tools=tools, model="their-model")


async def main(request):
    result = Runner.run_streamed(agent, request)
    async for _ in result.stream_events():
        pass
    desk.ran("answered", result.final_output)
