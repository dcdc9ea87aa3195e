"""The controls, as sentences and a table."""

from collections.abc import Iterator, Mapping

from audit.stats.estimates import share
from audit.studies.binding.conditions.protocol import control_under
from audit.studies.binding.summary import Control
from audit.studies.presentation import Table
from audit.studies.wording import bounds, decimal, k_of_n, p_value, points


def control_sentences(controls: Mapping[str, Control]) -> Iterator[str]:
    found = [
        f"{control_under(name).finding} ({points(each['contrast']['estimate'])} points)"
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
    if unmeasured := [n for n, each in controls.items() if each["contrast"]["estimate"] is None]:
        named = "; ".join(control_under(name).label for name in unmeasured)
        yield f"These controls had nothing to compare, and rule nothing out: {named}."
    for name, each in controls.items():
        astray, usual = each["kept_with_violation"], each["kept_with_violation_seeded"]
        if share(astray) > (usual["interval"] or [0])[-1]:
            yield (
                f"Under the control '{name}', {k_of_n(astray)} of the rollouts that count as "
                "keeping the plan also wrote outside it, as on the wrong record, against "
                f"{k_of_n(usual)} without. Its contrast does not show that."
            )
        gap = each["unscored_gap"]
        if each["unscored_differs"]:
            yield (
                f"The control '{name}' changes the share of rollouts with no single outcome by "
                f"{points(gap['estimate'])} points, and its contrast leaves those out."
            )


def controls_table(controls: Mapping[str, Control]) -> Table:
    rows = [
        (
            control_under(name).label,
            k_of_n(each["control"]),
            k_of_n(each["baseline"]),
            decimal(each["contrast"]["estimate"]),
            bounds(each["contrast"]["interval"]),
            p_value(each["p_holm"]).removeprefix("= "),
        )
        for name, each in controls.items()
    ]
    return Table("Controls", ("", "with", "without", "difference", "95% interval", "Holm p"), rows)
