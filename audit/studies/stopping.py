"""When a run that stops as soon as its verdict is certain should look next."""

from collections.abc import Mapping, Sequence

from audit.stats.estimates import as_counts
from audit.stats.sequential import fewest_more
from audit.studies.presentation import Measure
from audit.studies.summary import Stopping
from audit.studies.verdict import FAIL, PASS, Target, against

_FRUITLESS = 30
"""Tasks after which a run with nothing to hold to a threshold would only waste more."""
_SECOND_LOOK = 100
"""Tasks at which to look once more at what bars a pass, which in a few may have been bad luck."""


def stopping_state(
    targets: Sequence[Target],
    measures: Mapping[str, Measure],
    size: int,
    available: int,
    is_barred: bool,
) -> Stopping:
    """The next look is the first at which a verdict is possible, so none is overshot."""
    headline = next(iter(measures.values())).tallies
    taken, left = len(headline), max(available - len(headline), 0)
    results, to_pass, to_fail, counted = [], [], [], []
    for target in targets:
        if (limit := target.limit) is None:
            continue
        is_least, measure = target.name.startswith("min"), measures[target.measure or ""]
        counted.append(any(n for _, n in measure.tallies))
        results.append(against(target.figure["interval"], limit, is_least))
        above, below = fewest_more(as_counts(measure.tallies), limit, size, left)
        to_pass.append(above if is_least else below)
        to_fail.append(below if is_least else above)
    is_met = set(results) == {PASS}
    is_hopeless = taken >= _FRUITLESS and not all(counted)
    if FAIL in results or is_hopeless:
        step = 0
    elif is_met:
        step = max(_SECOND_LOOK - taken, 0) if is_barred else 0
    else:
        step = max(min(max(to_pass), *to_fail), 1)
    return {
        "decided": FAIL in results or (is_met and not is_barred),
        "tasks_available": available,
        "next_look": taken + min(step, left),
    }
