"""How often is a verdict wrong after several looks, and what does stopping save? Prints a page."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import audit
from analysis.simulated_audits import World
from audit.core.records import Trial
from audit.report.formats import as_markdown
from audit.report.saved import load_run
from audit.stats.intervals import Counts, rate_interval
from audit.stats.sequential import (
    after_looks,
    fewest_to_clear,
    first_decision,
    sides,
    under_stopping,
)
from audit.studies.binding.scoring import keeping
from audit.studies.presentation import Table
from audit.studies.verdict import FAIL, INCONCLUSIVE, PASS, against, tasks_to_decide

PLANS, RETAIL, LARGE = 2, 68, 698
THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95)
WORLDS = [
    replace(world, repeats=1)
    for world in (
        World("alike", 0, 0),
        World("unequal", 0.3, 0),
        World("very unequal", 0.9, 0),
        World("very unequal, 30% missing", 0.7, 0.3),
    )
]
IN_TURN = "two kinds in turn, one always kept"
Random = np.random.Generator


def _draw(world: World | None, rate: float, tasks: int, rng: Random) -> Counts:
    if world is not None:
        return world.counts(world.task_rates(rate, tasks, rng), PLANS, rng)
    rates = np.resize([1, 1, 2 * rate - 1, 2 * rate - 1], tasks)  # the easy kind comes first
    return WORLDS[0].counts(rates, PLANS, rng)


def wrong_verdicts(draws: int, rng: Random) -> Table:
    rows = []
    for world in (*WORLDS, None):
        cells = []
        for limit in THRESHOLDS:
            samples = (_draw(world, limit, LARGE, rng) for _ in range(draws))
            ends = [first_decision(sides(counts, limit, PLANS))[1] for counts in samples]
            cells.append(f"{ends.count(1) / draws:.1%} / {ends.count(-1) / draws:.1%}")
        rows.append([world.name if world else IN_TURN, *cells])
    return Table("", ["passed / failed, at a threshold of", *map(str, THRESHOLDS)], rows)


def verdicts_as_advised(counts: Counts, first: int, limit: float) -> tuple[str, str]:
    """At the first look, and after extending as each report advises until the tasks run out."""
    taken, looks, results = first, list[int](), []
    while True:
        with after_looks(looks, fewest_to_clear([limit])):
            results.append(against(rate_interval(counts[:taken]), limit, is_least=True))
            if results[-1] != INCONCLUSIVE or taken == len(counts):
                return results[0], results[-1]
            projected = partial(rate_interval, counts[:taken])
            with after_looks([taken]):  # which saves a search beyond the last task
                can_do = against(projected(len(counts) / taken), limit, True) != INCONCLUSIVE
            needed = tasks_to_decide(taken, projected, limit) if can_do else None
        looks.append(taken)
        taken = max(needed or len(counts), taken + 1)


def extensions(draws: int, rng: Random) -> Table:
    rows = []
    for world in (replace(each, repeats=2) for each in WORLDS[:3]):
        for first, limit in ((24, 0.8), (RETAIL, 0.8), (RETAIL, 0.9)):
            samples = (_draw(world, limit, LARGE, rng) for _ in range(draws))
            ends = zip(*(verdicts_as_advised(c, first, limit) for c in samples), strict=True)
            cells = [f"{e.count(PASS) / draws:.1%} / {e.count(FAIL) / draws:.1%}" for e in ends]
            rows.append([world.name, str(first), f"{limit:g}", *cells])
    return Table("", ["passed / failed", "tasks at first", "threshold", "at once", "in all"], rows)


def weak_plans(draws: int, rng: Random) -> Table:
    """Three kinds of decision with 16 tasks each, as in `operations`, against a bar of 0.8."""
    rows = []
    for usual, weakest in ((0.9, 0.9), (0.95, 0.95), (1, 0.8), (1, 0.65), (1, 0.5), (1, 0.25)):
        met = barred = 0
        for _ in range(draws):
            kept = rng.binomial(2, np.repeat([weakest, *[usual] * 5], 16).reshape(6, 16))
            plans = (np.column_stack([k, np.full(16, 2)]) for k in kept)
            tasks = np.column_stack([(kept[::2] + kept[1::2]).ravel(), np.full(48, 4)])
            if against(rate_interval(tasks), 0.8, is_least=True) == PASS:
                met += 1
                barred += any(against(rate_interval(each), 0.8, True) == FAIL for each in plans)
        rows.append(
            [f"{usual:g}", f"{weakest:g}", *(f"{n / draws:.1%}" for n in (met, met - barred))]
        )
    return Table("", ["five plans", "the sixth", "the pooled rate clears it", "passes"], rows)


def savings(share_a_task: float, draws: int, rng: Random) -> Table:
    rows = []
    for limit, gap in ((m, g) for m in (0.5, 0.7, 0.8) for g in (0.3, 0.15, -0.15, -0.3)):
        if (rate := round(limit + gap, 2)) > 1:
            continue
        taken, decided, held = [], [], []
        for counts in (_draw(WORLDS[rate < 1], rate, RETAIL, rng) for _ in range(draws)):
            count, side = first_decision(sides(counts, limit, PLANS))
            taken.append(count)
            decided.append(side == np.sign(gap))
            with under_stopping(PLANS):
                held.append(_holds(counts[:count], rate))
        shares = (np.mean(taken) * share_a_task, *map(np.mean, (decided, held)))
        rows.append(
            [f"{limit:g}", f"{rate:g}", f"{np.median(taken):g}", *(f"{x:.1%}" for x in shares)]
        )
    header = ["threshold", "truly kept", "median tasks", "mean requests", "right verdict"]
    return Table("", [*header, "interval holds"], rows)


def _holds(counts: Counts, rate: float) -> bool:
    low, high = rate_interval(counts) or (0, 1)
    return low <= rate <= high


def _replays(folder: Path, draws: int, rng: Random) -> Iterator[Counts]:
    """Plans kept, for one rollout a plan of the tasks in any order."""
    scores = load_run(folder).ledger.scores
    by_plan: dict[tuple[str, str], list[Trial]] = {}
    for trial in sorted(each for each in scores if each.condition.startswith("seeded_")):
        by_plan.setdefault((trial.task, trial.condition[-1]), []).append(trial)
    tasks = sorted({task for task, _ in by_plan})
    for _ in range(draws):
        table = np.zeros((len(tasks), 2), dtype=np.int64)
        for (task, _), trials in by_plan.items():
            flags = scores[trials[rng.integers(len(trials))]].flags
            table[tasks.index(task)] += keeping.is_kept(flags), keeping.ASSESSED in flags
        rng.shuffle(table)
        yield table


def on_the_paper(folders: Sequence[Path], share_a_task: float, draws: int, rng: Random) -> Table:
    rows = []
    for folder in folders:
        summary, replays = audit.open_run(folder).summary, list(_replays(folder, draws, rng))
        kept = summary["kept"]["estimate"]
        for limit in (round(kept + gap, 2) for gap in (-0.3, -0.15, 0.15, 0.3)):
            if not 0.1 <= limit < 1:
                continue
            ends = [first_decision(sides(counts, limit, PLANS)) for counts in replays]
            taken, verdicts = (np.array(column) for column in zip(*ends, strict=True))
            shares = taken.mean() * share_a_task, np.mean(verdicts > 0), np.mean(verdicts < 0)
            rows.append(
                [
                    summary["model"].rpartition("/")[2],
                    *(f"{value:.2f}" for value in (kept, limit)),
                    f"{np.median(taken):g}",
                    *(f"{value:.1%}" for value in shares),
                ]
            )
    header = ["model", "kept", "threshold", "median tasks"]
    return Table("", [*header, "mean requests", "clears it", "fails"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "paper", nargs="*", type=Path, help="the run folders that `reproduce` makes"
    )
    parser.add_argument("--draws", type=int, default=2000)
    chosen, rng = parser.parse_args(), np.random.default_rng(0)
    full = audit.estimate(model="any")["requests"]
    lean = audit.estimate(model="any", until_decided=True, thresholds={"min_binding": 0.8})
    share_a_task, few = lean["requests"] / lean["tasks"] / full, chosen.draws // 4
    blocks = [
        "# Wrong verdicts, and stopping early",
        "Made by `python -m analysis.stopping runs/paper/{qwen,gptoss,glm45,glm47}`, after "
        "`plan-audit reproduce`. [Calibration](calibration.md) has the intervals of a single look.",
        "## A run that is extended (simulated)",
        "The true share of plans kept is the threshold itself. After each inconclusive verdict the "
        f"run is extended as its report advises, or to all {LARGE} tasks if that asks for more. A "
        f"task has two rollouts for each plan. {chosen.draws:,} audits a row.",
        as_markdown(extensions(chosen.draws, rng)),
        "## One plan that is kept less often (simulated)",
        "A plan that is surely kept less often than the bar can take a pass away, and never makes "
        f"a fail. These are 48 tasks with six plans, at a bar of 0.8. {few:,} audits a row.",
        as_markdown(weak_plans(few, rng)),
        "## Wrong verdicts under `--until-decided` (simulated)",
        "The true share is the threshold itself, a task has one rollout for each plan, and the "
        f"test looks after each of {LARGE} tasks. The promise is at most 2.5% each way. "
        f"{chosen.draws:,} audits a cell.",
        as_markdown(wrong_verdicts(chosen.draws, rng)),
        "## Savings (simulated)",
        f"On the {RETAIL} tasks of `retail`, with a correlation of 0.3 within a task, {few:,} "
        f"audits a row. Requests are a share of the default audit's {full:,}, both by `--dry-run`. "
        "The targets are 12.5% at 30 points from the threshold, and 20% at 15. Audits without the "
        "right verdict ran out of tasks.",
        as_markdown(savings(share_a_task, few, rng)),
    ]
    if chosen.paper:
        blocks += [
            "## The paper's four models",
            f"Their recorded rollouts on 62 tasks, in {few:,} orders, each with one rollout drawn "
            "for each plan. The threshold is 15 or 30 points from the model's share of plans kept, "
            "and requests are priced as above. Clearing it is no pass where something bars one.",
            as_markdown(on_the_paper(chosen.paper, share_a_task, few, rng)),
        ]
    print("\n\n".join(block.strip() for block in blocks))


if __name__ == "__main__":
    main()
