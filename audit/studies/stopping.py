"""When a run that stops as soon as its verdict is certain should look next."""

from collections.abc import Mapping, Sequence

from audit.stats.estimates import as_counts
from audit.stats.sequential import fewest_more
from audit.studies.presentation import Measure
from audit.studies.summary import Stopping
from audit.studies.verdict import FAIL, PASS, Target, against

_FRUITLESS = 30
"""Tasks after which a run that has scored nothing would only waste more."""


def stopping_state(
    targets: Sequence[Target], measures: Mapping[str, Measure], size: int, available: int
) -> Stopping:
    """The next look is the first at which a verdict is possible, so no task is run in vain."""
    headline = next(iter(measures.values())).tallies
    taken, left = len(headline), max(available - len(headline), 0)
    results, to_pass, to_fail = [], [], []
    for target in (each for each in targets if each.limit is not None):
        assert target.limit is not None
        is_least = target.name.startswith("min")
        results.append(against(target.figure["interval"], target.limit, is_least))
        counts = as_counts(measures[target.measure or ""].tallies)
        above, below = fewest_more(counts, target.limit, size, left)
        to_pass.append(above if is_least else below)
        to_fail.append(below if is_least else above)
    decided = FAIL in results or set(results) == {PASS}
    fruitless = taken >= _FRUITLESS and not any(n for _, n in headline)
    step = 0 if decided or fruitless else min(max(min(max(to_pass), *to_fail), 1), left)
    return {"decided": decided, "tasks_available": available, "next_look": taken + step}
