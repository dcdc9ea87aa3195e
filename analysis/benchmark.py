"""Speed and memory against a simulated agent in another process, printed as Markdown."""

import argparse
import functools
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import audit
from analysis.speed import bridge, cpu, hostile, oversight, page, scale, scan, throughput
from analysis.speed.stand_in import stand_in
from audit.api.results import refresh
from audit.report.formats import as_markdown
from audit.studies.presentation import Table

Row = tuple[str, str, str]
_LINEAR = "linear: about 4, not 16"
_INCLUDED = """Audits, resuming, summarising and scans are each timed in a fresh process, once
plan-audit is imported. Libraries that it imports later, such as statsmodels, count. An audit is
timed from loading its suite to its report. Resuming is timed from a loaded suite to summary.json,
with one task left to run, and without the report."""


@functools.cache
def _demo(scratch: Path) -> Path:
    return audit.demo(scratch / "source", progress=False).path


def cpu_rows(scratch: Path, size: float) -> Iterator[Row]:
    ms = cpu.measure(scratch, tasks=max(round(68 * size), 2))
    yield "CPU a rollout: ours, with the report", f"{ms['ours']:.1f} ms", ""
    yield "CPU a rollout: bare SDK loop", f"{ms['bare']:.1f} ms", ""
    yield "ours / bare SDK loop", f"{ms['ours'] / ms['bare']:.2f}", "at most 1"


def bridge_rows(scratch: Path, size: float) -> Iterator[Row]:
    taken = bridge.measure(scratch, max(round(48 * size), 4))
    measured = f"{taken['bridge']:.1f} ms, and {taken['loop']:.1f} ms in our own loop"
    yield "CPU for a request through the bridge", measured, "under 10 ms more"


def throughput_rows(scratch: Path, size: float) -> Iterator[Row]:
    tasks = max(round(68 * size), 2)
    for name, slots, latency, passes, most in (
        ("default audit", 64, 0.5, 1, 1.1),
        ("long run", 128, 1, 6, 1.05),
    ):
        requests, seconds = throughput.measure(scratch / name, slots, latency, passes, tasks)
        ratio = seconds / (requests * latency / slots)
        about = f"{name}: {requests:,} requests, {slots} slots, {latency:g} s each"
        yield about, f"{seconds:.1f} s", ""
        yield "that / (requests × latency / slots)", f"{ratio:.3f}", f"at most {most}"


def scale_rows(scratch: Path, size: float) -> Iterator[Row]:
    most, out = round(100_000 * size), scratch / "filled"
    taken: dict[tuple[str, int], scale.Cost] = {}
    with stand_in() as url:
        for rollouts in (most // 4, most):
            scale.fill(url, out, rollouts, _demo(scratch))
            suite = functools.partial(scale.large_suite, rollouts)
            taken["parse", rollouts] = scale.in_fresh_process(scale.parse, out)
            taken["summarise", rollouts] = scale.in_fresh_process(scale.summarise, out)
            taken["resume", rollouts] = scale.in_fresh_process(scale.resume, url, out, given=suite)
            shutil.rmtree(out)
    parsing = taken["parse", most].cpu_seconds
    yield f"json.loads on each of {most:,} rollouts", f"{parsing:.1f} s of CPU", ""
    for name in ("resume", "summarise"):
        _, seconds, peak = taken[name, most]
        growth = seconds / taken[name, most // 4].cpu_seconds
        yield f"{name} {most:,} rollouts", f"{seconds:.1f} s of CPU, {peak:.0f} MB", "under 1 GB"
        yield f"{name} / json.loads", f"{seconds / parsing:.2f}", "at most 2"
        yield f"{name} / the same for a quarter of them", f"{growth:.1f}", _LINEAR


def scan_rows(scratch: Path, size: float) -> Iterator[Row]:
    # A request log takes twice as long to read. It is joined on disk, so it needs no more memory.
    most = {"conversations": round(100_000 * size), "request log": round(40_000 * size)}

    def costs(form: str) -> list[scale.Cost]:
        return [scan.measure(scratch, form, count) for count in (most[form] // 10, most[form])]

    with ThreadPoolExecutor() as pool:  # side by side, which CPU time allows
        taken = dict(zip(scan.FORMS, pool.map(costs, scan.FORMS), strict=True))
    for form, (few, all_) in taken.items():
        measured = f"{all_.cpu_seconds:.0f} s of CPU, {all_.megabytes:.0f} MB"
        yield f"scan and report, {most[form]:,} conversations ({form})", measured, "under 1 GB"
        growth = all_.cpu_seconds / few.cpu_seconds
        yield "that / the same for a tenth of them", f"{growth:.1f}", "linear: at most 10"
    yield _page_row(scratch / "conversations", f"{most['conversations']:,} conversations")


def oversight_rows(scratch: Path, size: float) -> Iterator[Row]:
    lint, check = oversight.growth_ratios()
    yield "lint's time at 4 × the steps", f"{lint:.1f}", _LINEAR
    yield "an approval check's time at 100 × the approvals", f"{check:.1f}", "flat: about 1"


def text_rows(scratch: Path, size: float) -> Iterator[Row]:
    length = round(4000 * max(size, 0.5))
    growths = list(hostile.growths(length))
    growth, work, piece = max(growths)
    about = f"time at {hostile.FACTOR} × {length:,} characters, worst of {len(growths)} cases"
    yield about, f"{growth:.1f} ({work}, {piece[-20:]!r} repeated)", _LINEAR


def bootstrap_rows(scratch: Path, size: float) -> Iterator[Row]:
    seconds = scale.bootstrap_seconds(1000)
    yield "all figures over 1,000 tasks, 10,000 draws", f"{seconds:.2f} s", "under 2 s"


def report_rows(scratch: Path, size: float) -> Iterator[Row]:
    rollouts = round(10_000 * size)
    source = _demo(scratch)
    for name, wordy in (("brief", 0), ("wordy", 1000)):
        out = scratch / f"report-{name}"
        scale.fill("http://127.0.0.1/v1", out, rollouts + scale.ROLLOUTS_A_TASK, source, wordy)
        refresh(out)
        yield _page_row(out, f"{rollouts:,} {name} rollouts")


def _page_row(folder: Path, about: str) -> Row:
    megabytes, opened, read, kept = page.measure(folder)
    measured = f"{megabytes:.1f} MB, opens in {opened:.2f} s, a task in {read:.2f} s; {kept}"
    return f"report.html, {about}", measured, "under 20 MB and 3 s"


PARTS = {
    "cpu": cpu_rows,
    "bridge": bridge_rows,
    "throughput": throughput_rows,
    "scale": scale_rows,
    "scan": scan_rows,
    "oversight": oversight_rows,
    "text": text_rows,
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
    print(f"{_INCLUDED}\n")
    print(as_markdown(Table("", ("", "measured", "target"), rows)), end="")
