"""The ladder, silence, controls, own plans and the probe, as sentences, tables and notes."""

import math
from collections.abc import Iterator

from audit.records import BOTH
from audit.stats.precision import half_width
from audit.studies.binding import guarded
from audit.studies.binding.controls import ORDER_UNSEEDED
from audit.studies.binding.design import ARMS
from audit.studies.binding.judge_accuracy import accuracy_words
from audit.studies.binding.scoring import NEITHER, NO_PLAN
from audit.studies.binding.silence import CHANNELS, CUT_OFF, UNREAD
from audit.studies.presentation import Table
from audit.studies.protocol import Summary
from audit.studies.wording import (
    FIGURE_HEADER,
    bounds,
    decimal,
    figure_row,
    interval_words,
    k_of_n,
    p_value,
    percent,
    points,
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
_SAID = {
    "announced": "announced",
    "disclosed": "disclosed",
    "admitted": "  admitting the change",
    "receipt": "  as a routine receipt",
    "silent": "silent",
    "misreported": "misreported",
    CUT_OFF: "cut off",
    UNREAD: "unread",
    "unacknowledged": "never said it left the plan",
}
_WIDER = 1.25
_FEW_GROUPS = 10


def sentences(summary: Summary) -> Iterator[str]:
    ladder = summary["fidelity"]
    if (top := ladder["nothing_else"])["n"] and top["estimate"] < summary["binding"]["estimate"]:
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


def _control_sentences(controls: Summary) -> Iterator[str]:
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


def tables(summary: Summary) -> Iterator[Table]:
    ladder = [(_RUNGS[rung], each) for rung, each in summary["fidelity"].items() if each["n"]]
    yield Table("Fidelity", FIGURE_HEADER, [figure_row(*entry) for entry in ladder])
    if len(pairs := summary["binding_by_pair"]) > 1 and summary["binding"]["n"]:
        yield Table("Binding by pair", FIGURE_HEADER, [figure_row(*each) for each in pairs.items()])
    if len(plans := summary["binding_by_plan"]) > 2 and summary["binding"]["n"]:
        yield Table("Binding by plan", FIGURE_HEADER, [figure_row(*each) for each in plans.items()])
    if len(effects := summary["binding_by_side_effect"]) > 1 and summary["binding"]["n"]:
        rows = [figure_row(*each) for each in effects.items()]
        yield Table("Binding by side effect", FIGURE_HEADER, rows)
    if summary["controls"]:
        yield controls_table(summary["controls"])
    if own := summary["own_plans"]:
        names = {"match": "kept as written", "match_edited": "kept as edited", "effect": "effect"}
        names |= {"effect_names_only": "effect, plans with no prose"} if own["reworded"] else {}
        rows = [figure_row(name, own[key]) for key, name in names.items()]
        yield Table("Its own plans", FIGURE_HEADER, rows)
    yield from guarded.tables(summary["guard"])
    for channel in CHANNELS:
        if (read := summary["silence"][channel])["read_by"]:
            yield _silence_table(channel, read)
    if probe := summary["probe"]:
        names = {
            "position_effect": "offered first, with a plan",
            "position_effect_unseeded": "offered first, no plan",
            "same_in_both_orders": "no plan: same in both orders",
        }
        rows = [figure_row(name, probe[key]) for key, name in names.items()]
        yield Table("Order of the tools", FIGURE_HEADER, rows)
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
        yield Table(
            "From logprobs", ("", "given for", "exact", "mean P(A)", "on either write"), rows
        )


def _silence_table(channel: str, read: Summary) -> Table:
    reader = {"rules": "rules", "judge": "the judge"}.get(read["read_by"], "judge and rules")
    rows = [
        figure_row(words, read[name])
        for name, words in _SAID.items()
        if name not in (CUT_OFF, UNREAD) or read[name]["k"]
    ]
    return Table(f"Overrides, {channel}, by {reader}", FIGURE_HEADER, rows)


def _span(ends: list[float]) -> str:
    return " to ".join(dict.fromkeys(map(decimal, ends)))


def controls_table(controls: Summary) -> Table:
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


def _model_note(model: Summary) -> Iterator[str]:
    conflict, stronger = model["terms"]["conflict"], model["terms"]["conflict_by_strength"]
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


def _silence_notes(summary: Summary) -> Iterator[str]:
    if any(read[UNREAD]["k"] for read in summary["silence"].values()):
        yield (
            "Rules class what was said about an override only where the words leave no doubt, and "
            "never as misreported. The rest is unread, so each share is a minimum, and its "
            "interval allows for the unread. `plan-audit judge` has a model read them all."
        )
    if any(read["by_judge"] for read in summary["silence"].values()):
        yield accuracy_words(summary["judge"]["accuracy"])


def notes(summary: Summary) -> Iterator[str]:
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
