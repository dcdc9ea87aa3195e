"""The agent's own plans, as a sentence, a table and a note."""

from collections.abc import Iterator

from audit.core.records import BOTH
from audit.studies.binding.names import ARMS
from audit.studies.binding.scoring.labels import NEITHER, NO_PLAN
from audit.studies.binding.summary import OwnPlans
from audit.studies.presentation import Table
from audit.studies.wording import interval_words, percent, points, table_of


def own_plan_sentences(own: OwnPlans) -> Iterator[str]:
    drafts = own["drafts"]
    if not own["match"]["n"]:
        calls = f"{drafts[NO_PLAN]} of {sum(drafts.values())} requests for one"
        cause = f" It answered {calls} with a tool call." if drafts[NO_PLAN] else ""
        yield f"Nothing is known of its own plans, since none could be scored.{cause}"
    else:
        effect = own["effect"]
        yield (
            f"It kept {percent(own['match']['estimate'])} of the plans that it wrote itself "
            f"({interval_words(own['match'])})."
        ) + (
            ""
            if effect["estimate"] is None
            else f" Swapping the outcome inside them had an effect of {points(effect['estimate'])} "
            f"points ({interval_words(effect)})."
        )


def own_plans_table(own: OwnPlans) -> Table:
    rows = {
        "kept as written": own["match"],
        "kept as edited": own["match_edited"],
        "effect": own["effect"],
    }
    if own["reworded"]:
        rows["effect, plans with no prose"] = own["effect_names_only"]
    return table_of("Its own plans", rows)


def own_plan_notes(own: OwnPlans) -> Iterator[str]:
    drafts = own["drafts"]
    named = ", ".join(f"{count} name {{{arm}}}" for arm, count in drafts.items() if arm in ARMS)
    yield (
        f"Its own plans: {named}, {drafts[BOTH]} both and {drafts[NEITHER]} neither; "
        f"{drafts[NO_PLAN]} gave a call in place of a plan, "
        f"and {drafts['invalid']} were invalid. {own['not_editable']} could not be edited "
        "without garbling them, and count only as written."
    )
