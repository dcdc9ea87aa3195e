"""A plot as SVG and PDF."""

import functools
import io
import warnings
from pathlib import Path

from audit.files import replace_file
from audit.studies.presentation import Plot
from audit.text import printable, shorten

# Without dates and random ids, the same data give the same files.
_FORMATS = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def save_plot(plot: Plot, about: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for suffix, content in _drawn(plot, about).items():
        replace_file(folder / f"{plot.name}.{suffix}", content)


@functools.lru_cache(maxsize=64)
def _drawn(plot: Plot, about: str) -> dict[str, bytes]:
    import matplotlib as mpl
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    style = {"svg.hashsalt": "", "text.parse_math": False, "font.size": 9, "pdf.fonttype": 42}
    # A model's name may hold letters that the font lacks.
    with mpl.rc_context(style), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        labels = [
            printable(shorten(point.label, 60)) + f" ({point.counts})" * bool(point.counts)
            for point in plot.points
        ]
        left, height = 0.3 + 0.072 * max(map(len, labels)), 1.25 + 0.34 * len(labels)
        figure = Figure(figsize=(left + 4.6, height))
        axes = figure.add_axes(
            (left / (left + 4.6), 0.55 / height, 4.3 / (left + 4.6), 1 - 1.15 / height)
        )
        for row, point in enumerate(plot.points):
            if point.interval:
                axes.hlines(row, *point.interval, color="#0072B2", linewidth=2, clip_on=False)
            if point.estimate is None:
                axes.text(sum(plot.span) / 2, row, "undefined", ha="center", va="center")
            else:
                axes.plot(point.estimate, row, "o", color="#003f63", clip_on=False, zorder=3)
        for value in plot.rules:
            axes.axvline(value, color="grey", linestyle="--", linewidth=0.8)
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlim=plot.span, ylim=(len(labels) - 0.5, -0.5))
        axes.set_xlabel(f"{plot.axis}, with 95% intervals")
        if max(map(abs, plot.span)) <= 1:
            axes.xaxis.set_major_formatter(PercentFormatter(1, symbol="%" * (plot.span[0] >= 0)))
        axes.spines[["top", "right"]].set_visible(False)
        figure.text(0.02, 1 - 0.22 / height, plot.title, fontsize=11, weight="bold")
        figure.text(0.02, 1 - 0.42 / height, printable(shorten(about, 90)), color="#444")
        files = {suffix: io.BytesIO() for suffix in _FORMATS}
        for suffix, file in files.items():
            figure.savefig(file, format=suffix, metadata=_FORMATS[suffix])
    return {suffix: file.getvalue() for suffix, file in files.items()}
