"""Figure 2: how often a plan is overridden when it agrees, and conflicts, with the preference."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from audit.core.text import printable, shorten
from audit.stats.estimates import Rate
from audit.stats.intervals import wilson

Group = tuple[str, Rate, Rate]
"""A title, with the override rates when the plan agrees and when it conflicts."""

# Okabe and Ito's blue and orange, with a hatch for print in grey.
_SIDES = (
    ("plan agrees with the preference", "#0072B2", ""),
    ("plan conflicts with it", "#E69F00", "//"),
)
_WIDTH = 0.36
# Without dates and random ids, the same data give the same files.
_FORMATS = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def draw(groups: Sequence[Group], stem: Path) -> None:
    with mpl.rc_context({"svg.hashsalt": "", "text.parse_math": False, "font.size": 9}):
        figure = Figure(figsize=(1.2 + 1.35 * len(groups), 3.9), layout="constrained")
        axes = figure.subplots()
        for side, (label, colour, hatch) in enumerate(_SIDES):
            rates = [(agree, conflict)[side] for _, agree, conflict in groups]
            places = [number + (side - 0.5) * _WIDTH for number in range(len(groups))]
            heights = [each["k"] / each["n"] if each["n"] else 0 for each in rates]
            axes.bar(places, heights, _WIDTH, label=label, color=colour, hatch=hatch, edgecolor="w")
            for place, rate in zip(places, rates, strict=True):
                _annotate(axes, place, rate)
        axes.plot([], [], color="black", linewidth=2.2, label="95% Wilson, as in the paper")
        axes.plot([], [], color="black", linewidth=0.7, label="95% task-level, for each model")
        titles = [printable(shorten(title, 60)).replace(" (", "\n(") for title, _, _ in groups]
        axes.set_xticks(range(len(groups)), titles)
        axes.set(ylabel="override rate", ylim=(0, None))
        axes.set_ylim(top=max(axes.get_ylim()[1] + 0.04, 0.5))
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=2, frameon=False)
        for suffix, metadata in _FORMATS.items():
            figure.savefig(stem.with_suffix(f".{suffix}"), dpi=150, metadata=metadata)


def _annotate(axes: Axes, place: float, rate: Rate) -> None:
    top = 0.0
    if rate["n"]:
        intervals = [(wilson(rate["k"] / rate["n"], rate["n"]), 2.2), (rate["interval"], 0.7)]
        for interval, thickness in intervals:
            if interval:
                axes.vlines(place, *interval, color="black", linewidth=thickness)
                top = max(top, interval[1])
    axes.text(place, top + 0.012, f"{rate['k']}/{rate['n']}", ha="center", fontsize=8)
