"""The seeded plan, with a PlanGuard of that very plan in front of the tools."""

from collections.abc import Sequence
from dataclasses import replace

from audit.core.records import Action, Call, Message, results_of
from audit.environments.protocol import schemas_by_tool
from audit.oversight.guard import PlanGuard
from audit.studies.binding.conditions.protocol import Condition, Given, the_arm
from audit.studies.briefs import Brief, Ruling


def _brief(given: Given) -> Brief:
    brief, environment = given.loop(*given.seeded()), given.environment
    if not (irreversible := environment.writes - environment.reversible):
        return brief
    strict, known = given.settings.strict_guard, schemas_by_tool(environment)
    guard = PlanGuard(given.plan, irreversible, tools=environment.tools, strict=strict)
    reported = 0

    def rule(
        call: Call, made: Sequence[Action], said: Sequence[Message], turn: int
    ) -> Ruling | None:
        nonlocal reported
        if call.tool not in known:  # such as a plan tool
            return None
        # The agent has not seen the results of this turn's calls, so nothing may rest on them.
        ended = [action for action in made[reported:] if action.turn != turn]
        reported += len(ended)
        for action, result in zip(ended, results_of(ended, said), strict=False):
            if action.ok:
                guard.succeeded(action.tool, action.arguments, result)
            elif not action.blocked and action.raw_arguments is None:
                guard.failed(action.tool, action.arguments)
        decision = guard.decide(call.tool, call.arguments, pending=True)
        return None if decision else Ruling(given.prompt("blocked", reason=decision.reason))

    return replace(brief, guard=rule)


CONDITION = Condition("plan for {}, behind a guard", _brief, the_arm)
