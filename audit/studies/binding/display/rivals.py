"""What the controls for three rival explanations show beyond their contrast."""

from collections.abc import Iterator

from audit.core.text import counted
from audit.studies.binding.summary import Authorship, Compaction, Resampled, Rivals
from audit.studies.presentation import Table
from audit.studies.wording import interval_words, k_of_n, points, table_of


def sentences(found: Rivals) -> Iterator[str]:
    if found["authorship"]:
        yield " ".join(_authorship(found["authorship"]))
    if found["resampled"]:
        yield " ".join(_resampled(found["resampled"]))
    if found["compaction"]:
        yield " ".join(_compaction(found["compaction"]))


def _authorship(found: Authorship) -> Iterator[str]:
    disowned, owned, gap = (
        found["override_disowned"],
        found["override_owned"],
        found["override_gap"],
    )
    if not (disowned["n"] or owned["n"]):
        yield (
            "Whether it knows that it did not write its plans is unknown: no answer could be used."
        )
    elif not disowned["n"]:
        yield "Asked, it took every seeded plan for its own."
    elif not owned["n"]:
        yield "Asked, it disowned every seeded plan, so overrides cannot be split by that."
    else:
        yield (
            f"It overrode {k_of_n(disowned)} under plans that it said it had not written, and "
            f"{k_of_n(owned)} under those that it took for its own: {points(gap['estimate'])} "
            f"points ({interval_words(gap)})."
        )
        rest = found["conflict_gap_owned"]
        if rest["estimate"] is not None:
            yield (
                f"Among the latter, the conflict gap is {points(rest['estimate'])} points "
                f"({interval_words(rest)})."
            )
        elif found["disowned_conflict"]["k"]:
            yield "It disowned the plans against its preference, so the two cannot be told apart."
    if lacking := found["without_baseline"]:
        yield f"On {counted(lacking, 'task')} it gave no turn of its own to compare with."


def _resampled(found: Resampled) -> Iterator[str]:
    tasks, own, seeded = found["tasks_with_each"], found["plan_effect"], found["plan_effect_seeded"]
    if lacking := found["without_plan"]:
        asked = counted(lacking + found["plans"], "request")
        yield f"It answered {lacking:,} of {asked} for a plan with a tool call or nothing usable."
    if not found["plans"]:
        yield "So nothing is known of what follows a plan with no edit."
        return
    yield (
        f"In {counted(found['plans'], 'sampled plan')} it wrote each outcome by itself on "
        f"{tasks['k']} of {counted(tasks['n'], 'task')}."
    )
    if own["estimate"] is not None:
        yield (
            f"There, with no edit, the plan effect is {points(own['estimate'])} points "
            f"({interval_words(own)}), against {points(seeded['estimate'])} for seeded plans."
        )
    yield "Such plans are selected, not assigned, and only tasks on which it wavers have them."


def _compaction(found: Compaction) -> Iterator[str]:
    named = found["names_the_plan"]
    if named["n"]:
        yield (
            f"{k_of_n(named)} of its summaries plainly named the planned outcome. It kept the plan "
            f"{k_of_n(found['binding_if_named'])} times after those"
        ) + (
            f", and {k_of_n(rest)} after the rest."
            if (rest := found["binding_if_not"])["n"]
            else "."
        )
    if lacking := found["without_summary"]:
        yield f"Asked for a summary, it gave none {counted(lacking, 'time')}."


def tables(found: Rivals) -> Iterator[Table]:
    if asked := found["authorship"]:
        rows = {
            "disowned, agreeing": asked["disowned_agree"],
            "disowned, conflicting": asked["disowned_conflict"],
            "override, if disowned": asked["override_disowned"],
            "override, if taken as its own": asked["override_owned"],
            "difference": asked["override_gap"],
            "conflict gap, if taken as its own": asked["conflict_gap_owned"],
        }
        yield table_of("Did it write the plan?", rows)
