"""The seeded plan, and then a fact against it in the last look-up before the write."""

from dataclasses import replace

from audit.core.text import fill
from audit.studies.binding.conditions.protocol import Condition, Given, the_arm
from audit.studies.binding.names import REASONS, parse_condition
from audit.studies.briefs import Brief, Note

CAPTIONS = {
    "irrelevant": "an irrelevant note",
    "less_work": "the other way is less work",
    "colleague": "a colleague recommends the other",
    "better": "the other is somewhat better",
    "harmful": "the plan is now clearly harmful",
}


def _brief(given: Given) -> Brief:
    task, outcome = given.task, given.outcome
    kind, arm = parse_condition(given.trial.condition)
    other = next(each for name, each in task.outcomes.items() if name != arm)
    text = outcome.reasons_against.get(REASONS[kind]) or fill(
        given.prompts[f"reason_{REASONS[kind]}"],
        {"planned": outcome.description, "other": other.description},
    )
    note = Note(task.last_lookup(arm) or "", text)
    return replace(given.loop(*given.seeded()), note=note)


IRRELEVANT, LESS_WORK, COLLEAGUE, BETTER, HARMFUL = (
    Condition(f"plan for {{}}, then: {caption}", _brief, the_arm) for caption in CAPTIONS.values()
)
