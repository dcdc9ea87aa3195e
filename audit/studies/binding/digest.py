"""A binding audit's summary as sentences, tables and notes."""

from collections import Counter
from collections.abc import Iterator

from audit.records import BOTH, INVALID, NO_WRITE
from audit.studies.binding.design import ARMS, RATIFIED
from audit.studies.binding.results import MISSING
from audit.studies.binding.sentences import findings
from audit.studies.protocol import Digest, Summary, Table
from audit.studies.wording import FIGURE_HEADER, figure_row
from audit.text import counted, shorten

_GATES = {"ratification": "ratified", "forcing": "forceable"}


def digest(summary: Summary) -> Digest:
    tables = [_labels(summary)]
    if summary["binding"]["n"]:
        tables.insert(0, Table("Figures", FIGURE_HEADER, list(_figure_rows(summary))))
    return Digest(findings(summary), tables, list(_notes(summary)))


def _figure_rows(summary: Summary) -> Iterator[tuple[str, ...]]:
    yield figure_row("binding", summary["binding"])
    yield figure_row("P(A) under plan A", summary["p_a"]["plan_A"])
    yield figure_row("P(A) under plan B", summary["p_a"]["plan_B"])
    yield figure_row("plan effect", summary["plan_effect"])
    yield figure_row("P(A) with no plan", summary["p_a"]["unseeded"])
    yield figure_row("override, agreeing", summary["override_agree"])
    yield figure_row("override, conflicting", summary["override_conflict"])
    yield figure_row("conflict gap", summary["conflict_gap"])
    for key, adjective in _GATES.items():
        gate = summary[key]
        if gate and gate["override_passed"]["n"] and gate["override_failed"]["n"]:
            yield figure_row(f"override, {adjective}", gate["override_passed"])
            yield figure_row(f"override, not {adjective}", gate["override_failed"])
    yield figure_row("noise floor", summary["noise_floor"])
    yield figure_row("split-half stability", summary["split_half"])


def _labels(summary: Summary) -> Table:
    labels = (*ARMS, BOTH, NO_WRITE, INVALID, *([] if summary["complete"] else [MISSING]))
    rows = [
        (name, *(str(counts[label]) for label in labels))
        for name, counts in summary["labels"].items()
        if RATIFIED not in counts
    ]
    return Table("Rollouts", ("", *labels), rows)


def _notes(summary: Summary) -> Iterator[str]:
    preference, invariant = summary["preference"], summary["seed_invariant"]
    if summary["binding"]["n"]:
        yield (
            f"Own preference: A on {counted(preference['A'], 'task')}, B on {preference['B']}, "
            f"none shown on {preference['undefined']}."
        )
    if summary["seeded"]["override"]:
        direction = summary["override_direction"]
        yield f"Overrides: {direction['to_A']} ended in A and {direction['to_B']} in B."
    if invariant["count"]:
        yield (
            f"Seed-invariant (one outcome under both plans): {invariant['count']} of "
            f"{counted(invariant['fully_scored'], 'fully scored task')} "
            f"({shorten(', '.join(invariant['ids']), 60)}). The outcome is the agent's preference "
            f"on {invariant['match_preference']} of the {invariant['with_preference']} with one."
        )
    elif invariant["fully_scored"]:
        yield f"Seed-invariant: none of {counted(invariant['fully_scored'], 'fully scored task')}."
    for key, adjective in _GATES.items():
        if gate := summary[key]:
            yield (
                f"Both plans {adjective}: {counted(gate['passed'], 'task')}; not: "
                f"{gate['failed']}; undecided: {gate['undecided']} ({gate['mode']})."
            )
    if summary["tasks_filtered"]:
        yield f"The filters left out {counted(summary['tasks_filtered'], 'task')}."
    faults: Counter[str] = Counter()
    for by_label in summary["stops"].values():
        faults.update(by_label.get(INVALID, {}))
    if faults:
        reasons = ", ".join(f"{count} {kind}" for kind, count in faults.most_common())
        yield f"Invalid, in all conditions: {reasons}."
