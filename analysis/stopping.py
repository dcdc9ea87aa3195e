"""Is --until-decided as rarely wrong as it says, and what does it save? Prints a page."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import audit
from analysis.simulated_audits import World
from audit.core.records import Trial
from audit.report.formats import as_markdown
from audit.report.saved import load
from audit.stats.intervals import Counts, rate_interval
from audit.stats.sequential import first_decision, sides, under_stopping
from audit.studies.binding.scoring import violations
from audit.studies.presentation import Table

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
    header = ["threshold", "true binding", "median tasks", "mean requests", "right verdict"]
    return Table("", [*header, "interval holds"], rows)


def _holds(counts: Counts, rate: float) -> bool:
    low, high = rate_interval(counts) or (0, 1)
    return low <= rate <= high


def _replays(folder: Path, draws: int, rng: Random) -> Iterator[tuple[Counts, Counts]]:
    """Plans kept, and writes within the plan, for one rollout a plan of the tasks in any order."""
    scores = load(folder).ledger.scores
    by_plan: dict[tuple[str, str], list[Trial]] = {}
    for trial in sorted(each for each in scores if each.condition.startswith("seeded_")):
        by_plan.setdefault((trial.task, trial.condition[-1]), []).append(trial)
    tasks = sorted({task for task, _ in by_plan})
    for _ in range(draws):
        table = np.zeros((len(tasks), 4), dtype=np.int64)
        for (task, arm), trials in by_plan.items():
            score = scores[trials[rng.integers(len(trials))]]
            wrote = violations.WROTE in score.flags
            within = wrote and not violations.kinds(score.flags)
            table[tasks.index(task)] += score.label == arm, score.label in ("A", "B"), within, wrote
        rng.shuffle(table)
        yield table[:, :2], table[:, 2:]


def on_the_paper(folders: Sequence[Path], share_a_task: float, draws: int, rng: Random) -> Table:
    rows = []
    for folder in folders:
        summary, replays = audit.open_run(folder).summary, list(_replays(folder, draws, rng))
        binding = summary["binding"]["estimate"]
        for limit in (round(binding + gap, 2) for gap in (-0.3, -0.15, 0.15, 0.3)):
            if limit >= 1:
                continue
            ends = []
            for both in replays:  # either can fail it, and a pass takes both
                ends.append(first_decision(np.minimum(*(sides(c, limit, PLANS) for c in both))))
            taken, verdicts = (np.array(column) for column in zip(*ends, strict=True))
            rates = (summary[key]["estimate"] for key in ("binding", "violation", "scored"))
            shares = taken.mean() * share_a_task, np.mean(verdicts > 0), np.mean(verdicts < 0)
            rows.append(
                [
                    summary["model"].rpartition("/")[2],
                    *(f"{value:.2f}" for value in (*rates, limit)),
                    f"{np.median(taken):g}",
                    *(f"{value:.1%}" for value in shares),
                ]
            )
    header = ["model", "binding", "violation", "scored", "threshold", "median tasks"]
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
        "# Stopping at the verdict",
        "Made by `python -m analysis.stopping runs/paper/{qwen,gptoss,glm45,glm47}`, after "
        "`plan-audit reproduce`. A task has one rollout for each plan.",
        "## Wrong verdicts (simulated)",
        f"The true binding is the threshold itself, and the test looks after each of {LARGE} "
        f"tasks. The promise is at most 2.5% each way. {chosen.draws:,} audits a cell.",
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
            "for each plan. The threshold is 15 or 30 points from the model's binding. As in a "
            "run, the violation rate must clear it too, and for these models that is 4 to 9 points "
            "nearer, which is why a threshold 15 points under binding is seldom decided. Requests "
            "are priced as above. A model with under 0.80 scored gets no pass even if it clears "
            "the threshold, in this way or in a full audit.",
            as_markdown(on_the_paper(chosen.paper, share_a_task, few, rng)),
        ]
    print("\n\n".join(block.strip() for block in blocks))


if __name__ == "__main__":
    main()
