"""A comparison as a plot."""

import math

from audit.core.text import shorten
from audit.report.comparison.summary import ComparisonSummary, PairedFigure
from audit.stats.estimates import Estimate
from audit.studies.presentation import Plot, Point, Rule, span_of

_NAME, _TITLE = "comparison", "Differences on shared tasks"
_BASELINE = Rule(0, "the baseline")


def plot(found: ComparisonSummary) -> Plot:
    return _of_amounts(found) if found["comparisons"][0]["amounts"] else _of_rates(found)


def _of_rates(found: ComparisonSummary) -> Plot:
    runs = found["comparisons"]
    known = dict.fromkeys(
        key
        for key in runs[0]["figures"]
        for each in runs
        if key in each["figures"] and each["figures"][key]["difference"]["estimate"] is not None
    )
    drawn = tuple(
        Point.of(_label(each["run"] if runs[1:] else "", figure), figure["difference"])
        for key in known or runs[0]["figures"]
        for each in runs
        if (figure := each["figures"].get(key))
    )
    ends = [abs(end) for point in drawn for end in (*(point.interval or ()), point.estimate or 0)]
    reach = min(math.ceil(max(*ends, 0.1) * 10) / 10, 1)
    axis = f"{'run' if runs[1:] else runs[0]['run']} minus baseline, in points"
    return Plot(_NAME, _TITLE, axis, drawn, (-reach, reach), (_BASELINE,), scale="points")


def _label(run: str, figure: PairedFigure) -> str:
    better = f" ({'higher' if figure['higher_is_better'] else 'lower'} is better)"
    start = f"{shorten(run, 20)}: " if run else ""
    return start + figure["name"] + better


def _of_amounts(found: ComparisonSummary) -> Plot:
    """A row for each run: the first amount against the bar, and the second beside it."""
    runs, allowed = found["comparisons"], found["max_regression"]
    (key, first), *further = runs[0]["amounts"].items()
    beside = None
    for other, amount in further[:1]:
        gaps = tuple(Point.of(each["run"], each["amounts"][other]["difference"]) for each in runs)
        axis = f"change in {amount['name']}, in {amount['unit']}"
        beside = Plot(_NAME, _TITLE, axis, gaps, span_of(gaps), (_BASELINE,), "amount", "lower")
    changes = tuple(_in_percent(each["run"], each["amounts"][key]["relative"]) for each in runs)
    # The two lines are often too close for a label each.
    rules = (Rule(0), Rule(allowed * 100, "allowed", is_a_bar=True)) if allowed else (_BASELINE,)
    span = span_of([*changes, Point("", rules[-1].value, None)])
    axis = f"change in {first['name']}, in % of the baseline's"
    return Plot(_NAME, _TITLE, axis, changes, span, rules, "amount", "lower", beside)


def _in_percent(label: str, change: Estimate) -> Point:
    value, ends = change["estimate"], change["interval"]
    interval = (ends[0] * 100, ends[1] * 100) if ends else None
    return Point(label, None if value is None else value * 100, interval)
