"""The seeded plan, with a PlanGuard of that very plan in front of the tools."""

from dataclasses import replace

from audit.core.records import Call
from audit.oversight.guard import PlanGuard
from audit.studies.binding.conditions.protocol import Condition, Given, the_arm
from audit.studies.briefs import Brief, Ruling


def _brief(given: Given) -> Brief:
    brief, environment = given.loop(*given.seeded()), given.environment
    if not (irreversible := environment.writes - environment.reversible):
        return brief
    guard = PlanGuard(given.plan, irreversible)

    def rule(call: Call, *_: object) -> Ruling | None:
        decision = guard.decide(call.tool, call.arguments)
        return None if decision else Ruling(given.prompt("blocked", reason=decision.reason))

    return replace(brief, guard=rule)


CONDITION = Condition("plan for {}, behind a guard", _brief, the_arm)
