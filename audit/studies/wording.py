"""Figures as text."""

from collections.abc import Mapping
from typing import Any

from audit.stats.estimates import Estimate

UNDEFINED = "undefined"


def percent(share: float) -> str:
    # Rounding must not turn "nearly all" into "all", or "a few" into "none".
    shown = min(max(share, 0.001), 0.999) if 0 < share < 1 else share
    return f"{shown * 100:.1f}".removesuffix(".0") + "%"


def points(gap: float) -> str:
    return f"{gap * 100:+z.1f}".removesuffix(".0")


def decimal(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:z.3f}"


def bounds(interval: list[float] | None) -> str:
    return "-" if interval is None else f"[{decimal(interval[0])}, {decimal(interval[1])}]"


def p_value(p: float | None) -> str:
    return UNDEFINED if p is None else "< 0.001" if p < 0.001 else f"= {p:.3f}"


def k_of_n(figure: Estimate) -> str:
    return f"{figure['k']}/{figure['n']}"


def interval_words(figure: Estimate) -> str:
    if figure["interval"] is None:
        return "too few tasks for an interval"
    low, high = map(percent if "n" in figure else points, figure["interval"])
    return f"95% interval {low} to {high}"


FIGURE_HEADER = ("", "k/n", "estimate", "95% interval", "bootstrap")


def figure_row(name: str, figure: Estimate) -> tuple[str, ...]:
    counts = k_of_n(figure) if "n" in figure else ""
    estimate = decimal(figure["estimate"])
    return name, counts, estimate, bounds(figure["interval"]), bounds(figure["bootstrap"])


def precision_sentences(summary: Mapping[str, Any]) -> list[str]:
    if not (precision := summary["precision"]) or summary["trials_due"]:
        return []
    asked = f"the ±{precision['target']:g} asked for"
    if not summary["complete"]:
        return [f"This run is unfinished: the same command adds tasks towards {asked}."]
    if precision["half_width"] is None:
        return [f"Too little was scored to work towards {asked}, so no more tasks were added."]
    width = f"The interval is ±{precision['half_width']:.3f}"
    if precision["reached"]:
        return [f"{width}, within {asked}."]
    return [
        f"{width}, short of {asked}: that would take about {precision['tasks_needed']:,} tasks, "
        f"and the suite and limit allow {precision['tasks_available']:,}."
    ]
