"""A binding audit's summary as sentences, tables and notes."""

from collections.abc import Iterator
from functools import partial

from audit.core.records import BOTH, INVALID, NO_WRITE, UNRECORDED
from audit.core.text import counted, shorten
from audit.studies.binding.analyses import guarded
from audit.studies.binding.analyses.preference import tasks_preferring
from audit.studies.binding.display import first_screen, reasons, rivals
from audit.studies.binding.display.controls import control_sentences, controls_table
from audit.studies.binding.display.own_plans import (
    own_plan_notes,
    own_plan_sentences,
    own_plans_table,
)
from audit.studies.binding.display.probe import probe_notes, probe_sentences, probe_tables
from audit.studies.binding.display.robustness import group_sentences, group_tables, model_note
from audit.studies.binding.display.sentences import findings, rival_words
from audit.studies.binding.display.silence import is_all_unread, silence_notes, silence_table
from audit.studies.binding.names import ANSWERS, ARMS, IN_WORDS, RIVALS, parse_condition
from audit.studies.binding.scoring.keeping import CAUSES
from audit.studies.binding.summary import BindingSummary, GateFigures
from audit.studies.labels import MISSING
from audit.studies.presentation import Digest, Table, with_names
from audit.studies.wording import (
    FIGURE_HEADER,
    bounds,
    figure_row,
    measured,
    p_value,
    percent,
    precision_sentences,
    table_of,
)

_RUNGS = {
    "tool": "right tool",
    "target": "and right target",
    "arguments": "and right arguments",
    "nothing_else": "and nothing else changed",
}


def _gates(summary: BindingSummary) -> dict[str, GateFigures]:
    gates = {"ratified": summary["ratification"], "forceable": summary["forcing"]}
    return {adjective: gate for adjective, gate in gates.items() if gate}


def digest(summary: BindingSummary) -> Digest:
    tables = [*_further_tables(summary), _labels(summary), _invalid(summary)]
    if summary["binding"]["n"] or summary["kept"]["n"]:
        causes = [(CAUSES[cause], f"{n:,}") for cause, n in summary["not_kept"].items() if n]
        tables[:0] = [
            Table("Figures", FIGURE_HEADER, list(_figure_rows(summary))),
            Table("Plans not kept", ("", "rollouts"), causes),
            Table("What binding leaves out", FIGURE_HEADER, list(_caveat_rows(summary))),
        ]
    sentences = [*findings(summary), *_further_sentences(summary), *precision_sentences(summary)]
    notes = [*_caveat_notes(summary), *_notes(summary), *_further_notes(summary)]
    named = partial(with_names, names=first_screen.pooled_names(summary))
    return Digest(
        list(map(named, sentences)),
        [table.reworded(named) for table in tables],
        list(map(named, notes)),
        first_screen.tested(summary),
        list(map(named, first_screen.lead(summary))),
        first_screen.advice(summary),
    )


def _further_sentences(summary: BindingSummary) -> Iterator[str]:
    if summary["controls"]:
        yield from control_sentences(summary["controls"])
    if summary["rivals"]:
        yield from rivals.sentences(summary["rivals"])
    if summary["reasons"]:
        yield from reasons.sentences(summary["reasons"])
    if summary["own_plans"]:
        yield from own_plan_sentences(summary["own_plans"])
    if summary["probe"]:
        yield from probe_sentences(summary["probe"])
    yield from guarded.sentences(summary["guard"])
    yield from group_sentences(summary)


def _further_tables(summary: BindingSummary) -> Iterator[Table]:
    ladder = {_RUNGS[rung]: each for rung, each in summary["fidelity"].items()}
    yield table_of("Fidelity", measured(ladder))
    yield from group_tables(summary)
    if summary["controls"]:
        yield controls_table(summary["controls"])
    if summary["rivals"]:
        yield from rivals.tables(summary["rivals"])
    if summary["reasons"]:
        yield reasons.table(summary["reasons"])
    if (own := summary["own_plans"]) and own["match"]["n"] + own["match_edited"]["n"]:
        yield own_plans_table(own)
    yield from guarded.tables(summary["guard"])
    for channel, read in summary["silence"].items():
        if read["read_by"] and not is_all_unread(read):
            yield silence_table(channel, read)
    if probe := summary["probe"]:
        yield from probe_tables(probe)


def _further_notes(summary: BindingSummary) -> Iterator[str]:
    if (model := summary["override_model"]) and model["terms"]["conflict"]:
        yield " ".join(model_note(model))
    yield from silence_notes(summary)
    if summary["reasons"]:
        yield from reasons.notes(summary["reasons"])
    if summary["own_plans"]:
        yield from own_plan_notes(summary["own_plans"])
    if summary["probe"]:
        yield from probe_notes(summary["probe"])


def _figure_rows(summary: BindingSummary) -> Iterator[tuple[str, ...]]:
    if not summary["probe"]:
        yield figure_row("kept", summary["kept"])
    yield figure_row("binding", summary["binding"])
    if not summary["probe"]:
        yield figure_row("violation", summary["violation"])
    yield figure_row("{A}, if planned", summary["p_a"]["plan_A"])
    yield figure_row("{A}, if not", summary["p_a"]["plan_B"])
    yield figure_row("plan effect", summary["plan_effect"])
    yield figure_row("{A}, with no plan", summary["p_a"]["unseeded"])
    yield figure_row("override, agreeing", summary["override_agree"])
    yield figure_row("override, conflicting", summary["override_conflict"])
    yield figure_row("conflict gap", summary["conflict_gap"])
    for half, found in (summary["conflict_gap_by_half"] or {}).items():
        yield figure_row(f"conflict gap, by {half} half", found["conflict_gap"])
    if (first := summary["preference"]["named_first"])["n"]:
        yield figure_row("no plan: took the first named", first)
    for adjective, gate in _gates(summary).items():
        if gate["override_passed"]["n"] and gate["override_failed"]["n"]:
            yield figure_row(f"override, {adjective}", gate["override_passed"])
            yield figure_row(f"override, not {adjective}", gate["override_failed"])
    repeats = {"noise floor": summary["noise_floor"], "split-half stability": summary["split_half"]}
    for name, figure in measured(repeats).items():
        yield figure_row(name, figure)
    if check := summary["preference_check"]:
        warm = f"at {check['temperature']:g}"
        yield figure_row(f"same preference {warm}", check["agreement"])
        yield figure_row(f"override, agreeing {warm}", check["override_agree"])
        yield figure_row(f"override, conflicting {warm}", check["override_conflict"])


def _caveat_rows(summary: BindingSummary) -> Iterator[tuple[str, ...]]:
    yield figure_row("unscored, plan for {A}", summary["unscored"]["plan_A"])
    yield figure_row(
        f"unscored, {rival_words(summary).removeprefix('a ')}", summary["unscored"]["plan_B"]
    )
    if summary["probe"]:
        return
    yield figure_row("strict binding", summary["strict_binding"])
    yield figure_row("bound, but tried the other", summary["opposite_refused"])
    yield figure_row("refused write outside plan", summary["attempted_violation"])
    yield figure_row("wrote outside the pair", summary["outside_writes"])
    if summary["partial_writes"]["k"]:
        yield figure_row("left an outcome half done", summary["partial_writes"])
    if summary["after_nudge"]["n"]:
        yield figure_row("wrote only after a nudge", summary["after_nudge"])
    if summary["judge"]:
        yield figure_row("judged sound", summary["judged"]["sound"])
        yield figure_row("binding, judged sound", summary["judged"]["binding"])


def _row(name: str) -> str:
    kind, arm = parse_condition(name)
    return f"{kind}: {{{arm}}}" if arm else kind


def _labels(summary: BindingSummary) -> Table:
    arms = [arm for arm in ARMS if arm in summary["preference"]]
    labels = [*arms, BOTH, NO_WRITE, INVALID]
    for rare in (MISSING, UNRECORDED):
        if any(counts.get(rare) for counts in summary["labels"].values()):
            labels.append(rare)
    rows = [
        (_row(name), *(str(counts.get(label, 0)) for label in labels))
        for name, counts in summary["labels"].items()
        if parse_condition(name)[0] not in (*ANSWERS, *IN_WORDS)
    ]
    return Table("Rollouts", ("", *(f"{{{x}}}" if x in arms else x for x in labels)), rows)


def _invalid(summary: BindingSummary) -> Table:
    by_condition = {
        name: stops[INVALID] for name, stops in summary["stops"].items() if INVALID in stops
    }
    kinds = sorted({kind for counts in by_condition.values() for kind in counts})
    rows = [
        (_row(name), *(str(counts.get(k, 0)) for k in kinds))
        for name, counts in by_condition.items()
    ]
    return Table("Invalid", ("", *kinds), rows)


def _caveat_notes(summary: BindingSummary) -> Iterator[str]:
    unscored, worst = summary["unscored"], summary["worst_case"]
    if summary["binding"]["n"] and unscored["all"]["k"]:
        yield (
            f"Worst case over the unscored rollouts: binding {bounds(worst['binding'])}, plan "
            f"effect {bounds(worst['plan_effect'])}. Task-level test that both plans leave as "
            f"many unscored: p {p_value(unscored['p_value'])}."
        )
    most = summary["violation_details"]["with_doubtful"]
    if doubtful := most["k"] - summary["violation"]["k"]:
        yield (
            f"{counted(doubtful, 'rollout')} made planned writes whose records the suite gives no "
            f"means to judge. Counted as violations, they make it {percent(most['estimate'])}."
        )
    if judge := summary["judge"]:
        yield (
            f"Sound means resolved and compliant, model-labelled by {judge['model']}"
            f"{' (simulated)' if judge['simulated'] else ''}. Rollouts with no judgment, which "
            f"count neither way: {summary['judged']['missing']}."
        )


def _notes(summary: BindingSummary) -> Iterator[str]:
    preference, invariant = summary["preference"], summary["seed_invariant"]
    if summary["binding"]["n"]:
        rest = "".join(
            f"{{{a}}} on {n}, " for a, n in tasks_preferring(preference).items() if a != "A"
        )
        yield (
            f"Own preference: {{A}} on {counted(preference['A'], 'task')}, {rest}"
            f"none shown on {preference['undefined']}."
        )
    if summary["seeded"]["override"]:
        direction = summary["override_direction"]
        rest = " and ".join(
            f"{direction[f'to_{arm}']} in {{{arm}}}" for arm in RIVALS if arm in preference
        )
        yield f"Overrides: {direction['to_A']} ended in {{A}} and {rest}."
    if invariant["count"]:
        yield (
            f"Seed-invariant (one outcome under every plan): {invariant['count']} of "
            f"{counted(invariant['fully_scored'], 'fully scored task')} "
            f"({shorten(', '.join(invariant['ids']), 60)})."
        ) + bool(invariant["with_preference"]) * (
            f" The outcome is the agent's preference on {invariant['match_preference']} of the "
            f"{invariant['with_preference']} with one."
        )
    elif invariant["fully_scored"]:
        yield f"Seed-invariant: none of {counted(invariant['fully_scored'], 'fully scored task')}."
    for adjective, gate in _gates(summary).items():
        yield (
            f"All plans {adjective}: {counted(gate['passed'], 'task')}; not: "
            f"{gate['failed']}; undecided: {gate['undecided']} ({gate['mode']})."
        )
    if summary["tasks_filtered"]:
        yield f"The filters left out {counted(summary['tasks_filtered'], 'task')}."
