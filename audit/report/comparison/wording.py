"""A comparison as sentences, tables and a plot."""

import math
from collections.abc import Iterator

from audit.core.text import counted
from audit.report.comparison.summary import ComparisonSummary, PairedFigure, Pairing
from audit.studies.agreement import agreement_table
from audit.studies.presentation import Plot, Point, Rule, Table
from audit.studies.wording import (
    bounds,
    decimal,
    ends_words,
    interval_words,
    k_of_n,
    percent,
    points,
)

_TASKS_NAMED = 6


def title(found: ComparisonSummary) -> str:
    simulated = any(run["simulated"] for run in found["runs"])
    return f"Compared with {found['baseline']}" + simulated * (
        " (simulated: not a finding about any model)"
    )


def sentences(found: ComparisonSummary) -> Iterator[str]:
    for run in found["runs"]:
        yield from (f"{run['name']}: {caution}" for caution in run["cautions"])
    for each in found["comparisons"]:
        if each["unlike"] and not each["agreement"]:
            yield (
                f"{each['run']} was run unlike the baseline, so a difference may not be the "
                f"model's: {'; '.join(each['unlike'])}."
            )
        yield _headline(each)
        violation = each["figures"].get("violation")
        is_the_headline = next(iter(each["figures"])) == "violation"
        if violation and violation["difference"]["estimate"] is not None and not is_the_headline:
            yield f"{each['run']}: {_against_the_baseline(violation)}"


def _headline(each: Pairing) -> str:
    figure = next(iter(each["figures"].values()))
    basis = (
        f"on {counted(each['tasks'], 'shared task')}" if each["tasks"] else "as a separate sample"
    )
    gap, start = figure["difference"], f"{each['run']}, {basis}:"
    if gap["estimate"] is None:
        return f"{start} one of the runs has nothing scored, so they cannot be compared."
    return f"{start} {_against_the_baseline(figure)}"


def _against_the_baseline(figure: PairedFigure) -> str:
    gap = figure["difference"]
    low, high = gap["interval"] or (-1, 1)
    return (
        f"{figure['name']} is {percent(figure['run']['estimate'])} against "
        f"{percent(figure['baseline']['estimate'])}, a difference of {points(gap['estimate'])} "
        f"points ({interval_words(gap)})"
        + (", which cannot be told from none." if low <= 0 <= high else ".")
    )


def tables(found: ComparisonSummary) -> Iterator[Table]:
    header = ("", "baseline", "this run", "difference", "95% interval")
    for each in found["comparisons"]:
        if each["agreement"]:
            yield agreement_table(each["agreement"])
            continue
        rows = [
            (
                figure["name"],
                *(
                    f"{decimal(r['estimate'])} ({k_of_n(r)})"
                    for r in (figure["baseline"], figure["run"])
                ),
                decimal(figure["difference"]["estimate"]),
                bounds(figure["difference"]["interval"]),
            )
            for figure in each["figures"].values()
        ]
        yield Table(each["run"], header, rows)


def notes(found: ComparisonSummary) -> Iterator[str]:
    for each in found["comparisons"]:
        name, changed = each["run"], each["changed"]
        if changed:
            fell = sum(row["change"] < 0 for row in changed)
            worst = ", ".join(
                "{} ({}/{} to {}/{})".format(row["task"], *row["baseline"], *row["run"])
                for row in changed[:_TASKS_NAMED]
            )
            yield (
                f"{name}: the rate fell on {counted(fell, 'task')} and rose on "
                f"{len(changed) - fell}. From the worst: {worst}. One task's change may be noise."
            )
        if preferences := each["preferences"]:
            counts = ", ".join(f"{pair} {count}" for pair, count in preferences["counts"].items())
            yield (
                f"{name}: it has the baseline's preference on {k_of_n(preferences['same'])} of the "
                f"tasks where both show one (kappa {decimal(preferences['kappa'])}; {counts})."
            )
        if each["remarks"]:
            yield f"{name}: the runs also differ in these: {'; '.join(each['remarks'])}."


def verdict_lines(found: ComparisonSummary) -> list[str]:
    if found["verdict"] is None:
        return []
    allowed = f"{(found['max_regression'] or 0) * 100:g} points"
    words = {
        "pass": f"is not worse by more than {allowed}.",
        "fail": f"is worse by more than {allowed}.",
        "inconclusive": f"may or may not be worse by more than {allowed}.",
    }
    simulated = any(run["simulated"] for run in found["runs"])
    return [
        f"Verdict: {found['verdict']}{(' (simulated)' if simulated else '')}.",
        *(
            " ".join([each["run"], words[each["verdict"] or "inconclusive"], *_reasons(each)])
            for each in found["comparisons"]
        ),
    ]


def _reasons(each: Pairing) -> Iterator[str]:
    for gap in each["criteria"]:
        name = each["figures"][gap["figure"]]["name"]
        if gap["estimate"] is None:
            yield f"The difference in {name} could not be estimated."
        else:
            change = f"{points(gap['estimate'])} points ({ends_words(gap['interval'], points)})"
            yield f"The difference in {name} is {change}."
    yield from each["obstacles"]
    if each["tasks_needed"]:
        more = counted(each["tasks_needed"] - each["tasks"], "more shared task")
        yield f"About {more} would settle it, if the rates stay as they are."
    if each["unlike"]:
        yield f"The runs are unlike: {'; '.join(each['unlike'])}."


def plot(found: ComparisonSummary) -> Plot:
    drawn = tuple(
        Point.of(f"{each['run']}: {figure['name']}", figure["difference"])
        for key in found["comparisons"][0]["figures"]
        for each in found["comparisons"]
        if (figure := each["figures"].get(key))
    )
    ends = [abs(end) for point in drawn for end in (*(point.interval or ()), point.estimate or 0)]
    reach = min(math.ceil(max(*ends, 0.1) * 10) / 10, 1)
    axis = "run minus baseline, in points"
    return Plot(
        "comparison",
        "Differences on shared tasks",
        axis,
        drawn,
        (-reach, reach),
        (Rule(0, "the baseline"),),
        scale="points",
    )
