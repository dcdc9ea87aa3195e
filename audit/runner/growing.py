"""Runs whose own results decide how many tasks they take."""

from collections.abc import Iterator, Sequence

from audit.config.settings import Settings
from audit.core.tasks import Task
from audit.stats.estimates import as_counts
from audit.stats.sequential import fewest_more
from audit.store.ledger import Ledger
from audit.store.manifest import Manifest
from audit.store.summary import precision_of, summarise
from audit.studies.protocol import Study
from audit.studies.wording import percent

_FAR = 100_000


def next_size(manifest: Manifest, ledger: Ledger) -> tuple[int, str]:
    """How many tasks the run should have, and in a few words how it stands."""
    if state := precision_of(manifest.settings.precision, ledger, manifest.suite.available):
        return state["next_look"], f"±{width:.3f}" if (width := state["half_width"]) else ""
    summary = summarise(manifest, ledger)
    assert summary["until_decided"] is not None
    assert summary["decision"] is not None
    first = summary["decision"]["criteria"][0]
    ends = " to ".join(map(percent, first["interval"] or (0, 1)))
    return summary["until_decided"]["next_look"], f"{first['label']} is from {ends}"


def fewest_to_pass(settings: Settings, study: Study, tasks: Sequence[Task]) -> dict[str, int]:
    """The tasks that a perfect agent needs, for each threshold."""
    size = max(1, *map(study.headline_trials, tasks))
    return {
        name: fewest_more(as_counts([]), limit, size, _FAR)[name.startswith("max")]
        for name, limit in settings.thresholds.chosen.items()
    }


def out_of_reach(settings: Settings, study: Study, tasks: Sequence[Task]) -> Iterator[str]:
    for name, needed in fewest_to_pass(settings, study, tasks).items():
        limit = settings.thresholds.chosen[name]
        if needed > len(tasks):
            yield (
                f"even a perfect agent needs {needed:,} tasks to pass --{name.replace('_', '-')} "
                f"{limit:g} in this way, and there are {len(tasks):,}. It can only fail, or be "
                "inconclusive."
            )
