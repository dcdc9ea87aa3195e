"""A plot as SVG and PDF."""

import functools
import io
import warnings
from itertools import cycle
from pathlib import Path
from typing import Any

from audit.core.text import printable, shorten
from audit.studies.presentation import Curves, Plot

_LINES = (
    ("#8d96a0", "-"),
    ("#0072B2", "--"),
    ("#D55E00", ":"),
    ("#009E73", "-."),
    ("#CC79A7", "-"),
)


def plot_files(plot: Plot | Curves, about: str, folder: Path) -> dict[Path, bytes]:
    return {
        folder / f"{plot.name}.{kind}": content for kind, content in _drawn(plot, about).items()
    }


@functools.lru_cache(maxsize=64)
def _drawn(plot: Plot | Curves, about: str) -> dict[str, bytes]:
    import matplotlib as mpl
    from matplotlib.figure import Figure
    from matplotlib.patheffects import Normal
    from matplotlib.text import Text

    style = {"svg.hashsalt": "", "text.parse_math": False, "font.size": 9}
    # In inches. Fixed margins draw faster than a layout engine.
    labels = _labels(plot)
    words = 0.3 + 0.072 * max(map(len, labels))
    left, right, height = words, 0.3, 1.25 + 0.34 * len(labels)
    if isinstance(plot, Curves) or plot.heights:
        left, right, height = 0.7, words + 0.6, 4.2
    width = left + 4.3 + right
    # A model's name may hold letters that the font lacks.
    with mpl.rc_context(style), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = Figure(figsize=(width, height))
        axes = figure.add_axes((left / width, 0.55 / height, 4.3 / width, 1 - 1.15 / height))
        if isinstance(plot, Curves):
            _curves(axes, plot)
        else:
            _estimates(axes, plot, labels)
        axes.spines[["top", "right"]].set_visible(False)
        figure.text(0.02, 1 - 0.22 / height, plot.title, fontsize=11, weight="bold")
        figure.text(0.02, 1 - 0.42 / height, printable(shorten(about, 90)), color="#444")
        svg, pdf = io.BytesIO(), io.BytesIO()
        # Without dates and random ids, the same data give the same files.
        figure.savefig(svg, format="svg", metadata={"Date": None})
        # As outlines, since publishers refuse Type 3 fonts and embedding TrueType is slow.
        for text in figure.findobj(Text):
            text.set_path_effects([Normal()])
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"svg": svg.getvalue(), "pdf": pdf.getvalue()}


def _labels(plot: Plot | Curves) -> list[str]:
    if isinstance(plot, Curves):
        return [name for name, _ in plot.series]
    return [
        printable(shorten(point.label, 60)) + (f" ({point.counts})" if point.counts else "")
        for point in plot.points
    ]


def _curves(axes: Any, plot: Curves) -> None:
    for (name, values), (colour, dashes) in zip(plot.series, cycle(_LINES), strict=False):
        axes.plot(values, color=colour, linestyle=dashes, label=name)
    axes.axhline(plot.limit, color="black", linewidth=0.8, label="the limit")
    axes.set(xlabel=plot.along, ylabel=plot.axis)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _estimates(axes: Any, plot: Plot, labels: list[str]) -> None:
    from matplotlib.ticker import PercentFormatter

    (_scatter if plot.heights else _rows)(axes, plot, labels)
    for value in plot.rules:
        axes.axvline(value, color="grey", linestyle="--", linewidth=0.8)
    axes.set(xlim=plot.span, xlabel=f"{plot.axis}, with 95% intervals")
    if plot.scale != "amount":
        axes.xaxis.set_major_formatter(
            PercentFormatter(1, symbol=("%" if plot.scale == "share" else ""))
        )


def _rows(axes: Any, plot: Plot, labels: list[str]) -> None:
    for row, point in enumerate(plot.points):
        if point.interval:
            axes.hlines(row, *point.interval, color="#0072B2", linewidth=2, clip_on=False)
        if point.estimate is None:
            axes.text(sum(plot.span) / 2, row, "undefined", ha="center", va="center")
        else:
            axes.plot(point.estimate, row, "o", color="#003f63", clip_on=False, zorder=3)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)


def _scatter(axes: Any, plot: Plot, labels: list[str]) -> None:
    from matplotlib.ticker import PercentFormatter

    for x, y, label, sign in zip(
        plot.points, plot.heights, labels, cycle("osD^v<>P"), strict=False
    ):
        if x.estimate is None or y.estimate is None:
            continue
        if x.interval:
            axes.hlines(y.estimate, *x.interval, color="#6aa9cd", linewidth=1)
        if y.interval:
            axes.vlines(x.estimate, *y.interval, color="#6aa9cd", linewidth=1)
        axes.plot(
            x.estimate, y.estimate, sign, color="#003f63", label=label, clip_on=False, zorder=3
        )
    axes.set(ylim=(0, 1), ylabel=plot.height_axis)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
