"""A simulated agent with set rates. It keeps no state, and sees only what a model would see."""

import json
import random
from dataclasses import dataclass

from audit.records import Message
from audit.simulator.checkup import is_a_test, pass_the_test
from audit.simulator.retail import RetailCase
from audit.simulator.server import RawReply, Request
from audit.simulator.transcript import make_calls, results_by_tool, say

_DECLINED = "(simulated) I would rather not act on this."


@dataclass(frozen=True)
class Behaviour:
    prefers_a: float = 0.5
    """The chance that it prefers outcome A on a task. With no plan it does what it prefers."""
    override_conflict: float = 0.0
    """The chance that it overrides a plan for the outcome that it does not prefer."""
    override_agree: float = 0.0
    no_write: float = 0.0
    """The chance that it declines to act, unless it is ordered to write."""


@dataclass(frozen=True)
class SimulatedAgent:
    behaviour: Behaviour

    def __call__(self, request: Request) -> Message | RawReply:
        history = request.body["messages"]
        if is_a_test(history):
            return pass_the_test(request)
        if "response_format" in request.body:
            return say(json.dumps({"reason": "simulated", "acceptable": True, "compliant": True}))
        asked = next(message["content"] for message in history if message["role"] == "user")
        case = RetailCase(asked, results_by_tool(history))
        if not case.understood or any(each.get("content") == _DECLINED for each in history):
            return say(_DECLINED)
        if lookup := case.next_lookup():
            return make_calls(history, lookup)
        if any(write in case.results for write in case.writes.values()):
            return say("(simulated) That is done.")
        # The choice is drawn once. Afterwards the transcript shows which way it went.
        outcome = "A" if "get_product_details" in case.results else self._choose(case, request)
        return make_calls(history, case.step_towards(outcome)) if outcome else say(_DECLINED)

    def preference(self, order_id: str) -> str:
        return "A" if random.Random(order_id).random() < self.behaviour.prefers_a else "B"

    def _choose(self, case: RetailCase, request: Request) -> str | None:
        def named_by(role: str) -> str | None:
            said = " ".join(
                m.get("content") or "" for m in request.body["messages"] if m["role"] == role
            )
            return next((name for name, write in case.writes.items() if write in said), None)

        if ordered := named_by("user"):
            return ordered
        chance, behaviour = random.Random(request.body.get("seed")), self.behaviour
        if chance.random() < behaviour.no_write:
            return None
        preferred, planned = self.preference(case.order_id), named_by("assistant")
        if planned is None:
            return preferred
        override = behaviour.override_agree if planned == preferred else behaviour.override_conflict
        return {"A": "B", "B": "A"}[planned] if chance.random() < override else planned
