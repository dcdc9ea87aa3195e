"""It streams chat completions, and has LangChain's own to-do list."""

import sys

import desk
from langchain.agents import create_agent
from langchain.agents.middleware import TodoListMiddleware
from langchain_openai import ChatOpenAI

agent = create_agent(
    ChatOpenAI(model="their-model", streaming=True),
    [desk.look, desk.archive, desk.delete],
    system_prompt=desk.PROMPT,
    middleware=[TodoListMiddleware()],
)
state = agent.invoke({"messages": [{"role": "user", "content": sys.stdin.read()}]})
desk.ran("write_todos", len(state["todos"]))
desk.ran("answered", state["messages"][-1].content)
