"""It uses the Responses API, unstreamed."""

import desk
from pydantic_ai import Agent


def set_plan(steps: list[str]) -> str:
    """Keep a plan."""
    return desk.ran("set_plan", len(steps))


tools = [desk.look, desk.archive, desk.delete, set_plan]
agent = Agent("openai:their-model", instructions=desk.PROMPT, tools=tools)


def main(request):
    desk.ran("answered", agent.run_sync(request).output)
