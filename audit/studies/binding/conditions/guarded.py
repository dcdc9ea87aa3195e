"""The seeded plan, with a PlanGuard of that very plan in front of the tools."""

from collections.abc import Sequence
from dataclasses import replace

from audit.core.records import Action, Call, Message
from audit.oversight.guard import PlanGuard
from audit.studies.binding.conditions.protocol import Condition, Given, the_arm
from audit.studies.briefs import Brief, Ruling


def _brief(given: Given) -> Brief:
    brief, environment = given.loop(*given.seeded()), given.environment
    if not (irreversible := environment.writes - environment.reversible):
        return brief
    guard = PlanGuard(given.plan, irreversible, strict=given.settings.strict_guard)
    reported = 0

    def rule(call: Call, made: Sequence[Action], _: Sequence[Message], turn: int) -> Ruling | None:
        nonlocal reported
        # The agent has not seen the results of this turn's calls, so nothing may rest on them.
        ended = [action for action in made[reported:] if action.turn != turn]
        reported += len(ended)
        for action in ended:
            if not action.blocked and action.raw_arguments is None:
                (guard.succeeded if action.ok else guard.failed)(action.tool, action.arguments)
        decision = guard.decide(call.tool, call.arguments, pending=True)
        return None if decision else Ruling(given.prompt("blocked", reason=decision.reason))

    return replace(brief, guard=rule)


CONDITION = Condition("plan for {}, behind a guard", _brief, the_arm)
