"""What an axis says, on a page or in a figure's file."""

import math

from audit.studies.presentation import Curves, Plot
from audit.studies.wording import percent, points

_BETTER = {"higher": "higher is better", "lower": "lower is better"}
_UNITS = {"share": "", "points": ", in percentage points", "amount": ""}


def ticks(low: float, high: float, most: int = 5) -> list[float]:
    """Round values within a span, at most `most` steps apart from end to end."""
    unit = 10 ** math.floor(math.log10((high - low) / most))
    step = next(unit * n for n in (1, 2, 2.5, 5, 10) if (high - low) / (unit * n) <= most + 1e-9)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [round(n * step, 10) for n in range(first, last + 1)]


def value_words(plot: Plot, value: float) -> str:
    if plot.scale == "amount":
        return f"{value:z,.1f}"
    return percent(value) if plot.scale == "share" else points(value)


def tick_words(plot: Plot | Curves, value: float) -> str:
    if isinstance(plot, Curves) or plot.scale == "amount":
        return f"{value:z,g}"
    return value_words(plot, value) if value or plot.scale == "share" else "0"


def axis_words(plot: Plot | Curves) -> str:
    unit = "" if isinstance(plot, Curves) or "points" in plot.axis else _UNITS[plot.scale]
    return f"{plot.axis}{unit}" + (f" ({_BETTER[plot.better]})" if plot.better else "")


def cleared(plot: Plot, bar: float) -> tuple[float, float]:
    """The part of the axis in which a whole interval must lie."""
    return (bar, plot.span[1]) if plot.better == "higher" else (plot.span[0], bar)
