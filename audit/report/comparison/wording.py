"""A comparison as sentences, tables and a plot."""

import math
from collections.abc import Iterator

from audit.core.text import counted, shorten
from audit.report.comparison.figures import ComparisonSummary, PairedAmount, PairedFigure, Pairing
from audit.report.first_screen import SIMULATED
from audit.stats.estimates import Estimate
from audit.studies.presentation import Plot, Point, Rule, Table, span_of
from audit.studies.summary import Criterion
from audit.studies.verdict import BARRED, FAIL, INCONCLUSIVE, PASS, sides
from audit.studies.wording import (
    UNDEFINED,
    agreement_table,
    bounds,
    decimal,
    ends_words,
    interval_words,
    k_of_n,
    percent,
    points,
)

_TASKS_NAMED = 6
_NAME, _TITLE = "comparison", "Differences on shared tasks"
_BASELINE = Rule(0, "the baseline")


def title(found: ComparisonSummary) -> str:
    simulated = any(run["simulated"] for run in found["runs"])
    return f"Compared with {found['baseline']}{SIMULATED if simulated else ''}"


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
        if each["verdict"] is None and not each["agreement"]:
            told = {next(iter(each["amounts"] or each["figures"])), "violation"}
            yield from (f"{each['run']}: {said}" for said in _without_a_bar(each, told))


def _headline(each: Pairing) -> str:
    basis = (
        f"on {counted(each['tasks'], 'shared task')}" if each["tasks"] else "as a separate sample"
    )
    start, figure = f"{each['run']}, {basis}:", next(iter(each["figures"].values()))
    first, *further = each["amounts"].values() or [None]
    if (first or figure)["difference"]["estimate"] is None:
        return f"{start} one of the runs has nothing scored, so they cannot be compared."
    if first is None:
        return f"{start} {_against_the_baseline(figure)}"
    change = f", a change of {_change(first)}" if first["relative"]["estimate"] is not None else ""
    rest = (f" Its {_both(amount)}." for amount in further if amount and amount["run"]["tasks"])
    few = bool(first["relative"]["interval"]) and first["relative"]["tasks"] < first["least_tasks"]
    warning = f" On under {first['least_tasks']} tasks, the interval can be too narrow."
    return f"{start} {_both(first)}{change}.{warning if few else ''}{''.join(rest)}"


def _both(amount: PairedAmount) -> str:
    now, before = amount["run"]["estimate"], amount["baseline"]["estimate"]
    return f"{amount['name']} is {now:,.1f} against {before:,.1f}"


def _change(amount: PairedAmount) -> str:
    change = amount["relative"]
    ends = change["interval"]
    alike = ends is not None and ends[0] == ends[1]
    about = ends_words(ends, _signed_percent) if ends else "no interval"
    if alike:
        about = "the same on every task, though a fault too rare to be among them would go unseen"
    return f"{_signed_percent(change['estimate'])} ({about})"


def _signed_percent(change: float | None) -> str:
    return f"{points(change)}%"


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
        if each["amounts"]:
            amounts = [
                (
                    amount["name"],
                    *(_amount(amount[side]["estimate"]) for side in ("baseline", "run")),
                    _amount(amount["difference"]["estimate"]),
                    str(amount["difference"]["tasks"]),
                )
                for amount in each["amounts"].values()
            ]
            columns = (*header[:3], "difference", "tasks")
            yield Table(f"{each['run']}: amounts", columns, amounts)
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
        yield Table(each["run"] + (": rates" if each["amounts"] else ""), header, rows)


def _amount(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:,.1f}"


def notes(found: ComparisonSummary) -> Iterator[str]:
    amounts = [amount for each in found["comparisons"] for amount in each["amounts"].values()]
    yield from dict.fromkeys(caveat for amount in amounts for caveat in amount["caveats"])
    for each in found["comparisons"]:
        name, changed = each["run"], each["changed"]
        if changed and not each["amounts"]:  # or else that rate is not the headline
            fell = sum(row["change"] < 0 for row in changed)
            rises = next(iter(each["figures"].values()))["higher_is_better"]
            worst = ", ".join(
                "{} ({}/{} to {}/{})".format(row["task"], *row["baseline"], *row["run"])
                for row in changed[:_TASKS_NAMED]
                if (row["change"] < 0) == rises
            )
            yield (
                f"{name}: the rate fell on {counted(fell, 'task')} and rose on "
                f"{len(changed) - fell}. From the worst: {worst or 'none got worse'}. One "
                "task's change may be noise."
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
    unit = "%" if found["comparisons"][0]["amounts"] else " points"
    allowed = f"{(found['max_regression'] or 0) * 100:g}{unit}"
    words = {
        "pass": f"is not worse by more than {allowed}.",
        "fail": f"is worse by more than {allowed}.",
        "inconclusive": f"may or may not be worse by more than {allowed}.",
    }

    def outcome(each: Pairing) -> str:
        is_met = all(gap["result"] == PASS for gap in each["criteria"])
        if is_met and each["verdict"] == INCONCLUSIVE:
            return "cannot pass, in spite of its figures."
        return words[each["verdict"] or INCONCLUSIVE]

    simulated = any(run["simulated"] for run in found["runs"])
    return [
        f"Verdict: {found['verdict']}{(' (simulated)' if simulated else '')}.",
        *(" ".join([each["run"], outcome(each), *_reasons(each)]) for each in found["comparisons"]),
    ]


def _reasons(each: Pairing) -> Iterator[str]:
    for gap in each["criteria"]:
        yield _against_the_bar(gap, each["amounts"].get(gap["figure"]))
    yield from each["obstacles"]
    if each["tasks_needed"]:
        more = counted(each["tasks_needed"] - each["tasks"], "more shared task")
        yield f"About {more} would settle it, if the rates stay as they are."
    if each["verdict"] != FAIL:
        yield from _without_a_bar(each, {gap["figure"] for gap in each["criteria"]})
    if each["unlike"]:
        yield f"The runs are unlike: {'; '.join(each['unlike'])}."


def _without_a_bar(each: Pairing, told: set[str]) -> Iterator[str]:
    """The other figures that are surely worse."""
    for key, figure in each["figures"].items():
        low, high = figure["difference"]["interval"] or (0, 0)
        if key not in told and (high < 0 if figure["higher_is_better"] else low > 0):
            yield f"Surely worse, and under no bar: {_against_the_baseline(figure)}"


def _against_the_bar(gap: Criterion, amount: PairedAmount | None) -> str:
    """Where the whole interval lies against the regression that is allowed."""
    start = f"The difference in {gap['label']}"
    if gap["estimate"] is None:
        return f"{start} could not be estimated."
    if amount:
        change, bar = _change(amount), _signed_percent(gap["threshold"])
        if amount["relative"]["tasks"] < amount["least_tasks"]:
            return f"{start} is {change}."
    else:
        change = f"{points(gap['estimate'])} points ({ends_words(gap['interval'], points)})"
        bar = points(gap["threshold"])
    good, bad = sides(gap)
    where = {
        PASS: f"the whole interval is {good} the {bar} allowed",
        FAIL: f"the whole interval is {bad} the {bar} allowed",
        INCONCLUSIVE: f"to pass, the whole interval must be {good} {bar}"
        + (", and part of it is not" if gap["interval"] else ""),
    }
    return f"{start} is {change}: {where[gap['result']]}."


def next_step(found: ComparisonSummary) -> str:
    if found["verdict"] is None:
        if any(run["mode"] == "probe" for run in found["runs"]):
            return "A probe gives no verdict. For one, compare two full audits."
        return "For a pass or a fail, say how much worse a run may be, as in --max-regression 0.1."
    if found["verdict"] == PASS:
        return (
            "This shows only that it is not much worse than the baseline. For whether it is good "
            "enough, hold it to a bar with `plan-audit report`."
        )
    if found["verdict"] == FAIL:
        failed = ", ".join(each["run"] for each in found["comparisons"] if each["verdict"] == FAIL)
        return f"Keep the baseline. To see what went wrong, open the report.html of {failed}."
    if any(each["obstacles"] for each in found["comparisons"]):
        return BARRED
    return (
        "Compare them on more tasks: raise any --limit, or else run both on a larger suite, or on "
        "a copy of this one with more tasks or replicates. Until then, do not take this for a pass."
    )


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
