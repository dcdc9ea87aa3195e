"""Speed and memory against a simulated agent in another process, printed as Markdown."""

import argparse
import os
import platform
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import audit
from analysis.speed import cpu, page, scale
from analysis.speed.stand_in import stand_in
from audit.report.formats import as_markdown
from audit.simulator.server import MODEL
from audit.studies.presentation import Table

Row = tuple[str, str, str]
SLOTS, LATENCY = 128, 1.0


def cpu_rows(scratch: Path, size: float) -> Iterator[Row]:
    ms = cpu.measure(scratch, tasks=max(round(34 * size), 2))
    yield "CPU a rollout: ours", f"{ms['ours']:.1f} ms", ""
    yield "CPU a rollout: bare SDK loop", f"{ms['bare']:.1f} ms", ""
    yield "CPU a rollout: plain script", f"{ms['plain']:.1f} ms", ""
    yield "ours / bare SDK loop", f"{ms['ours'] / ms['bare']:.2f}", "at most 1.5"
    yield "plain script / ours", f"{ms['plain'] / ms['ours']:.1f}", "at least 7"


def throughput_rows(scratch: Path, size: float) -> Iterator[Row]:
    config = {"binding": {"passes": max(round(6 * size), 1)}, "concurrency": SLOTS}
    with stand_in(SLOTS, LATENCY) as url:
        started = time.perf_counter()
        run = audit.run(
            config, model=MODEL, base_url=url, api_key="", out=scratch / "long", progress=False
        )
        seconds = time.perf_counter() - started
    requests = run.summary["usage"]["requests"]
    ideal = requests * LATENCY / SLOTS
    yield f"{requests:,} requests, {SLOTS} slots, {LATENCY:g} s each", f"{seconds:.0f} s", ""
    yield "that / (requests × latency / slots)", f"{seconds / ideal:.3f}", "at most 1.1"


def scale_rows(scratch: Path, size: float) -> Iterator[Row]:
    most = round(100_000 * size)
    source = audit.demo(scratch / "source", progress=False).path
    with stand_in() as url:
        for rollouts in (most // 4, most // 2, most):
            out, last = scratch / "filled", rollouts == most
            scale.fill(url, out, rollouts, source)
            steps = {"resume": (scale.run, url, out, rollouts), "summarise": (scale.summarise, out)}
            for name, step in steps.items():
                seconds, peak = scale.in_fresh_process(*step)  # type: ignore[arg-type]
                target = "under 30 s and 1 GB" if last else ""
                yield f"{name} {rollouts:,} rollouts", f"{seconds:.1f} s, {peak:.0f} MB", target
            if last:
                seconds, peak = scale.in_fresh_process(scale.report, out)
                yield "summarise, and write the report too", f"{seconds:.1f} s, {peak:.0f} MB", ""
            shutil.rmtree(out)
        seconds, peak = scale.in_fresh_process(scale.run, url, scratch / "live", most, 1)
    yield f"run {most:,} one-turn rollouts", f"{seconds:.0f} s, {peak:.0f} MB", "under 1 GB"


def bootstrap_rows(scratch: Path, size: float) -> Iterator[Row]:
    seconds = scale.bootstrap_seconds(1000)
    yield "all figures over 1,000 tasks, 10,000 draws", f"{seconds:.2f} s", "under 2 s"


def report_rows(scratch: Path, size: float) -> Iterator[Row]:
    rollouts = round(10_000 * size)
    source = audit.demo(scratch / "source", progress=False).path
    for name, wordy in (("brief", 0), ("wordy", 1000)):
        out = scratch / f"report-{name}"
        scale.fill("http://127.0.0.1/v1", out, rollouts + scale.ROLLOUTS_A_TASK, source, wordy)
        megabytes, opened, read, kept = page.measure(out)
        measured = f"{megabytes:.1f} MB, opens in {opened:.2f} s, a task in {read:.2f} s; {kept}"
        yield f"report.html, {rollouts:,} {name} rollouts", measured, "under 20 MB and 3 s"


PARTS = {
    "cpu": cpu_rows,
    "throughput": throughput_rows,
    "scale": scale_rows,
    "bootstrap": bootstrap_rows,
    "report": report_rows,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="default: all")
    parser.add_argument("--size", type=float, default=1, help="0.1 gives a quick look")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            row for part in chosen.only or PARTS for row in PARTS[part](Path(folder), chosen.size)
        ]
    machine = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
    print(f"# Benchmark\n\nAgainst a simulated agent, on {machine}.\n")
    print(as_markdown(Table("", ("", "measured", "target"), rows)), end="")
