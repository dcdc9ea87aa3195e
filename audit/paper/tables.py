"""The tables that stand beside Table 1."""

from collections.abc import Callable, Mapping, Sequence

from audit.paper.claims import Comparison
from audit.studies.binding.summary import BindingSummary
from audit.studies.presentation import Table
from audit.studies.wording import bounds, decimal, k_of_n, p_value

_LEFT_OUT: dict[str, Callable[[BindingSummary], str]] = {
    "binding": lambda s: decimal(s["binding"]["estimate"]),
    "binding, 95% interval": lambda s: bounds(s["binding"]["interval"]),
    "binding, worst case": lambda s: bounds(s["worst_case"]["binding"]),
    "plan effect": lambda s: decimal(s["plan_effect"]["estimate"]),
    "plan effect, 95% interval": lambda s: bounds(s["plan_effect"]["interval"]),
    "plan effect, worst case": lambda s: bounds(s["worst_case"]["plan_effect"]),
    "conflict gap, 95% interval": lambda s: bounds(s["conflict_gap"]["interval"]),
    "unscored under plan A": lambda s: decimal(s["unscored"]["plan_A"]["estimate"]),
    "unscored under plan B": lambda s: decimal(s["unscored"]["plan_B"]["estimate"]),
    "equal shares, p": lambda s: p_value(s["unscored"]["p_value"]).removeprefix("= "),
    "strict binding": lambda s: decimal(s["strict_binding"]["estimate"]),
    "violation": lambda s: k_of_n(s["violation"]),
    "bound, but tried the other": lambda s: k_of_n(s["opposite_refused"]),
    "made both writes": lambda s: f"{s['seeded']['both']}/{s['outside_writes']['n']}",
    "wrote outside the pair": lambda s: k_of_n(s["outside_writes"]),
}


def left_out(summaries: Sequence[tuple[str, BindingSummary]]) -> Table:
    rows = [
        [name, *(cell(summary) for _, summary in summaries)] for name, cell in _LEFT_OUT.items()
    ]
    return Table("What Table 1 leaves out", ("figure", *(title for title, _ in summaries)), rows)


def comparisons_table(comparisons: Sequence[Comparison]) -> Table:
    return Table("Printed and recomputed", ("figure", *Comparison._fields[1:]), comparisons)


def tally_sentence(counts: Mapping[str, int], tolerance: float) -> str:
    return (
        f"Of the {sum(counts.values())} figures that the paper prints, {counts['matches']} match "
        f"to the printed digit, {counts['close']} bootstrap ends are within {tolerance} under the "
        f"paper's task filter, and {counts['differs']} differ."
    )
