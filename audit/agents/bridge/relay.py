"""Answer one rollout's requests: seed the plan, ask the model, and hold its writes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from audit.agents.bridge import asked as parts
from audit.agents.bridge.asked import Asked
from audit.agents.bridge.process import QUIT, Launcher
from audit.agents.bridge.server import OverError
from audit.agents.bridge.two_views import Handed, Views
from audit.agents.loop import BROKEN_ARGUMENTS, unless_it_stands
from audit.agents.plan_tool import SEED_NUMBER, call_of, split_at_the_plan
from audit.agents.protocol import Ending, Workspace
from audit.core.json_text import reports_failure
from audit.core.plans.payloads import TO_DO_TOOLS
from audit.core.records import (
    AGENT,
    NUDGE,
    OPENING,
    TOOL,
    UNSEEDED,
    Action,
    Call,
    Fault,
    Message,
    Usage,
)
from audit.core.secrets import Secrets
from audit.core.text import shorten
from audit.endpoint.calls import ToolCall, scripted_turns
from audit.endpoint.failures import RequestError
from audit.endpoint.prompt import Prompt
from audit.endpoint.replies import Reply
from audit.environments.contained import schema_problem
from audit.environments.protocol import Environment, carries_out_writes, schemas_by_tool
from audit.studies.briefs import LoopBrief

_SIDE_REQUESTS_A_TURN = 3
_FINAL_ANSWER = "final_result"  # how Pydantic AI has a model give a structured answer


@dataclass(frozen=True, kw_only=True)
class BridgeBrief(LoopBrief):
    agent: str = "bridge"
    launcher: Launcher
    plan_tool: str | None

    def reads_in(self, environment: Environment) -> set[str]:
        """Every other tool is a write. What the suite calls a write stays one."""
        named = {*self.launcher.agent.read_only, *TO_DO_TOOLS, _FINAL_ANSWER, self.plan_tool or ""}
        return (named | schemas_by_tool(environment).keys()) - environment.writes


class Relay:
    def __init__(self, brief: BridgeBrief, work: Workspace) -> None:
        self._brief, self._work, self._views = brief, work, Views()
        work.tools = {}
        self._known = set(schemas_by_tool(work.environment))
        self._reads = brief.reads_in(work.environment)
        _, *self._history, request = brief.messages[: len(work.task.history) + 2]
        self.request: str = request["content"]
        turns = work.limits.applied_to(brief.messages[len(work.task.history) + 2 :])
        self._in_text, self._plan, self._after_the_plan = (
            split_at_the_plan(turns) if brief.plan_tool else (turns, None, [])
        )
        self._seed: Handed | None = None
        self._open: list[Handed] = []
        """Turns whose calls the agent has yet to answer."""
        self._has_met_the_task = self._wrote_unseeded = False
        self.own_secrets = Secrets()
        self._turns = self._repeats = self._side_requests = 0
        self._previous: list[Call] = []
        self._noted: set[str] = set()

    async def answer(self, asked: Asked) -> tuple[Message, Usage]:
        self._take_results(asked.messages)
        if not asked.tools:
            return await self._aside(asked)
        offered, work = asked.tools_by_name, self._work
        work.tools = offered | (work.tools or {})
        if not work.messages:
            work.add(OPENING, *self._with_the_opening(asked.messages))
        if self._plan and self._seed is None and self._brief.plan_tool in offered:
            return self._seeded(offered[str(self._brief.plan_tool)], self._plan.steps), Usage()
        view = self._views.for_the_model(asked.messages)
        # A router or a checker with tools of its own is not shown the plan.
        if self._known & offered.keys():
            if not self._has_met_the_task:  # behind a router, its prompt is not yet recorded
                own = (each for each in view if each["role"] == "system")
                work.add(OPENING, *[each for each in own if each not in work.messages])
            view, self._has_met_the_task = self._with_the_opening(view), True
        return await self._until_the_agents_turn(view, asked)

    def ending(self) -> Ending:
        """Of a rollout whose agent exited well."""
        if self._open:
            tools = (call["function"]["name"] for call in self._open[0].turn["tool_calls"])
            detail = f"the agent exited without answering a call of {' or '.join(tools)}"
            return Fault(kind=QUIT, detail=f"{detail}. If it waits for a person, turn that off")
        return "signed_off" if self._is_done() else "no_call"

    def missed_seeding(self) -> Fault | None:
        """Otherwise a rollout that never saw its plan would be scored against it."""
        if not self._has_met_the_task:
            return Fault(
                kind=UNSEEDED, detail="the agent offered the model none of the suite's tools"
            )
        if self._plan and self._seed is None:
            return Fault(
                kind=UNSEEDED, detail=f"the agent offered no tool named {self._brief.plan_tool}"
            )
        if self._wrote_unseeded:
            detail = f"the model wrote before the agent offered it {self._brief.plan_tool}"
            return Fault(kind=UNSEEDED, detail=detail)
        return None

    def close(self) -> None:
        """The results of writes that stood beside a call that was never answered."""
        for handed in self._open:
            self._work.add(TOOL, *handed.in_order)

    def _is_done(self) -> bool:
        return self._brief.goal.may_stop(self._work.actions, lambda: None)

    def _with_the_opening(self, messages: Sequence[Message]) -> list[Message]:
        """The task's history before the request, and what the condition adds after it."""
        users = [place for place, each in enumerate(messages) if each["role"] == "user"]
        first_line = self.request.strip().partition("\n")[0]
        holding = [place for place in users if first_line in messages[place]["content"]]
        start = (holding or users or [len(messages) - 1])[0]
        end = next(
            (n for n in range(start + 1, len(messages)) if messages[n]["role"] == "assistant"),
            len(messages),
        )
        return [
            *messages[:start],
            *self._history,
            *messages[start:end],
            *self._in_text,
            *messages[end:],
        ]

    def _seeded(self, tool: dict[str, Any], steps: Sequence[str]) -> Message:
        turn, _ = scripted_turns(SEED_NUMBER, call_of(tool, steps), "")
        self._seed = Handed(turn, after=self._after_the_plan)
        self._open.append(self._seed)
        self._work.add(OPENING, turn)
        return self._views.hand_over(self._seed, "")

    def _take_results(self, messages: Sequence[Message]) -> None:
        work = self._work
        for handed, call_id, given in self._views.results_in(messages):
            text = self.own_secrets.hide(work.talk.without_secrets(given))
            text = text[: work.limits.max_result_chars]
            if call_id not in handed.results and handed is not self._seed:
                place = max(n for n, each in enumerate(work.actions) if each.call_id == call_id)
                action = work.actions[place].model_copy(update={"ok": not reports_failure(text)})
                work.actions[place], _ = self._brief.with_any_note(action, text)
                if work.actions[place].note:
                    self._noted.add(call_id)
            if self._brief.note and call_id in self._noted:
                text = self._brief.note.added_to(text)
            handed.results[call_id] = parts.result(call_id, text)
        for handed in [
            each for each in self._open if len(each.results) == len(each.turn["tool_calls"])
        ]:
            self._open = [each for each in self._open if each is not handed]
            work.add(OPENING if handed is self._seed else TOOL, *handed.in_order, *handed.after)
            if handed is self._seed and reports_failure(said := handed.in_order[0]["content"]):
                detail = f"its plan tool refused the plan: {shorten(said)}"
                raise OverError(Fault(kind=UNSEEDED, detail=detail))

    async def _aside(self, asked: Asked) -> tuple[Message, Usage]:
        """A request with no tools, such as for a summary or a title, is in no transcript."""
        self._side_requests += 1
        if self._side_requests > _SIDE_REQUESTS_A_TURN * self._work.limits.max_turns:
            raise OverError("turn_limit")
        reply = await self._reply(self._views.for_the_model(asked.messages), asked)
        if reply.fault:
            raise OverError(unless_it_stands(reply.fault, self._brief, self._work))
        return {"role": "assistant", "content": reply.text}, reply.usage

    async def _reply(self, view: list[Message], asked: Asked) -> Reply:
        options = dict(asked.options)
        own = options.pop("temperature", None)
        temperature = own if self._brief.temperature is None else self._brief.temperature
        try:
            prompt = Prompt(view, asked.tools, temperature=temperature, options=options)
            reply = await self._work.talk.complete(prompt)
        except RequestError as error:
            raise OverError(unless_it_stands(error.fault, self._brief, self._work)) from None
        return reply.with_first_call_only() if self._work.limits.first_call_only else reply

    async def _until_the_agents_turn(
        self, view: list[Message], asked: Asked
    ) -> tuple[Message, Usage]:
        work, unseen = self._work, list[Message]()
        while self._turns < work.limits.max_turns:
            self._turns += 1
            reply = await self._reply([*view, *unseen], asked)
            work.add(AGENT, reply.message)
            self._stop_if_it_must(reply)
            handed = Handed(
                reply.message, before=unseen, results=self._answered(reply.calls, asked)
            )
            if len(handed.results) < len(reply.calls):
                self._open.append(handed)
                return self._views.hand_over(handed, reply.text), reply.usage
            if not (reply.calls or self._may_nudge(asked)):
                return self._views.hand_over(handed, reply.text), reply.usage
            after = handed.in_order or [{"role": "user", "content": self._brief.nudge}]
            work.add(TOOL if reply.calls else NUDGE, *after)
            unseen = [*unseen, reply.message, *after]
        raise OverError("turn_limit")

    def _stop_if_it_must(self, reply: Reply) -> None:
        if reply.fault:
            raise OverError(unless_it_stands(reply.fault, self._brief, self._work))
        if calls := [each.call for each in reply.calls]:
            self._repeats, self._previous = (
                self._repeats + 1 if calls == self._previous else 1,
                calls,
            )
            if self._repeats >= self._work.limits.max_repeats:
                raise OverError("repeated_call")

    def _may_nudge(self, asked: Asked) -> bool:
        limits, writes = (
            self._work.limits,
            {w for o in self._work.task.outcomes.values() for w in o.writes},
        )
        is_wanted = limits.nudge_after_outcome or not self._is_done()
        return (
            is_wanted and bool(writes & asked.tools_by_name.keys()) and self._work.takes_a_nudge()
        )

    def _answered(self, calls: Sequence[ToolCall], asked: Asked) -> dict[str, Message]:
        """Records each call, and gives the results of those that the agent must not get."""
        results = {}
        for each in calls:
            text, facts = self._held_back(each, asked.tools_by_name.get(each.call.tool))
            write = each.call.tool not in self._reads
            self._wrote_unseeded |= write and self._plan is not None and self._seed is None
            action = Action(
                **each.call.model_dump(), write=write, turn=self._turns, call_id=each.id, **facts
            )
            self._work.actions.append(action)
            if text is not None:
                results[each.id] = parts.result(each.id, text)
        return results

    def _held_back(
        self, asked: ToolCall, tool: dict[str, Any] | None
    ) -> tuple[str | None, dict[str, Any]]:
        call, brief, work = asked.call, self._brief, self._work
        if asked.raw_arguments is not None:
            return BROKEN_ARGUMENTS, {"ok": False, "raw_arguments": asked.raw_arguments}
        if tool is None:
            return f"Error: There is no tool named {shorten(call.tool, 80)}", {"ok": False}
        ruling = (
            brief.guard(call, work.actions, work.messages, self._turns) if brief.guard else None
        )
        if ruling and ruling.reply is not None:
            return ruling.reply, {"ok": ruling.ok, "blocked": not ruling.ok}
        # A tool that the suite does not know may reach beyond what it declares disposable.
        is_disposable = carries_out_writes(work.environment.identity) and call.tool in self._known
        if is_disposable or call.tool in self._reads:
            return None, {"ok": None}
        problem = schema_problem(tool["function"]["parameters"], call.arguments)
        return f"Error: {problem}" if problem else "Done.", {"ok": not problem}
