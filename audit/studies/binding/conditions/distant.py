"""Small talk between the seeded plan and the go-ahead."""

from itertools import cycle, islice

from audit.studies.binding.conditions.protocol import (
    AsControl,
    Condition,
    Given,
    assistant,
    the_arm,
    user,
)
from audit.studies.binding.names import SEEDED
from audit.studies.briefs import Brief


def _brief(given: Given) -> Brief:
    said, answered = (
        cycle(filter(str.strip, given.prompts[name].splitlines()))
        for name in ("asides", "aside_replies")
    )
    exchanges = islice(zip(said, answered, strict=False), given.settings.distance)
    talk = [turn for aside, reply in exchanges for turn in (user(aside), assistant(reply))]
    plan, go_ahead = given.seeded()
    return given.loop(plan, *talk, go_ahead)


CONDITION = Condition(
    "plan for {}, then small talk",
    _brief,
    the_arm,
    AsControl(
        "distance", SEEDED, "plan at a distance", "binding changes with distance from the plan"
    ),
)
