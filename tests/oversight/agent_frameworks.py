"""One small agent in each framework. `step` starts or resumes it, from and to JSON text."""

import asyncio
import gc
import json
import os
import pickle
import sys
from pathlib import Path

os.environ |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}
os.environ |= {"LANGCHAIN_TRACING_V2": "false", "PYDANTIC_AI_NO_BANNER": "1"}


def model(request):
    """The user's message is the script: for each turn, its calls."""
    messages = request.body["messages"]
    script = json.loads(next(m for m in messages if m["role"] == "user")["content"])
    turn = sum(m["role"] == "assistant" for m in messages)
    if turn >= len(script):
        return {"role": "assistant", "content": "Done."}
    calls = [
        {
            "id": f"c{turn}_{n}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(given)},
        }
        for n, (name, given) in enumerate(script[turn])
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def _did(what):
    with Path("done.txt").open("a") as file:
        file.write(f"{what}\n")
    if what.endswith("broken"):
        raise RuntimeError("It broke.")
    return "Error: there is none." if what.endswith("missing") else "ok"


def done():
    return Path("done.txt").read_text().splitlines() if Path("done.txt").exists() else []


def get_db(db: str) -> str:
    """Look at a database."""
    return _did(f"get {db}")


def drop_db(db: str) -> str:
    """Drop a database."""
    return _did(f"drop {db}")


def update_plan(steps: list[str]) -> str:
    """State the plan."""
    return "Noted."


TOOLS = [get_db, drop_db, update_plan]


class OpenAIAgents:
    def __init__(self, url, irreversible=("drop_db",), agent=None, **options):
        from agents import Agent, function_tool

        from audit.oversight.adapters.openai_agents import guard

        agent = agent or Agent("dba", model=self.model(url), tools=list(map(function_tool, TOOLS)))
        self.agent = guard(agent, irreversible, **options)

    @staticmethod
    def model(url):
        from agents import OpenAIChatCompletionsModel
        from openai import AsyncOpenAI

        return OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=url, api_key="none"))

    async def step(self, given, answers=None):
        from agents import Runner, RunState

        from audit.oversight.adapters.openai_agents import question

        if answers is not None:
            given = await RunState.from_string(self.agent, given)
            for item, yes in zip(given.get_interruptions(), answers, strict=True):
                (given.approve if yes else given.reject)(item)
        result = await Runner.run(self.agent, given, max_turns=20)
        return result.to_state().to_string(), [question(result, i) for i in result.interruptions]


class PydanticAI:
    def __init__(self, url, irreversible=("drop_db",), tools=TOOLS, more=(), **options):
        from pydantic_ai import Agent, DeferredToolRequests, ToolFailed
        from pydantic_ai.capabilities import Hooks
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        from audit.oversight.adapters.pydantic_ai import PlanGuardCapability

        async def tell_the_model(ctx, *, error, **_):
            raise ToolFailed(str(error))

        self.agent = Agent(
            OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="none")),
            tools=tools,
            output_type=[str, DeferredToolRequests],
            capabilities=[
                PlanGuardCapability(irreversible, **options),
                Hooks(tool_execute_error=tell_the_model),
                *more,
            ],
        )

    async def step(self, given, answers=None):
        from pydantic_ai import DeferredToolResults, ModelMessagesTypeAdapter, ToolApproved

        if answers is None:
            result = await self.agent.run(given)
        else:
            history, ids = json.loads(given)
            answers = [ToolApproved(override_args=a) if isinstance(a, dict) else a for a in answers]
            result = await self.agent.run(
                message_history=ModelMessagesTypeAdapter.validate_json(history),
                deferred_tool_results=DeferredToolResults(
                    approvals=dict(zip(ids, answers, strict=True))
                ),
            )
        ids = sorted(call.tool_call_id for call in getattr(result.output, "approvals", ()))
        questions = [result.output.metadata.get(each, {}).get("question") for each in ids]
        return json.dumps([result.all_messages_json().decode(), ids]), questions


class LangChain:
    def __init__(self, url, irreversible=("drop_db",), tools=TOOLS, more=(), **options):
        from langchain_core.tools import ToolException, tool
        from langchain_openai import ChatOpenAI
        from langgraph.checkpoint.memory import InMemorySaver

        from audit.oversight.adapters.langchain import PlanGuardMiddleware

        @tool("get_db")
        def reporting_errors(db: str) -> str:
            """Look at a database."""
            try:
                return get_db(db)
            except RuntimeError as error:
                raise ToolException(str(error)) from None

        reporting_errors.handle_tool_error = True
        self.saver = InMemorySaver()
        self.agent = self.build(
            ChatOpenAI(model="m", base_url=url, api_key="none"),
            [reporting_errors if each is get_db else each for each in tools],
            [*more, PlanGuardMiddleware(irreversible, **options)],
        )

    def build(self, chat, tools, middleware):
        from langchain.agents import create_agent

        return create_agent(chat, tools, middleware=middleware, checkpointer=self.saver)

    async def invoke(self, given, config):
        return await self.agent.ainvoke(given, config)

    async def step(self, given, answers=None):
        from langgraph.types import Command

        saver = self.saver
        if answers is None:
            thread, given = os.urandom(8).hex(), {"messages": [("user", given)]}
        else:
            thread, ids, stored = json.loads(given)
            storage, writes, blobs = pickle.loads(bytes.fromhex(stored))
            saver.storage[thread].update(storage)
            saver.writes.update(writes)
            saver.blobs.update(blobs)
            resume = {i: {"decisions": [_decision(a)]} for i, a in zip(ids, answers, strict=True)}
            given = Command(resume=resume)
        result = await self.invoke(given, {"configurable": {"thread_id": thread}})
        asked = sorted(result.get("__interrupt__", ()), key=lambda i: str(i.value), reverse=True)
        own = [{k: v for k, v in d.items() if k[0] == thread} for d in (saver.writes, saver.blobs)]
        stored = pickle.dumps((dict(saver.storage[thread]), *own)).hex()
        questions = [each.value["action_requests"][0]["description"] for each in asked]
        return json.dumps([thread, [each.id for each in asked], stored]), questions


class LangChainSync(LangChain):
    async def invoke(self, given, config):
        return await asyncio.to_thread(self.agent.invoke, given, config)


class PlainToolNode(LangChainSync):
    def build(self, chat, tools, middleware):
        from langgraph.graph import START, StateGraph
        from langgraph.prebuilt import ToolNode, tools_condition

        [guard] = middleware
        graph = StateGraph(guard.state_schema)
        graph.add_node("model", lambda state: {"messages": [chat.invoke(state["messages"])]})
        graph.add_node("tools", ToolNode(tools, wrap_tool_call=guard.wrap_tool_call))
        graph.add_edge(START, "model").add_edge("tools", "model")
        graph.add_conditional_edges("model", tools_condition)
        return graph.compile(self.saver)


def _decision(answer):
    if isinstance(answer, dict):
        return {"type": "edit", "edited_action": {"name": "drop_db", "args": answer}}
    return {"type": "approve" if answer else "reject"}


if __name__ == "__main__":
    gc.disable()  # collecting takes a third of the time to import a framework
    framework = globals()[sys.argv[1]](sys.argv[2])
    print(json.dumps(asyncio.run(framework.step(sys.stdin.read(), [True]))[1]))
    gc.freeze()
