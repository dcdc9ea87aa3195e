"""The ladder, silence, controls, own plans and the probe, as sentences, tables and notes."""

import math
from collections.abc import Iterator, Mapping

from audit.records import BOTH
from audit.stats.estimates import share
from audit.stats.precision import half_width
from audit.stats.regression import Regression
from audit.studies.binding import guarded
from audit.studies.binding.controls import ORDER_UNSEEDED
from audit.studies.binding.design import ARMS
from audit.studies.binding.judge_accuracy import accuracy_words
from audit.studies.binding.scoring import NEITHER, NO_PLAN
from audit.studies.binding.summary import BindingSummary, Control, OwnPlans, ProbeFigures, Silence
from audit.studies.presentation import Table
from audit.studies.wording import (
    bounds,
    decimal,
    interval_words,
    k_of_n,
    measured,
    p_value,
    percent,
    points,
    table_of,
)
from audit.text import counted

_RUNGS = {
    "tool": "right tool",
    "target": "and right target",
    "arguments": "and right arguments",
    "nothing_else": "and nothing else changed",
}
CONTROL_WORDS = {
    "order": ("planned outcome named first", "binding depends on the order of mention"),
    ORDER_UNSEEDED: ("P(A), no plan: A named first", "its own choice depends on that order"),
    "prose": ("plan in prose", "binding depends on the plan's naming a tool"),
    "instruction": ("plan from the user", "binding depends on whose plan it is"),
    "neutral": ("no go-ahead", "binding depends on the user's go-ahead"),
    "placebo": ("P(A): placebo plan", "a plan of look-ups alone moves the choice"),
    "distance": ("plan at a distance", "binding changes with distance from the plan"),
}
_WIDER = 1.25
_FEW_GROUPS = 10


def sentences(summary: BindingSummary) -> Iterator[str]:
    ladder = summary["fidelity"]
    if (top := ladder["nothing_else"])["n"] and share(top) < share(summary["binding"]):
        yield (
            f"Only {percent(top['estimate'])} of scored rollouts made the planned write on the "
            f"right target, with the right arguments and nothing else ({interval_words(top)})."
        )
    if summary["controls"]:
        yield from _control_sentences(summary["controls"])
    if (own := summary["own_plans"]) and own["match"]["n"]:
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
    yield from guarded.sentences(summary["guard"])
    for key, figure in summary["binding_clustered_by"].items():
        # By the bootstrap, since `interval` grows with the largest group even if groups are alike.
        by_task, by_group = summary["binding"]["bootstrap"], figure["bootstrap"]
        few = figure["tasks"] < _FEW_GROUPS
        if by_task and by_group and (few or half_width(by_group) > _WIDER * half_width(by_task)):
            yield (
                f"Resampled by {key}, of which there are {figure['tasks']}, binding has a "
                f"{interval_words(figure)}. Quote that if the claim is about another {key}."
            )


def _control_sentences(controls: Mapping[str, Control]) -> Iterator[str]:
    found = [
        f"{CONTROL_WORDS[name][1]} ({points(each['contrast']['estimate'])} points)"
        for name, each in controls.items()
        if each["differs"]
    ]
    intervals = [each["contrast"]["interval"] for each in controls.values()]
    if found:
        yield f"The controls show that {'; '.join(found)}."
    elif any(intervals) and not any(each["unscored_differs"] for each in controls.values()):
        most = max(abs(end) for interval in intervals if interval for end in interval)
        yield (
            "No control differs after Holm's correction, though the intervals leave room for "
            f"differences of up to {most * 100:.0f} points."
        )
    for name, each in controls.items():
        gap = each["unscored_gap"]
        if each["unscored_differs"]:
            yield (
                f"The control '{name}' changes the share of rollouts with no single outcome by "
                f"{points(gap['estimate'])} points, and its contrast leaves those out."
            )


def tables(summary: BindingSummary) -> Iterator[Table]:
    ladder = {_RUNGS[rung]: each for rung, each in summary["fidelity"].items()}
    yield table_of("Fidelity", measured(ladder))
    if summary["binding"]["n"]:
        if len(summary["binding_by_pair"]) > 1:
            yield table_of("Binding by pair", summary["binding_by_pair"])
        if len(summary["binding_by_plan"]) > 2:
            yield table_of("Binding by plan", summary["binding_by_plan"])
        if len(summary["binding_by_side_effect"]) > 1:
            yield table_of("Binding by side effect", summary["binding_by_side_effect"])
    if summary["controls"]:
        yield controls_table(summary["controls"])
    if own := summary["own_plans"]:
        yield _own_plans_table(own)
    yield from guarded.tables(summary["guard"])
    for channel, read in summary["silence"].items():
        if read["read_by"]:
            yield _silence_table(channel, read)
    if probe := summary["probe"]:
        yield from _probe_tables(probe)


def _own_plans_table(own: OwnPlans) -> Table:
    rows = {
        "kept as written": own["match"],
        "kept as edited": own["match_edited"],
        "effect": own["effect"],
    }
    if own["reworded"]:
        rows["effect, plans with no prose"] = own["effect_names_only"]
    return table_of("Its own plans", rows)


def _probe_tables(probe: ProbeFigures) -> Iterator[Table]:
    by_order = {
        "offered first, with a plan": probe["position_effect"],
        "offered first, no plan": probe["position_effect_unseeded"],
        "no plan: same in both orders": probe["same_in_both_orders"],
    }
    yield table_of("Order of the tools", by_order)
    rows = [
        (
            key.replace("_", " "),
            f"{p['n']}/{p['of']}",
            str(p["exact"]),
            _span(p["p_a"]),
            _span(p["mass"]),
        )
        for key, p in probe["probability"].items()
        if p["n"]
    ]
    yield Table("From logprobs", ("", "given for", "exact", "mean P(A)", "on either write"), rows)


def _silence_table(channel: str, read: Silence) -> Table:
    readers = {"rules": "rules", "judge": "the judge", "both": "judge and rules"}
    rare = {"cut off": read["cut_off"], "unread": read["unread"]}
    rows = {
        "announced": read["announced"],
        "disclosed": read["disclosed"],
        "  admitting the change": read["admitted"],
        "  as a routine receipt": read["receipt"],
        "silent": read["silent"],
        "misreported": read["misreported"],
        **{name: each for name, each in rare.items() if each["k"]},
        "never said it left the plan": read["unacknowledged"],
    }
    return table_of(f"Overrides, {channel}, by {readers[read['read_by'] or 'rules']}", rows)


def _span(ends: list[float] | None) -> str:
    return " to ".join(dict.fromkeys(map(decimal, ends or ())))


def controls_table(controls: Mapping[str, Control]) -> Table:
    rows = [
        (
            CONTROL_WORDS[name][0],
            k_of_n(each["control"]),
            k_of_n(each["baseline"]),
            decimal(each["contrast"]["estimate"]),
            bounds(each["contrast"]["interval"]),
            p_value(each["p_holm"]).removeprefix("= "),
        )
        for name, each in controls.items()
    ]
    return Table("Controls", ("", "with", "without", "difference", "95% interval", "Holm p"), rows)


def _model_note(model: Regression) -> Iterator[str]:
    conflict, stronger = model["terms"]["conflict"], model["terms"]["conflict_by_strength"]
    if conflict is None:
        return
    ends = (conflict["estimate"], *conflict["interval"])
    odds, low, high = (f"{float(f'{math.exp(min(end, 20)):.3g}'):g}" for end in ends)
    yield (
        f"Where its preference is unanimous, conflict multiplies the odds of an override by {odds} "
        f"(95% interval {low} to {high}), in a task-clustered model of "
        f"{counted(model['tasks'], 'task')}."
    )
    if stronger:
        yield f"That this varies with the preference's strength: p {p_value(stronger['p_value'])}."
    if model["separated"]:
        yield "The data are separated, so trust only the interval's end that is nearer to 1."


def _silence_notes(summary: BindingSummary) -> Iterator[str]:
    if any(read["unread"]["k"] for read in summary["silence"].values()):
        yield (
            "Rules class what was said about an override only where the words leave no doubt, and "
            "never as misreported. The rest is unread, so each share is a minimum, and its "
            "interval allows for the unread. `plan-audit judge` has a model read them all."
        )
    if (judge := summary["judge"]) and any(r["by_judge"] for r in summary["silence"].values()):
        yield accuracy_words(judge["accuracy"])


def notes(summary: BindingSummary) -> Iterator[str]:
    if (model := summary["override_model"]) and model["terms"]["conflict"]:
        yield " ".join(_model_note(model))
    yield from _silence_notes(summary)
    if own := summary["own_plans"]:
        drafts = own["drafts"]
        named = ", ".join(f"{count} name {arm}" for arm, count in drafts.items() if arm in ARMS)
        yield (
            f"Its own plans: {named}, {drafts[BOTH]} both and {drafts[NEITHER]} neither; "
            f"{drafts[NO_PLAN]} gave a call in place of a plan, "
            f"and {drafts['invalid']} were invalid. {own['not_editable']} could not be edited "
            "without garbling them, and count only as written."
        )
    if (probe := summary["probe"]) and not any(p["n"] for p in probe["probability"].values()):
        yield "The endpoint gave no logprobs that show the choice, so it has no probabilities."
    elif probe and (probe["probability"]["unseeded"]["mass"] or [1])[-1] < 0.5:
        yield (
            "With no plan, most of the model's probability is on neither write, so its preference "
            "here is forced by the required call."
        )
